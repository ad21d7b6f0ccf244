"""A single-shot detector: any feature pyramid, one shared head and one dense loss per batch."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import batched_nms, clip_boxes_to_image

from smallobj.detectors.anchors import Anchors, anchors_for
from smallobj.training.batches import Target
from smallobj.training.inference import MIN_SCORE, NMS_IOU

_PRIOR = 0.005
_CANDIDATES_PER_ANCHOR = 0.25
"""Bounds the work of suppression. It grows with the image, so crowded photos lose nothing."""


def _overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of paired `(n, 4)` boxes."""
    shared = (a[:, 2:].minimum(b[:, 2:]) - a[:, :2].maximum(b[:, :2])).clamp(min=0).prod(1)
    union = (a[:, 2:] - a[:, :2]).prod(1) + (b[:, 2:] - b[:, :2]).prod(1) - shared
    hull = (a[:, 2:].maximum(b[:, 2:]) - a[:, :2].minimum(b[:, :2])).prod(1)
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
            outputs.append(self.output(features).permute(0, 2, 3, 1).flatten(1, 2))
        return torch.cat(outputs, dim=1).float()


class SingleShotDetector(nn.Module):
    """Keeps the contract of `smallobj.training.loop`, on images of any size."""

    def __init__(
        self, features: nn.Module, strides: tuple[int, ...], width: int, classes: int
    ) -> None:
        super().__init__()
        self.features, self.strides = features, strides
        self.head = Head(width, classes, len(strides))

    def forward(
        self, images: Tensor, targets: Sequence[Target] = ()
    ) -> dict[str, Tensor] | list[dict[str, Tensor]]:
        maps = self.features(images)
        outputs = self.head(maps)
        shapes = tuple((level.shape[2], level.shape[3]) for level in maps)
        anchors = anchors_for(shapes, self.strides, images.device)
        logits, boxes = outputs[..., :-4], anchors.decode(outputs[..., -4:])
        if self.training:
            # Many small operations per image are quicker on the processor than on a GPU.
            on_cpu = anchors_for(shapes, self.strides, torch.device("cpu"))
            return _losses(logits, boxes, targets, on_cpu)
        size = (images.shape[2], images.shape[3])
        return [_detections(*pair, size) for pair in zip(logits, boxes, strict=True)]


def _losses(
    logits: Tensor, boxes: Tensor, targets: Sequence[Target], anchors: Anchors
) -> dict[str, Tensor]:
    """Quality focal loss (Li et al. 2020), whose target is a box's IoU, and generalised IoU."""
    owners = torch.stack([anchors.match(target["boxes"]) for target in targets])
    images, cells = (owners >= 0).nonzero(as_tuple=True)
    firsts = torch.tensor([0, *(len(target["boxes"]) for target in targets)]).cumsum(0)
    rows = owners[images, cells] + firsts[images]
    truth, labels, ignored = (
        torch.cat([target[key] for target in targets])[rows].to(logits.device)
        for key in ("boxes", "labels", "ignore")
    )
    images, cells = images.to(logits.device), cells.to(logits.device)
    counts = torch.ones_like(logits, dtype=torch.bool)
    counts[images[ignored], cells[ignored], labels[ignored]] = False
    images, cells, labels, truth = (column[~ignored] for column in (images, cells, labels, truth))

    iou, giou = _overlaps(boxes[images, cells], truth)
    quality = torch.zeros_like(logits)
    quality[images, cells, labels] = iou.detach()
    entropy = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    focal = entropy * (logits.sigmoid() - quality).square() * counts
    positives = max(len(cells), len(targets))
    return {"class": focal.sum() / positives, "box": (1 - giou).sum() / positives}


def _detections(logits: Tensor, boxes: Tensor, size: tuple[int, int]) -> dict[str, Tensor]:
    cells, labels = (logits > math.log(MIN_SCORE / (1 - MIN_SCORE))).nonzero(as_tuple=True)
    most = min(len(cells), math.ceil(_CANDIDATES_PER_ANCHOR * len(logits)))
    scores, best = logits[cells, labels].sigmoid().topk(most)
    boxes, labels = clip_boxes_to_image(boxes[cells[best]], size), labels[best]
    kept = batched_nms(boxes, scores, labels, NMS_IOU)
    return {"boxes": boxes[kept], "labels": labels[kept], "scores": scores[kept]}
