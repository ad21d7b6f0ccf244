"""Write a planned copy: the originals, the new images, the lists and the manifest."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from smallobj.augment.details import labels_of
from smallobj.augment.perturbed import Perturbed, inner_pixels
from smallobj.augment.plan import Canvas, Placement
from smallobj.augment.render import render_all
from smallobj.data.images import Pixels, encoded_bytes
from smallobj.data.mirror import Member, Mirror
from smallobj.data.splits import Splits, untouched_splits
from smallobj.errors import SmallObjError
from smallobj.files import shown, write_text
from smallobj.parallel import ordered_map
from smallobj.progress import Progress
from smallobj.sizes import BUCKETS, Sizes
from smallobj.structures import Dataset, Labels, Objects, Sample

MANIFEST = "pastes.jsonl"
_FILES_PER_JOB = 64


def read_manifest(folder: Path) -> list[dict[str, Any]]:
    """The lines of a copy's manifest."""
    try:
        return list(map(json.loads, (folder / MANIFEST).read_bytes().splitlines()))
    except (OSError, ValueError) as error:
        raise SmallObjError(f"{shown(folder / MANIFEST)} is missing or damaged.") from error


def _kept(dataset: Dataset, splits: Splits) -> dict[str, Sequence[Sample]]:
    """The originals that go into a copy, by split."""
    return {splits.train.name: splits.train.samples, **untouched_splits(dataset, splits)}


def _copied_files(mirror: Mirror, splits: Splits) -> list[Path]:
    samples = dict.fromkeys(chain(*_kept(mirror.dataset, splits).values()))
    return [file for sample in samples for file in mirror.files_of(sample)]


def bytes_needed(mirror: Mirror, splits: Splits, hosts: Iterable[Sample]) -> int:
    """About the size of a copy with a new image for each host."""
    return mirror.bytes_for(_copied_files(mirror, splits)) + sum(map(encoded_bytes, hosts))


def _sources(placement: Placement) -> list[dict[str, Any]]:
    """Where each object of a placement came from."""
    piece = placement.piece
    if not isinstance(piece.source, Sample):
        return [{"generator": piece.source.name, "patch": piece.index}]
    if piece.source.is_bare:
        return [{"cutout": piece.source.id}]
    indices = [piece.index] if placement.origins is None else placement.origins.tolist()
    return [{"image": piece.source.id, "object": n, "box": piece.window} for n in indices]


def _lines(
    new: Canvas | Perturbed, file: str, objects: Objects, classes: Sequence[str], sizes: Sizes
) -> Iterator[dict[str, Any]]:
    """What the manifest says of any object in a new image."""
    buckets = sizes.bucket_of(sizes.measure(objects.boxes, [new.host]))
    columns = (objects.boxes, objects.labels, objects.difficult, buckets)
    for box, label, difficult, bucket in zip(*(c.tolist() for c in columns), strict=True):
        yield {
            "image": new.namesake.id + new.tag,
            "file": file,
            "host": new.namesake.id,
            "class": classes[label],
            "box": [int(value) if value.is_integer() else value for value in map(float, box)],
            "size": BUCKETS[bucket],
            "difficult": difficult,
            **({"background": new.host.id} if new.host.is_bare else {}),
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
    mirror: Mirror,
    splits: Splits,
    canvases: Sequence[Canvas],
    perturbed: Iterable[Perturbed],
    sizes: Sizes,
    workers: int | None,
    progress: Progress,
) -> list[dict[str, Any]]:
    """Fill an empty folder, and return the lines of its manifest."""
    dataset, folder, variants = mirror.dataset, mirror.folder, list[Member]()

    def described(
        new: Canvas | Perturbed, file: Path, objects: Objects, origins: Iterable[dict[str, Any]]
    ) -> list[dict[str, Any]]:
        name = file.relative_to(folder).as_posix()
        lines = _lines(new, name, objects, dataset.classes, sizes)
        return [line | origin for line, origin in zip(lines, origins, strict=True)]

    def write(canvas: Canvas, pixels: Pixels) -> list[dict[str, Any]]:
        labels, alone = labels_of(canvas, dataset), canvas.blank or canvas.host.is_bare
        file = mirror.add((canvas.namesake, canvas.tag), pixels, labels, alone)
        return described(canvas, file, labels.objects, _placed(canvas))

    def write_exactly(image: Perturbed) -> list[dict[str, Any]]:
        host, nothing = image.host, Labels.plain(Objects.plain([], []))
        file = mirror.add((host, image.tag), image.pixels, nothing, False, lossless=True)
        return described(image, file, host.objects[np.array([*image.steps])], _stepped(image))

    variants += [(canvas.namesake, canvas.tag) for canvas in canvases]
    written = [*render_all(canvases, write, workers, progress)] if canvases else []
    for lines in ordered_map(write_exactly, perturbed, workers):
        written.append(lines)
        host = dataset.samples[lines[0]["host"]]
        variants.append((host, lines[0]["image"].removeprefix(host.id)))
    pastes = [paste for lines in written for paste in lines]
    files = _copied_files(mirror, splits)
    jobs = [files[start : start + _FILES_PER_JOB] for start in range(0, len(files), _FILES_PER_JOB)]
    progress.drain(ordered_map(mirror.copy, jobs, workers), "Copying originals", len(jobs))
    members = {name: [(s, "") for s in own] for name, own in _kept(dataset, splits).items()}
    members[splits.train.name] += variants
    mirror.finish(members, splits.made)
    write_text(folder / MANIFEST, "".join(json.dumps(paste) + "\n" for paste in pastes))
    return pastes
