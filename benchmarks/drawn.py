"""Datasets of any size for timing: seeded boxes on photos of soft noise."""

import json
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

_QUALITY = cv2.IMWRITE_JPEG_QUALITY, 75
_OBJECT = (
    "<object><name>kind{}</name><pose>Unspecified</pose><truncated>0</truncated>"
    "<difficult>0</difficult><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    "</bndbox></object>\n"
)


class Shape(NamedTuple):
    images: int
    objects: int = 5
    """In each image. About a tenth are small."""
    classes: int = 10
    size: tuple[int, int] = (256, 192)


def _rows(shape, rng):
    """`label, x, y, width, height` for each object of each image."""
    count = shape.images, shape.objects
    longer = np.where(
        rng.random(count) < 0.1, rng.uniform(12, 32, count), rng.uniform(33, 80, count)
    )
    sides = (longer[..., None] * rng.uniform(0.7, 1, (*count, 2))).astype(int)
    corners = (rng.random((*count, 2)) * (shape.size - sides)).astype(int)
    return np.dstack([rng.integers(shape.classes, size=count), corners, sides])


def _split(number):
    return "train" if number % 5 else "val"


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _voc(root, shape, rows):
    size = "<size><width>{}</width><height>{}</height></size>\n".format(*shape.size)
    for n, own in enumerate(rows):
        objects = (_OBJECT.format(c, x + 1, y + 1, x + w, y + h) for c, x, y, w, h in own.tolist())
        _write(
            root / f"Annotations/{n:06}.xml", f"<annotation>{size}{''.join(objects)}</annotation>"
        )
    for split in ("train", "val"):
        ids = (f"{n:06}\n" for n in range(shape.images) if _split(n) == split)
        _write(root / f"ImageSets/Main/{split}.txt", "".join(ids))


def _yolo(root, shape, rows):
    for n, own in enumerate(rows):
        shares = np.hstack([own[:, 1:3] + own[:, 3:] / 2, own[:, 3:]]) / (shape.size * 2)
        pairs = zip(own[:, 0].tolist(), shares.tolist(), strict=True)
        lines = ("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(c, *box) for c, box in pairs)
        _write(root / f"labels/{_split(n)}/{n:06}.txt", "".join(lines))
    names = ", ".join(f"kind{c}" for c in range(shape.classes))
    _write(root / "data.yaml", f"train: images/train\nval: images/val\nnames: [{names}]\n")


def _coco(root, shape, rows):
    width, height = shape.size
    for split in ("train", "val"):
        ids = [n for n in range(shape.images) if _split(n) == split]
        images = [
            {"id": n, "file_name": f"{n:06}.jpg", "width": width, "height": height} for n in ids
        ]
        annotations = [
            {"id": n * shape.objects + k, "image_id": n, "category_id": c, "bbox": box}
            | {"area": box[2] * box[3], "iscrowd": 0, "segmentation": []}
            for n in ids
            for k, (c, *box) in enumerate(rows[n].tolist())
        ]
        categories = [{"id": c, "name": f"kind{c}"} for c in range(shape.classes)]
        document = {"images": images, "annotations": annotations, "categories": categories}
        _write(root / f"annotations/instances_{split}.json", json.dumps(document))


FORMATS = {
    "voc": (_voc, "JPEGImages"),
    "yolo": (_yolo, "images/{}"),
    "coco": (_coco, "{}"),
}


def _detections(folder, shape, rows, rng):
    """Two files of COCO results on `val`, each with a jittered box on every object."""
    for name in ("none", "copy"):
        found = [
            {"image_id": f"{n:06}", "category_id": f"kind{c}", "score": rng.random()}
            | {"bbox": (box + rng.normal(0, 2, 4)).round(1).tolist()}
            for n in range(0, shape.images, 5)
            for c, *box in rows[n].tolist()
        ]
        _write(folder / f"{name}.json", json.dumps(found))


def draw(folder: Path, shape: Shape, formats=tuple(FORMATS)) -> None:
    """The same dataset in a subfolder for each format, and detections beside them."""
    rng = np.random.default_rng(0)
    rows = _rows(shape, rng)
    for name in formats:
        FORMATS[name][0](folder / name, shape, rows)
    _detections(folder, shape, rows, rng)
    for n in range(shape.images):
        coarse = rng.integers(
            256, size=(shape.size[1] // 24, shape.size[0] // 24, 3), dtype=np.uint8
        )
        first, *others = (
            folder / f / FORMATS[f][1].format(_split(n)) / f"{n:06}.jpg" for f in formats
        )
        for file in (first, *others) if n < 5 else ():
            file.parent.mkdir(parents=True, exist_ok=True)
        first.write_bytes(cv2.imencode(".jpg", cv2.resize(coarse, shape.size), _QUALITY)[1])
        for file in others:
            file.hardlink_to(first)
