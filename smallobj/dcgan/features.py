"""What a fixed network sees in small squares. It judges a generator, and never teaches one."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from smallobj.data.images import Pixels
from smallobj.training.compute import Compute
from smallobj.training.contract import as_input
from smallobj.training.pretrained import Normalise, timm_model

WEIGHTS = "resnet18.a1_in1k"
SHOWN_AT = 96
_BATCH = 128


class Seen(NamedTuple):
    """One row for each square."""

    what: Tensor
    """The mean of the last map."""
    where: Tensor
    """All of the map before it."""


class _Pretrained(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = timm_model(
            WEIGHTS, True, "`train-dcgan --features random`", features_only=True, out_indices=(3, 4)
        )
        self.normalise = Normalise(self.body)

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(
            self.body(self.normalise(functional.interpolate(images, SHOWN_AT, mode="bilinear")))
        )


class _Random(nn.Module):
    """Needs no download. It tells colours and simple shapes apart, and little in photos."""

    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(*widths, 4, 2, 1, bias=False) for widths in pairwise((3, 32, 64, 256))
        )
        for conv in self.convs.children():
            assert isinstance(conv, nn.Conv2d)
            nn.init.kaiming_normal_(conv.weight)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [functional.adaptive_avg_pool2d(images, 32) - 0.5]
        for conv in self.convs:
            maps.append(conv(maps[-1]).relu())
        return maps[2:]


class Features:
    """One of `recipes.FEATURES`, on a device."""

    def __init__(self, name: str, compute: Compute) -> None:
        with compute.session(0):
            self._network = (_Random() if name == "random" else _Pretrained()).eval()
        compute.place(self._network)
        self._compute = compute

    @torch.no_grad()
    def __call__(self, squares: Pixels) -> Seen:
        """Rows in float32 on the processor, for `(n, side, side, 3)` 8-bit BGR squares."""
        rows = []
        for batch in torch.from_numpy(squares).split(_BATCH):
            with self._compute.autocast():
                where, what = self._network(as_input(batch, self._compute.device))
            rows.append((what.float().mean(dim=(2, 3)).cpu(), where.float().flatten(1).cpu()))
        return Seen(*map(torch.cat, zip(*rows, strict=True)))
