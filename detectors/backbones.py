"""Backbones: a small random one, and pretrained ones from timm."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from smallobj.training.pretrained import Normalise, timm_model

STRIDES = (4, 8, 16, 32)


class Backbone(nn.Module):
    """Takes RGB from 0 to 1, and gives a feature map for each of `STRIDES` up to its `top`."""

    channels: dict[int, int]
    first_channels: int

    def first_stage(self, images: Tensor) -> Tensor:
        """The map of stride 2, which still shows the detail of a small object."""
        raise NotImplementedError


def channels_up_to(top: int, channels: Sequence[int]) -> dict[int, int]:
    return dict(zip(STRIDES[: STRIDES.index(top) + 1], channels, strict=False))


def conv_block(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """Convolution, batch norm and ReLU."""
    padding = dilation * (kernel // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class PlainBackbone(Backbone):
    """Eight convolutions that start from random weights, for simple pictures and no download."""

    def __init__(self, top: int = 32) -> None:
        super().__init__()
        self.channels = channels_up_to(top, (32, 48, 64, 96))
        self.stem = nn.Sequential(conv_block(3, 16, stride=2), conv_block(16, 32, stride=2))
        self.stages = nn.ModuleList(
            nn.Sequential(conv_block(inputs, outputs, stride=2), conv_block(outputs, outputs))
            for inputs, outputs in pairwise(self.channels.values())
        )
        self.first_channels = 16

    def first_stage(self, images: Tensor) -> Tensor:
        first: Tensor = self.stem[0](images - 0.5)
        return first

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        maps = [self.stem(images - 0.5)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return dict(zip(self.channels, maps, strict=True))


class _FixedNormConv(nn.Module):
    """A convolution with its batch norm's statistics fixed and folded into its weights.

    This saves a pass over every map, and short training does better with the pretrained
    statistics than with those of its own small batches.
    """

    scale: Tensor

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        assert norm.running_mean is not None and norm.running_var is not None
        scale = (norm.weight * (norm.running_var + norm.eps).rsqrt()).detach()
        self.weight = conv.weight
        self._layout: tuple[Any, ...] = conv.stride, conv.padding, conv.dilation, conv.groups
        self.bias = nn.Parameter(norm.bias.detach() - norm.running_mean * scale)
        self.register_buffer("scale", scale.view(-1, 1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.weight * self.scale, self.bias, *self._layout)


class RectifiedPool(nn.Module):
    """ReLU and max pooling with stride 2, which rounds the size up. A kernel of 3 is centred."""

    def __init__(self, kernel: int) -> None:
        super().__init__()
        self.kernel = kernel

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad or not x.is_cpu:
            centred = self.kernel == 3
            return functional.max_pool2d(
                x, self.kernel, 2, int(centred), ceil_mode=not centred
            ).relu()
        # Positive floats are ordered as their bits are, and integers compare several times faster.
        bits = x.view(torch.int16 if x.itemsize == 2 else torch.int32)
        for axis in (2, 3):
            even, odd = (bits.movedim(axis, 0)[start::2] for start in (0, 1))
            best = even.clamp(min=0)
            best[: len(odd)].clamp_(min=odd)
            if self.kernel == 3:
                best[1:].clamp_(min=odd[: len(best) - 1])
            bits = best.movedim(0, axis)
        return bits.view(x.dtype)


def _fix_norms(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.add_module(first, _FixedNormConv(conv, norm))
                # Some of timm's norms hold the activation that follows them.
                parent.add_module(second, getattr(norm, "act", nn.Identity()))


class TimmBackbone(Backbone):
    """A ResNet or a MobileNet. Its layers up to stride 4 are frozen, and cost no backward pass."""

    def __init__(self, name: str, pretrained: bool, top: int = 32) -> None:
        super().__init__()
        taken = tuple(range(1, STRIDES.index(top) + 2))
        body = timm_model(name, pretrained, features_only=True, out_indices=taken)
        _fix_norms(body)
        if hasattr(body, "maxpool"):
            body.act1, body.maxpool = nn.Identity(), RectifiedPool(3)
        else:
            del body.blocks[int(body.feature_info.module_name()[-1].split(".")[1]) + 1 :]
        lowest = body.get_submodule(body.feature_info.module_name()[0])
        last_frozen = [*lowest.parameters()][-1]
        for parameter in body.parameters():
            parameter.requires_grad_(False)
            if parameter is last_frozen:
                break
        self.body, self.normalise = body, Normalise(body)
        self.channels = channels_up_to(top, body.feature_info.channels())
        self.first_channels = len(next(body.parameters()))

    def first_stage(self, images: Tensor) -> Tensor:
        first: Tensor = next(self.body.children())(self.normalise(images))
        return first.relu()

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        return dict(zip(self.channels, self.body(self.normalise(images)), strict=True))
