"""The paper's generator and discriminator, for 3 x 32 x 32 images from -1 to 1."""

import torch
from torch import Tensor, nn

LATENT = 100
WIDTH = 32
"""The paper gives no width. In two minutes, 32 makes more recognisable patches than 16 or 64."""
DROPOUT = 0.25


class _ByteDropout(nn.Dropout):
    """Dropout that draws one random byte per value, which is far quicker on a processor."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not x.is_cpu:
            return super().forward(x)
        count, channels, height, width = x.shape
        words = torch.empty((count, height, width, channels // 8), dtype=torch.int64)
        kept = words.random_(-(2**63), None).view(torch.uint8) >= round(256 * self.p)
        return x * kept.permute(0, 3, 1, 2).to(x.dtype).div_(1 - self.p)


def _initialised(layers: list[nn.Module]) -> nn.Sequential:
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, 0.0, 0.02)
        elif isinstance(layer, nn.BatchNorm2d):
            nn.init.normal_(layer.weight, 1.0, 0.02)
    return nn.Sequential(*layers)


def generator() -> nn.Sequential:
    """Turns `(n, LATENT, 1, 1)` noise into images."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((LATENT, 4 * WIDTH), (4 * WIDTH, 2 * WIDTH), (2 * WIDTH, WIDTH)):
        stride, padding = (2, 1) if layers else (1, 0)
        layers += [
            nn.ConvTranspose2d(inputs, outputs, 4, stride, padding, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            _ByteDropout(DROPOUT),
        ]
    return _initialised([*layers, nn.ConvTranspose2d(WIDTH, 3, 4, 2, 1, bias=False), nn.Tanh()])


def discriminator() -> nn.Sequential:
    """Gives each image the logit of its being real."""
    layers = [nn.Conv2d(3, WIDTH, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)]
    for inputs in (WIDTH, 2 * WIDTH):
        layers += [
            nn.Conv2d(inputs, 2 * inputs, 4, 2, 1, bias=False),
            nn.BatchNorm2d(2 * inputs),
            nn.LeakyReLU(0.2, inplace=True),
        ]
    return _initialised([*layers, nn.Conv2d(4 * WIDTH, 1, 4, bias=False), nn.Flatten(0)])
