"""What small, medium and big mean."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from smallobj.boxes import Bools, Floats, Ints, area, longer_side
from smallobj.errors import SmallObjError
from smallobj.files import shown
from smallobj.structures import Objects, Sample

BUCKETS = ("small", "medium", "big")
COLUMNS = (*BUCKETS, "all")
_NAMED = {"paper": "32,64", "coco": "area:1024,9216"}
_RULE = re.compile(r"(?:(side|area):)?(\d*\.?\d+)(%|px|),(\d*\.?\d+)\3")


@dataclass(frozen=True)
class Sizes:
    """The largest small and medium objects, measured in the original image."""

    small: float = 32
    medium: float = 64
    by_area: bool = False
    """Otherwise by the longer side."""
    share: bool = False
    """In percent of the image's own area or longer side. Otherwise in pixels."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a rule such as `16,48`, `2%,8%`, `area:400,4000`, `paper` or `coco`."""
        plain = "".join(text.lower().split())
        if not (match := _RULE.fullmatch(_NAMED.get(plain, plain))):
            raise SmallObjError(
                f"--sizes {text!r} is not a rule. Give the largest small and medium size, as in "
                "16,48 or 2%,8% or area:400,4000 or area:0.1%,1%, or else paper or coco."
            )
        small, medium, share = float(match[2]), float(match[4]), match[3] == "%"
        if not 0 < small < medium <= (100 if share else 1e9):
            raise SmallObjError(f"--sizes {text}: the limits must rise from above 0, up to 100%.")
        if small < 1 and not share:
            raise SmallObjError(f"--sizes {text}: under a pixel. Write a share as in 2%,8%.")
        return cls(small, medium, match[1] == "area", share)

    def label(self, size: float) -> str:
        """A size as it is typed."""
        return np.format_float_positional(size, trim="-") + "%" * self.share

    def __str__(self) -> str:
        return f"{'area:' * self.by_area}{self.label(self.small)},{self.label(self.medium)}"

    @property
    def quantity(self) -> str:
        """What is measured, in words."""
        unit = "as a share of the image's" if self.share else "in pixels"
        return f"{'area' if self.by_area else 'longer side'} {unit}"

    @property
    def words(self) -> str:
        """The rule as the end of a sentence."""
        small, medium = self.label(self.small), self.label(self.medium)
        return f"small up to {small} and medium up to {medium}, by {self.quantity}"

    def _unit(self, sample: Sample) -> float:
        """The pixels that count as one in an image."""
        if not self.share:
            return 1
        if not sample.width:
            raise SmallObjError(
                f"{shown(sample.label_file)}: it has neither a <size> nor a photo, so no share "
                "of its image can be taken. Give --sizes in pixels."
            )
        sides = sample.width, sample.height
        return (math.prod(sides) if self.by_area else max(sides)) / 100

    def measure(self, boxes: Floats, samples: Sequence[Sample], images: Ints | int = 0) -> Floats:
        """The size of each box. `images` says which of the samples it lies in."""
        sizes = area(boxes) if self.by_area else longer_side(boxes)
        if self.share:
            sizes = sizes / np.array([self._unit(sample) for sample in samples])[images]
        # Rounding keeps a box from 0.2 to 32.2 small, whichever way its subtraction errs.
        return sizes.round(6)

    def is_small(self, boxes: Floats, samples: Sequence[Sample], images: Ints | int = 0) -> Bools:
        """Which boxes are small. It takes what `measure` takes."""
        return self.measure(boxes, samples, images) <= self.small

    def small_ones(
        self, objects: Objects, samples: Sequence[Sample], images: Ints | int = 0
    ) -> Bools:
        """Which objects are small. A crowd is not."""
        return self.is_small(objects.boxes, samples, images) & ~objects.crowd

    def bucket_of(self, sizes: Floats) -> Ints:
        """Each size's index into `BUCKETS`."""
        return np.array((self.small, self.medium)).searchsorted(sizes)

    def longer_side_at(self, size: float, slimness: float, sample: Sample) -> float:
        """The longer side in pixels of a box of this size, `slimness` times as long as wide."""
        pixels = size * self._unit(sample)
        return math.sqrt(pixels * slimness) if self.by_area else pixels

    @property
    def steps(self) -> tuple[float, ...]:
        """The upper ends of finer ranges for charts. Both limits are among them."""
        ratio = 2 if self.by_area else math.sqrt(2)
        between = min(max(round(math.log(self.medium / self.small, ratio)), 1), 4)
        ends = [
            *self.small / ratio ** np.arange(1, 5),
            *np.geomspace(self.small, self.medium, between + 1)[1:-1],
            *self.medium * ratio ** np.arange(1, 5),
        ]
        neat = {float(f"{end:.2g}") if self.share else round(end) for end in ends}
        inside = {end for end in neat if 0 < end < (100 if self.share else math.inf)}
        return (*sorted({*inside, self.small, self.medium}), math.inf)


PAPER = Sizes()
COCO = Sizes.parse("coco")
