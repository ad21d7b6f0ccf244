"""Differentiable augmentation (Zhao et al. 2020), so that few crops are not learnt by heart.

The discriminator sees real and generated images changed alike, so the changes are not generated.
"""

import torch
from torch import Tensor

_SHIFT = 1 / 8
_CUT = 1 / 2


def _recoloured(images: Tensor) -> Tensor:
    """A random saturation, contrast and brightness."""
    chance = torch.rand(3, len(images), 1, 1, 1, device=images.device)
    saturation, contrast, grey = 2 * chance[0], chance[1] + 0.5, images.mean(dim=1, keepdim=True)
    offset = grey.mean(dim=(2, 3), keepdim=True) * (1 - contrast) + chance[2] - 0.5
    return torch.addcmul(
        grey * (contrast * (1 - saturation)) + offset, images, saturation * contrast
    )


def _moved(images: Tensor) -> Tensor:
    """A random shift, and a random square blanked."""
    (count, _, side, _), device = images.shape, images.device
    places, most = torch.arange(side, device=device), round(side * _SHIFT)
    sources = places + torch.randint(-most, most + 1, (2, count, 1), device=device)
    cut = (places - torch.randint(side, (2, count, 1), device=device)).abs() < side * _CUT / 2
    inside, (y, x) = (sources >= 0) & (sources < side), sources.clamp(0, side - 1)
    shown = inside[0, :, :, None] & inside[1, :, None] & ~(cut[0, :, :, None] & cut[1, :, None])
    rows = (y[:, :, None] * side + x[:, None]).view(count, -1, 1).expand(-1, -1, 3)
    moved = images.permute(0, 2, 3, 1).reshape(count, -1, 3).gather(1, rows)
    return (moved.view(count, side, side, 3) * shown[..., None]).permute(0, 3, 1, 2)


def augmented(images: Tensor) -> Tensor:
    """`(n, 3, side, side)` images from -1 to 1, each changed in its own way."""
    return _moved(_recoloured(images))
