"""Run a trained detector over photos: whole or in tiles, and at each octave."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn
from torchvision.ops import batched_nms

from smallobj import boxes
from smallobj.boxes import Bools, Size, carry
from smallobj.data.images import Pixels, convert, read_pixels, resize
from smallobj.parallel import ordered_map
from smallobj.progress import Progress
from smallobj.structures import Detections, Sample
from smallobj.tiling import Tile, Tiling
from smallobj.training.batches import stacked
from smallobj.training.compute import Compute
from smallobj.training.contract import NMS_IOU, as_input
from smallobj.training.scenes import whole
from smallobj.training.tiles import across_seams, without_fragments
from smallobj.training.views import Pyramid, Square, View, halved

LARGEST = Tiling(2048, 320)
"""At native resolution, a larger photo is tiled unasked, which bounds the memory."""
_GRID = 32
"""Pictures are padded to a multiple of this, so that few shapes occur and most share a batch."""
_BATCH_PIXELS = 1_600_000


@dataclass(frozen=True)
class _Pass:
    """One look at all of a photo: the size that it has then, its tiles, and their pictures."""

    octave: int
    size: Size
    tiles: Sequence[Tile]
    pictures: Sequence[Pixels]


@dataclass(frozen=True)
class Finder:
    """A trained detector, and how it is shown a photo."""

    model: nn.Module
    view: View
    compute: Compute
    tiling: Tiling | None = None
    batch_pixels: int | None = None
    """How much the network is shown at once. By default, what suits the device."""

    def _tilings(self, size: Size) -> Iterator[tuple[int, Tiling]]:
        if isinstance(self.view, Pyramid):
            yield from ((octave, self.tiling or LARGEST) for octave in range(self.view.octaves))
            return
        yield 0, Tiling(max(size), 0)
        if self.tiling and max(size) > self.tiling.side:
            yield 0, self.tiling

    def _passes(self, sample: Sample) -> list[_Pass]:
        photo, passes = convert(read_pixels(sample)), []
        for octave, tiling in self._tilings((sample.width, sample.height)):
            size = halved((sample.width, sample.height), octave)
            pixels, tiles = resize(photo, *size), tiling.tiles(size, isinstance(self.view, Pyramid))
            shown = self.view.input_size(boxes.extent(tiles[0].window))
            pictures = [resize(pixels[boxes.region(tile.window)], *shown) for tile in tiles]
            passes.append(_Pass(octave, size, tiles, pictures))
        return passes

    def _padded(self, size: Size) -> Size:
        grid = 1 if isinstance(self.view, Square) else _GRID
        return -(-size[0] // grid) * grid, -(-size[1] // grid) * grid

    def _batches(self, sizes: Sequence[Size], pixels: int) -> Iterator[tuple[Size, list[int]]]:
        """The indices of pictures, in batches of one padded size."""
        groups = defaultdict(list)
        for index, size in enumerate(sizes):
            groups[self._padded(size)].append(index)
        for size, indices in sorted(groups.items()):
            count = max(pixels // (size[0] * size[1]), 1)
            yield from ((size, indices[n : n + count]) for n in range(0, len(indices), count))

    @property
    def _batch_pixels(self) -> int:
        return self.batch_pixels or _BATCH_PIXELS * (4 if self.compute.device.type == "cuda" else 1)

    def _look(self, pictures: Sequence[Pixels]) -> list[Detections]:
        """What each picture shows, in its own pixels."""
        found, sizes = {}, [(picture.shape[1], picture.shape[0]) for picture in pictures]
        for size, indices in self._batches(sizes, self._batch_pixels):
            batch = torch.from_numpy(stacked([pictures[index] for index in indices], size))
            with self.compute.autocast():
                outputs = self.model(as_input(batch, self.compute.device))
            counts = np.cumsum([len(output["scores"]) for output in outputs[:-1]], dtype=np.int64)
            columns = (
                np.split(torch.cat([output[key] for output in outputs]).cpu().numpy(), counts)
                for key in ("boxes", "labels", "scores")
            )
            for index, corners, labels, scores in zip(indices, *columns, strict=True):
                inside = boxes.clip(corners.astype(np.float64), *sizes[index])
                own = Detections(inside, labels, scores.astype(np.float64), np.zeros_like(labels))
                found[index] = own[boxes.area(inside) > 0]
        return [found[index] for index in range(len(pictures))]

    def _of_pass(
        self, look: _Pass, seen: Iterator[Detections], size: Size
    ) -> tuple[Detections, Bools]:
        """A pass's detections in the photo's pixels, and which of them a tile has cut."""
        shown = whole((look.pictures[0].shape[1], look.pictures[0].shape[0]))
        placed = [
            replace(part, boxes=carry(part.boxes, shown, tile.window))
            for tile, part in zip(look.tiles, seen, strict=False)
        ]
        found, cut = across_seams(look.tiles, placed)
        if isinstance(self.view, Pyramid):
            trusted = self.view.answers_for(found.boxes, look.octave)
            found, cut = found[trusted], cut[trusted]
        corners = boxes.clip(carry(found.boxes, whole(look.size), whole(size)), *size)
        return replace(found, boxes=corners), cut

    def _per_photo(self, samples: Sequence[Sample], workers: int) -> Iterator[Detections]:
        def load(indices: list[int]) -> dict[int, list[_Pass]]:
            return {index: self._passes(samples[index]) for index in indices}

        sizes = [(sample.width, sample.height) for sample in samples]
        sizes = sizes if self.tiling else [self.view.input_size(size) for size in sizes]
        groups = (indices for _, indices in self._batches(sizes, self._batch_pixels))
        for photos in ordered_map(load, groups, workers):
            looks = (look for passes in photos.values() for look in passes)
            seen = iter(self._look([picture for look in looks for picture in look.pictures]))
            for index, passes in photos.items():
                size = samples[index].width, samples[index].height
                parts, cut = zip(*(self._of_pass(look, seen, size) for look in passes), strict=True)
                found = without_fragments(Detections.join(parts), np.concatenate(cut))
                columns = map(torch.from_numpy, (found.boxes, found.scores, found.labels))
                found = found[batched_nms(*columns, NMS_IOU).numpy()]
                yield replace(found, images=found.images + index)

    @torch.inference_mode()
    def detect(
        self, samples: Sequence[Sample], workers: int | None, progress: Progress
    ) -> Detections:
        """Detections in the pixels of the original photos."""
        self.model.eval()
        with self.compute.minding_memory(lambda: "Try `predict` with a smaller --tile."):
            found = self._per_photo(samples, self.compute.loaders(workers))
            return Detections.join(progress.track(found, "Detecting", len(samples)))
