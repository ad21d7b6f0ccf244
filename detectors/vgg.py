"""VGG16, the backbone of both papers."""

from typing import Any

from torch import Tensor, nn

from smallobj.detectors.backbones import Backbone, RectifiedPool, channels_up_to
from smallobj.training.pretrained import Normalise

_STAGES = (2, 2, 3, 3, 3)


class Vgg16(Backbone):
    """The convolutions of timm's `network`. Stride 8 is conv4_3, and stride 16 is conv5_3."""

    def __init__(self, network: Any, frozen_stages: int, top: int = 16) -> None:
        super().__init__()
        convs = (layer for layer in network.features if isinstance(layer, nn.Conv2d))
        self.stages = nn.ModuleList(
            nn.ModuleList(next(convs) for _ in range(count)) for count in _STAGES
        )
        self.stages[:frozen_stages].requires_grad_(False)
        self.normalise, self.pool = Normalise(network), RectifiedPool(2)
        self.channels = channels_up_to(top, (256, 512, 512, 512))
        self.first_channels = 64

    @staticmethod
    def _through(stage: nn.Module, features: Tensor) -> Tensor:
        """A stage's convolutions. The last one's ReLU is left to the pooling."""
        *earlier, last = stage.children()
        for conv in earlier:
            features = conv(features).relu_()
        result: Tensor = last(features)
        return result

    def first_stage(self, images: Tensor) -> Tensor:
        first: Tensor = self.pool(self._through(self.stages[0], self.normalise(images)))
        return first

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        features, maps = self.normalise(images), {}
        for number, stage in enumerate(self.stages):
            features = self._through(stage, features)
            if 2**number in self.channels:
                maps[2**number] = features.relu_()
            features = self.pool(features)
        return {stride: maps.get(stride, features) for stride in self.channels}
