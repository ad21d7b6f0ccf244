"""A drawn dataset whose training split has few small objects, and whose test split has many."""

from pathlib import Path

import cv2
import numpy as np

from smallobj import boxes
from smallobj.data.images import Pixels, resize, write_image
from smallobj.data.voc_xml import Document
from smallobj.files import write_text
from smallobj.seeds import stream
from smallobj.structures import Labels, Objects

CLASSES = ("cross", "ring", "triangle")
SIDE = 192
_SPLITS = {"train": (300, 0.03), "test": (150, 0.6)}
"""Each split's number of images, and its share of small objects."""
_FINE = 128


def _shape(name: str, width: int, height: int, rng: np.random.Generator) -> Pixels:
    """A shape's opacity. It touches all four sides."""
    y, x = np.mgrid[-1 : 1 : _FINE * 1j, -1 : 1 : _FINE * 1j]
    if name == "cross":
        inside = np.minimum(abs(x), abs(y)) < rng.uniform(0.22, 0.36)
    elif name == "ring":
        inside = (np.hypot(x, y) <= 1.01) & (np.hypot(x, y) > rng.uniform(0.45, 0.65))
    else:
        inside = abs(x) <= 0.55 + 0.45 * y
    return resize(inside[..., None].astype(np.float32), width, height)


def _background(rng: np.random.Generator) -> Pixels:
    """Soft colours with unlabelled clutter, as bright as the objects and about as small."""
    image = resize(rng.uniform(30, 130, (4, 4, 3)).astype(np.float32), SIDE, SIDE)
    for _ in range(rng.integers(4, 10)):
        start, colour = rng.integers(SIDE, size=2), rng.uniform(90, 255, 3).tolist()
        end = start + rng.integers(-14, 15, size=2)
        if rng.random() < 0.5:
            cv2.line(image, start.tolist(), end.tolist(), colour, int(rng.integers(1, 5)))
        else:
            cv2.rectangle(image, start.tolist(), end.tolist(), colour, cv2.FILLED)
    return image


def _scene(small_share: float, rng: np.random.Generator) -> tuple[Pixels, Objects]:
    image, rects, labels = _background(rng), list[boxes.Rect](), []
    for _ in range(rng.integers(3, 7)):
        side = rng.uniform(11, 26) if rng.random() < small_share else rng.uniform(44, 88)
        width, height = (side * rng.uniform(0.85, 1.1, size=2)).astype(int).tolist()
        x, y = rng.integers((SIDE - width, SIDE - height)).tolist()
        rect, label = (x, y, x + width, y + height), int(rng.integers(len(CLASSES)))
        if rects and boxes.intersection(np.array(rect), np.array(rects)).any():
            continue
        alpha, patch = _shape(CLASSES[label], width, height, rng), image[boxes.region(rect)]
        patch += alpha * (rng.uniform(150, 255, 3) - patch)
        rects.append(rect)
        labels.append(label)
    noisy = image + rng.normal(0, 5, image.shape)
    return noisy.clip(0, 255).astype(np.uint8), Objects.plain(rects, labels)


def draw_dataset(root: Path, seed: int) -> None:
    """Write the dataset into a new folder, in VOC's layout."""
    for folder in ("Annotations", "JPEGImages"):
        (root / folder).mkdir(parents=True)
    for split, (count, small_share) in _SPLITS.items():
        ids = [f"{split}{number:03d}" for number in range(count)]
        write_text(root / "ImageSets" / "Main" / f"{split}.txt", "\n".join(ids) + "\n")
        for id_ in ids:
            image, objects = _scene(small_share, stream(seed, "synthetic", id_))
            write_image(root / "JPEGImages" / f"{id_}.jpg", image)
            document = Document.blank(CLASSES)
            document.describe(f"{id_}.jpg", image.shape)
            document.add(Labels.plain(objects))
            (root / "Annotations" / f"{id_}.xml").write_bytes(document.to_bytes())
