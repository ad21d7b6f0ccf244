"""Signs that detections were cut short when they were saved, which lowers AP by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import Self

import numpy as np

from smallobj.evaluation.matching import Truth
from smallobj.structures import Detections

_ENOUGH = 100
"""Fewer detections show no threshold."""


@dataclass(frozen=True)
class Coverage:
    """How far down the scores, and how far across the images, a file's detections reach."""

    lowest: float | None
    low: float | None
    """A fifth of the scores lie below this."""
    most: int
    """The most detections in one image."""
    capped: bool
    """Whether so many images have just that number that it looks like a cap."""
    blank: int
    """The images with objects, but without detections."""
    images: int

    @classmethod
    def of(cls, found: Detections, truth: Truth) -> Self:
        lowest = low = None
        if len(found) >= _ENOUGH:
            lowest, low = float(found.scores.min()), float(np.quantile(found.scores, 0.2))
        counts = np.bincount(found.images, minlength=len(truth.samples))
        most, shown = int(counts.max()), np.unique(truth.images)
        capped = most >= 20 and int((counts == most).sum()) >= 3
        return cls(lowest, low, most, capped, int((counts[shown] == 0).sum()), len(shown))

    @property
    def notes(self) -> list[str]:
        """What may have cost this file AP."""
        notes = []
        if self.lowest is not None and 0.1 <= self.lowest < 1:
            notes.append(
                f"its lowest score is {self.lowest:.2g}. A threshold that high lowers AP, most of "
                "all for small objects. Save detections from 0.001."
            )
        if self.blank > self.images / 10:
            notes.append(
                f"it has no detections on {self.blank:,} of the {self.images:,} images with "
                "objects. Those objects count as missed."
            )
        return notes


def _handicap(one: Coverage, other: Coverage) -> str | None:
    if one.lowest is not None and other.low is not None and one.lowest > other.low:
        return f"has no score below {one.lowest:.2g}"
    if one.capped and other.most > 1.2 * one.most:
        return f"stops at {one.most:,} detections per image"
    if one.blank - other.blank >= max(one.images / 20, 5):
        return f"has no detections on {one.blank:,} images with objects"
    return None


def unevenness(arms: Mapping[str, Sequence[Coverage]]) -> str | None:
    """A caution if one arm's files seem to have been cut shorter than another's."""
    for (name, own), (other, others) in permutations(arms.items(), 2):
        if why := next(filter(None, (_handicap(*pair) for pair in product(own, others))), None):
            return (
                f"The files may not have been saved alike: unlike {other}, {name} {why}. That "
                "alone can make the difference. Use the same threshold, cap and images for all."
            )
    return None
