"""Which anchor learns which object, for a whole batch at once and without waiting for a GPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import torch
from torch import Tensor

from smallobj.detectors.anchors import middles_and_sides
from smallobj.training.contract import Target

CANDIDATES_PER_LEVEL = 9
_MOST_PAIRS = 1 << 25
"""With more pairs of objects and anchors, a batch is matched image by image."""


@dataclass(frozen=True)
class Truth:
    """A batch's objects in rows. Each image's rows begin with an empty box, which nothing fits."""

    boxes: Tensor
    labels: Tensor
    ignore: Tensor
    images: Tensor
    firsts: Tensor
    """`(n, 1)`: the row of each image's empty box."""
    counts: list[int]

    @classmethod
    def of(cls, targets: Sequence[Target], device: torch.device) -> Self:
        def column(key: str) -> Tensor:
            blank = targets[0][key].new_zeros((1, *targets[0][key].shape[1:]))
            return torch.cat([part for target in targets for part in (blank, target[key])])

        counts = [len(target["boxes"]) + 1 for target in targets]
        boxes, labels, ignore = map(column, ("boxes", "labels", "ignore"))
        images = torch.cat([labels.new_full((count,), n) for n, count in enumerate(counts)])
        firsts = torch.searchsorted(images, torch.arange(len(counts), device=images.device))
        columns = boxes, labels, ignore, images, firsts[:, None]
        boxes, labels, ignore, images, firsts = (c.to(device, non_blocking=True) for c in columns)
        return cls(boxes, labels, ignore, images, firsts, counts)

    def best(self, fit: Callable[[slice], Tensor], anchors: int) -> tuple[Tensor, Tensor]:
        """Each image's best fit for each anchor, and that object's row.

        `fit` gives the `(rows, anchors)` fits of some rows.
        """
        if len(self.boxes) * anchors <= _MOST_PAIRS:
            found = [part.max(dim=0) for part in fit(slice(None)).split(self.counts)]
        else:
            spans = pairwise((0, *accumulate(self.counts)))
            found = [fit(slice(*span)).max(dim=0) for span in spans]
        fits, rows = zip(*found, strict=True)
        return torch.stack(fits), torch.stack(rows) + self.firsts


def overlaps(boxes: Tensor, anchors: Tensor) -> Tensor:
    """`(..., rows, a)` IoU with `(a, 4)` anchors, or with `(..., rows, a, 4)`: each row's own."""
    left, top, right, bottom = boxes[..., None, :].unbind(-1)
    x0, y0, x1, y1 = anchors.movedim(-1, 0).contiguous()
    shared = right.minimum(x1).sub_(left.maximum(x0)).clamp_(min=0)
    shared *= bottom.minimum(y1).sub_(top.maximum(y0)).clamp_(min=0)
    areas = (right - left) * (bottom - top) + (x1 - x0) * (y1 - y0)
    return shared.div_(areas.sub_(shared).clamp_(min=1e-12))


def with_favourites(overlap: Tensor, ties: bool = False) -> Tensor:
    """Raise each object's best overlap above all others, so that it gets at least that anchor.

    With `ties` it gets all that are as good, such as the many that hold a tiny object whole.
    """
    if ties:
        return overlap.add_(overlap > overlap.amax(dim=1, keepdim=True) * (1 - 1e-4))
    best, favourite = overlap.max(dim=1, keepdim=True)
    return overlap.scatter_(1, favourite, best + best.sign())


def adaptive_choice(
    boxes: Tensor, anchors: Tensor, counts: Sequence[int]
) -> tuple[Tensor, Tensor, Tensor]:
    """Each box's nearest anchors on every level, their overlaps, and which of them it takes.

    This is adaptive selection (ATSS, Zhang et al. 2020): a box takes those that lie in it and
    overlap it unusually well. The first candidate is the nearest of the finest level.
    """
    middles, centres = middles_and_sides(boxes)[0], middles_and_sides(anchors)[0]
    distance = sum((middles[:, n, None] - centres[:, n]).square() for n in (0, 1))
    assert isinstance(distance, Tensor)
    nearest = [
        level.topk(min(CANDIDATES_PER_LEVEL, level.shape[1]), largest=False).indices + start
        for level, start in zip(
            distance.split(list(counts), 1), (0, *accumulate(counts)), strict=False
        )
    ]
    candidates = torch.cat(nearest, dim=1)
    fit, centres = overlaps(boxes, anchors[candidates]), centres[candidates]
    inside = ((centres > boxes[:, None, :2]) & (centres < boxes[:, None, 2:])).all(dim=2)
    return candidates, fit, inside & (fit >= fit.mean(1, keepdim=True) + fit.std(1, keepdim=True))


def sample(positive: Tensor, negative: Tensor, count: int, share: float) -> tuple[Tensor, Tensor]:
    """`count` random columns of each row, at most a share of them positive, and which are real.

    The others only fill a row that has too few.
    """
    keys, count = (
        torch.rand(positive.shape, device=positive.device) + 1,
        min(count, positive.shape[1]),
    )
    ranks, lucky = (keys * positive).topk(int(count * share), sorted=False)
    ranks, chosen = (keys * negative).scatter_add_(1, lucky, 2 * ranks).topk(count, sorted=False)
    return chosen, ranks > 0
