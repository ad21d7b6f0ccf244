"""Training batches. A batch depends on the seed and its step alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np

from smallobj.boxes import Bools, Floats, Ints, Size
from smallobj.data.images import PADDING, Pixels, convert, read_pixels, resize
from smallobj.seeds import stream
from smallobj.structures import Sample
from smallobj.training import augmentations
from smallobj.training.scenes import plain_scene
from smallobj.training.views import Pyramid, View, halved

MIN_VISIBLE = 0.6
"""An object that a picture shows less of is ignored."""
_PIXELS_PER_CROP = 1_000_000
_EXAMPLES = 8


class Lesson(NamedTuple):
    """A picture's objects. Those to `ignore` are neither to find nor background."""

    boxes: Floats
    labels: Ints
    ignore: Bools


def stacked(pictures: Sequence[Pixels], size: Size | None = None) -> Pixels:
    """Pictures in one array, padded on the right and below to `size`, or else to the largest."""
    width, height = size or (max(picture.shape[n] for picture in pictures) for n in (1, 0))
    batch = np.full((len(pictures), height, width, 3), PADDING, np.uint8)
    for canvas, picture in zip(batch, pictures, strict=True):
        canvas[: picture.shape[0], : picture.shape[1]] = picture
    return batch


@dataclass
class Photos:
    """Decoded photos. They are kept until they have used up `room` bytes."""

    room: int = 0
    _kept: dict[Sample, Pixels] = field(default_factory=dict)

    def _read(self, sample: Sample) -> Pixels:
        if (pixels := self._kept.get(sample)) is None:
            pixels = convert(read_pixels(sample))
            if pixels.nbytes <= self.room:
                self._kept[sample], self.room = pixels, self.room - pixels.nbytes
        return pixels

    def reader(self) -> Callable[[Sample, int], Pixels]:
        """Gives a photo at an octave. For as long as it lives, it does no work twice."""
        read = cache(self._read)
        return cache(lambda s, octave: resize(read(s), *halved((s.width, s.height), octave)))


@lru_cache(maxsize=4)
def epoch_order(seed: int, epoch: int, count: int) -> Ints:
    return stream(seed, "epoch", epoch).permutation(count)


@dataclass(frozen=True)
class Batches:
    """The pictures of each step. `samples` hold only the objects to learn."""

    samples: Sequence[Sample]
    view: View
    batch: int
    augment: str
    flip: bool
    seed: int
    share: slice = field(default_factory=lambda: slice(None))
    """The part of each batch that this process learns from."""
    photos: Photos = field(default_factory=Photos)

    @cached_property
    def _crops_per_visit(self) -> int:
        """Decoding a large photo costs more than learning from a crop, so it gives several."""
        pixels = np.median([sample.width * sample.height for sample in self.samples])
        most = max(self.batch // 4, 1) if isinstance(self.view, Pyramid) else 1
        return int(np.clip(pixels // _PIXELS_PER_CROP, 1, most))

    @property
    def most_bytes(self) -> int:
        """The size of the largest batch that this process can get."""
        view = self.view
        side = view.crop if isinstance(view, Pyramid) else max(view.input_size((1, 1000)))
        return len(range(self.batch)[self.share]) * side**2 * 3

    def __call__(self, step: int) -> tuple[Pixels, list[Lesson]]:
        """`(n, height, width, 3)` 8-bit BGR pictures, and what each shows."""
        made = []
        numbers = range(step * self.batch, (step + 1) * self.batch)[self.share]
        for visit, run in groupby(numbers, lambda number: number // self._crops_per_visit):
            epoch, place = divmod(visit, len(self.samples))
            chosen = [epoch_order(self.seed, epoch, len(self.samples))[place]]
            if self.augment == "yolo":
                chosen += [*stream(self.seed, "mosaic", visit).integers(len(self.samples), size=3)]
            samples, reader = [self.samples[index] for index in chosen], self.photos.reader()
            made += [self._picture(samples, reader, number) for number in run]
        return stacked([picture for picture, _ in made]), [lesson for _, lesson in made]

    def examples(self) -> list[tuple[Pixels, Lesson]]:
        """The first few pictures of the training."""
        return list(zip(*replace(self, share=slice(_EXAMPLES))(0), strict=True))

    def _picture(
        self, samples: Sequence[Sample], photo: Callable[[Sample, int], Pixels], number: int
    ) -> tuple[Pixels, Lesson]:
        rng = stream(self.seed, "crop", number)
        if self.augment == "yolo":
            scene = augmentations.mosaic(self.view, samples, rng)
        else:
            scene = plain_scene(self.view, samples[0], rng)
        if self.augment == "ssd":
            scene = augmentations.ssd_crop(scene, rng)
        picture, seen = scene.render(photo), scene.objects()
        ignore = seen.visible < MIN_VISIBLE
        if self.augment == "ssd":
            picture, seen = augmentations.ssd_colours(picture, rng), seen[seen.centred]
            ignore = seen.visible == 0
        if self.flip and rng.random() < 0.5:
            picture = cv2.flip(picture, 1)
            seen.boxes[:, 0::2] = scene.size[0] - seen.boxes[:, 2::-2]
        return picture, Lesson(seen.boxes, seen.labels, ignore)
