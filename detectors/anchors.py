"""Anchors on a grid, and boxes as offsets from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from smallobj.boxes import Size

Shape = tuple[float, float]
"""An anchor's width and height."""
_LARGEST_GROWTH = math.log(1000 / 16)


@dataclass(frozen=True)
class Level:
    """A feature map's cells across and down, the pixels between them, and each cell's anchors."""

    cells: Size
    stride: float
    shapes: tuple[Shape, ...]

    @property
    def count(self) -> int:
        return math.prod(self.cells) * len(self.shapes)


def cells_at(size: Size, stride: int) -> Size:
    """The cells of a picture's feature map. Every backbone rounds up."""
    return -(-size[0] // stride), -(-size[1] // stride)


def shapes_of(sides: Sequence[float], ratios: Sequence[float]) -> tuple[Shape, ...]:
    """For each side, shapes of that square's area with these ratios of height to width."""
    return tuple((side / ratio**0.5, side * ratio**0.5) for side in sides for ratio in ratios)


@lru_cache(maxsize=64)
def anchors_for(levels: tuple[Level, ...], device: torch.device) -> Tensor:
    """`(a, 4)` boxes, by level, row, column and shape."""
    with torch.inference_mode(False):
        parts = []
        for level in levels:
            cells = torch.cartesian_prod(*map(torch.arange, level.cells[::-1])).flip(1)
            centres, halves = (cells[:, None] + 0.5) * level.stride, torch.tensor(level.shapes) / 2
            parts.append(torch.cat([centres - halves, centres + halves], dim=2).flatten(0, 1))
        return torch.cat(parts).to(device)


def per_anchor(output: Tensor, values: int) -> Tensor:
    """A head's `(n, shapes * values, h, w)` output as `(n, anchors, values)`."""
    return output.permute(0, 2, 3, 1).reshape(len(output), -1, values)


def middles_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


@dataclass(frozen=True)
class Coding:
    """A box as the shift of its middle and the logarithm of its growth, each in a unit."""

    shift: float = 0.1
    growth: float = 0.2

    def encode(self, boxes: Tensor, anchors: Tensor) -> Tensor:
        (middle, sides), (origin, unit) = middles_and_sides(boxes), middles_and_sides(anchors)
        shift, growth = (middle - origin) / unit, (sides.clamp(min=1e-3) / unit).log()
        return torch.cat([shift / self.shift, growth / self.growth], dim=-1)

    def decode(self, offsets: Tensor, anchors: Tensor) -> Tensor:
        origin, unit = middles_and_sides(anchors)
        middle = origin + offsets[..., :2] * self.shift * unit
        half = (offsets[..., 2:] * self.growth).clamp(max=_LARGEST_GROWTH).exp() * unit / 2
        return torch.cat([middle - half, middle + half], dim=-1)
