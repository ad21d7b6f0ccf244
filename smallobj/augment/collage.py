"""`auto`: new images tiled with scenes, each scaled to suit one of its objects."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from operator import attrgetter
from statistics import fmean
from typing import Any

import numpy as np

from smallobj.augment.dose import decide
from smallobj.augment.plan import Canvas, Names, Piece, Placement, Plan
from smallobj.augment.scenery import Scenery
from smallobj.augment.settings import Pasting
from smallobj.augment.survey import Survey
from smallobj.boxes import Rect, extent
from smallobj.parallel import forked_map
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
_WORTH_A_PROCESS = 8
_AT_ONCE = 512
"""So many are planned to the end, since a worker that waits keeps its parent's old pages."""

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


def _opposite(scene: Placement, host: Sample, axes: Sequence[bool]) -> Placement:
    """The same scene, as far from the image's other edge on these axes. It is not mirrored."""
    x0, y0, x1, y1 = scene.target
    x, y = (host.width - x0 - x1) * axes[0], (host.height - y0 - y1) * axes[1]
    objects = replace(scene.objects, boxes=scene.objects.boxes + np.array((x, y, x, y)))
    return replace(scene, target=(x0 + x, y0 + y, x1 + x, y1 + y), objects=objects)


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
    axes = (rng.random(2) < 0.5).tolist()
    return host, tuple(_opposite(scene, host, axes) for scene in scenes)


def _from(scenes: Iterable[Placement], source: Callable[[Any], Any]) -> tuple[Placement, ...]:
    """The scenes, each with another source."""
    return tuple(
        Placement(
            Piece(source(s.piece.source), None, s.piece.window),
            s.target,
            s.flip,
            s.objects,
            s.origins,
            s.look,
        )
        for s in scenes
    )


def plan_collages(
    dataset: Dataset,
    samples: Sequence[Sample],
    pasting: Pasting,
    sizes: Sizes,
    workers: int | None = None,
) -> Plan:
    """Decide on a dose, from the labels and a few trial images, and plan that many."""
    chosen, names = dataset.chosen(pasting.classes), Names(dataset, "auto")
    survey = Survey(samples, chosen, sizes)
    by_id = {sample.id: sample for sample in samples}

    def collage(big: bool, number: int) -> tuple[str, tuple[Placement, ...]]:
        """Photos go by their ids, since a worker would return copies of them."""
        host, scenes = _collage(
            survey, big, pasting.flip, stream(pasting.seed, "auto", big, number)
        )
        return host.id, _from(scenes, attrgetter("id"))

    def collages(big: bool, count: int) -> Iterator[Collage]:
        for numbers in batched(range(count), _AT_ONCE):
            job = partial(collage, big)
            made = [*forked_map(job, numbers, workers, _WORTH_A_PROCESS, most_turns=1)]
            yield from ((by_id[host], _from(scenes, by_id.__getitem__)) for host, scenes in made)

    def small_in(host: Sample, scenes: Sequence[Placement]) -> int:
        shown = Objects.join(scene.objects for scene in scenes)
        return int((sizes.small_ones(shown, [host]) & chosen[shown.labels]).sum())

    per_image = fmean(small_in(*trial) for trial in collages(False, _TRIAL_IMAGES))
    dose = decide(survey, per_image, dataset, pasting)
    made = chain(collages(False, dose.small_images), collages(True, dose.big_images))
    canvases = (Canvas(host, names.tag_for(host), scenes, blank=True) for host, scenes in made)
    return Plan(canvases, dose.small_images + dose.big_images, decision=dose.words)
