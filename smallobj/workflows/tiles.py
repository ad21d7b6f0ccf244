"""`tile`: a dataset of large images as one of overlapping tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from smallobj import boxes
from smallobj.augment.tiles import Cutting, cuttings
from smallobj.data.images import encoded_bytes, read_pixels
from smallobj.data.splits import untouched_splits
from smallobj.data.writers import mirror_of
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import CONTACT_SHEET, check_space, write_record
from smallobj.parallel import ordered_map
from smallobj.report.contact_sheet import labelled_sheet
from smallobj.seeds import stable_hash
from smallobj.structures import Sample
from smallobj.tiling import Tiling
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.source import Source, folders_of, note_twins, open_source

SIZE, OVERLAP, EMPTY = 640, 0.2, 0.1
_UNFLAGGED_VISIBLE = 0.25
_SHOWN = 6
Planned = dict[Sample, list[Cutting]]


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


def _thinned(planned: Planned, samples: Sequence[Sample], share: float, seed: int) -> Planned:
    """These samples' tiles, with only a share of the empty ones."""
    empty = [(s, tile) for s in samples for tile in planned[s] if not tile.labels.rows]
    empty.sort(key=lambda pair: stable_hash(seed, pair[0].id, pair[1].window))
    dropped = {tile for _, tile in empty[round(share * len(empty)) :]}
    return {s: [tile for tile in planned[s] if tile not in dropped] for s in samples}


def _notes(source: Source, planned: Planned, splits: Mapping[str, object]) -> list[str]:
    whole = sum(len({n for tile in own for n in tile.whole}) for own in planned.values())
    notes = []
    if cut := sum(len(sample.objects) for sample in planned) - whole:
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
    planned = {s: [*cuttings(s, tiling, min_visible)] for own in splits.values() for s in own}
    notes = source.notes + _notes(source, planned, splits)
    planned |= _thinned(planned, train.samples, empty, options.seed)
    if not any(planned[sample] for sample in train.samples):
        raise SmallObjError(f"No tile of {train.name!r} has an object. --empty 1 keeps them all.")
    shares = (len(own) * min(size**2 / (s.width * s.height), 1) for s, own in planned.items())
    needed = sum(encoded_bytes(s) * share for s, share in zip(planned, shares, strict=True))
    check_space(workspace.place("tiles", data.root.name, options), needed)

    with workspace.creating("tiles", data.root.name, options) as draft:
        mirror = mirror_of(data, draft.folder)

        def write(sample: Sample) -> list[tuple[Path, Cutting]]:
            photo = read_pixels(sample)
            return [
                (mirror.add((sample, t.tag), photo[boxes.region(t.window)], t.labels, True), t)
                for t in planned[sample]
            ]

        wanted = [sample for sample, own in planned.items() if own]
        done = options.progress.track(
            ordered_map(write, wanted, options.workers), "Tiling", len(wanted)
        )
        fullest = [max(own, key=lambda pair: len(pair[1].labels.objects)) for own in done]
        members = {n: [(s, t.tag) for s in own for t in planned[s]] for n, own in splits.items()}
        mirror.finish(members, source.splits.made)
        shown = [(file, own.labels.objects.boxes) for file, own in fullest[:_SHOWN]]
        labelled_sheet(shown).save(draft.folder / CONTACT_SHEET, compress_level=1)
        settings = {"size": size, "overlap": overlap, "empty": empty, "min_visible": min_visible}
        write_record(draft.folder, "tiles", {"source": workspace.name_of(data.root), **settings})
    counts = {
        n: [len(t.labels.objects) for s in own for t in planned[s]] for n, own in splits.items()
    }
    table = {n: SplitTiles(len(splits[n]), len(c), c.count(0), sum(c)) for n, c in counts.items()}
    return TilesResult(draft.folder, table, draft.folder / CONTACT_SHEET, notes)
