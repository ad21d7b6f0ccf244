"""SSD300 on VGG16 as published (Liu et al. 2016), with CP-SSD's two additions as switches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from smallobj.boxes import Size
from smallobj.detectors.anchors import Coding, Level, anchors_for, cells_at, per_anchor, shapes_of
from smallobj.detectors.cpssd import ContextModule, SemanticActivation
from smallobj.detectors.matching import Truth, overlaps, with_favourites
from smallobj.detectors.suppression import suppress
from smallobj.detectors.vgg import Vgg16
from smallobj.training.contract import Detector, Found, Losses, Target, size_of

SIDE = 300
ANCHOR_SIDES = (30, 60, 111, 162, 213, 264, 315)
"""Those for VOC. Each level also has a square between its own and the next."""
_FEW, _MANY = (1, 1 / 2, 2), (1, 1 / 2, 2, 1 / 3, 3)
_RATIOS = (_FEW, _MANY, _MANY, _MANY, _FEW, _FEW)
_CHANNELS = (512, 1024, 512, 256, 256, 256)
POSITIVE_IOU = 0.5
NEGATIVES_PER_POSITIVE = 3
_CODING = Coding()


def levels_for(side: int) -> tuple[Level, ...]:
    """The six levels for a square input. Anchors grow with it."""
    cells = [cells_at((side, side), stride)[0] for stride in (8, 16, 32, 64)]
    cells += [cells[-1] - 2, cells[-1] - 4]
    strides = 8, 16, 32, 64, side / cells[4], side / cells[5]
    sides = [own * side / SIDE for own in ANCHOR_SIDES]
    return tuple(
        Level(
            (count, count),
            stride,
            shapes_of([own], ratios) + shapes_of([(own * next_) ** 0.5], [1]),
        )
        for count, stride, own, next_, ratios in zip(
            cells, strides, sides, sides[1:], _RATIOS, strict=False
        )
    )


def _conv(inputs: int, outputs: int, kernel: int = 3, **layout: Any) -> nn.Conv2d:
    layout.setdefault("padding", layout.get("dilation", 1) * (kernel // 2))
    conv = nn.Conv2d(inputs, outputs, kernel, **layout)
    nn.init.xavier_uniform_(conv.weight)
    conv.bias = nn.Parameter(torch.zeros(outputs))
    return conv


def _block(inputs: int, outputs: int, kernel: int = 3, **layout: Any) -> nn.Sequential:
    return nn.Sequential(_conv(inputs, outputs, kernel, **layout), nn.ReLU(inplace=True))


def _from_classifier(network: Any) -> nn.Sequential:
    """pool5, and fc6 and fc7 as convolutions that keep every fourth of VGG's own units."""
    fc6, fc7 = _block(512, 1024, dilation=6), _block(1024, 1024, 1)
    six, seven = network.pre_logits.fc1, network.pre_logits.fc2
    fc6[0].load_state_dict({"weight": six.weight[::4, :, ::3, ::3], "bias": six.bias[::4]})
    fc7[0].load_state_dict({"weight": seven.weight[::4, ::4], "bias": seven.bias[::4]})
    return nn.Sequential(nn.MaxPool2d(3, 1, 1), fc6, fc7)


class Ssd300Features(nn.Module):
    """conv4_3, fc7, conv6_2, conv7_2, conv8_2 and conv9_2, from timm's VGG16 `network`."""

    def __init__(self, network: Any, context: bool, activation: bool) -> None:
        super().__init__()
        self.backbone = Vgg16(network, frozen_stages=0)
        self.length = nn.Parameter(torch.full((_CHANNELS[0],), 20.0))
        self.context = ContextModule(_CHANNELS[0], 256, _block) if context else nn.Identity()
        self.later = nn.ModuleList([_from_classifier(network)])
        layouts = [{"stride": 2}] * 2 + [{"padding": 0}] * 2
        for inputs, outputs, layout in zip(_CHANNELS[1:], _CHANNELS[2:], layouts, strict=False):
            narrow = outputs // 2
            self.later.append(_block(inputs, narrow, 1) + _block(narrow, outputs, **layout))
        self.gates = nn.ModuleList(
            SemanticActivation(width) if activation else nn.Identity() for width in _CHANNELS[1:]
        )
        self.channels = (1024 if context else _CHANNELS[0], *_CHANNELS[1:])

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.backbone(images)
        low, features = maps[8], maps[16]
        # conv4_3 is far stronger than the later maps, so each cell is scaled to a learnt length.
        norms = torch.linalg.vector_norm(low.permute(0, 2, 3, 1), dim=3, dtype=torch.float32)
        unit = low * norms.clamp(min=1e-3).reciprocal()[:, None].to(low.dtype)
        outputs = [self.context(unit * self.length[:, None, None].to(low.dtype))]
        for layer, gate in zip(self.later, self.gates, strict=True):
            outputs.append(gate(features := layer(features)))
        return outputs


class Ssd300(Detector):
    """Takes squares of 300 pixels or more. Its first logit is the background's."""

    def __init__(self, features: Ssd300Features, classes: int) -> None:
        super().__init__()
        self.features, self.values = features, classes + 1 + 4
        self.heads = nn.ModuleList(
            _conv(width, len(level.shapes) * self.values)
            for width, level in zip(features.channels, levels_for(SIDE), strict=True)
        )

    def _answers(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, offsets and anchors."""
        pairs = zip(self.heads, self.features(images), strict=True)
        outputs = torch.cat([per_anchor(head(x), self.values) for head, x in pairs], dim=1).float()
        anchors = anchors_for(levels_for(images.shape[3]), images.device)
        return outputs[..., :-4], outputs[..., -4:], anchors

    def losses(self, images: Tensor, targets: Sequence[Target]) -> Losses:
        """The MultiBox loss. An image without objects has hard negatives as if it had a match."""
        truth, (logits, offsets, anchors) = Truth.of(targets, images.device), self._answers(images)
        best, rows = truth.best(
            lambda own: with_favourites(overlaps(truth.boxes[own], anchors)), len(anchors)
        )
        matched = best >= POSITIVE_IOU
        positive = matched & ~truth.ignore[rows]
        labels = (truth.labels[rows] + 1) * positive
        entropy = -logits.log_softmax(dim=2).gather(2, labels[..., None])[..., 0]
        hardest = (entropy * ~matched).sort(dim=1, descending=True).values
        allowed = NEGATIVES_PER_POSITIVE * positive.sum(dim=1, keepdim=True).clamp(min=1)
        hard = torch.arange(len(anchors), device=images.device) < allowed
        wanted = _CODING.encode(truth.boxes[rows], anchors)
        distance = functional.smooth_l1_loss(offsets, wanted, reduction="none").sum(dim=2)
        positives = positive.sum().clamp(min=len(targets))
        return {
            "class": (entropy * positive + hardest * hard).sum() / positives,
            "box": (distance * positive).sum() / positives,
        }

    def detections(self, images: Tensor) -> list[Found]:
        logits, offsets, anchors = self._answers(images)
        scores, boxes = logits.softmax(dim=2)[..., 1:], _CODING.decode(offsets, anchors)[:, :, None]
        return suppress(scores, boxes, size_of(images))

    def can_match(self, boxes: Tensor, size: Size) -> Tensor:
        anchors = anchors_for(levels_for(size[0]), boxes.device)
        return overlaps(boxes, anchors).amax(dim=1) >= POSITIVE_IOU
