"""Faster R-CNN (Ren et al. 2015). Its features, anchors, pooling and hidden layers are given."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from smallobj.detectors.anchors import Coding, middles_and_sides
from smallobj.detectors.matching import Truth, overlaps, sample
from smallobj.detectors.proposals import ProposalNetwork, box_loss
from smallobj.detectors.regions import Cells
from smallobj.detectors.suppression import at_once, suppress
from smallobj.training.contract import Detector, Found, Losses, Target, size_of
from smallobj.training.views import Size

POSITIVE_IOU = 0.5
POSITIVE_SHARE = 1 / 4
_CODING = Coding()


def hidden_layers(inputs: int, width: int, dropout: float = 0) -> nn.Sequential:
    """Two fully connected layers."""
    return nn.Sequential(
        *(nn.Linear(inputs, width), nn.ReLU(inplace=True), nn.Dropout(dropout)),
        *(nn.Linear(width, width), nn.ReLU(inplace=True), nn.Dropout(dropout)),
    )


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
        width = next(layer.out_features for layer in hidden if isinstance(layer, nn.Linear))
        self.logits = nn.Linear(width, classes + 1)
        self.offsets = nn.Linear(width, 4 if shared_box else 4 * classes)
        for layer, spread in ((self.logits, 0.01), (self.offsets, 0.001)):
            nn.init.normal_(layer.weight, std=spread)
            nn.init.zeros_(layer.bias)

    def forward(self, cells: Cells, regions: Tensor) -> tuple[Tensor, Tensor]:
        """`(n, k, classes + 1)` logits and `(n, k, classes or 1, 4)` offsets for `(n, k, 4)`."""
        features = self.hidden(self.pool(cells, regions)).unflatten(0, regions.shape[:2])
        return self.logits(features).float(), self.offsets(features).float().unflatten(2, (-1, 4))

    def losses(self, cells: Cells, regions: Tensor, truth: Truth) -> Losses:
        best, rows = truth.best(overlaps(truth.boxes, regions[truth.images]))
        positive = (best >= POSITIVE_IOU) & ~truth.ignore[rows]
        negative = (best < POSITIVE_IOU) & _real(regions)
        chosen, real = sample(positive, negative, self.sampled, POSITIVE_SHARE)
        positive, rows = positive.gather(1, chosen) & real, rows.gather(1, chosen)
        regions, labels = regions.take_along_dim(chosen[..., None], dim=1), truth.labels[rows]
        logits, offsets = self(cells, regions)
        entropy = functional.cross_entropy(
            logits.flatten(0, 1), ((labels + 1) * positive).flatten(), reduction="none"
        )
        own = offsets.take_along_dim((labels % offsets.shape[2])[..., None, None], dim=2)[:, :, 0]
        wanted = _CODING.encode(truth.boxes[rows], regions).where(positive[..., None], 0)
        count = real.sum().clamp(min=1)
        return {
            "class": (entropy * real.flatten()).sum() / count,
            "box": box_loss(own, wanted, positive) / count,
        }


def _real(regions: Tensor) -> Tensor:
    """Which regions are more than padding."""
    return middles_and_sides(regions)[1].amin(dim=2) > 0


class FasterRcnn(Detector):
    """`features` gives a map for each stride that `proposals` has anchors for."""

    def __init__(self, features: nn.Module, proposals: ProposalNetwork, head: RegionHead) -> None:
        super().__init__()
        self.features, self.proposals, self.head = features, proposals, head

    def _cells(self, images: Tensor) -> Cells:
        return Cells(self.features(images), list(self.proposals.shapes))

    def losses(self, images: Tensor, targets: Sequence[Target]) -> Losses:
        truth, cells, size = Truth.of(targets, images.device), self._cells(images), size_of(images)
        losses = self.proposals.losses(cells, truth, size)
        objects = pad_sequence(list(truth.boxes.split(truth.counts)), batch_first=True)
        regions = torch.cat([self.proposals.propose(cells, size), objects], dim=1)
        return losses | self.head.losses(cells, regions, truth)

    def detections(self, images: Tensor) -> list[Found]:
        cells, size = self._cells(images), size_of(images)
        regions = self.proposals.propose(cells, size)
        logits, offsets = self.head(cells, regions)
        scores = logits.softmax(dim=2)[..., 1:] * _real(regions)[..., None]
        boxes = _CODING.decode(offsets, regions[:, :, None])
        return suppress(scores, boxes, size)

    def never_waits(self, images: int, size: Size, device: torch.device) -> bool:
        return at_once(images, self.proposals.counts(size)[0], device)

    def can_match(self, boxes: Tensor, size: Size) -> Tensor:
        return self.proposals.fits(boxes, size)[0].amax(dim=1) >= self.proposals.rules.positive_iou
