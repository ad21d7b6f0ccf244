"""Differentiable augmentation (Zhao et al. 2020), so that few crops are not learnt by heart.

The discriminator sees real and generated images changed alike, so the change is not generated.
"""

import torch
from torch import Tensor

_SHIFT = 1 / 8


def shifted(images: Tensor) -> Tensor:
    """`(n, 3, side, side)` images, each moved by its own random amount, with zero beside it."""
    (count, _, side, _), device = images.shape, images.device
    most = round(side * _SHIFT)
    shifts = torch.randint(-most, most + 1, (2, count, 1), device=device)
    sources = torch.arange(side, device=device) + shifts
    inside, (y, x) = (sources >= 0) & (sources < side), sources.clamp(0, side - 1)
    shown = inside[0, :, :, None] & inside[1, :, None]
    rows = (y[:, :, None] * side + x[:, None]).view(count, -1, 1).expand(-1, -1, 3)
    moved = images.permute(0, 2, 3, 1).reshape(count, -1, 3).gather(1, rows)
    return (moved.view(count, side, side, 3) * shown[..., None]).permute(0, 3, 1, 2)
