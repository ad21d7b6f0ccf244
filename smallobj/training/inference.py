"""Run a trained detector over images, with one score cut-off for every detector."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import nn
from torchvision.ops import batched_nms

from smallobj import boxes
from smallobj.data.images import Pixels, convert, read_pixels
from smallobj.parallel import ordered_map
from smallobj.progress import Progress
from smallobj.structures import Detections, Sample
from smallobj.training.batches import PADDING, as_input
from smallobj.training.compute import Compute
from smallobj.training.pyramid import Pyramid, at_octave

MIN_SCORE = 0.02
NMS_IOU = 0.5
_GRID = 32
"""Images are padded to a multiple of this, so that few shapes occur and most share a batch."""
_BATCH_PIXELS = 1_600_000


def _padded(length: int) -> int:
    return -(-length // _GRID) * _GRID


def _batches(samples: Sequence[Sample]) -> list[list[int]]:
    """The samples' indices, in batches of one padded size."""
    groups = defaultdict(list)
    for index, sample in enumerate(samples):
        groups[_padded(sample.width), _padded(sample.height)].append(index)
    return [
        indices[start : start + size]
        for (width, height), indices in sorted(groups.items())
        for size in [max(_BATCH_PIXELS // (width * height), 1)]
        for start in range(0, len(indices), size)
    ]


def _in_octave(
    model: nn.Module, photos: Mapping[int, Pixels], pyramid: Pyramid, octave: int, compute: Compute
) -> Iterator[Detections]:
    views = {image: at_octave(pixels, octave) for image, pixels in photos.items()}
    shape = np.max([picture.shape for picture, _ in views.values()], axis=0)
    batch = np.full((len(views), _padded(shape[0]), _padded(shape[1]), 3), PADDING, np.uint8)
    for canvas, (picture, _) in zip(batch, views.values(), strict=True):
        canvas[: picture.shape[0], : picture.shape[1]] = picture
    with compute.autocast():
        outputs = model(as_input(batch, compute.device))
    for (image, (picture, factors)), output in zip(views.items(), outputs, strict=True):
        found, scores = (output[key].cpu().double().numpy() for key in ("boxes", "scores"))
        found = boxes.clip(found, picture.shape[1], picture.shape[0])
        labels, images = output["labels"].cpu().numpy(), np.full(len(found), image)
        trusted = pyramid.answers_for(found, octave) & (boxes.area(found) > 0)
        yield Detections(found / factors, labels, scores, images)[trusted]


def _merged(parts: Iterable[Detections]) -> Detections:
    found = Detections.join(parts)
    columns = map(torch.from_numpy, (found.boxes, found.scores, found.labels))
    return found[batched_nms(*columns, NMS_IOU).numpy()]


@torch.inference_mode()
def detect(
    model: nn.Module,
    samples: Sequence[Sample],
    pyramid: Pyramid,
    compute: Compute,
    workers: int | None,
    progress: Progress,
) -> Detections:
    """Detections in the pixels of the original images."""

    def load(indices: list[int]) -> dict[int, Pixels]:
        return {index: convert(read_pixels(samples[index])) for index in indices}

    def per_image() -> Iterator[Detections]:
        for photos in ordered_map(load, _batches(samples), compute.loaders(workers)):
            octaves = (
                _in_octave(model, photos, pyramid, n, compute) for n in range(pyramid.octaves)
            )
            yield from map(_merged, zip(*octaves, strict=True))

    model.eval()
    return Detections.join(progress.track(per_image(), "Detecting", len(samples)))
