"""The Perceptual GAN: a finished Faster R-CNN, and a second look for small objects.

See docs/perceptual-gan.md. The plain detector never changes, not even its norm statistics.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional
from torchvision.ops import roi_align

from smallobj.boxes import Size
from smallobj.detectors.anchors import middles_and_sides
from smallobj.detectors.backbones import Backbone
from smallobj.detectors.faster_rcnn import (
    POSITIVE_SHARE,
    Answer,
    FasterRcnn,
    Matches,
    RegionHead,
    found_in,
    hidden_layers,
    is_real,
)
from smallobj.detectors.gan_parts import GanRules, ResidualGenerator, adversary
from smallobj.detectors.matching import Truth, sample
from smallobj.detectors.proposals import ProposalNetwork
from smallobj.detectors.recipes import MODES, Recipe
from smallobj.detectors.regions import BINS, Align, Cells
from smallobj.training.contract import Detector, Found, Losses, Target, size_of

LOSSES = ("class", "box", "small class", "small box", "pair", "generator", "adversary")
_SHRINKS = (1.5, 2, 3)
_NEARLY_SMALL = 1.5
"""The GAN's proposal network learns objects up to so many times the limit of small."""


def longer_sides(regions: Tensor) -> Tensor:
    return middles_and_sides(regions)[1].amax(dim=-1)


def _drawn(positive: Tensor, negative: Tensor, count: int, share: float) -> Tensor:
    """A mask of up to `count` regions from the whole batch, at most a share of them positive."""
    chosen, real = sample(positive.view(1, -1), negative.view(1, -1), count, share)
    return torch.zeros_like(positive).view(1, -1).scatter_(1, chosen, real).view_as(positive)


def _mean(values: Tensor) -> Tensor:
    """It is 0 where there are none."""
    return values.float().sum() / max(values.numel(), 1)


class _Seen(NamedTuple):
    """A batch at one scale, with its proposals matched and the losses of the GAN's own."""

    images: Tensor
    cells: Cells
    matches: Matches
    losses: Losses


