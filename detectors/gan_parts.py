"""The networks that a Perceptual GAN adds to Faster R-CNN (Li et al. 2017)."""

from dataclasses import dataclass

from torch import Tensor, nn

from smallobj.detectors.backbones import conv_block
from smallobj.detectors.faster_rcnn import hidden_layers
from smallobj.detectors.regions import BINS


@dataclass(frozen=True)
class GanRules:
    """The defaults are those of Li et al."""

    width: int = 512
    blocks: int = 6
    layers: tuple[int, int] = (4096, 1024)
    """The widths of each branch of the discriminator."""
    regions: int = 128
    """The generator's regions in a step."""
    judged: int = 32
    """The adversarial branch's regions in a step, half of them real."""
    adversarial_weight: float = 1
    joint: bool = False
    """Whether every step updates both branches too, and the generator reads deep features too.

    Otherwise the generator and the adversarial branch take turns, and the perception branch stays
    as big objects left it.
    """
    proposals: tuple[int, int] | None = None
    """As `ProposalRules.detecting`, for a copy of the first stage that adds small proposals."""


class ResidualGenerator(nn.Module):
    """Adds to a region's deep features what its first-stage features show. At first that is 0."""

    def __init__(self, first: int, deep: int, channels_last: bool, rules: GanRules) -> None:
        super().__init__()
        width, self._channels, self._channels_last = rules.width, deep, channels_last
        self.entry = nn.Sequential(conv_block(first, width), conv_block(width, width, kernel=1))
        self.from_deep = conv_block(deep, width, kernel=1) if rules.joint else None
        self.blocks = nn.ModuleList(
            nn.Sequential(conv_block(width, width), conv_block(width, width)[:-1])
            for _ in range(rules.blocks)
        )
        self.exit = nn.Conv2d(width, deep, 1, bias=False)
        nn.init.zeros_(self.exit.weight)

    def _grid(self, rows: Tensor) -> Tensor:
        if self._channels_last:
            return rows.reshape(len(rows), BINS, BINS, self._channels).permute(0, 3, 1, 2)
        return rows.reshape(len(rows), self._channels, BINS, BINS)

    def forward(self, first: Tensor, deep: Tensor) -> Tensor:
        """`(k, channels, 7, 7)` first-stage features, and the deep ones in rows, give new rows."""
        hidden = self.entry(first)
        if self.from_deep is not None:
            hidden = hidden + self.from_deep(self._grid(deep))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        residual: Tensor = self.exit(hidden)
        return deep + (residual.permute(0, 2, 3, 1) if self._channels_last else residual).flatten(1)


def adversary(inputs: int, rules: GanRules) -> nn.Sequential:
    """Gives a region's features the logit of their being those of a real big object."""
    layers = hidden_layers(inputs, *rules.layers)
    return nn.Sequential(*layers, nn.Linear(rules.layers[1], 1), nn.Flatten(0))
