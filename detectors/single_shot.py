"""The light single-shot detector: one shared head, one anchor per cell, one dense loss."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from smallobj.detectors.anchors import Level, anchors_for, cells_at, middles_and_sides, per_anchor
from smallobj.detectors.matching import Truth, adaptive_choice
from smallobj.detectors.suppression import suppress
from smallobj.training.contract import Detector, Found, Losses, Target, size_of
from smallobj.training.views import Size

SIDE_IN_STRIDES = 4
_PRIOR = 0.005


def _overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of paired `(n, 4)` boxes."""

    def area(sides: Tensor) -> Tensor:
        return sides[:, 0] * sides[:, 1]

    shared = area((a[:, 2:].minimum(b[:, 2:]) - a[:, :2].maximum(b[:, :2])).clamp(min=0))
    union = area(a[:, 2:] - a[:, :2]) + area(b[:, 2:] - b[:, :2]) - shared
    hull = area(a[:, 2:].maximum(b[:, 2:]) - a[:, :2].minimum(b[:, :2]))
    return shared / union, shared / union - (hull - union) / hull


class Head(nn.Module):
    """Class logits and box offsets per cell. Levels share the weights, but not the statistics."""

    def __init__(self, width: int, classes: int, levels: int, depth: int = 2) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(depth)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in range(levels * depth))
        self.output = nn.Conv2d(width, classes + 4, 1)
        nn.init.normal_(self.output.weight, std=0.01)
        bias = torch.tensor([math.log(_PRIOR / (1 - _PRIOR))] * classes + [0.0] * 4)
        self.output.bias = nn.Parameter(bias)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """`(n, anchors, classes + 4)` in float32."""
        outputs, norms = [], iter(self.norms)
        for features in maps:
            for conv in self.convs:
                features = next(norms)(conv(features)).relu_()
            outputs.append(per_anchor(self.output(features), self.output.out_channels))
        return torch.cat(outputs, dim=1).float()


class SingleShotDetector(Detector):
    """`features` gives a map of `width` channels at each stride. Pictures may have any size."""

    def __init__(
        self, features: nn.Module, strides: tuple[int, ...], width: int, classes: int
    ) -> None:
        super().__init__()
        self.features, self.strides = features, strides
        self.head = Head(width, classes, len(strides))

    def _anchors(self, size: Size, device: torch.device) -> tuple[Tensor, list[int]]:
        """All anchors, and how many each level has."""
        levels = tuple(
            Level(cells_at(size, stride), stride, ((SIDE_IN_STRIDES * stride,) * 2,))
            for stride in self.strides
        )
        return anchors_for(levels, device), [level.count for level in levels]

    def _answers(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and boxes. The head gives the logarithm of each side's distance from the cell."""
        outputs = self.head(self.features(images))
        centres, sides = middles_and_sides(self._anchors(size_of(images), images.device)[0])
        reach = outputs[..., -4:].clamp(max=4).exp() * (sides[:, :1] / 2)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=-1)
        return outputs[..., :-4], boxes

    def losses(self, images: Tensor, targets: Sequence[Target]) -> Losses:
        """Quality focal loss (Li et al. 2020), whose target is a box's IoU, and generalised IoU."""
        truth, (logits, boxes) = Truth.of(targets, images.device), self._answers(images)
        anchors, counts = self._anchors(size_of(images), images.device)
        candidates, fit, chosen = adaptive_choice(truth.boxes, anchors, counts)
        chosen[:, 0] |= ~chosen.any(dim=1)
        best, rows = truth.best(
            fit.new_zeros(len(fit), len(anchors)).scatter_(1, candidates, fit * chosen)
        )
        ignored, labels = truth.ignore[rows], truth.labels[rows][..., None]
        positive = (best > 0) & ~ignored

        wanted = torch.where(positive[..., None], truth.boxes[rows], anchors)
        iou, giou = (v.view_as(best) for v in _overlaps(boxes.flatten(0, 1), wanted.flatten(0, 1)))
        # Training takes the target as given. FGSM needs the loss's true slope.
        iou = iou.detach() if self.training else iou
        quality = torch.zeros_like(logits).scatter(2, labels, (iou * positive)[..., None])
        counted = torch.ones_like(logits, dtype=torch.bool).scatter_(2, labels, ~ignored[..., None])
        entropy = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
        focal = entropy * (logits.sigmoid() - quality).square() * counted
        positives = positive.sum().clamp(min=len(targets))
        return {"class": focal.sum() / positives, "box": ((1 - giou) * positive).sum() / positives}

    def detections(self, images: Tensor) -> list[Found]:
        logits, boxes = self._answers(images)
        return suppress(logits.sigmoid(), boxes[:, :, None], size_of(images))

    def can_match(self, boxes: Tensor, size: Size) -> Tensor:
        return adaptive_choice(boxes, *self._anchors(size, boxes.device))[2].any(dim=1)
