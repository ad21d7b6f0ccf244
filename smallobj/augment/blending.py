"""Suit a generated patch to its place. Hue stays, since it can tell classes apart."""

import cv2
import numpy as np

from smallobj.boxes import Rect, region
from smallobj.data.images import Pixels

GAINS = (0.8, 1.25)
"""The limits of the factor on a patch's tones."""
DETAILS = (0.5, 1.5)
"""The limits of the factor on its finest detail."""
_AROUND = 24
_PLAIN = 1 / 255
"""Pixels that vary less than this share of their brightest tell nothing of their sharpness."""


def _soft(pixels: Pixels) -> Pixels:
    return np.atleast_3d(cv2.GaussianBlur(pixels, (5, 5), 0.8))


def _sharpness(pixels: Pixels) -> float | None:
    """The finest detail over the next finest."""
    soft = _soft(pixels)
    coarse = float((soft - _soft(soft)).std())
    return float((pixels - soft).std()) / coarse if coarse > _PLAIN / 4 * pixels.max() else None


def suited(patch: Pixels, image: Pixels, target: Rect) -> Pixels:
    """A patch with the image's depth and channels, nearer to its light and sharpness there."""
    colours, (x0, y0, x1, y1) = slice(min(patch.shape[2], 3)), target
    window = max(x0 - _AROUND, 0), max(y0 - _AROUND, 0), x1 + _AROUND, y1 + _AROUND
    own, around = (p[..., colours].astype(np.float32) for p in (patch, image[region(window)]))
    if (theirs := _sharpness(around)) and (ours := _sharpness(own)):
        own = (soft := _soft(own)) + (own - soft) * np.clip(theirs / ours, *DETAILS)
    # Half of the way, since the place may be darker or lighter than any such object is.
    gain = np.clip(((around.mean() + 1) / (own.mean() + 1)) ** 0.5, *GAINS)
    white, result = np.iinfo(patch.dtype).max, patch.copy()
    gain = np.minimum(gain, np.maximum(white / (own.max() + 1), 1))
    result[..., colours] = (own * gain).round().clip(0, white)
    return result
