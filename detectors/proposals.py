"""Faster R-CNN's first stage: the region proposal network."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import clip_boxes_to_image

from smallobj.boxes import Size
from smallobj.detectors.anchors import (
    Coding,
    Level,
    Shape,
    anchors_for,
    cells_at,
    middles_and_sides,
    per_anchor,
)
from smallobj.detectors.matching import Truth, overlaps, sample, with_favourites
from smallobj.detectors.regions import Cells
from smallobj.detectors.suppression import survivors
from smallobj.training.contract import Losses

_CODING = Coding(1, 1)
_NMS_IOU = 0.7


@dataclass(frozen=True)
class ProposalRules:
    """The defaults are those of Ren et al. 2015."""

    positive_iou: float = 0.7
    negative_iou: float = 0.3
    sampled: int = 256
    inside_only: bool = True
    """Whether anchors that cross the picture's edge are left out of training."""
    training: tuple[int, int] = (12_000, 2000)
    """The boxes of each level that enter suppression, and how many are kept in all."""
    detecting: tuple[int, int] = (6000, 300)
    per_pixels: float = math.inf
    """A picture with more pixels than this gets that many more boxes."""
    longest: float = math.inf
    """No box with a longer side is kept."""


def box_loss(offsets: Tensor, wanted: Tensor, positive: Tensor) -> Tensor:
    """The summed smooth L1 distance of the positives."""
    distance = functional.smooth_l1_loss(offsets, wanted, reduction="none", beta=1 / 9)
    return (distance * positive[..., None]).sum()


class ProposalNetwork(nn.Module):
    """`shapes` has each stride's anchors, equally many for all."""

    def __init__(
        self, width: int, shapes: Mapping[int, tuple[Shape, ...]], rules: ProposalRules
    ) -> None:
        super().__init__()
        self.shapes, self.rules, self._per_cell = shapes, rules, len(next(iter(shapes.values())))
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.output = nn.Conv2d(width, self._per_cell * 5, 1)
        for layer in (self.conv, self.output):
            nn.init.normal_(layer.weight, std=0.01)
            layer.bias = nn.Parameter(torch.zeros(layer.out_channels))

    def levels(self, size: Size) -> tuple[Level, ...]:
        return tuple(Level(cells_at(size, s), s, shapes) for s, shapes in self.shapes.items())

    def anchors(self, size: Size, device: torch.device) -> tuple[Tensor, Tensor]:
        """All anchors, and which of them are trained."""
        anchors = anchors_for(self.levels(size), device)
        inside = (anchors == clip_boxes_to_image(anchors, size[::-1])).all(dim=1)
        return anchors, inside | (not self.rules.inside_only)

    def at(self, cells: Cells, chosen: Tensor) -> Tensor:
        """The `(n, k, 5)` outputs for chosen anchors. Only their cells cost a backward pass."""
        features = cells.around(chosen // self._per_cell).flatten(2)
        kernel = self.conv.weight.permute(0, 2, 3, 1).flatten(1)
        hidden = functional.linear(features, kernel, self.conv.bias).relu_()
        outputs = functional.linear(hidden, self.output.weight.flatten(1), self.output.bias).float()
        slots = (chosen % self._per_cell)[..., None, None]
        return torch.take_along_dim(outputs.unflatten(2, (-1, 5)), slots, dim=2)[:, :, 0]

    def losses(self, cells: Cells, truth: Truth, size: Size) -> Losses:
        anchors, trained = self.anchors(size, truth.boxes.device)

        def fit(own: slice) -> Tensor:
            return with_favourites(overlaps(truth.boxes[own], anchors).mul_(trained), ties=True)

        best, rows = truth.best(fit, len(anchors))
        positive = (best >= self.rules.positive_iou) & ~truth.ignore[rows]
        negative = (best < self.rules.negative_iou) & trained
        chosen, real = sample(positive, negative, self.rules.sampled, 1 / 2)
        positive, outputs = positive.gather(1, chosen) & real, self.at(cells, chosen)
        entropy = functional.binary_cross_entropy_with_logits(
            outputs[..., 0], positive.float(), real.float(), reduction="sum"
        )
        wanted = _CODING.encode(truth.boxes[rows.gather(1, chosen)], anchors[chosen])
        count = real.sum().clamp(min=1)
        return {
            "proposal": entropy / count,
            "proposal box": box_loss(outputs[..., 1:], wanted, positive) / count,
        }

    def counts(self, size: Size) -> tuple[int, int]:
        """The boxes of each level that enter suppression, and how many are kept in all."""
        growth = max(math.prod(size) / self.rules.per_pixels, 1)
        candidates, most = self.rules.training if self.training else self.rules.detecting
        return round(candidates * growth), round(most * growth)

    def _candidates(self, features: Tensor, anchors: Tensor, size: Size) -> tuple[Tensor, ...]:
        """A level's `(n, k, 4)` best boxes, their logits, and which of them survive suppression."""
        outputs = per_anchor(self.output(self.conv(features).relu_()), 5).float()
        scores, best = outputs[..., 0].topk(min(self.counts(size)[0], len(anchors)))
        offsets = outputs[..., 1:].take_along_dim(best[..., None], dim=1)
        boxes = clip_boxes_to_image(_CODING.decode(offsets, anchors[best]), size[::-1])
        return boxes, scores, survivors(boxes, _NMS_IOU)

    @torch.no_grad()
    def propose(self, cells: Cells, size: Size) -> Tensor:
        """`(n, k, 4)`: each image's best regions, and empty boxes where it has too few."""
        levels, most = self.levels(size), self.counts(size)[1]
        anchors = anchors_for(levels, cells.maps[0].device).split([own.count for own in levels])
        parts = [self._candidates(*own, size) for own in zip(cells.maps, anchors, strict=True)]
        boxes, scores, kept = (torch.cat(column, dim=1) for column in zip(*parts, strict=True))
        sides = middles_and_sides(boxes)[1]
        kept &= ((sides >= 1) & (sides <= self.rules.longest)).all(dim=2)
        best = scores.where(kept, -math.inf).topk(min(most, scores.shape[1])).indices
        return torch.take_along_dim(boxes.where(kept[..., None], 0), best[..., None], dim=1)