class PerceptualGan(Detector):
    """Conditional: only small proposals get the GAN's answer. Ensemble: all get the mean of two."""

    selects = True

    def __init__(self, plain: FasterRcnn, recipe: Recipe, rules: GanRules) -> None:
        super().__init__()
        head, channels = plain.head, plain.proposals.conv.in_channels
        self.plain, self.mode = plain.requires_grad_(False), MODES[0]
        self.small, self.big = recipe.limits
        self._rules, self._pairs = rules, recipe.pairs
        self._pretraining_steps, self._step = recipe.pretraining_steps, 0
        first, aligned = self._backbone.first_channels, isinstance(head.pool, Align)
        self.generator = ResidualGenerator(first, channels, aligned, rules)
        self.adversary = adversary(channels * BINS**2, rules)
        hidden, classes = (
            hidden_layers(channels * BINS**2, *rules.layers),
            len(head.logits.bias) - 1,
        )
        self.perception = RegionHead(head.pool, hidden, classes, 0, len(head.offsets.bias) == 4)
        self.proposals = None
        if rules.proposals:
            own = replace(plain.proposals.rules, detecting=rules.proposals, longest=self.small)
            self.proposals = ProposalNetwork(channels, plain.proposals.shapes, own)

    @property
    def _backbone(self) -> Backbone:
        return next(part for part in self.plain.modules() if isinstance(part, Backbone))

    def start_from_plain(self) -> None:
        """Copy the plain proposal network, and each layer of the plain head that fits."""
        if self.proposals:
            self.proposals.load_state_dict(self.plain.proposals.state_dict())
        own, taught = self.perception.state_dict(), self.plain.head.state_dict()
        for name, value in own.items():
            weight = name.replace("bias", "weight")
            if own[weight].shape == taught[weight].shape:
                value.copy_(taught[name])

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.plain.features.eval()
        return self

    def begin_step(self, step: int) -> None:
        self._step = step

    def can_match(self, boxes: Tensor, size: Size) -> Tensor:
        return self.plain.can_match(boxes, size)

    def deep(self, cells: Cells, regions: Tensor, which: Tensor) -> Tensor:
        """The deep features of `regions[which]`, in rows. Few of the others are pooled."""
        most = max(int(which.sum(dim=1).max()), 1)
        order = which.byte().argsort(dim=1, descending=True, stable=True)[:, :most]
        pooled = self.plain.head.pooled(cells, regions.take_along_dim(order[..., None], dim=1))
        return pooled[which.gather(1, order)]

    def first(self, images: Tensor, regions: Tensor, which: Tensor) -> Tensor:
        """The first-stage features of `regions[which]`."""
        rows = torch.cat([which.nonzero()[:, :1], regions[which]], dim=1)
        features = self._backbone.first_stage(images).float()
        pooled: Tensor = roi_align(features, rows, BINS, 1 / 2, sampling_ratio=2, aligned=True)
        return pooled

    def _proposed(self, cells: Cells, size: Size) -> list[Tensor]:
        return [own.propose(cells, size) for own in (self.plain.proposals, self.proposals) if own]

    def _answer(self, images: Tensor, cells: Cells, regions: Tensor) -> Answer:
        deep = self.plain.head.pooled(cells, regions)
        plain = self.plain.head.answer(deep)
        small = (longer_sides(regions) <= self.small) & is_real(regions)
        if small.any():
            deep[small] = self.generator(self.first(images, regions, small), deep[small])
        if self.mode == "ensemble":
            own = self.perception.answer(deep)
            chances = (own.logits.softmax(dim=2) + plain.logits.softmax(dim=2)) / 2
            return Answer(chances.log(), (own.offsets + plain.offsets) / 2)
        plain.logits[small], plain.offsets[small] = self.perception.answer(deep[small])
        return plain

    def answers(self, images: Tensor) -> tuple[Tensor, Answer]:
        """`(n, k, 4)` proposals, the plain detector's first, and what the mode says of each."""
        cells = self.plain.cells(images)
        regions = self._proposed(cells, size_of(images))
        columns = zip(*(self._answer(images, cells, own) for own in regions), strict=True)
        return torch.cat(regions, dim=1), Answer(*(torch.cat(own, dim=1) for own in columns))

    def detections(self, images: Tensor) -> list[Found]:
        return found_in(*self.answers(images), size_of(images))

    def _lessons(self, matches: Matches, among: Tensor) -> Tensor:
        count = self._rules.regions
        return _drawn(matches.positive & among, matches.negative & among, count, POSITIVE_SHARE)

    def _perceived(self, cells: Cells, matches: Matches, among: Tensor) -> Losses:
        """The perception branch's losses on regions as they are."""
        chosen = self._lessons(matches, among)
        deep = self.deep(cells, matches.regions, chosen)
        return matches.at(chosen).losses(self.perception.answer(deep))

    def _seen(self, images: Tensor, truth: Truth) -> _Seen:
        cells, size = self.plain.cells(images), size_of(images)
        near = longer_sides(truth.boxes)[:, None] <= _NEARLY_SMALL * self.small
        sought = replace(truth, boxes=truth.boxes * near)
        losses = self.proposals.losses(cells, sought, size) if self.proposals else {}
        return _Seen(images, cells, Matches.of(truth, *self._proposed(cells, size)), losses)

    def _generated(self, seen: Sequence[_Seen], factor: float) -> tuple[Tensor, Matches, Tensor]:
        """Generated features, their matches, and the distance of shrunk objects from themselves."""
        chosen = [
            self._lessons(s.matches, longer_sides(s.matches.regions) <= self.small) for s in seen
        ]
        inputs, lessons = [], []
        for (images, cells, matches, _), own in zip(seen, chosen, strict=True):
            regions = matches.regions
            inputs.append((self.first(images, regions, own), self.deep(cells, regions, own)))
            lessons.append(matches.at(own))
        made = self.generator(*map(torch.cat, zip(*inputs, strict=True)))
        distance = made.new_zeros(())
        if self._pairs:
            shrunk = seen[1].matches
            wanted = self.deep(seen[0].cells, shrunk.regions * factor, chosen[1] & shrunk.positive)
            errors = made[len(lessons[0].regions) :][lessons[1].positive] - wanted
            distance = _mean(errors.square()) / _mean(wanted.square()).clamp(min=1e-12)
        both = Matches(*map(torch.cat, zip(*lessons, strict=True)))
        return made, both, distance

    def _contest(self, made: Tensor, cells: Cells, matches: Matches) -> Losses:
        """The generator's loss moves no weight of the adversarial branch, and the reverse."""
        half = self._rules.judged // 2
        big = matches.positive & (longer_sides(matches.regions) > self.big)
        real = self.deep(cells, matches.regions, _drawn(big, torch.zeros_like(big), half, 1))
        fake = made.detach()[torch.randperm(len(made), device=made.device)[:half]]
        logits = self.adversary(torch.cat([real, fake])).float().split([len(real), len(fake)])
        fixed = {name: value.detach() for name, value in self.adversary.named_parameters()}
        fooled = functional.softplus(-functional_call(self.adversary, fixed, made).float())
        return {
            "generator": self._rules.adversarial_weight * _mean(fooled),
            "adversary": _mean(functional.softplus(-logits[0]))
            + _mean(functional.softplus(logits[1])),
        }

    def losses(self, images: Tensor, targets: Sequence[Target]) -> Losses:
        truth = Truth.of(targets, images.device)
        seen = [self._seen(images, truth)]
        _, cells, matches, proposing = seen[0]
        sides, joint = longer_sides(matches.regions), self._rules.joint
        losses = dict.fromkeys(LOSSES, images.new_zeros(())) | proposing
        pretrains = self._step < self._pretraining_steps
        self.perception.requires_grad_(pretrains or joint)
        if pretrains:
            return losses | self._perceived(cells, matches, sides > self.big)
        factor = _SHRINKS[self._step // 2 % len(_SHRINKS)]
        if self._pairs:
            shrunk = functional.interpolate(images, None, 1 / factor, "bilinear", antialias=True)
            seen.append(self._seen(shrunk, replace(truth, boxes=truth.boxes / factor)))
            losses |= {name: losses[name] + loss for name, loss in seen[1].losses.items()}
        adversarys_turn = not joint and self._step % 2
        with torch.set_grad_enabled(not adversarys_turn):
            made, own, losses["pair"] = self._generated(seen, factor)
            small = own.losses(self.perception.answer(made))
        losses |= {f"small {name}": loss for name, loss in small.items()}
        losses |= self._contest(made[own.positive], cells, matches)
        if joint:
            return losses | self._perceived(cells, matches, sides > self.small)
        if not adversarys_turn:
            losses["adversary"] = losses["adversary"].detach()
        return losses
