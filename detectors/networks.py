"""The network that a recipe describes."""

from torch import Tensor, nn

from smallobj.detectors.anchors import shapes_of
from smallobj.detectors.backbones import Backbone, PlainBackbone, TimmBackbone
from smallobj.detectors.faster_rcnn import FasterRcnn, RegionHead, hidden_layers
from smallobj.detectors.proposals import ProposalNetwork, ProposalRules
from smallobj.detectors.pyramid import LightPyramid
from smallobj.detectors.recipes import PLAIN, Recipe
from smallobj.detectors.regions import BINS, Align, max_pooled
from smallobj.detectors.single_shot import SingleShotDetector
from smallobj.detectors.ssd300 import Ssd300, Ssd300Features
from smallobj.detectors.vgg import Vgg16
from smallobj.training.contract import Detector
from smallobj.training.pretrained import timm_model

PAPER_SCALES = (8, 16, 32)
"""The sides of Faster R-CNN's anchors, in strides."""
LIGHT_SCALES = tuple(2 * 2 ** (third / 3) for third in range(3))
_LIGHT_RULES = ProposalRules(0.5, 0.3, 128, False, (100, 128), (60, 48), per_pixels=256**2)


def _backbone(name: str, pretrained: bool, top: int) -> Backbone:
    if name == PLAIN:
        return PlainBackbone(top)
    if name.startswith("vgg"):
        return Vgg16(timm_model(name, pretrained), frozen_stages=2, top=top)
    return TimmBackbone(name, pretrained, top)


class _OneMap(nn.Module):
    def __init__(self, backbone: Backbone, stride: int) -> None:
        super().__init__()
        self.backbone, self._stride = backbone, stride

    def forward(self, images: Tensor) -> list[Tensor]:
        return [self.backbone(images)[self._stride]]


def _paper_rcnn(recipe: Recipe, classes: int, pretrained: bool) -> Detector:
    network, [stride] = timm_model(recipe.backbone, pretrained), recipe.strides
    backbone = Vgg16(network, frozen_stages=2)
    width = backbone.channels[stride]
    hidden = hidden_layers(width * BINS**2, recipe.width, dropout=0.5)
    linear = (layer for layer in hidden if isinstance(layer, nn.Linear))
    for layer, taught in zip(linear, (network.pre_logits.fc1, network.pre_logits.fc2), strict=True):
        layer.load_state_dict({"weight": taught.weight.flatten(1), "bias": taught.bias})
    shapes = {stride: shapes_of([scale * stride for scale in PAPER_SCALES], recipe.ratios)}
    return FasterRcnn(
        _OneMap(backbone, stride),
        ProposalNetwork(width, shapes, ProposalRules()),
        RegionHead(max_pooled, hidden, classes, sampled=128),
    )


def _light_rcnn(recipe: Recipe, features: nn.Module, classes: int) -> Detector:
    shapes = {
        s: shapes_of([scale * s for scale in LIGHT_SCALES], recipe.ratios) for s in recipe.strides
    }
    pool = Align(levels=len(shapes) - 1, span=4, samples=1)
    hidden = hidden_layers(recipe.width * BINS**2, recipe.width * 16 // 3)
    return FasterRcnn(
        features,
        ProposalNetwork(recipe.width, shapes, _LIGHT_RULES),
        RegionHead(pool, hidden, classes, sampled=48, shared_box=True),
    )


def build_detector(recipe: Recipe, classes: int, pretrained: bool) -> Detector:
    """A new network. `pretrained` fetches the weights of the recipe's backbone, if it has any."""
    modules = recipe.context, recipe.activation
    if recipe.name == "paper":
        if recipe.two_stage:
            return _paper_rcnn(recipe, classes, pretrained)
        return Ssd300(Ssd300Features(timm_model(recipe.backbone, pretrained), *modules), classes)
    backbone = _backbone(recipe.backbone, pretrained, top=recipe.strides[-2])
    features = LightPyramid(backbone, recipe.strides, recipe.width, *modules)
    if recipe.two_stage:
        return _light_rcnn(recipe, features, classes)
    return SingleShotDetector(features, recipe.strides, recipe.width, classes)
