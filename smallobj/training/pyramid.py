"""The sizes at which a detector sees an image.

Objects that fit in a training crop are learnt and found at native resolution, so small objects
are never shrunk. Larger ones are learnt and found in the image halved once or more: its octaves.
"""

from dataclasses import dataclass

import numpy as np

from smallobj.boxes import Bools, Floats, Ints, longer_side
from smallobj.data.images import Pixels, resize

_OVERLAP = 1.4
"""Neighbouring octaves both answer for sizes within this factor of their border."""


@dataclass(frozen=True)
class Pyramid:
    """`reach` is the longest side, in an octave's own pixels, that is learnt in that octave."""

    reach: int
    octaves: int = 1

    def octave_of(self, boxes: Floats) -> Ints:
        """How often each box must be halved to be within reach."""
        return np.ceil(np.log2(np.maximum(longer_side(boxes) / self.reach, 1))).astype(np.int64)

    def answers_for(self, boxes: Floats, octave: int) -> Bools:
        """Which detections, in an octave's own pixels, have a size that it is trusted with."""
        sides = longer_side(boxes)
        lowest = self.reach / 2 / _OVERLAP if octave else 0
        highest = self.reach * _OVERLAP if octave < self.octaves - 1 else np.inf
        return (sides >= lowest) & (sides <= highest)


def at_octave(pixels: Pixels, octave: int) -> tuple[Pixels, Floats]:
    """The image halved `octave` times, and the four factors that take a box along."""
    height, width = pixels.shape[:2]
    size = max(width >> octave, 1), max(height >> octave, 1)
    return resize(pixels, *size), np.tile((size[0] / width, size[1] / height), 2)
