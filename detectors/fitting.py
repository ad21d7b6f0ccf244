"""Fit a recipe to a training split: its crop, strides, anchors and steps."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from smallobj.boxes import Floats, area, longer_side
from smallobj.detectors.recipes import COARSE, FINE, FULL, REACH_IN_STRIDES, Recipe
from smallobj.sizes import PAPER, Sizes
from smallobj.structures import Sample, all_objects
from smallobj.training.views import Pyramid

CROP = 256
SMALL_CROP = 160
PASSES = 11
"""By default, training takes this many crops per original photo, or twice as many small ones."""
MIN_STEPS = 300
MAX_STEPS = 6000
TINY = 12
"""Objects with less area than a square of this side fall between the cells of a stride-8 map."""
_TINY_SHARE = 0.1
_PIXELS_PER_PHOTO = 500_000
_OBJECTS_PER_PHOTO = 3
_FEW_BIG = 0.05


def _strides(boxes: Floats) -> tuple[int, ...]:
    """Where few objects need the backbone's last stage, its time is better spent on a finer map."""
    if np.quantile(longer_side(boxes), 0.95) <= REACH_IN_STRIDES * FINE[-1]:
        return FINE
    return FULL if np.mean(area(boxes) < TINY**2) >= _TINY_SHARE else COARSE


def _crop(samples: Sequence[Sample], strides: tuple[int, ...]) -> int:
    """A small crop shows more objects in the same time, but little of a large photo."""
    usual = np.median([max(sample.width, sample.height) for sample in samples])
    return SMALL_CROP if strides == FINE and usual <= 4 * SMALL_CROP else CROP


def _steps(samples: Sequence[Sample], originals: int, batch: int, crop: int) -> int:
    """A large photo with many objects counts as several."""
    worth = [
        max(min(s.width * s.height // _PIXELS_PER_PHOTO, len(s.objects) // _OBJECTS_PER_PHOTO), 1)
        for s in samples
    ]
    steps = min(max(PASSES * originals * float(np.mean(worth)) / batch, MIN_STEPS), MAX_STEPS)
    return math.ceil(steps * (2 if crop == SMALL_CROP else 1))


def _ratios(boxes: Floats) -> tuple[float, ...]:
    """The middles of the widest, the middling and the tallest third of the objects."""
    sides = boxes[:, 2:] - boxes[:, :2]
    ratios = np.quantile(sides[:, 1] / sides[:, 0], (1 / 6, 1 / 2, 5 / 6)).clip(1 / 16, 16)
    return tuple(ratios.round(2).tolist())


def _limits(recipe: Recipe, samples: Sequence[Sample], sizes: Sizes) -> tuple[float, float]:
    """The two limits as the network usually sees them. Without big objects, medium ones serve."""
    (objects, images), view = all_objects(samples), recipe.view
    slimness = float(np.median(longer_side(objects.boxes) ** 2 / area(objects.boxes)))
    zooms = np.array([view.input_size((s.width, s.height))[0] / s.width for s in samples])
    small, big = (
        round(
            float(np.median(zooms * [sizes.longer_side_at(size, slimness, s) for s in samples])), 1
        )
        for size in (sizes.small, sizes.medium)
    )
    if isinstance(view, Pyramid) and view.octaves > 1:
        # A longer region could be a big object in a halved photo.
        small = min(small, math.floor(view.only_native))
    if np.mean(sizes.measure(objects.boxes, samples, images) > sizes.medium) < _FEW_BIG:
        return small, small
    # Longer objects are mostly shown halved.
    return small, max(min(big, view.reach / 2), small) if isinstance(view, Pyramid) else big


def with_gan(recipe: Recipe, samples: Sequence[Sample], sizes: Sizes) -> Recipe:
    """Fill in what a Perceptual GAN leaves open, once its plain detector is settled."""
    steps = recipe.gan_steps or max(recipe.steps // 2, 2)
    return replace(recipe, gan_steps=steps, limits=_limits(recipe, samples, sizes))


def fitted(
    recipe: Recipe, samples: Sequence[Sample], originals: int, sizes: Sizes = PAPER
) -> Recipe:
    """Fill in what a recipe leaves open. The samples stand for `originals` photos."""
    boxes = all_objects(samples)[0].boxes
    strides = recipe.strides or _strides(boxes)
    crop = recipe.input_size or _crop(samples, strides)
    recipe = replace(
        recipe,
        input_size=crop,
        steps=recipe.steps or _steps(samples, originals, recipe.batch, crop),
        strides=strides,
        ratios=recipe.ratios or (_ratios(boxes) if recipe.two_stage else ()),
    )
    if isinstance(view := recipe.view, Pyramid):
        recipe = replace(recipe, octaves=int(view.octave_of(boxes).max()) + 1)
    return with_gan(recipe, samples, sizes) if recipe.has_gan else recipe
