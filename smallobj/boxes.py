"""Box geometry. A box is `x0, y0, x1, y1`: 0-based, end-exclusive, in pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Rect = tuple[int, int, int, int]
"""A box of whole pixels."""
Size = tuple[int, int]
"""Width and height."""


def _sides(boxes: Floats | Ints) -> tuple[Floats | Ints, Floats | Ints]:
    return boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1]


def area(boxes: Floats | Ints) -> Floats:
    """Areas of `(..., 4)` boxes."""
    return np.multiply(*_sides(boxes), dtype=np.float64)


def longer_side(boxes: Floats | Ints) -> Floats:
    """Longer sides of `(..., 4)` boxes."""
    return np.maximum(*_sides(boxes), dtype=np.float64)


def intersection(a: Floats | Ints, b: Floats | Ints) -> Floats:
    """Shared areas of boxes that broadcast. Pass `a[:, None]` and `b` for all pairs."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.asarray(np.maximum(width, 0) * np.maximum(height, 0), dtype=np.float64)


def iou(a: Floats | Ints, b: Floats | Ints) -> Floats:
    """Intersection over union of boxes that broadcast."""
    shared = intersection(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-12)


def clip(boxes: Floats, width: float, height: float) -> Floats:
    """Cut boxes to an image."""
    return np.clip(boxes, 0, (width, height, width, height))


def carry(found: Floats, before: Sequence[float], after: Sequence[float]) -> Floats:
    """Move boxes as the rectangle `before` moves to become `after`."""
    scale = [(after[n + 2] - after[n]) / (before[n + 2] - before[n]) for n in (0, 1, 0, 1)]
    return (found - [*before[:2]] * 2) * scale + [*after[:2]] * 2


def centred_in(boxes: Floats, window: Floats | Rect) -> Bools:
    """Which of `(n, 4)` boxes have their middle in a window."""
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    return np.asarray(((middles >= window[:2]) & (middles <= window[2:])).all(axis=1))


def covered_pixels(boxes: Floats) -> Ints:
    """The smallest whole-pixel boxes that contain `(..., 4)` boxes."""
    corners = (np.floor(boxes[..., :2]), np.ceil(boxes[..., 2:]))
    return np.concatenate(corners, axis=-1).astype(np.int64)


def as_rect(box: Floats | Ints) -> Rect:
    """One box at its nearest whole pixels, at least one pixel each way."""
    x0, y0, x1, y1 = (int(value + 0.5) for value in box.tolist())
    x1, y1 = max(x1, 1), max(y1, 1)
    return min(x0, x1 - 1), min(y0, y1 - 1), x1, y1


def extent(rect: Rect) -> tuple[int, int]:
    """Width and height."""
    return rect[2] - rect[0], rect[3] - rect[1]


def region(rect: Rect) -> tuple[slice, slice]:
    """The index that takes a rectangle out of a pixel array."""
    return slice(rect[1], rect[3]), slice(rect[0], rect[2])


def bounds(mask: Bools) -> Rect:
    """The tight box around a mask that is not empty."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
