"""VOC's matching of detections to objects, for all images and classes at once."""

from collections.abc import Iterator

import numpy as np

from smallobj.boxes import Ints, iou
from smallobj.structures import Detections, Objects

MIN_IOU = 0.5
_MAX_PAIRS = 2_000_000


def _chunks(counts: Ints) -> Iterator[Ints]:
    """Indices of the detections that have candidates, in runs that fit in memory."""
    indices = np.flatnonzero(counts)
    run = np.cumsum(counts[indices]) // _MAX_PAIRS
    yield from filter(len, np.split(indices, np.flatnonzero(np.diff(run)) + 1))


def best_objects(detections: Detections, objects: Objects, images: Ints, classes: int) -> Ints:
    """For each detection, the object of its image and class that it overlaps most.

    The result is -1 where no overlap is above `MIN_IOU`. `images` gives each object's image.
    """
    groups = images * classes + objects.labels
    order = np.argsort(groups, kind="stable")
    wanted = detections.images * classes + detections.labels
    first = np.searchsorted(groups[order], wanted, "left")
    counts = np.searchsorted(groups[order], wanted, "right") - first
    best = np.full(len(detections), -1)
    for chunk in _chunks(counts):
        sizes = counts[chunk]
        starts = np.cumsum(sizes) - sizes
        askers = np.repeat(chunk, sizes)
        candidates = order[np.arange(len(askers)) + np.repeat(first[chunk] - starts, sizes)]
        overlap = iou(detections.boxes[askers], objects.boxes[candidates])
        highest = np.repeat(np.maximum.reduceat(overlap, starts), sizes)
        wins = np.flatnonzero((overlap == highest) & (overlap > MIN_IOU))
        winners, earliest = np.unique(askers[wins], return_index=True)
        best[winners] = candidates[wins[earliest]]
    return best
