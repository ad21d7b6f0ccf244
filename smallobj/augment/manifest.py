"""A copy's manifest: a line for each object that was placed or perturbed in a new image."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from smallobj.augment.perturbed import Perturbed, inner_pixels
from smallobj.augment.plan import Canvas, Placement
from smallobj.errors import SmallObjError
from smallobj.files import shown
from smallobj.sizes import BUCKETS, Sizes
from smallobj.structures import Objects, Sample

MANIFEST = "pastes.jsonl"


def read_manifest(folder: Path) -> Iterator[dict[str, Any]]:
    """The lines of a copy's manifest."""
    try:
        with (folder / MANIFEST).open(encoding="utf-8") as file:
            yield from map(json.loads, file)
    except (OSError, ValueError) as error:
        raise SmallObjError(f"{shown(folder / MANIFEST)} is missing or damaged.") from error


def new_ids(folder: Path) -> set[str]:
    """Of the images that `oversample` added to a copy."""
    return {line["image"] for line in read_manifest(folder)}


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


def described(
    new: Canvas | Perturbed, file: str, objects: Objects, classes: Sequence[str], sizes: Sizes
) -> bytes:
    """The lines for the objects that a new image has gained, or that were perturbed in it."""
    origins = _placed(new) if isinstance(new, Canvas) else _stepped(new)
    pairs = zip(_lines(new, file, objects, classes, sizes), origins, strict=True)
    return "".join(json.dumps(line | origin) + "\n" for line, origin in pairs).encode()
