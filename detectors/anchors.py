"""One square anchor per cell, and the choice of the anchors that learn each object."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torchvision.ops import box_iou

SIDE_IN_STRIDES = 4
CANDIDATES_PER_LEVEL = 9


@dataclass(frozen=True)
class Anchors:
    """The `(a, 2)` centres and `(a, 1)` strides of all levels, and each level's count."""

    centres: Tensor
    strides: Tensor
    counts: tuple[int, ...]

    def decode(self, offsets: Tensor) -> Tensor:
        """Boxes from `(..., a, 4)` log-distances of their sides. Zero gives the anchor itself."""
        reach = offsets.clamp(max=4).exp() * self.strides * (SIDE_IN_STRIDES / 2)
        return torch.cat([self.centres - reach[..., :2], self.centres + reach[..., 2:]], dim=-1)

    def match(self, boxes: Tensor) -> Tensor:
        """The index of the box that each anchor learns, or -1.

        This is adaptive selection (ATSS, Zhang et al. 2020): of the anchors nearest to a box,
        those that lie in it and overlap it unusually well. A fixed IoU would match no anchor to a
        tiny box, so each box also gets its nearest anchor of the finest level.
        """
        if not len(boxes):
            return torch.full_like(self.strides[:, 0], -1, dtype=torch.int64)
        overlap = box_iou(boxes, self.decode(torch.zeros_like(self.centres).repeat(1, 2)))
        distance = ((boxes[:, None, :2] + boxes[:, None, 2:]) / 2 - self.centres).square().sum(2)
        start, nearest = 0, []
        for level in distance.split(list(self.counts), dim=1):
            count = min(CANDIDATES_PER_LEVEL, level.shape[1])
            nearest.append(level.topk(count, largest=False).indices + start)
            start += level.shape[1]
        candidates = torch.cat(nearest, dim=1)
        fit, centres = overlap.gather(1, candidates), self.centres[candidates]
        inside = ((centres > boxes[:, None, :2]) & (centres < boxes[:, None, 2:])).all(dim=2)
        chosen = inside & (fit >= fit.mean(1, keepdim=True) + fit.std(1, keepdim=True))
        chosen[:, 0] |= ~chosen.any(dim=1)
        best, owner = torch.zeros_like(overlap).scatter(1, candidates, fit * chosen).max(dim=0)
        return torch.where(best > 0, owner, -1)


@lru_cache(maxsize=64)
def anchors_for(
    shapes: tuple[tuple[int, int], ...], strides: tuple[int, ...], device: torch.device
) -> Anchors:
    """The anchors of feature maps with these heights and widths."""
    with torch.inference_mode(False):
        centres, steps = [], []
        for (height, width), stride in zip(shapes, strides, strict=True):
            cells = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1)
            centres.append((cells + 0.5) * stride)
            steps.append(torch.full((len(cells), 1), float(stride)))
        counts = tuple(len(level) for level in centres)
        return Anchors(torch.cat(centres).to(device), torch.cat(steps).to(device), counts)
