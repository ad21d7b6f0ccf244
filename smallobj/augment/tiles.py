"""The labels of an image's tiles."""

from dataclasses import dataclass, replace

import numpy as np

from smallobj import boxes
from smallobj.boxes import Rect
from smallobj.data import outlines
from smallobj.structures import PLAIN, Labels, Sample

DIFFICULT_BELOW = 0.5
"""An object that a tile shows a smaller share of is flagged difficult."""
_THINNEST = 1
"""A cut must leave this many pixels, each way."""


@dataclass(frozen=True, eq=False)
class Cutting:
    """One tile of a photo, with labels in its own pixels."""

    labels: Labels
    whole: frozenset[int]
    """The photo's objects that it does not cut."""


def tag_of(window: Rect) -> str:
    return f"_x{window[0]}_y{window[1]}"


def cutting(sample: Sample, window: Rect, least_visible: float) -> Cutting:
    """One tile. A part of an object is labelled from the least visible share on."""
    rows = np.flatnonzero(boxes.intersection(np.array(window), sample.objects.boxes) > 0)
    objects, details = (
        sample.objects[rows],
        [sample.details[n] if sample.details else PLAIN for n in rows],
    )
    full = objects.boxes - window[:2] * 2
    shown = boxes.clip(full, *boxes.extent(window))
    cut = (shown != full).any(axis=1)
    for number, detail in enumerate(details) if sample.details else ():
        details[number] = own = outlines.within(detail, window)
        if cut[number] and outlines.rings_of(detail):
            # A polygon tells where the part that is left lies, and whether there is any.
            left = outlines.bounds_of(own.outline) if own.outline else np.zeros(4)
            shown[number] = left.clip([*shown[number, :2]] * 2, [*shown[number, 2:]] * 2)
    visible = boxes.area(shown) / boxes.area(full)
    difficult = objects.difficult | (visible < DIFFICULT_BELOW)
    objects = replace(objects, boxes=shown, difficult=difficult, truncated=objects.truncated | cut)
    seen = (shown[:, 2:] - shown[:, :2]).min(axis=1, initial=np.inf) >= _THINNEST
    kept = np.flatnonzero(~cut | (seen & ((visible >= least_visible) | objects.crowd)))
    labels = Labels(objects, details).at(kept.tolist())._replace(rows=rows[kept].tolist())
    return Cutting(labels, frozenset(rows[~cut].tolist()))
