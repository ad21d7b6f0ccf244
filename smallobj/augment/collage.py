"""`auto`: new images tiled with scenes, each scaled to suit one of its objects."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from smallobj.augment.dose import decide
from smallobj.augment.plan import Canvas, Names, Placement, Plan
from smallobj.augment.scenery import Scenery
from smallobj.augment.settings import Pasting
from smallobj.augment.survey import Survey
from smallobj.boxes import Bools, Rect, as_rect, extent
from smallobj.seeds import stream
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Objects, Sample

MAX_SHRUNK_SCENES = 24
"""Per image, besides the first. Any room that is left goes to big objects, or to background."""
ENOUGH_OBJECTS = 200
"""An image that has this many gets only background from then on."""
_WIDEST_CELL = 16
"""In lengths of the longest small object. Halving wider cells spreads scenes over a large image."""
_LEAST_GAP = 8
_TRIAL_IMAGES = 24

Collage = tuple[Sample, tuple[Placement, ...]]
"""A host and the scenes that fill its frame."""


def _beside(cell: Rect, taken: Rect) -> list[Rect]:
    """What is left of a cell when its first corner is taken."""
    (x0, y0, x1, y1), (x, y) = cell, taken[2:]
    if x1 - x > y1 - y:
        return [(x, y0, x1, y1), (x0, y, x, y1)]
    return [(x0, y, x1, y1), (x, y0, x1, y)]


def _halves(cell: Rect) -> list[Rect]:
    x0, y0, x1, y1 = cell
    if x1 - x0 > y1 - y0:
        return [(x0, y0, (x0 + x1) // 2, y1), ((x0 + x1) // 2, y0, x1, y1)]
    return [(x0, y0, x1, (y0 + y1) // 2), (x0, (y0 + y1) // 2, x1, y1)]


def _opposite(scene: Placement, host: Sample, axes: Bools) -> Placement:
    """The same scene, as far from the image's other edge on these axes. It is not mirrored."""
    target = np.array(scene.target)
    shift = np.tile(((host.width, host.height) - target[:2] - target[2:]) * axes, 2)
    objects = replace(scene.objects, boxes=scene.objects.boxes + shift)
    return replace(scene, target=as_rect(target + shift), objects=objects)


def _collage(survey: Survey, big: bool, flip: bool, rng: np.random.Generator) -> Collage:
    """Fill a frame from one random corner on, always in the largest cell that is left."""
    scenery = Scenery(survey, big, flip, rng)
    scenes, host, shrunk = [scenery.first], scenery.host, 0
    widest = max(_WIDEST_CELL * scenery.limit(big=False), 0.4 * max(host.width, host.height))
    cells = _beside((0, 0, host.width, host.height), scenes[0].target)
    while cells := [cell for cell in cells if min(extent(cell)) >= _LEAST_GAP]:
        cells.remove(cell := max(cells, key=lambda cell: math.prod(extent(cell))))
        around_big = big or shrunk >= MAX_SHRUNK_SCENES
        if not around_big and max(extent(cell)) > widest:
            cells += _halves(cell)
            continue
        crowded = sum(len(scene.objects) for scene in scenes) >= ENOUGH_OBJECTS
        scene = None if crowded else scenery.scene(cell, around_big)
        shrunk += bool(scene) and not around_big
        if scene := scene or scenery.background(cell):
            scenes.append(scene)
            cells += _beside(cell, scene.target)
    axes = rng.random(2) < 0.5
    return host, tuple(_opposite(scene, host, axes) for scene in scenes)


def plan_collages(
    dataset: Dataset, samples: Sequence[Sample], pasting: Pasting, sizes: Sizes
) -> Plan:
    """Decide on a dose, from the labels and a few trial images, and plan that many."""
    labels, names = dataset.labels_of(pasting.classes), Names(dataset, "auto")
    survey = Survey(samples, labels, sizes)

    def collages(big: bool, numbers: range) -> list[Collage]:
        streams = (stream(pasting.seed, "auto", big, number) for number in numbers)
        return [_collage(survey, big, pasting.flip, rng) for rng in streams]

    def small_in(host: Sample, scenes: Sequence[Placement]) -> int:
        shown = Objects.join(scene.objects for scene in scenes)
        return int((sizes.is_small(shown.boxes, [host]) & np.isin(shown.labels, labels)).sum())

    made = collages(False, range(_TRIAL_IMAGES))
    decision = decide(survey, fmean(small_in(*trial) for trial in made), dataset, pasting)
    made = made[: decision.small_images] + collages(False, range(len(made), decision.small_images))
    made += collages(True, range(decision.big_images))
    canvases = [Canvas(host, names.tag_for(host), scenes, blank=True) for host, scenes in made]
    return Plan(canvases, decision=decision.words)
