"""Backbones. Each takes RGB from 0 to 1, and gives feature maps at strides 8, 16 and 32."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from smallobj.errors import SmallObjError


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


class PlainBackbone(nn.Module):
    """Eight convolutions that start from random weights, for simple pictures and no download."""

    channels = (48, 64, 96)

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv_block(3, 16, stride=2), conv_block(16, 32, stride=2))
        self.stages = nn.ModuleList(
            nn.Sequential(conv_block(inputs, outputs, stride=2), conv_block(outputs, outputs))
            for inputs, outputs in zip((32, *self.channels), self.channels, strict=False)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images - 0.5)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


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
        self.stride, self.padding, self.weight = conv.stride, conv.padding, conv.weight
        self.bias = nn.Parameter(norm.bias.detach() - norm.running_mean * scale)
        self.register_buffer("scale", scale.view(-1, 1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.weight * self.scale, self.bias, self.stride, self.padding)


class _StemPool(nn.Module):
    """ResNet's max pooling. On a processor it is quicker in float32, even with both casts."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x.float() if x.is_cpu else x, 3, 2, 1).to(x.dtype)


def _fix_norms(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.add_module(first, _FixedNormConv(conv, norm))
                parent.add_module(second, nn.Identity())


class ResNetBackbone(nn.Module):
    """A timm ResNet. Its layers up to stride 4 are frozen, and cost no backward pass."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, pretrained: bool) -> None:
        import timm

        super().__init__()
        try:
            body: Any = timm.create_model(
                name, pretrained, features_only=True, out_indices=(2, 3, 4)
            )
        except (OSError, RuntimeError) as error:
            raise SmallObjError(
                f"Cannot get the pretrained weights timm/{name} from huggingface.co "
                f"({type(error).__name__}). Connect once to cache them, or use --recipe scratch."
            ) from error
        _fix_norms(body)
        body.add_module("maxpool", _StemPool())
        for frozen in ("conv1", "layer1"):
            body.get_submodule(frozen).requires_grad_(False)
        self.body, self.channels = body, body.feature_info.channels()
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(body.pretrained_cfg[key]).view(3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.body((images - self.mean) / self.std)
        return maps
