"""Datasets made on the spot, and a reader for them that shares no code with smallobj."""

import hashlib
import json
import xml.etree.ElementTree as ET
import zlib

import cv2
import numpy as np
import yaml
from PIL import Image
from pycocotools.coco import COCO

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


def random_scenes(seed, count):
    """Scenes of 160 x 120 whose objects do not touch."""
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
    return images


def random_voc(root, seed=0, count=20, suffix=".png"):
    """A quarter of the scenes are in `val`."""
    images = random_scenes(seed, count)
    ids = list(images)
    cut = count * 3 // 4
    splits = {"train": ids[:cut], "val": ids[cut:], "trainval": ids}
    return make_voc(root, images, splits, (160, 120), suffix)


def ring_in(box):
    """A diamond that touches all four sides of a box, with a fifth point on one edge."""
    x0, y0, x1, y1 = box
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    return [(x, y0), (x1, y), (x, y1), (x0, y), ((x0 + x) / 2, (y + y0) / 2)]


def _drawn(objects, size, id_, polygons):
    pixels = picture([] if polygons else objects, size, zlib.crc32(id_.encode()))
    for name, box, *_ in objects if polygons else ():
        points = (np.array(ring_in(box)) - 0.5) * 16
        cv2.fillPoly(pixels, [points.round().astype(np.int32)], COLOURS[name], shift=4)
    return pixels


def yolo_text(objects, size=(100, 60), polygons=False):
    lines = []
    for name, box, *_ in objects:
        low, high = np.reshape(box, (2, 2)) / size
        values = (
            np.divide(ring_in(box), size).ravel()
            if polygons
            else (*(low + high) / 2, *(high - low))
        )
        lines.append(" ".join([str([*COLOURS].index(name)), *(f"{v:.6f}" for v in values)]) + "\n")
    return "".join(lines)


def make_yolo(root, splits, size=(100, 60), polygons=False):
    """Write {split: {id: objects}} in Ultralytics' layout."""
    for split, images in splits.items():
        for id_, objects in images.items():
            put(root / f"labels/{split}/{id_}.txt", yolo_text(objects, size, polygons))
            put(root / f"images/{split}/{id_}.png", _drawn(objects, size, id_, polygons))
    lines = [f"{split}: images/{split}" for split in splits]
    put(root / "data.yaml", "\n".join([*lines, f"names: [{', '.join(COLOURS)}]\n"]))
    return root


CATEGORY_IDS = {"drone": 7, "bird": 3, "kite": 90}


def coco_document(images, size=(100, 60), polygons=False):
    document = {"info": {"about": "a test"}, "images": [], "annotations": []}
    document["categories"] = [{"id": n, "name": name} for name, n in CATEGORY_IDS.items()]
    for number, (id_, objects) in enumerate(images.items(), 10):
        document["images"].append(
            {"id": number, "file_name": f"{id_}.png", "width": size[0], "height": size[1]}
        )
        for name, (x0, y0, x1, y1), *_ in objects:
            ring = np.ravel(ring_in((x0, y0, x1, y1))).tolist()
            document["annotations"].append(
                {
                    "id": len(document["annotations"]) + 1,
                    "image_id": number,
                    "category_id": CATEGORY_IDS[name],
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "area": (x1 - x0) * (y1 - y0),
                    "iscrowd": 0,
                    **({"segmentation": [ring]} if polygons else {}),
                }
            )
    return document


def make_coco(root, splits, size=(100, 60), polygons=False):
    """Write {split: {id: objects}} in COCO's own layout."""
    for split, images in splits.items():
        document = coco_document(images, size, polygons)
        put(root / f"annotations/instances_{split}.json", json.dumps(document))
        for id_, objects in images.items():
            put(root / f"{split}/{id_}.png", _drawn(objects, size, id_, polygons))
    return root


def make_any(form, root, splits, size=(100, 60), **more):
    if form != "voc":
        return {"yolo": make_yolo, "coco": make_coco}[form](root, splits, size, **more)
    images = {id_: own for images in splits.values() for id_, own in images.items()}
    return make_voc(root, images, splits, size)


def random_any(form, root, **more):
    """As `random_voc`, without difficult objects."""
    images = [(id_, [o[:2] for o in own]) for id_, own in random_scenes(0, 20).items()]
    splits = {"train": dict(images[:15]), "val": dict(images[15:])}
    return make_any(form, root, splits, (160, 120), **more)


def read_any(form, root):
    """Each image file's (name, box, polygon or None, is a crowd), as a trainer would read them."""
    found = {}
    if form == "voc":
        for file in (root / "JPEGImages").iterdir():
            objects = read_objects(root / f"Annotations/{file.stem}.xml")
            found[file] = [(name, box, None, False) for name, box, _ in objects]
    for file in root.glob("images/*/*") if form == "yolo" else ():
        names, size = (
            yaml.safe_load((root / "data.yaml").read_bytes())["names"],
            read_rgb(file).shape[1::-1],
        )
        found[file] = []
        for line in (root / f"labels/{file.parent.name}/{file.stem}.txt").read_text().splitlines():
            points = np.array(line.split()[1:], float).reshape(-1, 2) * size
            ring = points if len(points) > 2 else None
            ends = (
                points
                if len(points) > 2
                else [points[0] - points[1] / 2, points[0] + points[1] / 2]
            )
            box = np.concatenate([np.min(ends, axis=0), np.max(ends, axis=0)]).round(2)
            found[file].append((names[int(line.split()[0])], tuple(box.tolist()), ring, False))
    for path in root.glob("annotations/*.json") if form == "coco" else ():
        coco = COCO(path)
        assert len(coco.anns) == len(coco.dataset["annotations"])
        for image in coco.imgs.values():
            [file] = root.glob(f"*/{image['file_name']}")
            assert read_rgb(file).shape[:2] == (image["height"], image["width"])
            found[file] = []
            for own in coco.imgToAnns[image["id"]]:
                (x, y, width, height), shape = own["bbox"], own.get("segmentation")
                ring = np.reshape(shape[0], (-1, 2)) if shape and isinstance(shape, list) else None
                name = coco.cats[own["category_id"]]["name"]
                found[file].append((name, (x, y, x + width, y + height), ring, own["iscrowd"]))
    return found


def assert_labels_fit(found, rim=0):
    """Each label lies on its class's colour, and nothing bright lies outside all labels.

    Within `rim` pixels of the edge, a polygon's tip may be too thin for a label.
    """
    for file, objects in found.items():
        pixels = read_rgb(file).astype(int)
        unlabelled = np.ptp(pixels, axis=2) > 110
        for name, box, ring, _ in objects:
            x0, y0, x1, y1 = np.round(box).astype(int)
            unlabelled[max(y0 - 1, 0) : y1 + 1, max(x0 - 1, 0) : x1 + 1] = False
            if min(x1 - x0, y1 - y0) > 3:
                inside = pixels[y0:y1, x0:x1]
                assert inside.mean(axis=(0, 1)).argmax() == np.argmax(COLOURS[name]), (file, box)
            if ring is not None:
                assert abs(np.concatenate([ring.min(0), ring.max(0)]) - box).max() < 0.02
        assert not unlabelled[rim : -rim or None, rim : -rim or None].any(), file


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


class Skies:
    """Pastes on empty pictures. It is here so that a new process can import it."""

    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 4

    def __getitem__(self, _):
        return self.transform.paste(np.zeros((200, 200, 3), np.uint8), [], []).boxes
