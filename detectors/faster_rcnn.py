"""Faster R-CNN (Ren et al. 2015). Its features, anchors, pooling and hidden layers are given."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from smallobj.boxes import Size
from smallobj.detectors.anchors import Coding, middles_and_sides
from smallobj.detectors.matching import Truth, overlaps, sample
from smallobj.detectors.proposals import ProposalNetwork, box_loss
from smallobj.detectors.regions import Cells
from smallobj.detectors.suppression import suppress
from smallobj.training.contract import Detector, Found, Losses, Target, size_of

POSITIVE_IOU = 0.5
POSITIVE_SHARE = 1 / 4
_CODING = Coding()


def hidden_layers(inputs: int, first: int, second: int, dropout: float = 0) -> nn.Sequential:
    """Two fully connected layers of these widths."""
    return nn.Sequential(
        *(nn.Linear(inputs, first), nn.ReLU(inplace=True), nn.Dropout(dropout)),
        *(nn.Linear(first, second), nn.ReLU(inplace=True), nn.Dropout(dropout)),
    )


class Answer(NamedTuple):
    """For each region, `classes + 1` logits and `(classes or 1, 4)` offsets."""

    logits: Tensor
    offsets: Tensor


class Matches(NamedTuple):
    """Regions, and for each the label and the box of the object that it overlaps most."""

    regions: Tensor
    labels: Tensor
    boxes: Tensor
    positive: Tensor
    negative: Tensor

    @classmethod
    def of(cls, truth: Truth, *proposals: Tensor) -> Self:
        """What a second stage learns from: the proposals, and the objects themselves."""
        objects = pad_sequence(list(truth.boxes.split(truth.counts)), batch_first=True)
        regions = torch.cat([*proposals, objects], dim=1)
        best, rows = truth.best(
            lambda own: overlaps(truth.boxes[own], regions[truth.images[own]]), regions.shape[1]
        )
        positive = (best >= POSITIVE_IOU) & ~truth.ignore[rows]
        negative = (best < POSITIVE_IOU) & is_real(regions)
        return cls(regions, truth.labels[rows], truth.boxes[rows], positive, negative)

    def at(self, *index: Tensor) -> "Matches":
        return Matches(*(column[index] for column in self))

    def losses(self, answer: Answer) -> Losses:
        """Means over the regions that are positive or negative."""
        (logits, offsets), positive = answer, self.positive
        entropy = functional.cross_entropy(
            logits.flatten(0, -2), ((self.labels + 1) * positive).flatten(), reduction="none"
        )
        slots = (self.labels % offsets.shape[-2])[..., None, None]
        own = offsets.take_along_dim(slots, dim=-2).squeeze(-2)
        wanted = _CODING.encode(self.boxes, self.regions).where(positive[..., None], 0)
        counted = positive | self.negative
        count = counted.sum().clamp(min=1)
        return {
            "class": (entropy * counted.flatten()).sum() / count,
            "box": box_loss(own, wanted, positive) / count,
        }


class RegionHead(nn.Module):
    """The second stage. Its first logit is the background's.

    It refines a region once for each class, or with `shared_box` once for all.
    """

    def __init__(
        self,
        pool: Callable[[Cells, Tensor], Tensor],
        hidden: nn.Sequential,
        classes: int,
        sampled: int,
        shared_box: bool = False,
    ) -> None:
        super().__init__()
        self.pool, self.hidden, self.sampled = pool, hidden, sampled
        *_, width = (layer.out_features for layer in hidden if isinstance(layer, nn.Linear))
        self.logits = nn.Linear(width, classes + 1)
        self.offsets = nn.Linear(width, 4 if shared_box else 4 * classes)
        for layer, spread in ((self.logits, 0.01), (self.offsets, 0.001)):
            nn.init.normal_(layer.weight, std=spread)
            nn.init.zeros_(layer.bias)

    def answer(self, pooled: Tensor) -> Answer:
        features = self.hidden(pooled)
        offsets = self.offsets(features).float()
        return Answer(
            self.logits(features).float(), offsets.unflatten(-1, (offsets.shape[-1] // 4, 4))
        )

    def pooled(self, cells: Cells, regions: Tensor) -> Tensor:
        """`(n, k, features)` for `(n, k, 4)` regions."""
        return self.pool(cells, regions).view(*regions.shape[:2], -1)

    def losses(self, cells: Cells, matches: Matches) -> Losses:
        chosen, real = sample(matches.positive, matches.negative, self.sampled, POSITIVE_SHARE)
        own = matches.at(torch.arange(len(chosen), device=chosen.device)[:, None], chosen)
        own = own._replace(positive=own.positive & real, negative=real & ~own.positive)
        return own.losses(self.answer(self.pooled(cells, own.regions)))


def is_real(regions: Tensor) -> Tensor:
    """Which regions are more than padding."""
    return middles_and_sides(regions)[1].amin(dim=-1) > 0


def found_in(regions: Tensor, answer: Answer, size: Size) -> list[Found]:
    """Each image's detections from the answers for its `(n, k, 4)` regions."""
    scores = answer.logits.softmax(dim=2)[..., 1:] * is_real(regions)[..., None]
    return suppress(scores, _CODING.decode(answer.offsets, regions[:, :, None]), size)


class FasterRcnn(Detector):
    """`features` gives a map for each stride that `proposals` has anchors for."""

    def __init__(self, features: nn.Module, proposals: ProposalNetwork, head: RegionHead) -> None:
        super().__init__()
        self.features, self.proposals, self.head = features, proposals, head

    def cells(self, images: Tensor) -> Cells:
        return Cells(self.features(images), list(self.proposals.shapes))

    def losses(self, images: Tensor, targets: Sequence[Target]) -> Losses:
        truth, cells, size = Truth.of(targets, images.device), self.cells(images), size_of(images)
        losses = self.proposals.losses(cells, truth, size)
        matches = Matches.of(truth, self.proposals.propose(cells, size))
        return losses | self.head.losses(cells, matches)

    def detections(self, images: Tensor) -> list[Found]:
        cells, size = self.cells(images), size_of(images)
        regions = self.proposals.propose(cells, size)
        return found_in(regions, self.head.answer(self.head.pooled(cells, regions)), size)

    def can_match(self, boxes: Tensor, size: Size) -> Tensor:
        anchors, trained = self.proposals.anchors(size, boxes.device)
        return (overlaps(boxes, anchors) * trained).amax(dim=1) >= self.proposals.rules.positive_iou
