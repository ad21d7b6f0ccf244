"""Datasets made on the spot, and a reader for them that shares no code with smallobj."""

import hashlib
import json
import xml.etree.ElementTree as ET
import zlib

import numpy as np
from PIL import Image

COLOURS = {"drone": (250, 40, 40), "bird": (40, 250, 40), "kite": (40, 40, 250)}
DARK = 30
"""Backgrounds are darker than this, and objects have a channel that is far brighter."""


def xml_text(objects, size=(100, 60), filename="a.png"):
    """`objects` are (name, 0-based box) or (name, box, difficult)."""
    parts = [f"<annotation><filename>{filename}</filename>"]
    if size:
        parts.append(f"<size><width>{size[0]}</width><height>{size[1]}</height></size>")
    for name, (x0, y0, x1, y1), *difficult in objects:
        parts.append(
            f"<object><name>{name}</name><difficult>{int(any(difficult))}</difficult><bndbox>"
            f"<xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
            "</bndbox></object>"
        )
    return "".join(parts) + "</annotation>"


def picture(objects, size, seed=0):
    """Dark noise, with each object as a block of its class's colour."""
    rng = np.random.default_rng(seed)
    pixels = rng.integers(DARK, size=(size[1], size[0], 3), dtype=np.uint8)
    for name, box, *_ in objects:
        x0, y0, x1, y1 = (max(round(value), 0) for value in box)
        pixels[y0:y1, x0:x1] = COLOURS.get(name, (250, 250, 250))
    return pixels


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def make_voc(root, images, splits=None, size=(100, 60), suffix=".png"):
    """Write {id: objects} and {split: ids} in VOC's layout."""
    for id_, objects in images.items():
        put(root / "Annotations" / f"{id_}.xml", xml_text(objects, size, id_ + suffix))
        seed = zlib.crc32(f"{root.name}{id_}".encode())
        put(root / "JPEGImages" / (id_ + suffix), picture(objects, size, seed))
    for name, ids in (splits or {}).items():
        put(root / "ImageSets" / "Main" / f"{name}.txt", "".join(f"{id_}\n" for id_ in ids))
    return root


def random_voc(root, seed=0, count=20, suffix=".png"):
    """Scenes of 160 x 120 whose objects do not touch. A quarter are in `val`."""
    rng, images = np.random.default_rng(seed), {}
    for number in range(count):
        objects = []
        for cell in rng.permutation(4)[: rng.integers(1, 4)].tolist():
            low, high = (6, 20) if rng.random() < 0.45 else (36, 56)
            width, height = rng.integers(low, high, size=2).tolist()
            x, y = cell % 2 * 80 + int(rng.integers(20)), cell // 2 * 60 + int(rng.integers(3))
            name = str(rng.choice(list(COLOURS)))
            objects.append((name, (x, y, x + width, y + height), rng.random() < 0.2))
        images[f"im{number:02d}"] = objects
    ids = list(images)
    cut = count * 3 // 4
    splits = {"train": ids[:cut], "val": ids[cut:], "trainval": ids}
    return make_voc(root, images, splits, (160, 120), suffix)


def read_objects(path):
    """A label file's (name, 0-based box, difficult)."""
    objects = []
    for element in ET.parse(path).getroot().findall("object"):
        x0, y0, x1, y1 = (
            float(element.findtext(f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")
        )
        difficult = element.findtext("difficult") == "1"
        objects.append((element.findtext("name"), (x0 - 1, y0 - 1, x1, y1), difficult))
    return objects


def read_rgb(path):
    with Image.open(path) as image:
        return np.array(image.convert("RGB"))


def listed(root, split):
    return (root / "ImageSets" / "Main" / f"{split}.txt").read_text("utf-8").splitlines()


def manifest(copy):
    return [json.loads(line) for line in (copy / "pastes.jsonl").read_text().splitlines()]


def tree(root):
    """Every file under a folder, with a hash of its bytes."""
    return {
        path.relative_to(root).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in root.rglob("*")
        if path.is_file()
    }


def guesses(root, split="val", seed=0, recall=0.8):
    """A fair detector's (id, name, box, score): most objects, and a wrong box for each."""
    rng, found = np.random.default_rng(seed), []
    for id_ in listed(root, split):
        for name, box, _ in read_objects(root / "Annotations" / f"{id_}.xml"):
            if rng.random() < recall:
                found.append((id_, name, box, rng.uniform(0.3, 1)))
            found.append((id_, name, (70, 55, 79, 61), rng.uniform(0, 0.5)))
    return found


def save_coco(path, found, numbers=None):
    """Results with class names, or with the numbers that a mapping gives them."""
    entries = [
        {
            "image_id": id_,
            "category_id": numbers[name] if numbers else name,
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            "score": score,
        }
        for id_, name, (x0, y0, x1, y1), score in found
    ]
    return put(path, json.dumps(entries))


def _save_lines(folder, lines):
    for name in {name for name, _ in lines}:
        rows = (" ".join(map(str, row)) + "\n" for own, row in lines if own == name)
        put(folder / f"{name}.txt", "".join(rows))
    return folder


def save_devkit(folder, found, prefix="comp4_det_val_"):
    lines = [
        (prefix + name, (id_, score, x0 + 1, y0 + 1, x1, y1))
        for id_, name, (x0, y0, x1, y1), score in found
    ]
    return _save_lines(folder, lines)


def save_yolo(folder, found, numbers, size=(160, 120)):
    lines = []
    for id_, name, box, score in found:
        low, high = np.reshape(box, (2, 2)) / size
        lines.append((id_, (numbers[name], *(low + high) / 2, *(high - low), score)))
    return _save_lines(folder, lines)


def target(boxes, ignore=False, label=0):
    """What a detector is to learn from one picture."""
    import torch

    count = len(boxes)
    return {
        "boxes": torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
        "labels": torch.full((count,), label),
        "ignore": torch.full((count,), ignore),
    }
