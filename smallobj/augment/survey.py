"""What `auto` reads from a training split's labels, and what it decides from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallobj.augment.settings import Pasting
from smallobj.boxes import Bools, Floats
from smallobj.errors import counted, some
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Sample, all_objects

NEAR = 3
"""Up to this many times the length of small, an object still brings much of its scene along."""
LENGTHS = (0.4, 1.0)
"""The range that objects are shrunk to, in lengths of the longest small object."""
LEAST_SIDES = (3, 8)
"""Shrinking stops where an object of the photo would fall below this width or length in pixels."""
MOST_GROWTH = 25
"""New small objects for each larger one, where all are near to small."""
_LEAST_GROWTH = 0.1
_MOST_AMOUNTS = (2.0, 0.5)
"""Images around small objects and around big ones, per original."""
_CLASS_POWER = 0.7
"""A class with ten times the objects is drawn five times as often."""
_CROWD_POWER = 0.6
"""An object is drawn less often in a crowd, where it also comes along with its neighbours."""
_FAVOURED = 1.25


class Survey:
    """Columns with a row for each object of the training split."""

    def __init__(self, samples: Sequence[Sample], labels: Sequence[int], sizes: Sizes) -> None:
        self.samples, self.sizes = samples, sizes
        self.objects, self.images = objects, images = all_objects(samples)
        self.chosen = np.isin(objects.labels, labels)
        self.measured = sizes.measure(objects.boxes, samples, images)
        self.lengths = (self.measured / sizes.small) ** (0.5 if sizes.by_area else 1)
        """How many times too long each object is to be small."""
        self.small, self.big = self.measured <= sizes.small, self.measured > sizes.medium

        sides = np.sort(objects.boxes[:, 2:] - objects.boxes[:, :2], axis=1)
        frames = np.array([(0, 0, sample.width, sample.height) for sample in samples])
        sliver = (abs(objects.boxes - frames[images]) < 1).any(axis=1)
        needs = (LEAST_SIDES / sides).max(axis=1).clip(max=1) * ~sliver
        self.least_scales = np.zeros(len(samples))
        """For each photo, the scale below which one of its objects would be lost."""
        np.maximum.at(self.least_scales, images, needs)

    def share(self, which: Bools) -> float:
        """Of the objects of the chosen classes."""
        return float(which[self.chosen].mean())

    def odds(self, fitness: Floats | Bools) -> Floats:
        """Each object's chance to be drawn. Difficult ones are a last resort."""
        labels = self.objects.labels
        fitness = fitness * self.chosen * np.where(self.objects.difficult, 1e-6, 1)
        offered = np.bincount(labels, fitness).clip(1e-300)
        spread = fitness / np.bincount(self.images)[self.images] ** _CROWD_POWER
        odds = spread * (offered**_CLASS_POWER / np.bincount(labels, spread).clip(1e-300))[labels]
        return np.asarray(odds / max(odds.sum(), 1e-300))

    @property
    def near(self) -> float:
        """The share of objects that are not small, but not far from it."""
        return self.share(~self.small & (self.lengths <= NEAR))

    @property
    def wanted_lengths(self) -> tuple[float, float]:
        """The range to shrink to. It reaches lower where the split's own small objects do."""
        own = self.lengths[self.chosen & self.small]
        return min(LENGTHS[0], float(np.quantile(own, 0.1)) if len(own) else 1), LENGTHS[1]

    @property
    def shrinkable(self) -> Floats:
        """How well each object serves to be made small, up to 1."""
        reachable = self.lengths * self.least_scales[self.images] <= 1
        return np.asarray(np.minimum(NEAR / self.lengths, 1) ** 0.5 * np.where(reachable, 1, 1e-3))


@dataclass(frozen=True)
class Decision:
    """How many new images are built around small objects and around big ones, and in words why."""

    small_images: int
    big_images: int
    words: list[str]


def _counts(survey: Survey, per_image: float) -> tuple[float, float]:
    """New images of both kinds. The first is a dose of objects, and not of images."""
    growth = max(MOST_GROWTH * survey.near**2, 1) * survey.share(~survey.small)
    wanted = max(growth, _LEAST_GROWTH) * int(survey.chosen.sum())
    originals, (most_small, most_big) = len(survey.samples), _MOST_AMOUNTS
    small = min(wanted / max(per_image, 1), most_small * originals)
    return small, min(survey.share(survey.big), most_big) * originals


def _favoured(survey: Survey, classes: Sequence[str]) -> list[str]:
    """The classes that are drawn far more often than they occur, the most favoured first."""
    labels = survey.objects.labels
    usual = np.bincount(labels, survey.chosen) / survey.chosen.sum()
    drawn = np.bincount(labels, survey.odds(survey.shrinkable))
    gains = drawn / usual.clip(1e-300)
    return [
        classes[label] for label in np.argsort(-gains, kind="stable") if gains[label] > _FAVOURED
    ]


def decide(survey: Survey, per_image: float, dataset: Dataset, pasting: Pasting) -> Decision:
    """The dose, where an image around small objects has `per_image` of them."""
    (small, big), sizes = _counts(survey, per_image), survey.sizes
    total = pasting.images_for(len(survey.samples)) or math.ceil(small + big)
    big_images = min(round(total * big / (small + big)), total - 1)
    low, high = (
        sizes.small * length ** (2 if sizes.by_area else 1) for length in survey.wanted_lengths
    )
    span = " to ".join(sizes.label(float(f"{size:.2g}")) for size in (low, high))
    words = [
        f"Of {counted(int(survey.chosen.sum()), 'training object')}, "
        f"{survey.share(survey.small):.0%} are small and {survey.share(survey.big):.0%} big. "
        f"{survey.near:.0%} become small when shrunk by {NEAR} or less.",
        f"So auto makes {counted(total - big_images, 'image')} of scenes, each around an object of "
        f"about {span} ({sizes.quantity}).",
    ]
    if big_images:
        words.append(
            f"It adds {counted(big_images, 'image')} of scenes around big objects, so that those "
            "are not drowned out."
        )
    if favoured := _favoured(survey, dataset.classes):
        words.append(f"Rare classes get more than their share: {some(favoured)}.")
    return Decision(total - big_images, big_images, words)
