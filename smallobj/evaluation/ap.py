"""Average precision of one ranked list of detections."""

from dataclasses import dataclass

import numpy as np

from smallobj.boxes import Floats, Ints
from smallobj.evaluation.matching import ABOVE_HALF

RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class Metric:
    """AP is a mean over these least IoUs, and over these recalls or else over all."""

    overlaps: tuple[float, ...]
    recalls: Floats | None = None
    second_choices: bool = False


METRICS = {
    "voc": Metric((ABOVE_HALF,)),
    # Published figures use these floats, of which some lie just above their tenth.
    "voc07": Metric((ABOVE_HALF,), np.arange(0, 1.1, 0.1)),
    "coco": Metric(tuple(np.linspace(0.5, 0.95, 10)), RECALLS, second_choices=True),
}


def _envelope(found: Floats | Ints, false: Floats | Ints) -> Floats:
    """The best precision at each right detection or after it."""
    precisions: Floats = found / np.maximum(found + false, 1)
    return np.maximum.accumulate(precisions[::-1])[::-1]


def weighted_ap(right: Floats, false: Floats, wanted: Floats, metric: Metric) -> Floats:
    """AP under several weightings of the images, which are the last axis of each array.

    `right` has the weight of each right detection in order of score, `false` that of the false
    ones since the right one before, and `wanted` that of all the objects, which must not be 0.
    """
    found = right.cumsum(axis=0)
    widths, whole = right, wanted
    if metric.recalls is not None:
        reached = np.searchsorted(metric.recalls, found / wanted.astype(np.float64), "right")
        widths, whole = (
            np.diff(reached, axis=0, prepend=0),
            np.array(len(metric.recalls), wanted.dtype),
        )
    return np.asarray((_envelope(found, false.cumsum(axis=0)) * widths).sum(axis=0) / whole)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The detections of one class that count for one size and IoU, in order of falling score."""

    images: Ints
    """The image of each detection."""
    hits: Ints
    """The places of the right ones."""
    wanted: Ints
    """The image of each object to find. There is at least one."""

    def ap(self, metric: Metric) -> float:
        false = np.diff(self.hits, prepend=-1) - 1.0
        wanted = np.array(len(self.wanted), np.float64)
        return float(weighted_ap(np.ones_like(false), false, wanted, metric))

    def precisions(self) -> Floats:
        """The interpolated precision at each of `RECALLS`."""
        found = np.arange(1, len(self.hits) + 1)
        envelope: Floats = np.append(_envelope(found, self.hits + 1 - found), 0.0)
        return envelope[np.searchsorted(found / len(self.wanted), RECALLS)]
