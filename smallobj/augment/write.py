"""Write a planned copy: the originals, the new images, the lists and the manifest."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from smallobj.augment.perturbed import Perturbed, inner_pixels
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
from smallobj.structures import Dataset, Objects, Sample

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


def _lines(
    host: Sample, tag: str, file: str, objects: Objects, classes: Sequence[str], sizes: Sizes
) -> Iterator[dict[str, Any]]:
    """What the manifest says of any object in a new image."""
    buckets = sizes.bucket_of(sizes.measure(objects.boxes, [host]))
    columns = (objects.boxes, objects.labels, objects.difficult, buckets)
    for box, label, difficult, bucket in zip(*(c.tolist() for c in columns), strict=True):
        yield {
            "image": host.id + tag,
            "file": file,
            "host": host.id,
            "class": classes[label],
            "box": [int(value) if value.is_integer() else value for value in map(float, box)],
            "size": BUCKETS[bucket],
            "difficult": difficult,
        }


def _placed(canvas: Canvas) -> Iterator[dict[str, Any]]:
    for placement in canvas.placements:
        for source in _sources(placement):
            yield {
                "kind": placement.kind,
                "masked": placement.piece.mask is not None,
                "flipped": placement.flip,
                "target": placement.target,
                "source": source,
            }


def _stepped(image: Perturbed) -> Iterator[dict[str, Any]]:
    for row, step in image.steps.items():
        rect = inner_pixels(image.host.objects.boxes[row])
        yield {
            "kind": "perturbed",
            "masked": False,
            "flipped": False,
            "target": rect,
            "source": {"image": image.host.id, "object": row, "box": rect},
            "fgsm": {"run": image.run, "step": step},
        }


def write_copy(
    dataset: Dataset,
    splits: Splits,
    canvases: Sequence[Canvas],
    perturbed: Iterable[Perturbed],
    sizes: Sizes,
    folder: Path,
    workers: int | None,
    progress: Progress,
) -> list[dict[str, Any]]:
    """Fill an empty folder, and return the lines of its manifest."""
    mirror = Mirror(dataset, folder)

    def described(
        new: Canvas | Perturbed, file: Path, objects: Objects, origins: Iterable[dict[str, Any]]
    ) -> list[dict[str, Any]]:
        name = file.relative_to(folder).as_posix()
        lines = _lines(new.host, new.tag, name, objects, dataset.classes, sizes)
        return [line | origin for line, origin in zip(lines, origins, strict=True)]

    def write(canvas: Canvas, pixels: Pixels) -> list[dict[str, Any]]:
        file = mirror.write_variant(canvas.host, canvas.tag, pixels, canvas.added, canvas.blank)
        return described(canvas, file, canvas.added, _placed(canvas))

    def write_exactly(image: Perturbed) -> list[dict[str, Any]]:
        host, nothing = image.host, Objects.plain([], [])
        file = mirror.write_variant(host, image.tag, image.pixels, nothing, False, lossless=True)
        return described(image, file, host.objects[np.array([*image.steps])], _stepped(image))

    variants = [(canvas.host.id, canvas.tag) for canvas in canvases]
    written = [*render_all(canvases, write, workers, progress)] if canvases else []
    for lines in ordered_map(write_exactly, perturbed, workers):
        written.append(lines)
        variants.append((lines[0]["host"], lines[0]["image"].removeprefix(lines[0]["host"])))
    pastes = [paste for lines in written for paste in lines]
    files = _copied_files(dataset, splits)
    jobs = [files[start : start + _FILES_PER_JOB] for start in range(0, len(files), _FILES_PER_JOB)]
    progress.drain(ordered_map(mirror.copy, jobs, workers), "Copying originals", len(jobs))
    write_lists(mirror, splits, variants)
    write_text(folder / MANIFEST, "".join(json.dumps(paste) + "\n" for paste in pastes))
    return pastes
