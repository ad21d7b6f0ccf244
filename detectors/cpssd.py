"""CP-SSD's two additions to SSD."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class ContextModule(nn.Module):
    """A reduced map joined with four dilated views of it, to `4 * reduced` channels.

    With `reduced=256` the widths are the paper's: 256, 256, 128 and 128 beside the 256.
    `block` makes a convolution with its activation.
    """

    def __init__(self, inputs: int, reduced: int, block: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.reduce = block(inputs, reduced, kernel=1)
        widths = {1: reduced, 2: reduced, 4: reduced // 2, 6: reduced // 2}
        self.branches = nn.ModuleList(
            block(reduced, width, dilation=dilation) for dilation, width in widths.items()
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
