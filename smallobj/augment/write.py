"""Write a planned copy: the originals, the new images, the lists and the manifest."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from smallobj.augment.plan import Canvas, Placement
from smallobj.augment.render import render_all
from smallobj.data.images import Pixels
from smallobj.data.splits import Splits
from smallobj.data.voc_write import Mirror, files_of, untouched_splits, write_lists
from smallobj.errors import SmallObjError
from smallobj.files import shown, write_text
from smallobj.parallel import ordered_map
from smallobj.progress import Progress
from smallobj.sizes import BUCKETS, Sizes
from smallobj.structures import Dataset, Sample

MANIFEST = "pastes.jsonl"
_FILES_PER_JOB = 64


def read_manifest(folder: Path) -> list[dict[str, Any]]:
    """The lines of a copy's manifest."""
    try:
        return list(map(json.loads, (folder / MANIFEST).read_bytes().splitlines()))
    except (OSError, ValueError) as error:
        raise SmallObjError(f"{shown(folder / MANIFEST)} is missing or damaged.") from error


def _copied_files(dataset: Dataset, splits: Splits) -> list[Path]:
    """The files that go into a copy unchanged, besides lists."""
    groups = (splits.train.samples, *untouched_splits(dataset, splits).values())
    samples = dict.fromkeys(sample for group in groups for sample in group)
    return [file for sample in samples for file in files_of(dataset, sample)]


def _sources(placement: Placement) -> list[dict[str, Any]]:
    """Where each object of a placement came from."""
    piece = placement.piece
    if not isinstance(piece.source, Sample):
        return [{"generator": piece.source.name, "patch": piece.index}]
    indices = [piece.index] if placement.origins is None else placement.origins.tolist()
    return [{"image": piece.source.id, "object": n, "box": piece.window} for n in indices]


def _manifest(
    canvas: Canvas, file: str, classes: Sequence[str], sizes: Sizes
) -> Iterator[dict[str, Any]]:
    added = canvas.added
    buckets = sizes.bucket_of(sizes.measure(added.boxes, [canvas.host]))
    columns = (added.boxes.astype(int), added.labels, added.difficult, buckets)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for placement in canvas.placements:
        for source, (box, label, difficult, bucket) in zip(_sources(placement), rows, strict=False):
            yield {
                "image": canvas.id,
                "file": file,
                "host": canvas.host.id,
                "class": classes[label],
                "box": box,
                "size": BUCKETS[bucket],
                "difficult": difficult,
                "kind": placement.kind,
                "masked": placement.piece.mask is not None,
                "flipped": placement.flip,
                "target": placement.target,
                "source": source,
            }


def write_copy(
    dataset: Dataset,
    splits: Splits,
    canvases: Sequence[Canvas],
    sizes: Sizes,
    folder: Path,
    workers: int | None,
    progress: Progress,
) -> list[dict[str, Any]]:
    """Fill an empty folder, and return the lines of its manifest."""
    mirror = Mirror(dataset, folder)

    def write(canvas: Canvas, pixels: Pixels) -> list[dict[str, Any]]:
        file = mirror.write_variant(canvas.host, canvas.tag, pixels, canvas.added, canvas.blank)
        return list(_manifest(canvas, file.relative_to(folder).as_posix(), dataset.classes, sizes))

    written = render_all(canvases, write, workers, progress)
    pastes = [paste for lines in written for paste in lines]
    files = _copied_files(dataset, splits)
    jobs = [files[start : start + _FILES_PER_JOB] for start in range(0, len(files), _FILES_PER_JOB)]
    progress.drain(ordered_map(mirror.copy, jobs, workers), "Copying originals", len(jobs))
    write_lists(mirror, splits, [(canvas.host.id, canvas.tag) for canvas in canvases])
    write_text(folder / MANIFEST, "".join(json.dumps(paste) + "\n" for paste in pastes))
    return pastes
