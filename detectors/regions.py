"""The features of regions: a 7 by 7 grid over each box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import roi_pool

from smallobj.detectors.anchors import middles_and_sides

BINS = 7


@lru_cache(maxsize=64)
def _layout(shapes: tuple[tuple[int, int], ...], device: torch.device) -> Tensor:
    """Each level's width, height and first row."""
    firsts = 0, *accumulate(map(math.prod, shapes))
    with torch.inference_mode(False):
        rows = [(*shape, first) for shape, first in zip(shapes, firsts, strict=False)]
        return torch.tensor(rows, device=device)


@dataclass(frozen=True)
class Cells:
    """A batch's feature maps, from fine to coarse. Each stride is twice the last."""

    maps: Sequence[Tensor]
    strides: Sequence[int]

    @cached_property
    def table(self) -> Tensor:
        """`(n, cells, channels)` in float32, so that one lookup serves all images and levels."""
        return torch.cat(
            [level.permute(0, 2, 3, 1).flatten(1, 2) for level in self.maps], 1
        ).float()

    @property
    def layout(self) -> Tensor:
        shapes = tuple((level.shape[3], level.shape[2]) for level in self.maps)
        return _layout(shapes, self.maps[0].device)

    def rows(self, cells: Tensor) -> Tensor:
        """`(n, ...)` cells of each image as rows of the flattened table."""
        firsts = torch.arange(len(cells), device=cells.device) * self.table.shape[1]
        return cells + firsts.view(-1, *[1] * (cells.ndim - 1))

    def around(self, cells: Tensor) -> Tensor:
        """The `(n, k, 3, 3, channels)` features around `(n, k)` cells, with zero beyond a map."""
        level = torch.bucketize(cells, self.layout[:, 2].contiguous(), right=True) - 1
        width, height, first = self.layout[level][..., None, None].unbind(2)
        place, steps = cells[..., None, None] - first, torch.arange(-1, 2, device=cells.device)
        x, y = place % width + steps, place // width + steps[:, None]
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        rows = self.rows((first + y * width + x) * inside)
        found = self.table.flatten(0, 1).index_select(0, rows.flatten())
        return found.view(*rows.shape, -1) * inside[..., None]


@dataclass(frozen=True)
class Align:
    """RoIAlign (He et al. 2017) as one weighted lookup, which is quick in both directions.

    A box is read from the level where it spans from `span` to twice as many cells, or the nearest
    of the first `levels`. Each bin is the mean of `samples` by `samples` points.
    """

    levels: int
    span: float
    samples: int

    def __call__(self, cells: Cells, boxes: Tensor) -> Tensor:
        """`(n, k, 4)` boxes give `(n * k, 7 * 7 * channels)`."""
        sides = middles_and_sides(boxes)[1]
        spans = sides.prod(dim=2).sqrt() / (self.span * cells.strides[0])
        level = spans.clamp(1, 2 ** (self.levels - 1)).log2().nan_to_num().long()
        layout, stride = cells.layout[level], (cells.strides[0] * 2**level)[..., None, None]
        points = BINS * self.samples
        shares = (torch.arange(points, device=boxes.device) + 0.5) / points
        last = layout[..., :2, None] - 1
        places = (boxes[..., :2, None] + sides[..., None] * shares) / stride - 0.5
        places = places.nan_to_num().clamp(min=0).minimum(last)
        low, rest = places.long(), places.frac()
        shape = *boxes.shape[:2], 2, BINS, 2 * self.samples
        x, y = torch.stack([low, (low + 1).minimum(last)], dim=4).view(shape).unbind(2)
        across, down = (torch.stack([1 - rest, rest], dim=4) / self.samples).view(shape).unbind(2)
        y = cells.rows(y * layout[..., 0, None, None] + layout[..., 2, None, None])
        rows = y[:, :, :, None, :, None] + x[:, :, None, :, None, :]
        weights = down[:, :, :, None, :, None] * across[:, :, None, :, None, :]
        bag = (2 * self.samples) ** 2
        pooled = functional.embedding_bag(
            rows.view(-1, bag),
            cells.table.flatten(0, 1),
            mode="sum",
            per_sample_weights=weights.view(-1, bag),
        )
        return pooled.view(math.prod(boxes.shape[:2]), -1)


def max_pooled(cells: Cells, boxes: Tensor) -> Tensor:
    """Fast R-CNN's RoI pooling on the first map: `(n * k, channels * 7 * 7)`."""
    features = cells.maps[0].float().contiguous()
    pooled: Tensor = roi_pool(features, list(boxes), BINS, 1 / cells.strides[0])
    return pooled.flatten(1)
