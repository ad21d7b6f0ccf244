"""Polygons and run-length masks. A ring is `(k, 2)` points in pixels, and closes by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from smallobj import boxes
from smallobj.boxes import Bools, Floats, Ints, Rect
from smallobj.data import limits
from smallobj.structures import Detail

Rings = tuple[Floats, ...]
_SHIFT = 4


def rectangle(box: Floats) -> Rings:
    return (box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2),)


def bounds_of(rings: Rings) -> Floats:
    points = np.vstack(rings)
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def one_ring(rings: Rings) -> Floats:
    """Several parts joined by seams of no width."""
    if len(rings) == 1:
        return rings[0]
    return np.vstack([part for ring in rings for part in (ring, ring[:1], rings[0][:1])])


def _runs(rle: Mapping[str, Any]) -> Ints:
    """The lengths of background and object in turn, down the columns."""
    if not isinstance(counts := rle["counts"], str):
        return np.array(counts, np.int64)
    # Five bits to a character, with a sixth for "more". Later runs are relative to earlier ones.
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in counts):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            value -= bool(code & 16) << shift
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = shift = 0
    return np.array(runs, np.int64)


def traced(mask: Bools) -> Rings:
    """The outer outlines of a mask's parts, stretched to the far edges of its outermost pixels."""
    if not mask.any():
        return ()
    found, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rings = tuple(ring[:, 0].astype(np.float64) for ring in found if len(ring) > 2)
    box = np.array(boxes.bounds(mask), np.float64)
    return moved(Detail(rings), bounds_of(rings), box).outline if rings else rectangle(box)


@lru_cache(maxsize=4096)
def _decoded(detail: Detail) -> Rings:
    assert detail.rle
    height, width = detail.rle["size"]
    try:
        runs = _runs(detail.rle)
    except (TypeError, ValueError, OverflowError):
        return ()
    if runs.min(initial=0) < 0 or not 0 < runs.sum() == height * width <= limits.PIXELS:
        return ()
    return traced((np.arange(len(runs)) % 2 > 0).repeat(runs).reshape(width, height).T)


def rings_of(detail: Detail) -> Rings:
    """An object's polygons, or those around its mask. A mask that is damaged has none."""
    return _decoded(detail) if detail.rle else detail.outline


def area_of(detail: Detail) -> float:
    if detail.rle:
        return float(_runs(detail.rle)[1::2].sum()) if _decoded(detail) else 0
    return sum(cv2.contourArea(ring.astype(np.float32)) for ring in detail.outline)


def filled(rings: Rings, window: Rect) -> Bools:
    """Which pixels of a window the polygons cover."""
    mask = np.zeros(boxes.extent(window)[::-1], np.uint8)
    for ring in rings:
        points = ((ring - window[:2] - 0.5) * 2**_SHIFT).round().astype(np.int32)
        cv2.fillPoly(mask, [points], (1,), shift=_SHIFT)
    return mask > 0


def _seen(keypoints: Floats) -> Bools:
    return np.asarray(keypoints[:, 2] > 0 if keypoints.shape[1] > 2 else keypoints.any(axis=1))


def _with_points(detail: Detail, points: Floats, kept: Bools) -> Floats:
    assert detail.keypoints is not None
    return np.where(kept[:, None], np.hstack([points, detail.keypoints[:, 2:]]), 0)


def moved(detail: Detail, before: Floats, after: Floats, flip: bool = False) -> Detail:
    """A detail as its box moves. A mirror swaps left and right, so it unlabels the keypoints."""
    scale = (after[2:] - after[:2]) / np.maximum(before[2:] - before[:2], 1e-9)

    def carried(points: Floats) -> Floats:
        points = (points - before[:2]) * scale + after[:2]
        if flip:
            points[:, 0] = after[0] + after[2] - points[:, 0]
        return points

    rings = tuple(carried(ring).clip(after[:2], after[2:]) for ring in rings_of(detail))
    if (points := detail.keypoints) is not None:
        points = _with_points(detail, carried(points[:, :2]), _seen(points) & (not flip))
    return Detail(rings, None, points, detail.fields)


def _cut(ring: Floats, axis: int, limit: float, sign: int) -> Floats:
    """The part of a polygon on one side of a line (Sutherland and Hodgman 1974)."""
    depth, following = (ring[:, axis] - limit) * sign, np.roll(ring, -1, axis=0)
    inside, next_depth = depth >= 0, np.roll(depth, -1)
    crosses = inside != (next_depth >= 0)
    share = depth / np.where(crosses, depth - next_depth, 1)
    points = np.stack([ring, ring + (following - ring) * share[:, None]], axis=1)
    return np.asarray(points[np.column_stack([inside, crosses])])


def _without_seams(ring: Floats, frame: Floats) -> Floats:
    """Cutting a hollow shape leaves lines along the frame that go out and come back."""
    while len(ring) > 2:
        back, on = np.roll(ring, 1, axis=0) - ring, np.roll(ring, -1, axis=0) - ring
        flat = (
            (abs(back) < 1e-9)
            & (abs(on) < 1e-9)
            & ((abs(ring) < 1e-9) | (abs(ring - frame) < 1e-9))
        )
        if not (spikes := np.flatnonzero(flat.any(axis=1))).size:
            break
        ring = np.delete(ring, spikes[0], axis=0)
    return ring


def within(detail: Detail, window: Sequence[int]) -> Detail:
    """What a window shows of a detail, in the window's own pixels."""
    frame, rings = np.subtract(window[2:], window[:2]), []
    for ring in rings_of(detail):
        ring = ring - window[:2]
        if ring.min() < 0 or (ring > frame).any():
            for axis in (0, 1):
                ring = _cut(_cut(ring, axis, 0, 1), axis, frame[axis], -1)
            ring = _without_seams(ring, frame)
        if len(ring) > 2:
            rings.append(ring)
    if (points := detail.keypoints) is not None:
        places = points[:, :2] - window[:2]
        inside = ((places >= 0) & (places <= frame)).all(axis=1)
        points = _with_points(detail, places, _seen(points) & inside)
    return replace(detail, outline=tuple(rings), rle=None, keypoints=points)


def is_turned_rectangle(ring: Floats) -> bool:
    """Whether four points are a rectangle that does not stand upright, or were before a stretch."""
    sides = np.roll(ring, -1, axis=0) - ring
    parallel = abs(sides[0] + sides[2]).max() <= 0.03 * abs(sides).max()
    return bool(parallel and abs(sides).min(axis=1).max() > 0.5)
