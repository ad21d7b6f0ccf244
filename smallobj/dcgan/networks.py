"""A DCGAN's generator and discriminator, for square RGB images from -1 to 1."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from smallobj.dcgan.recipes import Settings

LATENT = 100
_GROUP = 4


class _ByteDropout(nn.Dropout):
    """Dropout that draws one random byte per value, which is far quicker on a processor."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not x.is_cpu:
            return super().forward(x)
        count, channels, height, width = x.shape
        words = torch.empty((count, height, width, channels // 8), dtype=torch.int64)
        kept = words.random_(-(2**63), None).view(torch.uint8) >= round(256 * self.p)
        return x * kept.permute(0, 3, 1, 2).to(x.dtype).div_(1 - self.p)


class _Projection(nn.ConvTranspose2d):
    """The first layer, as the matrix product that it is. Its gradient is then far quicker."""

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        cells = input.flatten(1) @ self.weight.permute(0, 2, 3, 1).flatten(1)
        return cells.view(len(input), 4, 4, -1).permute(0, 3, 1, 2)


class _Verdict(nn.Module):
    """The discriminator's last layer: a convolution of the whole map, as a matrix product.

    With `compares`, it also sees how much each four images differ (Karras et al. 2018), so that a
    generator of few kinds gives itself away.
    """

    def __init__(self, channels: int, bias: bool, compares: bool) -> None:
        super().__init__()
        self.cells = nn.Linear(16 * channels, 1, bias=bias)
        self.spread = nn.Linear(channels, 1, bias=False) if compares else None
        nn.init.normal_(self.cells.weight, 0.0, 0.02)
        if self.spread:
            nn.init.zeros_(self.spread.weight)

    def forward(self, maps: Tensor) -> Tensor:
        cells = maps.permute(0, 2, 3, 1).flatten(1)
        logits: Tensor = self.cells(cells)
        if self.spread:
            groups = cells.view(-1, _GROUP, 16, maps.shape[1])
            variance = (groups - groups.mean(dim=1, keepdim=True)).square().mean(dim=(1, 2))
            logits = logits.view(-1, _GROUP) + self.spread((variance.float() + 1e-6).sqrt())
        return logits.flatten()


@torch.no_grad()
def _smooth(layer: nn.Conv2d | nn.ConvTranspose2d) -> None:
    """Make a layer treat the four pixels of a cell alike, so that it starts with no checkerboard.

    It then equals a 3 by 3 convolution beside a plain resizing (Aitken et al. 2017).
    """
    weight = layer.weight
    if layer.stride == (2, 2):
        weight.copy_(2 * functional.avg_pool2d(weight[..., :3, :3], 2, 1, 1))
    elif layer.kernel_size == (3, 3) and layer.bias is not None:
        weight.copy_(weight[:3].repeat_interleave(4, dim=0))
        layer.bias.zero_()


def _initialised(layers: list[nn.Module], settings: Settings) -> nn.Sequential:
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, 0.0, 0.02)
            if settings.recipe.starts_smooth:
                _smooth(layer)
        elif isinstance(layer, nn.BatchNorm2d):
            nn.init.normal_(layer.weight, 1.0, 0.02)
    return nn.Sequential(*layers)


def _widths(settings: Settings) -> list[int]:
    """The channels of the hidden layers, from the map of 4 by 4 up."""
    return [4 * settings.recipe.width >> n for n in range(settings.side.bit_length() - 3)]


def generator(settings: Settings) -> nn.Sequential:
    """Turns `(n, LATENT, 1, 1)` noise into images."""
    recipe, widths, layers = settings.recipe, _widths(settings), list[nn.Module]()
    for inputs, outputs in pairwise([LATENT, *widths]):
        layers += [
            nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False)
            if layers
            else _Projection(inputs, outputs, 4, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            *([_ByteDropout(recipe.dropout)] if recipe.dropout else []),
        ]
    if recipe.shuffles:
        layers += [nn.Conv2d(widths[-1], 12, 3, padding=1), nn.PixelShuffle(2)]
    else:
        layers.append(nn.ConvTranspose2d(widths[-1], 3, 4, 2, 1, bias=False))
    return _initialised([*layers, nn.Tanh()], settings)


def discriminator(settings: Settings) -> nn.Sequential:
    """Gives each image the logit of its being real."""
    norm, widths, layers = settings.recipe.judges_batches, _widths(settings), list[nn.Module]()
    for inputs, outputs in pairwise([3, *reversed(widths)]):
        layers += [
            nn.Conv2d(inputs, outputs, 4, 2, 1, bias=not norm),
            *([nn.BatchNorm2d(outputs)] if norm and layers else []),
            nn.LeakyReLU(0.2, inplace=True),
        ]
    verdict = _Verdict(widths[0], not norm, settings.recipe.compares)
    return _initialised([*layers, verdict], settings)
