"""Backbones. Each takes RGB from 0 to 1, and gives feature maps at strides 8, 16 and 32."""

import logging

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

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


class PretrainedBackbone(nn.Module):
    """A timm network, with its layers up to stride 4 frozen."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, download: bool) -> None:
        super().__init__()
        try:
            self.body = timm.create_model(name, download, features_only=True, out_indices=(2, 3, 4))
        except (OSError, RuntimeError) as error:
            raise SmallObjError(
                f"Cannot get the pretrained weights timm/{name} from huggingface.co "
                f"({type(error).__name__}). Connect once to cache them, or use --recipe scratch."
            ) from error
        self.channels = self.body.feature_info.channels()
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(self.body.pretrained_cfg[key]).view(3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.body((images - self.mean) / self.std)
        return maps
