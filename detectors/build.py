"""From a recipe to a network, trained or loaded."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from smallobj.boxes import Bools
from smallobj.detectors.networks import build_detector
from smallobj.detectors.perceptual_gan import PerceptualGan
from smallobj.detectors.recipes import MODES, Recipe
from smallobj.seeds import stream
from smallobj.structures import Sample, all_objects
from smallobj.training.batches import Batches
from smallobj.training.compute import Compute
from smallobj.training.contract import Detector
from smallobj.training.scenes import plain_scene
from smallobj.training.weights import load_weights

_MOST_TRIED = 2000
_TRIED_AT_ONCE = 100


def batches_for(recipe: Recipe, samples: Sequence[Sample], seed: int) -> Batches:
    return Batches(samples, recipe.view, recipe.batch, recipe.augment, recipe.flip, seed)


def matched_share(
    model: Detector, recipe: Recipe, samples: Sequence[Sample], which: Bools
) -> float | None:
    """The share of these objects that an anchor fits, each in a picture without augmentation."""
    (objects, images), rng = all_objects(samples), stream(0, "anchors")
    by_size = defaultdict(list)
    for row in rng.permutation(np.flatnonzero(which))[:_MOST_TRIED].tolist():
        scene = plain_scene(recipe.view, samples[images[row]], rng, objects.boxes[row])
        by_size[scene.size].append(scene.pieces[0].carry(objects.boxes[row]))
    matched = [
        model.can_match(boxes, size)
        for size, own in by_size.items()
        for boxes in torch.tensor(np.array(own), dtype=torch.float32).split(_TRIED_AT_ONCE)
    ]
    return torch.cat(matched).double().mean().item() if matched else None


def new_detector(recipe: Recipe, classes: int, plain: Path | None) -> Detector:
    """A network to train. A Perceptual GAN takes its plain detector from the weights `plain`."""
    model = build_detector(recipe, classes, pretrained=not recipe.has_gan)
    if isinstance(model, PerceptualGan) and plain:
        load_weights(model.plain, plain)
        model.start_from_plain()
    return model


def load_detector(
    recipe: Recipe, classes: int, weights: Path, compute: Compute, mode: str = MODES[0]
) -> Detector:
    """A stored network. It downloads nothing."""
    with compute.session(0):
        model = build_detector(recipe, classes, pretrained=False)
        load_weights(model, weights)
        compute.place(model)
    if isinstance(model, PerceptualGan):
        model.mode = mode
    return model
