"""The matching of detections to objects, for all images and classes at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from smallobj.boxes import Bools, Floats, Ints, area, intersection, iou
from smallobj.sizes import Sizes
from smallobj.structures import Columns, Detections, Objects, Sample, all_objects

ABOVE_HALF = float(np.nextafter(0.5, 1))
"""The least IoU of a match under VOC's rule."""
_MAX_PAIRS = 50_000
_STRIPS = 1024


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

    def small(self, sizes: Sizes) -> Bools:
        return sizes.small_ones(self.objects, self.samples, self.images)

    def findable(self, count_difficult: bool) -> Bools:
        return (~self.objects.difficult | count_difficult) & ~self.objects.crowd

    def in_crowds(self, detections: Detections) -> Floats:
        """The largest share of each detection that a crowd of its class covers."""
        shares, crowds = np.zeros(len(detections)), np.flatnonzero(self.objects.crowd)
        if len(crowds):
            keys = self.objects.labels[crowds] * len(self.samples) + self.images[crowds]
            asked = detections.labels * len(self.samples) + detections.images
            for askers, rows in _candidates(asked, keys, keys):
                own = detections.boxes[askers]
                covered = intersection(own, self.objects.boxes[crowds[rows]])
                np.maximum.at(shares, askers, covered / np.maximum(area(own), 1e-12))
        return shares


@dataclass(frozen=True, slots=True, eq=False)
class Pairs(Columns):
    """Detections with objects that they overlap, as indices."""

    detections: Ints
    objects: Ints
    overlaps: Floats

    def renumbered(self, order: Ints) -> "Pairs":
        """The pairs with each detection as its place in an order, and sorted by that."""
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        pairs = Pairs(places[self.detections], self.objects, self.overlaps)
        return pairs[_stable_order(pairs.detections)]

    @property
    def firsts(self) -> Ints:
        """Each detection's first pair. Its pairs lie together."""
        return np.flatnonzero(np.diff(self.detections, prepend=-1))


def _stable_order(keys: Ints) -> Ints:
    """A stable argsort of keys from 0 up. Sorting plain numbers is several times as quick."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    packed = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def ranked(detections: Detections) -> Ints:
    """The detections' order by class, then by falling score, then by image, then as they came."""
    by_score = np.argsort(-detections.scores)
    falling = detections.scores[by_score]
    ranks = np.zeros(len(falling), np.int64)
    ranks[by_score[1:]] = np.cumsum(falling[1:] != falling[:-1])
    ranks += detections.labels * len(ranks)
    by_image = _stable_order(detections.images)
    return by_image[_stable_order(ranks[by_image])]


def _candidates(keys: Ints, lows: Ints, highs: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Each index of a key with that of a range that holds it, in runs that fit in the cache."""
    holders, ranges = _stable_order(keys), _stable_order(lows)
    keys = keys[holders]
    starts = np.searchsorted(keys, lows[ranges])
    counts = np.searchsorted(keys, highs[ranges], "right") - starts
    cuts = np.flatnonzero(np.diff(np.cumsum(counts) // _MAX_PAIRS)) + 1
    runs = (np.split(column, cuts) for column in (ranges, starts, counts))
    for run, first, sizes in zip(*runs, strict=True):
        places = np.repeat(first - np.cumsum(sizes) + sizes, sizes)
        places += np.arange(len(places))
        yield holders[places], np.repeat(run, sizes)


def overlapping(
    detections: Detections, truth: Truth, least: float, any_class: bool = False
) -> Pairs:
    """Pairs of one image and class with an IoU of `least` or more, each detection's best first."""
    asked, groups = detections.images, truth.images
    if not any_class:
        count = len(truth.samples)
        asked, groups = detections.labels * count + asked, truth.objects.labels * count + groups
    # Images are cut into upright strips. A detection can reach the IoU only if its centre is
    # within `reach` of the object's, so a crowded image needs far from all pairs.
    left, right = truth.objects.boxes[:, 0::2].T
    centres, reach = (left + right) / 2, (right - left) * (1.001 / least - 1) / 2
    scale = _STRIPS / right.max(initial=1)

    def keys(group: Ints, x: Floats) -> Ints:
        strips: Ints = (x * scale).clip(0, _STRIPS - 1).astype(np.int64)
        return group * _STRIPS + strips

    found = keys(asked, (detections.boxes[:, 0] + detections.boxes[:, 2]) / 2)
    spans, parts = (keys(groups, centres - reach), keys(groups, centres + reach)), []
    for askers, objects in _candidates(found, *spans):
        overlaps = iou(detections.boxes.take(askers, 0), truth.objects.boxes.take(objects, 0))
        parts.append(Pairs(askers, objects, overlaps)[overlaps >= least])
    pairs = Pairs.join(parts)
    return pairs[np.lexsort((pairs.objects, -pairs.overlaps, pairs.detections))]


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
