"""A training picture as a plan: which windows of which photos go where. Boxes follow from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from smallobj import boxes
from smallobj.boxes import Bools, Floats, Ints, Rect, Size, carry
from smallobj.data.images import PADDING, Pixels, resize
from smallobj.structures import Columns, Sample
from smallobj.training.views import Pyramid, View, factors, halved

AIMED_SHARE = 0.85
"""The share of native crops that are placed over an object. The others fall anywhere."""


def whole(size: Size) -> Rect:
    return 0, 0, *size


@dataclass(frozen=True)
class Piece:
    """A window of a photo at one octave, and the rectangle of the picture that it fills."""

    sample: Sample
    octave: int
    source: Rect
    target: Rect

    def carry(self, found: Floats) -> Floats:
        """Boxes of the photo in the picture's pixels. They are not cut."""
        size = self.sample.width, self.sample.height
        return carry(found * factors(size, halved(size, self.octave)), self.source, self.target)

    def shown(self, window: Sequence[float], size: Size) -> "Piece | None":
        """What is left of the piece when a window of its picture is made a picture of this size."""
        target = carry(np.array(self.target, np.float64), window, whole(size))
        cut = boxes.clip(target, *size)
        if min(cut[2:] - cut[:2]) < 1:
            return None
        source = carry(cut, target.tolist(), self.source)
        return replace(self, source=boxes.as_rect(source), target=boxes.as_rect(cut))


@dataclass(frozen=True, slots=True, eq=False)
class Seen(Columns):
    """The objects of a picture, cut to what it shows of them."""

    boxes: Floats
    labels: Ints
    visible: Floats
    """The share of each object's area, or 0 for a crowd."""
    centred: Bools
    """Whether its middle is shown."""


@dataclass(frozen=True)
class Scene:
    """Pieces that do not overlap, on a grey picture."""

    size: Size
    pieces: Sequence[Piece]

    def shown(self, window: Sequence[float], size: Size) -> "Scene":
        """A window of the scene, which may reach beyond it, as a picture of this size."""
        return Scene(size, [new for piece in self.pieces if (new := piece.shown(window, size))])

    def _parts(self) -> Iterator[Seen]:
        yield Seen(np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool))
        for piece in self.pieces:
            objects, low, high = piece.sample.objects, piece.target[:2], piece.target[2:]
            full = piece.carry(objects.boxes)
            cut, centred = full.clip(low * 2, high * 2), boxes.centred_in(full, piece.target)
            visible = boxes.area(cut) / boxes.area(full) * ~objects.crowd
            yield Seen(cut, objects.labels, visible, centred)

    def objects(self) -> Seen:
        seen = Seen.join(self._parts())
        # A thinner sliver would have no width in float32.
        return seen[(seen.boxes[:, 2:] - seen.boxes[:, :2]).min(axis=1) > 1e-3]

    def render(self, photo: Callable[[Sample, int], Pixels]) -> Pixels:
        """The picture, from 8-bit BGR photos at an octave. Each piece is resampled once."""
        picture = np.full((self.size[1], self.size[0], 3), PADDING, np.uint8)
        for piece in self.pieces:
            window = photo(piece.sample, piece.octave)[boxes.region(piece.source)]
            picture[boxes.region(piece.target)] = resize(window, *boxes.extent(piece.target))
        return picture


def _start(rng: np.random.Generator, length: int, crop: int, span: Floats | None) -> int:
    """Where a crop begins on one axis. It is negative where the photo is the shorter."""
    low, high = sorted((0, length - crop))
    if span is not None:
        low, high = max(low, int(np.ceil(span[1])) - crop), min(high, int(span[0]))
    return int(rng.integers(min(low, high), high + 1))


def plain_scene(
    view: View,
    sample: Sample,
    rng: np.random.Generator,
    focus: Floats | None = None,
    crop: Size | None = None,
) -> Scene:
    """A photo as the view shows it. A native crop holds `focus`, or else mostly some object."""
    size, aimed = (sample.width, sample.height), focus is not None
    if not isinstance(view, Pyramid):
        shown = view.input_size(size)
        return Scene(shown, [Piece(sample, 0, whole(size), whole(shown))])
    if focus is None and len(sample.objects):
        focus = sample.objects.boxes[rng.integers(len(sample.objects))]
        aimed = rng.random() < AIMED_SHARE
    octave = 0 if focus is None else int(view.octave_of(focus))
    small, crop = halved(size, octave), crop or (view.crop, view.crop)
    aim = focus * factors(size, small) if focus is not None and aimed else None
    x, y = (_start(rng, small[n], crop[n], None if aim is None else aim[n::2]) for n in (0, 1))
    photo = Scene(small, [Piece(sample, octave, whole(small), whole(small))])
    return photo.shown((x, y, x + crop[0], y + crop[1]), crop)
