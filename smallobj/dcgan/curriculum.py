"""What a generator learns from, and what is held out to choose it and to score it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from smallobj.boxes import Bools, Floats
from smallobj.data.images import Pixels
from smallobj.dcgan.features import Features
from smallobj.dcgan.material import Material, Stretched
from smallobj.dcgan.probes import Framer
from smallobj.seeds import stream

HELD_SHARE = 1 / 12
HELD_LIMITS = (8, 500)
"""For each of the two held-out parts. With too few crops to spare, nothing is held out."""


@dataclass(frozen=True)
class Auxiliary:
    """Outside pictures: those that are cut to their object, and at twice the side, the others."""

    tight: Stretched
    loose: Stretched


@dataclass(frozen=True)
class Curriculum:
    """Squares that their object fills from edge to edge, in a random order."""

    taught: Pixels
    aspects: Floats
    """The logarithm of each taught object's width over its height, or NaN."""
    own: Bools
    """Which taught objects are the dataset's."""
    choosing: Pixels
    scoring: Pixels
    extent_overlap: float | None
    """How well the extent of an object in a loose picture is found, where there are any."""

    @classmethod
    def of(cls, material: Material, extra: Auxiliary, features: Features, seed: int) -> Self:
        """Whole photos are held out, since one photo's objects look alike."""
        rng, crops, overlap = stream(seed, "curriculum"), material.crops, None
        parts = [Stretched(crops.pixels, crops.aspects), extra.tight]
        if len(extra.loose.pixels):
            framer = Framer(material.framed, features)
            parts.append(framer.tightened(extra.loose, crops.pixels.shape[1]))
            overlap = framer.overlap
        squares, aspects = (np.concatenate(column) for column in zip(*parts, strict=True))

        photos, counts = np.unique(crops.photos, return_counts=True)
        order, wanted = rng.permutation(len(photos)), min(len(crops) * HELD_SHARE, HELD_LIMITS[1])
        role, homes = np.zeros(len(squares), int), photos[order]
        for number in (1, 2):
            last = np.searchsorted(counts[np.searchsorted(photos, homes)].cumsum(), wanted) + 1
            role[: len(crops)][np.isin(crops.photos, homes[:last])], homes = number, homes[last:]
        sizes = np.bincount(role, minlength=3)
        role *= wanted >= HELD_LIMITS[0] and min(sizes) > 1 and sizes[0] >= len(squares) / 2
        taught, *held = (rng.permutation(np.flatnonzero(role == number)) for number in range(3))
        return cls(
            squares[taught],
            aspects[taught],
            taught < len(crops),
            squares[held[0]],
            squares[held[1]],
            overlap,
        )
