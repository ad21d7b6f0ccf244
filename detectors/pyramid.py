"""The light feature pyramid of the `quick` and `scratch` recipes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from smallobj.detectors.backbones import Backbone, conv_block
from smallobj.detectors.cpssd import ContextModule, SemanticActivation

_CONTEXT_STRIDE = 8


class LightPyramid(nn.Module):
    """A map of `width` channels at each stride. The backbone has all but the last.

    The stride-8 map may pass through the context module, and each later one through a semantic
    activation block. A top-down path then lends the low maps the meaning that the high ones have.
    """

    def __init__(
        self,
        backbone: Backbone,
        strides: tuple[int, ...],
        width: int,
        context: bool = False,
        activation: bool = False,
    ) -> None:
        super().__init__()
        self.backbone, self._taken = backbone, strides[:-1]
        # With inputs that are not a multiple of 16, oneDNN's dilated bfloat16 convolution gives
        # gradients that are not finite.
        low, reduced = backbone.channels[_CONTEXT_STRIDE], max(width // 48, 1) * 16
        channels = {**backbone.channels, _CONTEXT_STRIDE: 4 * reduced if context else low}
        self.laterals = nn.ModuleList(conv_block(channels[s], width, kernel=1) for s in self._taken)
        self.context = ContextModule(low, reduced, conv_block) if context else nn.Identity()
        self.extra = conv_block(width, width, stride=2)
        self.gates = nn.ModuleList(
            SemanticActivation(width) if activation and stride > _CONTEXT_STRIDE else nn.Identity()
            for stride in strides
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        inputs = self.backbone(images)
        inputs[_CONTEXT_STRIDE] = self.context(inputs[_CONTEXT_STRIDE])
        maps = [lateral(inputs[s]) for lateral, s in zip(self.laterals, self._taken, strict=True)]
        maps.append(self.extra(maps[-1]))
        maps = [gate(x) for gate, x in zip(self.gates, maps, strict=True)]
        for level in reversed(range(len(maps) - 1)):
            height, width = maps[level].shape[2:]
            # CUDA's autocast would make this, and so every lower map, float32.
            with torch.autocast("cuda", enabled=False):
                above = functional.interpolate(maps[level + 1], scale_factor=2.0)
            maps[level] = maps[level] + above[:, :, :height, :width]
        return maps
