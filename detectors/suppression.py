"""Non-maximum suppression for a whole batch, and the detections that it leaves."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import batched_nms, clip_boxes_to_image

from smallobj.boxes import Size
from smallobj.detectors.matching import overlaps
from smallobj.training.contract import MIN_SCORE, NMS_IOU, Found

_MIN_CANDIDATES = 2000
_PIXELS_PER_CANDIDATE = 192
"""Bounds the work of suppression. It grows with the picture, so crowded photos lose nothing."""
_MOST_PAIRS = 1 << 26
"""Comparing this many boxes at once takes about 1 GB."""
_ROUNDS_PER_CHECK = 4


def at_once(images: int, boxes: int, device: torch.device) -> bool:
    """Whether suppression compares all pairs in one go, which only suits a card."""
    return device.type == "cuda" and images * boxes**2 <= _MOST_PAIRS


def _in_rounds(boxes: Tensor, labels: Tensor | None, iou: float) -> Tensor:
    """Each round keeps the boxes that no box kept in the last one covers (Zheng et al. 2021).

    That settles on the greedy result.
    """
    over = overlaps(boxes, boxes[:, None]) > iou
    if labels is not None:
        over &= labels[:, None] == labels[:, :, None]
    covers = over.triu_(1).half()
    kept = every = covers.new_ones(len(boxes), 1, boxes.shape[1])
    with torch.autocast(boxes.device.type, enabled=False):
        while True:
            for _ in range(_ROUNDS_PER_CHECK):
                before, kept = kept, every.baddbmm(kept, covers, alpha=-1).relu_()
            if kept.equal(before):
                return kept[:, 0] > 0


def survivors(
    boxes: Tensor, iou: float, labels: Tensor | None = None, counts: Sequence[int] = ()
) -> Tensor:
    """Which of `(n, k, 4)` boxes, the best first, no better survivor with their label overlaps.

    With `counts`, the answer for the boxes past an image's count means nothing.
    """
    images, most = boxes.shape[:2]
    if at_once(images, most, boxes.device):
        return _in_rounds(boxes, labels, iou)
    kept, ranks = boxes.new_zeros(images, most), torch.arange(most, 0, -1).to(boxes)
    groups = kept.long() if labels is None else labels
    for image, own in enumerate(counts or [most] * images):
        kept[image, batched_nms(boxes[image, :own], ranks[:own], groups[image, :own], iou)] = 1
    return kept > 0


def suppress(scores: Tensor, boxes: Tensor, size: Size) -> list[Found]:
    """Each image's detections from `(n, a, classes)` scores and `(n, a, classes or 1, 4)` boxes."""
    classes, (owners, columns) = scores.shape[2], (scores > MIN_SCORE).flatten(1).nonzero().T
    counts = owners.bincount(minlength=len(scores))
    most = max(math.prod(size) // _PIXELS_PER_CANDIDATE, _MIN_CANDIDATES)
    places = columns.split(counts.tolist())
    padded = pad_sequence(list(places), batch_first=True)
    real = torch.arange(padded.shape[1], device=scores.device) < counts[:, None]
    best, order = (scores.flatten(1).gather(1, padded) * real).sort(descending=True, stable=True)
    best, chosen = best[:, :most], padded.gather(1, order[:, :most])
    rows, labels = chosen // classes, chosen % classes
    images = torch.arange(len(scores), device=scores.device)[:, None]
    found = clip_boxes_to_image(boxes.expand(*scores.shape, 4)[images, rows, labels], size[::-1])
    kept = survivors(found, NMS_IOU, labels, [min(len(own), most) for own in places]) & (best > 0)
    where, lengths = kept.nonzero(as_tuple=True), kept.sum(dim=1).tolist()
    each = zip(*(column[where].split(lengths) for column in (found, labels, best)), strict=True)
    return [dict(zip(("boxes", "labels", "scores"), own, strict=True)) for own in each]
