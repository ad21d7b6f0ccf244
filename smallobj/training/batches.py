"""Training batches: flipped square crops. A batch depends on the seed and its step alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from smallobj import boxes
from smallobj.data.images import Pixels, convert, read_pixels
from smallobj.seeds import stream
from smallobj.structures import Objects, Sample
from smallobj.training.pyramid import Pyramid, at_octave

Target = dict[str, Tensor]
"""`boxes` (n, 4), `labels` (n,) and `ignore` (n,): what is neither to find nor background."""

PADDING = 114
AIMED_SHARE = 0.85
"""The share of crops that are placed over an object. The others fall anywhere."""
MIN_VISIBLE = 0.6
"""An object that a crop leaves less of is ignored."""
_PIXELS_PER_CROP = 1_000_000


def as_input(pictures: Sequence[Pixels] | Pixels, device: torch.device) -> Tensor:
    """8-bit BGR pictures of one size as a channels-last `(n, 3, h, w)` RGB tensor from 0 to 1."""
    stacked = torch.from_numpy(np.array(pictures)).to(device, non_blocking=True)
    return stacked.flip(3).permute(0, 3, 1, 2).float().div_(255)


@lru_cache(maxsize=4)
def _epoch_order(seed: int, epoch: int, count: int) -> boxes.Ints:
    return stream(seed, "epoch", epoch).permutation(count)


@dataclass(frozen=True)
class Batches:
    """The crops of each step. `samples` hold only the objects to learn."""

    samples: Sequence[Sample]
    pyramid: Pyramid
    crop: int
    batch: int
    flip: bool
    seed: int

    @cached_property
    def _crops_per_visit(self) -> int:
        """Decoding a large photo costs more than learning from a crop, so it gives several."""
        pixels = np.median([sample.width * sample.height for sample in self.samples])
        return int(np.clip(pixels // _PIXELS_PER_CROP, 1, max(self.batch // 4, 1)))

    def __call__(self, step: int) -> tuple[list[Pixels], list[Target]]:
        crops = []
        numbers = range(step * self.batch, (step + 1) * self.batch)
        for visit, run in groupby(numbers, lambda number: number // self._crops_per_visit):
            epoch, place = divmod(visit, len(self.samples))
            sample = self.samples[_epoch_order(self.seed, epoch, len(self.samples))[place]]
            pixels = convert(read_pixels(sample))
            crops += [self._crop(pixels, sample.objects, number) for number in run]
        return [picture for picture, _ in crops], [target for _, target in crops]

    def _start(self, rng: np.random.Generator, length: int, span: boxes.Floats | None) -> int:
        """Where the crop begins on one axis. It is negative where the image is the shorter."""
        low, high = sorted((0, length - self.crop))
        if span is not None:
            low, high = max(low, int(np.ceil(span[1])) - self.crop), min(high, int(span[0]))
        return int(rng.integers(min(low, high), high + 1))

    def _crop(self, photo: Pixels, objects: Objects, number: int) -> tuple[Pixels, Target]:
        rng = stream(self.seed, "crop", number)
        focus = objects.boxes[rng.integers(len(objects))] if len(objects) else None
        octave = 0 if focus is None else int(self.pyramid.octave_of(focus))
        pixels, factors = at_octave(photo, octave)
        aim = focus * factors if focus is not None and rng.random() < AIMED_SHARE else None
        height, width = pixels.shape[:2]
        x = self._start(rng, width, None if aim is None else aim[0::2])
        y = self._start(rng, height, None if aim is None else aim[1::2])

        picture = np.full((self.crop, self.crop, 3), PADDING, np.uint8)
        seen = pixels[max(y, 0) : y + self.crop, max(x, 0) : x + self.crop]
        left, top = max(-x, 0), max(-y, 0)
        picture[top : top + seen.shape[0], left : left + seen.shape[1]] = seen
        whole = objects.boxes * factors - (x, y, x, y)
        if self.flip and rng.random() < 0.5:
            picture = picture[:, ::-1]
            whole[:, 0::2] = self.crop - whole[:, 2::-2]
        cut = boxes.clip(whole, self.crop, self.crop)
        visible = boxes.area(cut) / boxes.area(whole)
        return picture, {
            "boxes": torch.from_numpy(cut[visible > 0]).float(),
            "labels": torch.from_numpy(objects.labels[visible > 0]),
            "ignore": torch.from_numpy(visible[visible > 0] < MIN_VISIBLE),
        }
