"""How much `auto` adds, and its reasons in words. See docs/methods.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallobj.augment.settings import Pasting
from smallobj.augment.survey import NEAR, Survey
from smallobj.errors import counted, some
from smallobj.structures import Dataset

MOST_GROWTH = 25
"""New small objects for each larger one, where all are near to small."""
_LEAST_GROWTH = 0.1
_LEAST_AMOUNT = 0.1
_MOST_AMOUNTS = (2.0, 0.5)
"""Images around small objects and around big ones, per photo that has an object to work on."""
_FAVOURED = 1.25


@dataclass(frozen=True)
class Decision:
    """How many new images are built around small objects and around big ones, and why."""

    small_images: int
    big_images: int
    words: list[str]


def _counts(survey: Survey, per_image: float) -> tuple[float, float]:
    """New images of both kinds. The first follows from a dose of objects."""
    growth = max(MOST_GROWTH * survey.near_share**2, 1) * (1 - survey.small_share)
    wanted = max(growth, _LEAST_GROWTH) * int(survey.chosen.sum())
    photos, (most_small, most_big) = len(np.unique(survey.images[survey.chosen])), _MOST_AMOUNTS
    least = _LEAST_AMOUNT * (1 - survey.small_share) * photos
    small = min(max(wanted / max(per_image, 1), least), most_small * photos)
    return small, min(survey.big_share, most_big) * photos


def _favoured(survey: Survey, classes: Sequence[str]) -> list[str]:
    """The rare classes that are drawn clearly more often than they occur, the rarest first."""
    labels = survey.objects.labels
    shares = np.bincount(labels, survey.chosen) / survey.chosen.sum()
    rare = shares * np.count_nonzero(shares) * _FAVOURED < 1
    favoured = rare & (np.bincount(labels, survey.small_odds) > _FAVOURED * shares)
    return [classes[n] for n in np.argsort(shares, kind="stable") if favoured[n]]


def decide(survey: Survey, per_image: float, dataset: Dataset, pasting: Pasting) -> Decision:
    """The dose, where an image around small objects has `per_image` of them."""
    (small, big), sizes = _counts(survey, per_image), survey.sizes
    total = pasting.images_for(len(survey.samples)) or math.ceil(small + big)
    big_images = min(round(total * big / (small + big)), total - 1)

    least = sizes.small * survey.wanted_lengths[0] ** (2 if sizes.by_area else 1)
    span = f"{sizes.label(float(f'{least:.2g}'))} to {sizes.label(sizes.small)}"
    near = f" {survey.near_share:.0%} are at most {NEAR} times too long to be small."
    words = [
        f"Of {counted(int(survey.chosen.sum()), 'training object')}, "
        f"{survey.small_share:.0%} are small and {survey.big_share:.0%} big."
        + near
        * (survey.small_share < 1),
        f"auto makes {counted(total - big_images, 'image')} of scenes around objects of {span} "
        f"({sizes.quantity}), with about {counted(round(per_image), 'small object')} in each.",
    ]
    if big_images:
        words.append(
            f"It adds {counted(big_images, 'image')} of scenes around big objects, so that those "
            "are not drowned out."
        )
    if favoured := _favoured(survey, dataset.classes):
        words.append(f"Rare classes get more than their share: {some(favoured)}.")
    return Decision(total - big_images, big_images, words)
