"""The light single-shot detector: one shared head, one anchor per cell, one dense loss."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from smallobj.boxes import Size
from smallobj.detectors.anchors import Level, anchors_for, cells_at, middles_and_sides, per_anchor
from smallobj.detectors.matching import Truth, adaptive_choice
from smallobj.detectors.suppression import suppress
from smallobj.training.contract import MIN_SCORE, Detector, Found, Losses, Target, size_of

SIDE_IN_STRIDES = 4
MANY_CLASSES = 128
"""With more, the logits of a whole batch would fill the memory in float32."""
_PRIOR = 0.005


def _overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of paired `(n, 4)` boxes."""

    def area(sides: Tensor) -> Tensor:
        return sides[:, 0] * sides[:, 1]

    shared = area((a[:, 2:].minimum(b[:, 2:]) - a[:, :2].maximum(b[:, :2])).clamp(min=0))
    union = area(a[:, 2:] - a[:, :2]) + area(b[:, 2:] - b[:, :2]) - shared
    hull = area(a[:, 2:].maximum(b[:, 2:]) - a[:, :2].minimum(b[:, :2]))
    return shared / union, shared / union - (hull - union) / hull


def _focal(logits: Tensor, quality: Tensor) -> Tensor:
    entropy = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    return entropy * (logits.sigmoid() - quality).square()


def _dense_loss(logits: Tensor, labels: Tensor, quality: Tensor, counted: Tensor) -> Tensor:
    """The summed focal loss. The last three say what each anchor learns of one class."""
    wanted = torch.zeros_like(logits).scatter(-1, labels, quality)
    counts = torch.ones_like(logits, dtype=torch.bool).scatter_(-1, labels, counted)
    return (_focal(logits, wanted) * counts).sum()


def _lean_loss(logits: Tensor, labels: Tensor, quality: Tensor, counted: Tensor) -> Tensor:
    """The same without dense targets: all other classes are background."""
    own, others = logits.gather(-1, labels).float(), logits.scatter(-1, labels, -math.inf).float()
    background = functional.softplus(others) * others.sigmoid().square()
    return background.sum() + (_focal(own, quality) * counted).sum()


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
        """`(n, anchors, classes + 4)`."""
        outputs, norms = [], iter(self.norms)
        for features in maps:
            for conv in self.convs:
                features = next(norms)(conv(features)).relu_()
            outputs.append(per_anchor(self.output(features), self.output.out_channels))
        return torch.cat(outputs, dim=1)


class SingleShotDetector(Detector):
    """`features` gives a map of `width` channels at each stride. Pictures may have any size."""

    def __init__(
        self, features: nn.Module, strides: tuple[int, ...], width: int, classes: int
    ) -> None:
        super().__init__()
        self.features, self.strides, self._lean = features, strides, classes > MANY_CLASSES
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
        logits, offsets = (outputs if self._lean else outputs.float()).split(
            [outputs.shape[2] - 4, 4], dim=2
        )
        centres, sides = middles_and_sides(self._anchors(size_of(images), images.device)[0])
        reach = offsets.float().clamp(max=4).exp() * (sides[:, :1] / 2)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=-1)
        return logits, boxes

    def losses(self, images: Tensor, targets: Sequence[Target]) -> Losses:
        """Quality focal loss (Li et al. 2020), whose target is a box's IoU, and generalised IoU."""
        truth, (logits, boxes) = Truth.of(targets, images.device), self._answers(images)
        anchors, counts = self._anchors(size_of(images), images.device)

        def fits(own: slice) -> Tensor:
            candidates, fit, chosen = adaptive_choice(truth.boxes[own], anchors, counts)
            chosen[:, 0] |= ~chosen.any(dim=1)
            return fit.new_zeros(len(fit), len(anchors)).scatter_(1, candidates, fit * chosen)

        best, rows = truth.best(fits, len(anchors))
        ignored, labels = truth.ignore[rows], truth.labels[rows][..., None]
        positive = (best > 0) & ~ignored

        wanted = torch.where(positive[..., None], truth.boxes[rows], anchors)
        iou, giou = (v.view_as(best) for v in _overlaps(boxes.flatten(0, 1), wanted.flatten(0, 1)))
        # Training takes the target as given. FGSM needs the loss's true slope.
        iou = iou.detach() if self.training else iou
        columns = logits, labels, (iou * positive)[..., None], ~ignored[..., None]
        if self._lean:
            each = zip(*columns, strict=True)
            focal = sum(checkpoint(_lean_loss, *image, use_reentrant=False) for image in each)
        else:
            focal = _dense_loss(*columns)
        positives = positive.sum().clamp(min=len(targets))
        return {"class": focal / positives, "box": ((1 - giou) * positive).sum() / positives}

    def detections(self, images: Tensor) -> list[Found]:
        logits, boxes = self._answers(images)
        if self._lean:
            peaks = logits.amax(dim=2).float().sigmoid()
            likely = int((peaks > MIN_SCORE).sum(dim=1).max().clamp(min=1))
            rows = peaks.topk(likely).indices.sort().values
            own = torch.arange(len(rows), device=rows.device)[:, None], rows
            logits, boxes = logits[own].float(), boxes[own]
        return suppress(logits.sigmoid(), boxes[:, :, None], size_of(images))

    def can_match(self, boxes: Tensor, size: Size) -> Tensor:
        return adaptive_choice(boxes, *self._anchors(size, boxes.device))[2].any(dim=1)
