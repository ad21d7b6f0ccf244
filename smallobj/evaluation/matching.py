"""The matching of detections to objects, for all images and classes at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from smallobj.boxes import Bools, Floats, Ints, iou
from smallobj.structures import Columns, Detections, Objects, Sample, all_objects

ABOVE_HALF = float(np.nextafter(0.5, 1))
"""The least IoU of a match under VOC's rule."""
_MAX_PAIRS = 50_000


@dataclass(frozen=True, eq=False)
class Truth:
    """The images that are scored, and all their objects. `images` indexes `samples`."""

    samples: Sequence[Sample]
    classes: Sequence[str]
    objects: Objects
    images: Ints

    @classmethod
    def of(cls, samples: Sequence[Sample], classes: Sequence[str]) -> Self:
        return cls(samples, classes, *all_objects(samples))


@dataclass(frozen=True, slots=True, eq=False)
class Pairs(Columns):
    """Detections with objects that they overlap, as indices."""

    detections: Ints
    objects: Ints
    overlaps: Floats

    @property
    def firsts(self) -> Ints:
        """Each detection's first pair. Its pairs lie together."""
        return np.flatnonzero(np.diff(self.detections, prepend=-1))


def stable_order(keys: Ints) -> Ints:
    """A stable argsort of indices or ranks. Sorting plain numbers is several times as quick."""
    bits = len(keys).bit_length()
    return np.sort(keys << bits | np.arange(len(keys))) & ((1 << bits) - 1)


def by_class_and_score(detections: Detections) -> Detections:
    """The detections by class, then by falling score, then by image, and then as they came."""
    order = stable_order(detections.images)
    for keys in (np.unique(-detections.scores, return_inverse=True)[1], detections.labels):
        order = order[stable_order(keys[order])]
    return detections[order]


def _candidates(asked: Ints, groups: Ints) -> Iterator[tuple[Ints, Ints]]:
    """All pairs of an index into each whose values are equal, in runs that fit in the cache."""
    order = np.argsort(groups, kind="stable")
    values, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    askers = np.flatnonzero(np.isin(asked, values))
    places = np.searchsorted(values, asked[askers])
    cuts = np.flatnonzero(np.diff(np.cumsum(counts[places]) // _MAX_PAIRS)) + 1
    for run, place in zip(np.split(askers, cuts), np.split(places, cuts), strict=True):
        sizes = counts[place]
        offsets = np.repeat(starts[place] - np.cumsum(sizes) + sizes, sizes)
        yield np.repeat(run, sizes), order[np.arange(len(offsets)) + offsets]


def overlapping(
    detections: Detections, truth: Truth, least: float, any_class: bool = False
) -> Pairs:
    """Pairs of one image and class with an IoU of `least` or more, each detection's best first."""
    asked, groups = detections.images, truth.images
    if not any_class:
        classes = len(truth.classes)
        asked, groups = asked * classes + detections.labels, groups * classes + truth.objects.labels
    parts = []
    for askers, objects in _candidates(asked, groups):
        overlaps = iou(detections.boxes.take(askers, 0), truth.objects.boxes.take(objects, 0))
        parts.append(Pairs(askers, objects, overlaps)[np.flatnonzero(overlaps >= least)])
    pairs = Pairs.join(parts)
    return pairs[np.lexsort((-pairs.overlaps, pairs.detections))]


def assign(pairs: Pairs, objects: int, second_choices: bool = False) -> tuple[Pairs, Bools]:
    """The pair that each detection takes, and whether no earlier detection took that object.

    A detection takes its first pair, as in VOC. With `second_choices`, as in COCO, it passes on
    to its next pair while the object is taken, and may end with none. All detections choose at
    once and the losers choose again, which ends as if they had chosen one by one.
    """
    holders = np.full(objects, np.iinfo(np.int64).max)
    while True:
        chosen = pairs[pairs.firsts]
        np.minimum.at(holders, chosen.objects, chosen.detections)
        won = holders[chosen.objects] == chosen.detections
        if not second_choices or won.all():
            return chosen, won
        pairs = pairs[holders[pairs.objects] >= pairs.detections]
