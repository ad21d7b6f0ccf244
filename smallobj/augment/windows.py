"""Windows of a photo that cut no object, and the labels that they bring to a new image."""

from dataclasses import replace

import numpy as np

from smallobj import boxes
from smallobj.augment.looks import Look
from smallobj.augment.plan import Piece, Placement
from smallobj.boxes import Bools, Floats, Ints, Rect
from smallobj.structures import Sample

SPECK = (1.5, 4)
"""An object that shrinking takes below this width or length in pixels is flagged difficult."""


def touched(window: Ints, found: Ints) -> Bools:
    return np.asarray(((found[:, :2] < window[2:]) & (found[:, 2:] > window[:2])).all(axis=1))


def _cut(window: Ints, found: Ints) -> Ints:
    """The boxes that lie partly in a window."""
    near = found[touched(window, found)]
    return np.asarray(near[((near[:, :2] < window[:2]) | (near[:, 2:] > window[2:])).any(axis=1)])


def grown(window: Ints, found: Ints) -> Ints:
    """The smallest window around this one that cuts none of the boxes."""
    while len(cut := _cut(window, found)):
        low, high = np.minimum(cut.min(axis=0), window), np.maximum(cut.max(axis=0), window)
        window = np.concatenate([low[:2], high[2:]])
    return window


def _trimmed(window: Ints, core: Ints, found: Ints, barred: Ints) -> Ints:
    """A large window inside this one that cuts no box and touches no barred one, as `core` does."""
    while len(bad := _cut(window, found)) or len(bad := barred[touched(window, barred)]):
        choices = np.where(np.eye(4, dtype=bool), bad[0, [2, 3, 0, 1]], window)
        holds = ((choices[:, :2] <= core[:2]) & (choices[:, 2:] >= core[2:])).all(axis=1)
        window = choices[np.argmax(boxes.area(choices) * holds)]
    return window


def window_of(span: Floats, core: Ints, sample: Sample, rng: np.random.Generator) -> Ints:
    """A window of about this width and height in a photo, with `core` somewhere near its middle."""
    frame = np.array((sample.width, sample.height))
    sides = np.minimum(np.maximum(span.astype(np.int64), core[2:] - core[:2]), frame)
    low, high = np.maximum(core[2:] - sides, 0), np.minimum(core[:2], frame - sides)
    start = (low + (high - low) * rng.beta(3, 3, 2)).round().astype(np.int64)
    return np.concatenate([start, start + sides])


def cleared(window: Ints, core: Ints, most: Floats, found: Ints, barred: Ints) -> Ints:
    """A window near this one that holds `core`, cuts no box and leaves out the barred ones.

    It grows to take in the boxes on its edge, up to a width and height, or else draws back.
    """
    wide = grown(window, found)
    return _trimmed(wide if (wide[2:] - wide[:2] <= most).all() else window, core, found, barred)


def tile(
    sample: Sample, window: Rect, target: Rect, flip: bool = False, look: Look | None = None
) -> Placement:
    """A window that cuts no object, scaled to a target, with every object that it shows."""
    origins = np.flatnonzero(boxes.intersection(np.array(window), sample.objects.boxes) > 0)
    objects, (left, top, right, bottom) = sample.objects[origins], target
    exact = boxes.carry(objects.boxes, window, target)
    if flip:
        exact[:, ::2] = left + right - exact[:, 2::-2]
    middles = ((exact[:, :2] + exact[:, 2:]) // 2).clip((left, top), (right - 1, bottom - 1))
    rounded = exact.round().clip((left, top) * 2, (right, bottom) * 2)
    moved = np.hstack(
        [np.minimum(rounded[:, :2], middles), np.maximum(rounded[:, 2:], middles + 1)]
    )
    before, after = (np.sort(b[:, 2:] - b[:, :2], axis=1) for b in (objects.boxes, exact))
    lost = ((after < SPECK) & (after < before - 1e-6)).any(axis=1)
    objects = replace(objects, boxes=moved, difficult=objects.difficult | lost)
    return Placement(Piece(sample, None, window), target, flip, objects, origins, look)
