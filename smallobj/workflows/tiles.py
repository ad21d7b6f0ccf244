"""`tile`: a dataset of large images as one of overlapping tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from smallobj import boxes
from smallobj.augment.tiles import cutting, tag_of
from smallobj.boxes import Floats, Rect
from smallobj.data.images import PHOTOS_WORTH_A_PROCESS, encoded_bytes, read_pixels
from smallobj.data.mirror import FILES_WORTH_A_PROCESS
from smallobj.data.splits import untouched_splits
from smallobj.data.writers import mirror_of
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import CONTACT_SHEET, check_space, write_record
from smallobj.parallel import forked_map
from smallobj.report.contact_sheet import labelled_sheet
from smallobj.seeds import stable_hash
from smallobj.structures import Sample
from smallobj.tiling import Tiling
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.source import Source, folders_of, note_twins, open_source

SIZE, OVERLAP, EMPTY = 640, 0.2, 0.1
_UNFLAGGED_VISIBLE = 0.25
_SHOWN = 6


@dataclass(frozen=True)
class SplitTiles:
    images: int
    tiles: int
    empty_tiles: int
    objects: int
    """An object counts once for each tile that shows it."""


@dataclass(frozen=True)
class TilesResult:
    """The folder of a tiled dataset, and what each split became."""

    dataset: Path
    splits: dict[str, SplitTiles]
    contact_sheet: Path
    notes: list[str]


class _Planned(NamedTuple):
    """A photo's tiles without their labels, which are worked out again as each is written."""

    counts: dict[Rect, int]
    """The objects of each tile."""
    cut: int
    """The objects that no tile shows whole."""


def _thin(
    planned: Mapping[Sample, _Planned], samples: Sequence[Sample], share: float, seed: int
) -> None:
    """Keep only a share of these samples' empty tiles."""
    empty = [
        (s, window) for s in samples for window, count in planned[s].counts.items() if not count
    ]
    empty.sort(key=lambda pair: stable_hash(seed, pair[0].id, pair[1]))
    for sample, window in empty[round(share * len(empty)) :]:
        del planned[sample].counts[window]


def _notes(source: Source, cut: int, splits: Mapping[str, object]) -> list[str]:
    notes = []
    if cut:
        notes.append(
            f"No tile shows {counted(cut, 'object')} whole. Try a larger --size or --overlap."
        )
    if left := some(
        name for name, ids in source.dataset.splits.items() if ids and name not in splits
    ):
        notes.append(f"Left out the splits that overlap {source.splits.train.name}: {left}.")
    return notes


def tile(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    size: int = SIZE,
    overlap: float = OVERLAP,
    empty: float = EMPTY,
    min_visible: float | None = None,
) -> TilesResult:
    """Cut every image into squares of `size` that share at least `overlap` of it.

    The training split keeps the share `empty` of its tiles without objects. Other splits keep
    all, since scores would flatter without them. An object that a tile shows less than
    `min_visible` of gets no label there. By default every part has one, but in YOLO, which
    cannot flag a sliver as difficult, only those from a quarter on.
    """
    tiling = Tiling.chosen(size, overlap, "--size")
    for name, share in (("empty", empty), ("min-visible", min_visible or 0)):
        if not 0 <= share <= 1:
            raise SmallObjError(f"--{name} is a share, from 0 to 1.")
    source = open_source(dataset, options)
    data, workspace, train = source.dataset, source.workspace, source.splits.train
    workspace.check_out("tiles", options, folders_of(data))
    note_twins(source)
    if min_visible is None:
        min_visible = _UNFLAGGED_VISIBLE if data.format == "yolo" else 0
    others = untouched_splits(data, source.splits).items()
    splits = {
        name: [s for s in own if s.image_file]
        for name, own in ((train.name, train.samples), *others)
    }

    def plan(sample: Sample) -> _Planned:
        windows = (own.window for own in tiling.tiles((sample.width, sample.height)))
        made = {window: cutting(sample, window, min_visible) for window in windows}
        whole = {row for own in made.values() for row in own.whole}
        counts = {window: len(own.labels.objects) for window, own in made.items()}
        return _Planned(counts, len(sample.objects) - len(whole))

    every, workers = [*dict.fromkeys(chain(*splits.values()))], options.workers
    planned = dict(zip(every, forked_map(plan, every, workers, FILES_WORTH_A_PROCESS), strict=True))
    notes = source.notes + _notes(source, sum(own.cut for own in planned.values()), splits)
    _thin(planned, train.samples, empty, options.seed)
    if not any(planned[sample].counts for sample in train.samples):
        raise SmallObjError(f"No tile of {train.name!r} has an object. --empty 1 keeps them all.")
    shares = (
        len(own.counts) * min(size**2 / (s.width * s.height), 1) for s, own in planned.items()
    )
    needed = sum(encoded_bytes(s) * share for s, share in zip(planned, shares, strict=True))
    check_space(workspace.place("tiles", data.root.name, options), needed)

    with workspace.creating("tiles", data.root.name, options) as draft:
        mirror = mirror_of(data, draft.folder)
        wanted = [sample for sample in every if planned[sample].counts]
        firsts = {*wanted[:_SHOWN]}

        def write(sample: Sample) -> tuple[Path, Floats] | None:
            """Return the fullest tile of each of the first few photos."""
            photo, written = read_pixels(sample), []
            for window in planned[sample].counts:
                labels, pixels = (
                    cutting(sample, window, min_visible).labels,
                    photo[boxes.region(window)],
                )
                file = mirror.add((sample, tag_of(window)), pixels, labels, True)
                written.append((file, labels.objects.boxes))
            return max(written, key=lambda pair: len(pair[1])) if sample in firsts else None

        done = forked_map(write, wanted, workers, PHOTOS_WORTH_A_PROCESS, threads=True)
        shown = [*filter(None, options.progress.track(done, "Tiling", len(wanted)))]
        members = {
            name: [(s, tag_of(window)) for s in own for window in planned[s].counts]
            for name, own in splits.items()
        }
        mirror.finish(members, source.splits.made)
        labelled_sheet(shown).save(draft.folder / CONTACT_SHEET, compress_level=1)
        settings = {"size": size, "overlap": overlap, "empty": empty, "min_visible": min_visible}
        write_record(draft.folder, "tiles", {"source": workspace.name_of(data.root), **settings})
    counts = {
        n: [count for s in own for count in planned[s].counts.values()] for n, own in splits.items()
    }
    table = {n: SplitTiles(len(splits[n]), len(c), c.count(0), sum(c)) for n, c in counts.items()}
    return TilesResult(draft.folder, table, draft.folder / CONTACT_SHEET, notes)
