"""The scenes that `auto` puts into one new image: which object, how large, and with how much."""

from dataclasses import dataclass

import numpy as np

from smallobj import boxes
from smallobj.augment.looks import Look
from smallobj.augment.plan import Placement
from smallobj.augment.survey import NEAR, Survey
from smallobj.augment.windows import cleared, grown, tile, touched, window_of
from smallobj.boxes import Floats, Ints, Rect, extent

SURROUNDINGS = 6
"""A scene is about this many of the longest small objects wide, or else a third of the image."""
STRIPS = 0.4
"""The share of shrunk scenes that are narrow. Far objects often have their surroundings hidden."""
_STRIP_WIDTHS = (1.3, 2.5)
"""In lengths of the object."""
_MILD_SCALES = (0.8, 1.0)
_OVERHANG = 1.4
"""A scene may be this much wider than it should, to take in a neighbour."""
_STRETCH = 1.12
"""A scene is stretched by up to this, where that leaves no gap beside it."""
_LEAST_ROOM = (0.75, 1.2)
"""For a scene around a small object and a big one, in lengths of the limit of small and medium."""
_TRIES = 8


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


def _room(cell: Rect) -> Floats:
    return np.array(extent(cell), np.float64)


class Scenery:
    """The `first` scene is drawn at once. Its photo is the `host`, so it is sure to fit."""

    def __init__(self, survey: Survey, big: bool, flip: bool, rng: np.random.Generator) -> None:
        self._survey, self._flip, self._rng = survey, flip, rng
        row = survey.draw(big, rng)
        self.host = survey.samples[survey.images[row]]
        frame = 0, 0, self.host.width, self.host.height
        self.first = self._shown(self._focus(row, big, _room(frame)), frame)

    def limit(self, big: bool, slimness: float = 1) -> float:
        """The length in pixels at which big begins, or small ends, in the new image."""
        sizes = self._survey.sizes
        return sizes.longer_side_at(sizes.medium if big else sizes.small, slimness, self.host)

    def _focus(self, row: int, big: bool, room: Floats) -> _Focus:
        survey, rng, host = self._survey, self._rng, self.host
        image, box = int(survey.images[row]), survey.objects.boxes[row]
        found, least_scales = survey.neighbours(image)
        core = grown(boxes.covered_pixels(box), found)
        short, long = sorted((box[2:] - box[:2]).tolist())
        limit = self.limit(big, long / short)
        scale, frame = rng.uniform(*_MILD_SCALES), max(host.width, host.height)
        if big:
            span = _even(room, frame / 2)
            fitting = float((span / (core[2:] - core[:2])).min()) * scale
            scale = min(max(min(scale, fitting), (limit + 1) / long), 1)
        else:
            span = _even(room, max(SURROUNDINGS * limit, frame / 3) * rng.uniform(0.8, 1.25))
            scale = min(scale, rng.uniform(*survey.wanted_lengths) * limit / long)
            if rng.random() < STRIPS:
                axis = rng.integers(2)
                span[axis] = min(long * scale * rng.uniform(*_STRIP_WIDTHS), room[axis])
        inseparable = least_scales[touched(core, found)]
        least = inseparable.max(initial=survey.least_scales[row])
        return _Focus(image, core, max(scale, least), span, big)

    def _placed(self, image: int, window: Ints, scale: float, cell: Rect, big: bool) -> Placement:
        sample, room, sides = self._survey.samples[image], _room(cell), window[2:] - window[:2]
        fills = (sides * scale * _STRETCH >= room) & (room <= sides)
        size = np.where(fills, room, (sides * scale).round()).clip(1, room)
        target = cell[0], cell[1], cell[0] + int(size[0]), cell[1] + int(size[1])
        flip = self._flip and self._rng.random() < 0.5
        look = None if big else Look.drawn(sample, scale, self._rng)
        return tile(sample, boxes.as_rect(window), target, flip, look)

    def _shown(self, focus: _Focus, cell: Rect) -> Placement:
        survey, image = self._survey, focus.image
        found, least_scales = survey.neighbours(image)
        most = np.minimum(_room(cell), _OVERHANG * focus.span) / focus.scale
        window = window_of(focus.span / focus.scale, focus.core, survey.samples[image], self._rng)
        window = cleared(window, focus.core, most, found, found[least_scales > focus.scale])
        return self._placed(image, window, focus.scale, cell, focus.big)

    def scene(self, cell: Rect, big: bool) -> Placement | None:
        """A scene in a cell's first corner, around an object that is made small or stays big."""
        survey, room = self._survey, _room(cell)
        if room.min() < _LEAST_ROOM[big] * self.limit(big) or (big and not survey.big_share):
            return None
        for _ in range(_TRIES):
            focus = self._focus(survey.draw(big, self._rng), big, room)
            if ((focus.core[2:] - focus.core[:2]) * focus.scale <= room).all():
                return self._shown(focus, cell)
        return None

    def background(self, cell: Rect) -> Placement | None:
        """A shrunk window that shows no object, from any photo."""
        samples, rng = self._survey.samples, self._rng
        for image in rng.integers(len(samples), size=_TRIES).tolist():
            scale, frame = rng.uniform(1 / NEAR, 1), (samples[image].width, samples[image].height)
            span = np.ceil(_room(cell) / scale).astype(np.int64)
            if (span <= frame).all():
                starts = rng.integers(frame - span + 1, size=(_TRIES, 2))
                windows = np.hstack([starts, starts + span])
                shared = boxes.intersection(windows[:, None], self._survey.neighbours(image)[0])
                if (free := ~shared.any(axis=1)).any():
                    return self._placed(image, windows[free.argmax()], scale, cell, big=False)
        return None
