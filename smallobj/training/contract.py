"""What every detector takes and gives. It is torchvision's contract, with labels from 0."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from smallobj.boxes import Size
from smallobj.training.batches import Lesson

Target = dict[str, Tensor]
"""`boxes` (n, 4), `labels` (n,) and `ignore` (n,). An empty box is no object."""
Losses = dict[str, Tensor]
Found = dict[str, Tensor]
"""`boxes`, `labels` and `scores`."""

MIN_SCORE = 0.02
NMS_IOU = 0.5


class Detector(nn.Module):
    """Takes `(n, 3, height, width)` RGB from 0 to 1. Boxes are float32, in those pixels."""

    selects = False
    """Whether the step and the data decide which layers run, and on how many rows."""

    def begin_step(self, step: int) -> None:
        """Called before each step of a training, for a detector that learns in phases."""

    def forward(self, images: Tensor, targets: Sequence[Target] = ()) -> Losses | list[Found]:
        """Named losses in training mode, and else each image's detections."""
        return self.losses(images, targets) if self.training else self.detections(images)

    def losses(self, images: Tensor, targets: Sequence[Target]) -> Losses:
        raise NotImplementedError

    def detections(self, images: Tensor) -> list[Found]:
        raise NotImplementedError

    def can_match(self, boxes: Tensor, size: Size) -> Tensor:
        """Which boxes in a picture of this size fit an anchor well enough to be given it by rule.

        The others are learnt only by the anchors that are least unlike them.
        """
        raise NotImplementedError


def size_of(images: Tensor) -> Size:
    return images.shape[3], images.shape[2]


def as_input(pictures: Tensor, device: torch.device) -> Tensor:
    """`(n, h, w, 3)` 8-bit BGR as a detector's input, in channels-last layout."""
    return pictures.to(device, non_blocking=True).flip(3).permute(0, 3, 1, 2).float().div_(255)


def as_targets(lessons: Iterable[Lesson]) -> list[Target]:
    return [
        {
            "boxes": torch.from_numpy(lesson.boxes).float(),
            "labels": torch.from_numpy(lesson.labels),
            "ignore": torch.from_numpy(lesson.ignore),
        }
        for lesson in lessons
    ]
