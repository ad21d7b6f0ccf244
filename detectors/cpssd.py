"""CP-SSD's two additions to SSD, and the light feature pyramid that carries them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from smallobj.detectors.backbones import conv_block

STRIDES = (8, 16, 32, 64)


class ContextModule(nn.Module):
    """A reduced map joined with four dilated views of it, to `4 * reduced` channels.

    With `reduced=256` the widths are the paper's: 256, 256, 128 and 128 beside the 256.
    """

    def __init__(self, inputs: int, reduced: int) -> None:
        super().__init__()
        self.reduce = conv_block(inputs, reduced, kernel=1)
        widths = {1: reduced, 2: reduced, 4: reduced // 2, 6: reduced // 2}
        self.branches = nn.ModuleList(
            conv_block(reduced, width, dilation=dilation) for dilation, width in widths.items()
        )

    def forward(self, features: Tensor) -> Tensor:
        reduced = self.reduce(features)
        return torch.cat([reduced, *(branch(reduced) for branch in self.branches)], dim=1)


class SemanticActivation(nn.Module):
    """Weighs each channel by what the whole map shows."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(channels, channels // 2),
            nn.ReLU(inplace=True),
            nn.Linear(channels // 2, channels),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor) -> Tensor:
        weights: Tensor = self.gate(features.mean(dim=(2, 3)))
        return features * weights[:, :, None, None]


class CpssdFeatures(nn.Module):
    """Maps of `width` channels at `STRIDES`.

    The lowest map passes through the context module, and each later one through a semantic
    activation block. A top-down path then lends the low maps the meaning that the high ones have.
    """

    def __init__(
        self,
        backbone: nn.Module,
        channels: Sequence[int],
        width: int,
        context: bool = True,
        activation: bool = True,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        # With inputs that are not a multiple of 16, oneDNN's dilated bfloat16 convolution gives
        # gradients that are not finite.
        low, reduced = channels[0], max(width // 48, 1) * 16
        self.laterals = nn.ModuleList(
            conv_block(inputs, width, kernel=1)
            for inputs in (4 * reduced if context else low, *channels[1:])
        )
        self.context = ContextModule(low, reduced) if context else nn.Identity()
        self.extra = conv_block(width, width, stride=2)
        self.gates = nn.ModuleList(
            SemanticActivation(width) if activation else nn.Identity() for _ in STRIDES[1:]
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        low, *later = self.backbone(images)
        inputs = (self.context(low), *later)
        maps = [lateral(x) for lateral, x in zip(self.laterals, inputs, strict=True)]
        maps.append(self.extra(maps[-1]))
        maps[1:] = [gate(x) for gate, x in zip(self.gates, maps[1:], strict=True)]
        for level in reversed(range(len(maps) - 1)):
            height, width = maps[level].shape[2:]
            above = functional.interpolate(maps[level + 1], scale_factor=2.0)
            maps[level] = maps[level] + above[:, :, :height, :width]
        return maps
