"""From a recipe to a network, trained or loaded."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from smallobj.detectors.backbones import PlainBackbone, ResNetBackbone
from smallobj.detectors.cpssd import STRIDES, CpssdFeatures
from smallobj.detectors.recipes import Recipe
from smallobj.detectors.single_shot import SingleShotDetector
from smallobj.progress import Progress
from smallobj.structures import Sample
from smallobj.training.batches import Batches
from smallobj.training.compute import Compute
from smallobj.training.loop import Schedule, fit
from smallobj.training.weights import load_weights


def build_detector(recipe: Recipe, classes: int, pretrained: bool) -> nn.Module:
    """A new network. `pretrained` fetches the weights of the recipe's backbone, if it has any."""
    backbone = ResNetBackbone(recipe.backbone, pretrained) if recipe.backbone else PlainBackbone()
    features = CpssdFeatures(backbone, backbone.channels, recipe.width)
    return SingleShotDetector(features, STRIDES, recipe.width, classes)


def train_detector(
    recipe: Recipe,
    samples: Sequence[Sample],
    classes: int,
    seed: int,
    compute: Compute,
    workers: int | None,
    progress: Progress,
    unfinished: Path,
) -> tuple[nn.Module, list[float]]:
    """A trained network, and its loss at each step."""
    batches = Batches(samples, recipe.pyramid, recipe.crop, recipe.batch, recipe.flip, seed)
    schedule = Schedule(recipe.steps, recipe.learning_rate, recipe.backbone_rate)
    with compute.session(seed):
        model = build_detector(recipe, classes, pretrained=True)
        return model, fit(model, batches, schedule, compute, workers, progress, unfinished)


def load_detector(recipe: Recipe, classes: int, weights: Path, compute: Compute) -> nn.Module:
    """A stored network. It downloads nothing."""
    with compute.session(0):
        model = build_detector(recipe, classes, pretrained=False)
    load_weights(model, weights)
    compute.place(model)
    return model
