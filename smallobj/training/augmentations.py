"""The trainer's own augmentation: SSD's crops and colours, and YOLO's mosaic."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from smallobj import boxes
from smallobj.boxes import Rect
from smallobj.data.images import Pixels
from smallobj.structures import Sample
from smallobj.training.scenes import Scene, plain_scene
from smallobj.training.views import Pyramid, View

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


def mosaic(view: View, samples: Sequence[Sample], rng: np.random.Generator) -> Scene:
    """Four photos that meet at a random point, seen at a random scale.

    A native crop is taken at the size of its corner, so that its object is not cut away.
    """
    first = samples[0].width, samples[0].height
    size = (view.crop, view.crop) if isinstance(view, Pyramid) else view.input_size(first)
    middle = rng.uniform(-0.5, 0.5, 2) * size
    half = np.array(size) / rng.uniform(*MOSAIC_SCALES) / 2
    window, pieces = [*middle - half, *middle + half], []
    for sample, (across, down) in zip(samples, product((0, 2), (1, 3)), strict=True):
        width, height = (math.ceil(window[n] * (1 if n > 1 else -1)) for n in (across, down))
        if min(width, height) > 0:
            for piece in plain_scene(view, sample, rng, crop=(width, height)).pieces:
                x, y = -piece.target[2 - across], -piece.target[4 - down]
                pieces.append(replace(piece, target=_shifted(piece.target, x, y)))
    return Scene(size, pieces).shown(window, size)
