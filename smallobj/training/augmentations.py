"""The trainer's own augmentation: SSD's crops and colours, and YOLO's mosaic."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from smallobj import boxes
from smallobj.boxes import Rect
from smallobj.data.images import Pixels
from smallobj.training.scenes import Scene

MOSAIC_SCALES = (0.5, 1.5)
_SSD_OVERLAPS = (None, 0.1, 0.3, 0.5, 0.7, 0.9, 0.0)
"""The least IoU of a patch with some object. `None` is the whole picture."""
_SSD_TRIALS = 50


def ssd_crop(scene: Scene, rng: np.random.Generator) -> Scene:
    """Zoom out up to four times in half the pictures, then take a patch (Liu et al. 2016)."""
    zoom = rng.uniform(1, 4) if rng.random() < 0.5 else 1.0
    extent = np.array(scene.size) * zoom
    corner = rng.random(2) * (scene.size - extent)
    scale = rng.uniform(0.3, 1, (_SSD_TRIALS, 1))
    stretch = np.sqrt(rng.uniform(0.5, 2, scale.shape)).clip(scale, 1 / scale)
    sides = np.concatenate([scale * stretch, scale / stretch], axis=1)
    starts = corner + rng.random((_SSD_TRIALS, 2)) * (1 - sides) * extent
    patches = np.concatenate([starts, starts + sides * extent], axis=1)
    fits = boxes.iou(patches[:, None], scene.objects().boxes).max(axis=1, initial=0)
    possible = [least for least in _SSD_OVERLAPS if least is None or least <= fits.max()]
    least = possible[rng.integers(len(possible))]
    window = (*corner, *corner + extent) if least is None else patches[np.argmax(fits >= least)]
    return scene.shown(list(window), scene.size)


def ssd_colours(picture: Pixels, rng: np.random.Generator) -> Pixels:
    """Brightness, contrast, saturation and hue, each changed in half the pictures."""
    changes = rng.uniform(-1, 1, 4) * (rng.random(4) < 0.5) * (32, 0.5, 0.5, 18)
    (brightness, contrast, saturation, hue), levels = changes, np.arange(256)
    tones = ((levels + brightness) * (1 + contrast)).round().clip(0, 255)
    picture = cv2.LUT(picture, tones.astype(np.uint8))
    if not (saturation or hue):
        return picture
    table = np.stack([(levels + hue).round() % 180, levels * (1 + saturation), levels], axis=1)
    hsv = cv2.cvtColor(picture, cv2.COLOR_BGR2HSV)
    return cv2.cvtColor(cv2.LUT(hsv, table.clip(0, 255).astype(np.uint8)[None]), cv2.COLOR_HSV2BGR)


def _shifted(rect: Rect, x: int, y: int) -> Rect:
    return rect[0] + x, rect[1] + y, rect[2] + x, rect[3] + y


def mosaic(scenes: Sequence[Scene], rng: np.random.Generator) -> Scene:
    """Four plain scenes that meet at a random point, seen at a random scale."""
    pieces = []
    for number, scene in enumerate(scenes):
        for piece in scene.pieces:
            x, y = (-piece.target[2 * (number >> axis & 1) + axis] for axis in (0, 1))
            pieces.append(replace(piece, target=_shifted(piece.target, x, y)))
    size = scenes[0].size
    middle = rng.uniform(-0.5, 0.5, 2) * size
    half = np.array(size) / rng.uniform(*MOSAIC_SCALES) / 2
    return Scene(size, pieces).shown([*middle - half, *middle + half], size)
