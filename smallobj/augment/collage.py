"""`auto`: new images tiled with scenes, each scaled to suit one of its objects."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from smallobj.augment.dose import decide
from smallobj.augment.plan import Canvas, Names, Placement, Plan
from smallobj.augment.scenery import Scenery
from smallobj.augment.settings import Pasting
from smallobj.augment.survey import Survey
from smallobj.boxes import Rect, extent
from smallobj.seeds import stream
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Objects, Sample

MAX_SHRUNK_SCENES = 24
"""Per image, besides the first. Any room that is left goes to big objects, or to background."""
_LEAST_GAP = 8
_TRIAL_IMAGES = 24

Collage = tuple[Sample, tuple[Placement, ...]]
"""A host and the scenes that fill its frame."""


def _beside(cell: Rect, taken: Rect) -> list[Rect]:
    """What is left of a cell when its first corner is taken, the smaller part last."""
    (x0, y0, x1, y1), (x, y) = cell, taken[2:]
    if x1 - x > y1 - y:
        return [(x, y0, x1, y1), (x0, y, x, y1)]
    return [(x0, y, x1, y1), (x, y0, x1, y)]


def _collage(scenery: Scenery, big: bool) -> Collage:
    scenes, host, shrunk = [scenery.first], scenery.host, 0
    cells = _beside((0, 0, host.width, host.height), scenes[0].target)
    while cells:
        if min(extent(cell := cells.pop())) < _LEAST_GAP:
            continue
        around_big = big or shrunk >= MAX_SHRUNK_SCENES
        scene = scenery.scene(cell, around_big)
        shrunk += bool(scene) and not around_big
        if scene := scene or scenery.background(cell):
            scenes.append(scene)
            cells += _beside(cell, scene.target)
    return host, tuple(scenes)


def plan_collages(
    dataset: Dataset, samples: Sequence[Sample], pasting: Pasting, sizes: Sizes
) -> Plan:
    """Decide on a dose, from the labels and a few trial images, and plan that many."""
    labels, names = dataset.labels_of(pasting.classes), Names(dataset, "auto")
    survey = Survey(samples, labels, sizes)

    def collages(big: bool, numbers: range) -> list[Collage]:
        streams = (stream(pasting.seed, "auto", big, number) for number in numbers)
        return [_collage(Scenery(survey, big, pasting.flip, rng), big) for rng in streams]

    def small_in(host: Sample, scenes: Sequence[Placement]) -> int:
        shown = Objects.join(scene.objects for scene in scenes)
        return int((sizes.is_small(shown.boxes, [host]) & np.isin(shown.labels, labels)).sum())

    made = collages(False, range(_TRIAL_IMAGES))
    decision = decide(survey, fmean(small_in(*trial) for trial in made), dataset, pasting)
    made = made[: decision.small_images] + collages(False, range(len(made), decision.small_images))
    made += collages(True, range(decision.big_images))
    canvases = [Canvas(host, names.tag_for(host), scenes, blank=True) for host, scenes in made]
    return Plan(canvases, decision=decision.words)
