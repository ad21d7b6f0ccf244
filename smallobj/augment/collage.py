"""`auto`: new images tiled with whole scenes, each scaled to suit one of its objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from smallobj import boxes
from smallobj.augment.looks import Look
from smallobj.augment.plan import Canvas, Names, Placement, Plan
from smallobj.augment.settings import Pasting
from smallobj.augment.survey import NEAR, Survey, decide
from smallobj.augment.windows import grown, tile, window_around
from smallobj.boxes import Floats, Ints, Rect, extent
from smallobj.seeds import stream
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Sample

SURROUNDINGS = 6
"""A scene is about this many of the longest small objects wide, or else a third of the image."""
STRIPS = 0.4
"""The share of shrunk scenes that are narrow. Far objects often have their surroundings hidden."""
_STRIP_WIDTHS = (1.3, 2.5)
MAX_SHRUNK_SCENES = 24
"""Per image. Any room that is left goes to big objects, or to background."""
_MILD_SCALES = (0.8, 1.0)
_STRETCH = 1.12
"""A scene is stretched by up to this, where that leaves no gap beside it."""
_LEAST_ROOM = 0.75
"""In lengths of the longest small object. A narrower gap is filled with background."""
_LEAST_GAP = 8
_TRIES = 8
_TRIAL_IMAGES = 24


@dataclass(frozen=True)
class _Focus:
    """An object, the least window around it that cuts no other, and the scale to show it at."""

    image: int
    core: Ints
    scale: float
    span: Floats
    """The width and height that its scene should have in the new image."""
    big: bool


def _even(room: Floats, wanted: float) -> Floats:
    """The sides nearest to the wanted one that divide the room."""
    return np.asarray(room / np.maximum((room / wanted).round(), 1))


def _beside(cell: Rect, taken: Rect) -> list[Rect]:
    """What is left of a cell when its first corner is taken, the narrower part last."""
    (x0, y0, x1, y1), (x, y) = cell, taken[2:]
    if x1 - x > y1 - y:
        return [(x, y0, x1, y1), (x0, y, x, y1)]
    return [(x0, y, x1, y1), (x, y0, x1, y)]


class _Collages:
    def __init__(self, survey: Survey, flip: bool) -> None:
        self._survey, self._lengths, self._flip = survey, survey.wanted_lengths, flip
        self._covered = [boxes.covered_pixels(s.objects.boxes) for s in survey.samples]
        self._pixels = boxes.covered_pixels(survey.objects.boxes)
        self._odds = [np.cumsum(survey.odds(kind)) for kind in (survey.shrinkable, survey.big)]

    def _draw(self, big: bool, rng: np.random.Generator) -> int:
        odds = self._odds[big]
        return int(np.searchsorted(odds, rng.random() * odds[-1], side="right"))

    def _focus(
        self, row: int, big: bool, host: Sample, room: Floats, rng: np.random.Generator
    ) -> _Focus:
        survey, sizes, image = self._survey, self._survey.sizes, int(self._survey.images[row])
        core, (x0, y0, x1, y1) = (
            grown(self._pixels[row], self._covered[image]),
            survey.objects.boxes[row].tolist(),
        )
        short, long = sorted((x1 - x0, y1 - y0))
        limit, scale = (
            sizes.longer_side_at(sizes.small, long / short, host),
            rng.uniform(*_MILD_SCALES),
        )
        frame = max(host.width, host.height)
        if big:
            span = _even(room, frame / 2)
            fitting = float((span / (core[2:] - core[:2])).min()) * scale
            still_big = (sizes.longer_side_at(sizes.medium, long / short, host) + 1) / long
            scale = min(max(min(scale, fitting), still_big), 1)
        else:
            span = _even(room, max(SURROUNDINGS * limit, frame / 3) * rng.uniform(0.8, 1.25))
            scale = min(scale, rng.uniform(*self._lengths) * limit / long)
            if rng.random() < STRIPS:
                axis = rng.integers(2)
                span[axis] = min(long * scale * rng.uniform(*_STRIP_WIDTHS), room[axis])
        return _Focus(image, core, max(scale, survey.least_scales[image]), span, big)

    def _placed(
        self,
        image: int,
        window: Ints,
        scale: float,
        cell: Rect,
        big: bool,
        rng: np.random.Generator,
    ) -> Placement:
        room, shown = np.array(extent(cell)), (window[2:] - window[:2]) * scale
        fills = (shown * _STRETCH >= room) & (room <= window[2:] - window[:2])
        width, height = np.where(fills, room, shown.round()).clip(1, room).astype(int).tolist()
        target = cell[0], cell[1], cell[0] + width, cell[1] + height
        sample = self._survey.samples[image]
        flip, look = (
            self._flip and rng.random() < 0.5,
            None if big else Look.drawn(sample, scale, rng),
        )
        return tile(sample, boxes.as_rect(window), target, flip, look)

    def _scene(self, focus: _Focus, cell: Rect, rng: np.random.Generator) -> Placement:
        sample, room = self._survey.samples[focus.image], np.array(extent(cell))
        most = np.minimum(room, 1.4 * focus.span) / focus.scale
        span, found = focus.span / focus.scale, self._covered[focus.image]
        window = window_around(focus.core, span, most, sample, found, rng)
        return self._placed(focus.image, window, focus.scale, cell, focus.big, rng)

    def _fitting_scene(
        self, big: bool, host: Sample, cell: Rect, rng: np.random.Generator
    ) -> Placement | None:
        room, sizes = np.array(extent(cell), np.float64), self._survey.sizes
        least = sizes.medium if big else sizes.small
        if not self._odds[big][-1] or room.min() < (
            1.2 if big else _LEAST_ROOM
        ) * sizes.longer_side_at(least, 1, host):
            return None
        for _ in range(_TRIES):
            focus = self._focus(self._draw(big, rng), big, host, room, rng)
            if ((focus.core[2:] - focus.core[:2]) * focus.scale <= room).all():
                return self._scene(focus, cell, rng)
        return None

    def _background(self, cell: Rect, rng: np.random.Generator) -> Placement | None:
        """A shrunk window that shows no object, from any photo."""
        samples = self._survey.samples
        for image in rng.integers(len(samples), size=_TRIES).tolist():
            scale, frame = rng.uniform(1 / NEAR, 1), (samples[image].width, samples[image].height)
            span = np.ceil(np.array(extent(cell)) / scale).astype(np.int64)
            if (span <= frame).all():
                starts = rng.integers(frame - span + 1, size=(_TRIES, 2))
                windows = np.hstack([starts, starts + span])
                free = ~boxes.intersection(windows[:, None], self._covered[image]).any(axis=1)
                if free.any():
                    return self._placed(image, windows[free.argmax()], scale, cell, False, rng)
        return None

    def collage(self, big: bool, rng: np.random.Generator) -> tuple[Sample, list[Placement]]:
        """A host and its scenes. The first is the host's own, so there is always one that fits."""
        row = self._draw(big, rng)
        host = self._survey.samples[self._survey.images[row]]
        frame, room = (0, 0, host.width, host.height), np.array((host.width, host.height), float)
        scenes = [self._scene(self._focus(row, big, host, room, rng), frame, rng)]
        cells, shrunk = _beside(frame, scenes[0].target), 0
        while cells:
            if min(extent(cell := cells.pop())) < _LEAST_GAP:
                continue
            full = shrunk >= MAX_SHRUNK_SCENES
            scene = self._fitting_scene(True, host, cell, rng) if big or full else None
            if not (big or full):
                scene = self._fitting_scene(False, host, cell, rng)
                shrunk += bool(scene)
            if scene := scene or self._background(cell, rng):
                scenes.append(scene)
                cells += _beside(cell, scene.target)
        return host, scenes


def plan_collages(
    dataset: Dataset, samples: Sequence[Sample], pasting: Pasting, sizes: Sizes
) -> Plan:
    """Decide on a dose, and plan that many images."""
    labels, names = dataset.labels_of(pasting.classes), Names(dataset, "auto")
    survey = Survey(samples, labels, sizes)
    collages = _Collages(survey, pasting.flip)

    def canvas(big: bool, number: int) -> Canvas:
        host, scenes = collages.collage(big, stream(pasting.seed, "auto", big, number))
        return Canvas(host, names.tag_for(host), tuple(scenes), blank=True)

    def small_in(made: Canvas) -> int:
        added = made.added
        return int((sizes.is_small(added.boxes, [made.host]) & np.isin(added.labels, labels)).sum())

    trial = [canvas(False, number) for number in range(_TRIAL_IMAGES)]
    decision = decide(survey, fmean(map(small_in, trial)), dataset, pasting)
    names = Names(dataset, "auto")
    canvases = [canvas(False, number) for number in range(decision.small_images)]
    canvases += [canvas(True, number) for number in range(decision.big_images)]
    return Plan(canvases, decision=decision.words)
