"""Overlapping tiles that cover an image."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from smallobj.boxes import Rect
from smallobj.errors import SmallObjError


@dataclass(frozen=True)
class Tile:
    """A window, and its core: the part that lies nearer to its middle than to another tile's."""

    window: Rect
    core: tuple[float, float, float, float]


@dataclass(frozen=True)
class Tiling:
    """Squares of at most `side` that share at least `overlap` pixels with their neighbours."""

    side: int
    overlap: int

    @classmethod
    def chosen(cls, side: int, share: float, option: str = "--tile") -> Self:
        """The tiling that a user asks for."""
        if not 64 <= side <= 8192:
            raise SmallObjError(f"{option} must be from 64 to 8,192 pixels.")
        if not 0.1 <= share <= 0.5:
            raise SmallObjError("--overlap is a share of the tile, from 0.1 to 0.5.")
        return cls(side, round(side * share))

    def _spans(self, length: int, snug: bool) -> list[tuple[int, int, float, float]]:
        count = max(-(-(length - self.overlap) // (self.side - self.overlap)), 1)
        side = (
            -(-(length + (count - 1) * self.overlap) // count) if snug else min(self.side, length)
        )
        starts = [(length - side) * n // max(count - 1, 1) for n in range(count)]
        seams = [-np.inf, *((a + side + b) / 2 for a, b in pairwise(starts)), np.inf]
        return [(s, s + side, *core) for s, core in zip(starts, pairwise(seams), strict=True)]

    def tiles(self, size: tuple[int, int], snug: bool = False) -> list[Tile]:
        """The fewest tiles that cover an image. `snug` ones are no larger than they must be."""
        return [
            Tile((x0, y0, x1, y1), (left, top, right, bottom))
            for y0, y1, top, bottom in self._spans(size[1], snug)
            for x0, x1, left, right in self._spans(size[0], snug)
        ]
