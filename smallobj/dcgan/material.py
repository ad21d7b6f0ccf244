"""The squares that are cut from a training split, to teach a generator and to check its patches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from smallobj import boxes
from smallobj.boxes import Bools, Floats, Ints
from smallobj.data.crops import square
from smallobj.data.images import Pixels, read_pixels
from smallobj.parallel import ordered_map
from smallobj.progress import Progress
from smallobj.seeds import stable_hash, stream
from smallobj.structures import Columns, Sample, at_edge

OTHER_PHOTOS = 300
"""So many photos give what the class must be told from: other objects, and background."""
MOST_CROPS = 25_000
"""Of a class with more objects, random photos give about so many. That bounds the memory."""
ENOUGH_TO_FRAME = 16
"""With fewer objects of a class, its extent in a loose picture is learnt from any class."""
_LOOSENESS = (1.0, 1.7)
"""The side of a loose window, in lengths of its object."""
_WINDOWS = 3000
_PER_PHOTO = 4


class Stretched(NamedTuple):
    """Squares, and the logarithm of each one's width over its height before it was stretched."""

    pixels: Pixels
    aspects: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Squares(Columns):
    """Windows of photos, stretched to squares."""

    pixels: Pixels
    aspects: Floats
    """The logarithm of each window's width over its height."""
    boxes: Floats
    """Where its object lies, from 0 to 1."""
    photos: Ints


@dataclass(frozen=True)
class Material:
    crops: Squares
    """The class's objects, from edge to edge. Those that are partly out of view have no aspect."""
    others: Squares
    framed: Squares
    """Objects with more or less around them, as in CIFAR's pictures."""


def chosen_photos(samples: Sequence[Sample], label: int, seed: int) -> list[Sample]:
    """The photos that show a class, after a random few of any kind."""
    shuffled = sorted(samples, key=lambda sample: stable_hash(seed, sample.id))
    counts = [sample.objects.labels.tolist().count(label) for sample in shuffled]
    taken = shuffled[: np.searchsorted(np.cumsum(counts), MOST_CROPS, "right") + 1]
    own = {sample for sample, count in zip(taken, counts, strict=False) if count}
    return list(dict.fromkeys([*taken[:OTHER_PHOTOS], *(s for s in samples if s in own)]))


def _around(found: Floats, frame: Floats, rng: np.random.Generator) -> Floats:
    """For each box, a window that is nearly square and holds it."""
    sides = found[:, 2:] - found[:, :2]
    wanted = sides.max(axis=1, keepdims=True) * rng.uniform(*_LOOSENESS, (len(found), 1))
    sides = np.clip(wanted * rng.uniform(0.8, 1.25, sides.shape), sides, frame)
    low, high = np.maximum(found[:, 2:] - sides, 0), np.minimum(found[:, :2], frame - sides)
    starts = low + (high - low) * rng.beta(2, 2, low.shape)
    return np.hstack([starts, starts + sides])


def _others(sample: Sample, own: Bools, frame: Floats, rng: np.random.Generator) -> Floats:
    """Other objects and random windows, unless they show much of an object of the class."""
    found, sides = sample.objects.boxes, frame.min() * rng.uniform(0.1, 0.5, (_PER_PHOTO // 2, 2))
    starts = (frame - sides) * rng.random(sides.shape)
    windows = np.vstack(
        [rng.permutation(found[~own])[:_PER_PHOTO], np.hstack([starts, starts + sides])]
    )
    return np.asarray(windows[boxes.iou(windows[:, None], found[own]).max(axis=1, initial=0) < 0.2])


def gather(
    photos: Sequence[Sample],
    label: int,
    side: int,
    frames: bool,
    workers: int | None,
    progress: Progress,
) -> Material:
    """Read each of `chosen_photos` once. `frames` asks for the loose windows too."""
    count = sum(int((sample.objects.labels == label).sum()) for sample in photos)
    any_class = count < ENOUGH_TO_FRAME
    to_frame = sum(len(sample.objects) for sample in photos) if any_class else count
    turns = min(_WINDOWS / max(to_frame, 1), 8) * frames

    def cut(number: int) -> Iterator[Squares]:
        sample, rng = photos[number], stream(0, "material", photos[number].id)
        photo, frame = read_pixels(sample), np.array((sample.width, sample.height), np.float64)

        def squares(windows: Floats, found: Floats) -> Squares:
            rects = [boxes.as_rect(window) for window in np.minimum(windows, [*frame - 1, *frame])]
            pixels = np.array([square(photo[boxes.region(r)], side) for r in rects], np.uint8)
            starts, ends = np.hsplit(np.reshape(rects, (-1, 4)), 2)
            inside = (found - np.tile(starts, 2)) / np.tile(ends - starts, 2)
            aspects = np.log(np.divide(*(ends - starts).T))
            shape = -1, side, side, 3
            return Squares(pixels.reshape(shape), aspects, inside, np.full(len(rects), number))

        found, own = sample.objects.boxes, sample.objects.labels == label
        single = own & ~sample.objects.crowd
        crops = squares(found[single], found[single])
        partial = sample.objects.truncated | at_edge(found, [sample], np.zeros(len(found), int))
        yield replace(crops, aspects=np.where(partial[single], np.nan, crops.aspects))
        others = _others(sample, own, frame, rng)[: None if number < OTHER_PHOTOS else 0]
        yield squares(others, others)
        found = found[(own | any_class) & ~sample.objects.crowd]
        found = found.repeat((turns + rng.random(len(found))).astype(int), axis=0)
        # Some of users' pictures are cut close already.
        yield squares(
            np.where(rng.random((len(found), 1)) < 0.2, found, _around(found, frame, rng)), found
        )

    made = ordered_map(lambda number: [*cut(number)], range(len(photos)), workers)
    columns = zip(*progress.track(made, "Cropping", len(photos)), strict=True)
    return Material(*map(Squares.join, columns))
