"""The size at which a detector sees a photo: its own, or one that the network fixes."""

from dataclasses import dataclass

import numpy as np

from smallobj.boxes import Bools, Floats, Ints, Size, longer_side

_OVERLAP = 1.4
"""Neighbouring octaves both answer for sizes within this factor of their border."""


@dataclass(frozen=True)
class Pyramid:
    """Square crops at native resolution, so that small objects are never shrunk.

    An object longer than `reach` is learnt and found in the photo halved once or more: its octaves.
    """

    crop: int
    reach: int
    octaves: int = 1

    def octave_of(self, boxes: Floats) -> Ints:
        """How often each box must be halved to be within reach."""
        return np.ceil(np.log2(np.maximum(longer_side(boxes) / self.reach, 1))).astype(np.int64)

    @property
    def only_native(self) -> float:
        """Detections up to this long are never taken from a halved photo."""
        return self.reach / 2 / _OVERLAP

    def answers_for(self, boxes: Floats, octave: int) -> Bools:
        """Which detections, in an octave's own pixels, have a size that it is trusted with."""
        sides = longer_side(boxes)
        lowest = self.only_native if octave else 0
        highest = self.reach * _OVERLAP if octave < self.octaves - 1 else np.inf
        return (sides >= lowest) & (sides <= highest)

    def input_size(self, size: Size) -> Size:
        return size


@dataclass(frozen=True)
class Square:
    """The whole photo, stretched to a square, as in SSD."""

    side: int

    def input_size(self, size: Size) -> Size:
        return self.side, self.side


@dataclass(frozen=True)
class ShorterSide:
    """The whole photo with this shorter side, and at most 5/3 of it on the longer: Faster R-CNN."""

    side: int

    def input_size(self, size: Size) -> Size:
        factor = min(self.side / min(size), self.side * 5 / 3 / max(size))
        return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)


View = Pyramid | Square | ShorterSide


def halved(size: Size, octave: int) -> Size:
    """A photo's size in an octave."""
    return max(size[0] >> octave, 1), max(size[1] >> octave, 1)


def factors(before: Size, after: Size) -> Floats:
    """The four factors that take a box along when its picture is resized."""
    return np.array((after[0] / before[0], after[1] / before[1]) * 2)
