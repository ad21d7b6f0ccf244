"""Measure a generator's patches, and keep those that may be given a label."""

from dataclasses import dataclass

import numpy as np
import torch

from smallobj.boxes import Floats
from smallobj.data.images import Pixels
from smallobj.dcgan import quality
from smallobj.dcgan.curriculum import Curriculum
from smallobj.dcgan.features import Features
from smallobj.dcgan.probes import Ridge, like_their_class
from smallobj.training.distance import kid

_MOST_CROPS = 1500
_ENOUGH_OWN = 30
_SLIMMEST = 8


@dataclass(frozen=True)
class Bank:
    patches: Pixels
    aspects: Floats
    """Each patch's width over its height."""
    quality: dict[str, float | None]
    """Of all the patches, before any was dropped."""


def _share(which: torch.Tensor) -> float:
    return which.double().mean().item()


def screened(
    patches: Pixels, course: Curriculum, others: Pixels, features: Features, mirrored: bool
) -> Bank:
    """Drop the patches that copy a crop, and those that do not look like their class."""
    made, real = features(patches), features(course.taught[:_MOST_CROPS])
    copied = quality.copies(patches, course.taught, mirrored)
    # The dataset's own objects say what its class looks like. An auxiliary source may be mistaken.
    known_good = real.what
    if _ENOUGH_OWN <= course.own.sum() < len(course.own):
        known_good = features(course.taught[course.own][:_MOST_CROPS]).what
    kept = like_their_class(made.what, known_good, features(others).what) & ~copied

    known, aspects = np.isfinite(own := course.aspects[:_MOST_CROPS]), np.zeros(len(patches))
    if known.any():
        ridge = Ridge(real.where[torch.from_numpy(known)], torch.from_numpy(own[known]))
        aspects = ridge(made.where).numpy().clip(*np.quantile(own[known], (0.02, 0.98)))

    figures: dict[str, float | None] = dict.fromkeys(("kid", "precision", "recall"))
    if len(course.scoring):
        held = features(course.scoring).what
        # Precision and recall depend on how many there are, so both sides have equally many.
        figures["kid"] = kid(made.what, held)
        figures["precision"] = _share(quality.among(made.what, held))
        figures["recall"] = _share(quality.among(held, made.what[: len(held)]))
    figures["diversity"] = quality.diversity(patches, course.taught)
    figures |= {"copies": _share(copied), "kept": _share(kept), "extent": course.extent_overlap}
    rounded = {name: value and round(value, 3) for name, value in figures.items()}
    return Bank(
        patches[kept.numpy()], np.exp(aspects[kept.numpy()]).clip(1 / _SLIMMEST, _SLIMMEST), rounded
    )
