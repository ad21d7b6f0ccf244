"""Run a trained detector over images, with one score cut-off for every detector."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torchvision.ops import batched_nms

from smallobj.data.images import Pixels, convert, read_pixels
from smallobj.parallel import ordered_map
from smallobj.progress import Progress
from smallobj.structures import Detections, Sample
from smallobj.training.batches import as_input
from smallobj.training.compute import Compute
from smallobj.training.pyramid import Pyramid, at_octave

MIN_SCORE = 0.02
NMS_IOU = 0.5


def _detect_one(
    model: nn.Module, pixels: Pixels, image: int, pyramid: Pyramid, compute: Compute
) -> Detections:
    parts = []
    for octave in range(pyramid.octaves):
        picture, factors = at_octave(pixels, octave)
        with compute.autocast():
            [output] = model(as_input([picture], compute.device))
        boxes, scores = (output[key].cpu().double().numpy() for key in ("boxes", "scores"))
        labels = output["labels"].cpu().numpy()
        found = Detections(boxes / factors, labels, scores, np.full(len(labels), image))
        parts.append(found[pyramid.answers_for(boxes, octave)])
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
    model.eval()
    workers = 1 if workers is None and compute.device.type == "cpu" else workers
    images = ordered_map(lambda sample: convert(read_pixels(sample)), samples, workers)
    return Detections.join(
        _detect_one(model, pixels, index, pyramid, compute)
        for index, pixels in enumerate(progress.track(images, "Detecting", len(samples)))
    )
