"""The network that a recipe describes."""

from dataclasses import replace

from torch import Tensor, nn

from smallobj.detectors.anchors import Shape, shapes_of
from smallobj.detectors.backbones import Backbone, PlainBackbone, TimmBackbone, conv_block
from smallobj.detectors.faster_rcnn import FasterRcnn, RegionHead, hidden_layers
from smallobj.detectors.gan_parts import GanRules
from smallobj.detectors.perceptual_gan import PerceptualGan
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
SMALL_SCALES = (1, 2, 4)
"""What `--anchors small` adds to those."""
LIGHT_SCALES = tuple(2 * 2 ** (third / 3) for third in range(3))
_LIGHT_RULES = ProposalRules(0.5, 0.3, 128, False, (100, 128), (60, 48), per_pixels=256**2)
_ONE_MAP_RULES = replace(_LIGHT_RULES, training=(400, 128), detecting=(240, 48))
_LIGHT_GAN = GanRules(48, 2, judged=64, adversarial_weight=0.1, joint=True, proposals=(400, 96))


def _backbone(name: str, pretrained: bool, top: int) -> Backbone:
    if name == PLAIN:
        return PlainBackbone(top)
    if name.startswith("vgg"):
        return Vgg16(timm_model(name, pretrained), frozen_stages=2, top=top)
    return TimmBackbone(name, pretrained, top)


class _OneMap(nn.Module):
    def __init__(self, backbone: Backbone, stride: int, width: int | None = None) -> None:
        super().__init__()
        self.backbone, self._stride = backbone, stride
        self.narrow = conv_block(backbone.channels[stride], width, 1) if width else nn.Identity()

    def forward(self, images: Tensor) -> list[Tensor]:
        return [self.narrow(self.backbone(images)[self._stride])]


def _shapes(recipe: Recipe, scales: tuple[float, ...]) -> dict[int, tuple[Shape, ...]]:
    return {s: shapes_of([scale * s for scale in scales], recipe.ratios) for s in recipe.strides}


def _paper_rcnn(recipe: Recipe, classes: int, pretrained: bool) -> FasterRcnn:
    network, [stride] = timm_model(recipe.backbone, pretrained), recipe.strides
    backbone = Vgg16(network, frozen_stages=2)
    width = backbone.channels[stride]
    hidden = hidden_layers(width * BINS**2, recipe.width, recipe.width, dropout=0.5)
    linear = (layer for layer in hidden if isinstance(layer, nn.Linear))
    for layer, taught in zip(linear, (network.pre_logits.fc1, network.pre_logits.fc2), strict=True):
        layer.load_state_dict({"weight": taught.weight.flatten(1), "bias": taught.bias})
    scales = PAPER_SCALES if recipe.anchors == "paper" else SMALL_SCALES + PAPER_SCALES
    return FasterRcnn(
        _OneMap(backbone, stride),
        ProposalNetwork(width, _shapes(recipe, scales), ProposalRules()),
        RegionHead(max_pooled, hidden, classes, sampled=128),
    )


def _light_pyramid(recipe: Recipe, pretrained: bool) -> nn.Module:
    backbone = _backbone(recipe.backbone, pretrained, top=recipe.strides[-2])
    return LightPyramid(backbone, recipe.strides, recipe.width, recipe.context, recipe.activation)


def _light_layers(recipe: Recipe) -> tuple[int, int]:
    return (recipe.width * 16 // 3,) * 2


def _light_rcnn(recipe: Recipe, classes: int, pretrained: bool) -> FasterRcnn:
    if recipe.anchors == "paper":
        [stride] = recipe.strides
        backbone = _backbone(recipe.backbone, pretrained, top=stride)
        features: nn.Module = _OneMap(backbone, stride, recipe.width)
        shapes, rules = _shapes(recipe, PAPER_SCALES), _ONE_MAP_RULES
    else:
        features = _light_pyramid(recipe, pretrained)
        shapes, rules = _shapes(recipe, LIGHT_SCALES), _LIGHT_RULES
    pool = Align(levels=max(len(shapes) - 1, 1), span=4, samples=1)
    hidden = hidden_layers(recipe.width * BINS**2, *_light_layers(recipe))
    return FasterRcnn(
        features,
        ProposalNetwork(recipe.width, shapes, rules),
        RegionHead(pool, hidden, classes, sampled=48, shared_box=True),
    )


def build_detector(recipe: Recipe, classes: int, pretrained: bool) -> Detector:
    """A new network. `pretrained` fetches the weights of the recipe's backbone, if it has any."""
    paper = recipe.name == "paper"
    if recipe.two_stage:
        plain = (_paper_rcnn if paper else _light_rcnn)(recipe, classes, pretrained)
        rules = GanRules() if paper else replace(_LIGHT_GAN, layers=_light_layers(recipe))
        return PerceptualGan(plain, recipe, rules) if recipe.has_gan else plain
    if paper:
        network = timm_model(recipe.backbone, pretrained)
        return Ssd300(Ssd300Features(network, recipe.context, recipe.activation), classes)
    features = _light_pyramid(recipe, pretrained)
    return SingleShotDetector(features, recipe.strides, recipe.width, classes)
