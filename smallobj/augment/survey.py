"""What `auto` reads from a training split's labels: its sizes, and which objects to draw."""

from collections.abc import Sequence

import numpy as np

from smallobj.boxes import Bools, Floats, Ints, covered_pixels
from smallobj.sizes import Sizes
from smallobj.structures import Sample, all_objects, at_edge

NEAR = 3
"""Up to this many times the length of small, an object still brings much of its scene along."""
LEAST_LENGTH = 0.4
"""Objects are shrunk to between this share of the longest small length and all of it."""
LEAST_SIDES = (3, 8)
"""Shrinking stops where an object of the scene would fall below this width or length in pixels."""
_CLASS_POWER = 0.7
"""A class with ten times the objects is drawn five times as often."""
_CROWD_POWER = 0.6
"""An object is drawn less often in a crowd, where it also comes along with its neighbours."""
_NEVER_ZERO = 1e-300


class Survey:
    """Shares are of the objects of the chosen classes. Other objects only come along."""

    def __init__(self, samples: Sequence[Sample], labels: Bools, sizes: Sizes) -> None:
        self.samples, self.sizes = samples, sizes
        self.objects, self.images = objects, images = all_objects(samples)
        self._covered = covered_pixels(objects.boxes)
        self._starts = np.searchsorted(images, np.arange(len(samples) + 1))
        self.chosen = chosen = labels[objects.labels] & ~objects.crowd
        measured = sizes.measure(objects.boxes, samples, images)
        small, big = measured <= sizes.small, measured > sizes.medium
        lengths = (measured / sizes.small) ** (0.5 if sizes.by_area else 1)
        self.small_share, self.big_share, self.near_share = (
            float(which[chosen].mean()) for which in (small, big, ~small & (lengths <= NEAR))
        )

        own = lengths[chosen & small]
        self.wanted_lengths = min(LEAST_LENGTH, float(np.quantile(own, 0.1)) if len(own) else 1), 1
        """The range to shrink to. It reaches lower where the split's own small objects do."""

        sides = np.sort(objects.boxes[:, 2:] - objects.boxes[:, :2], axis=1)
        self.least_scales = (LEAST_SIDES / sides).max(axis=1).clip(max=1)
        """For each object, the scale below which it would be lost."""
        # What the photo's edge has cut to a sliver would keep its neighbours from shrinking.
        self._binding = self.least_scales * ~at_edge(objects.boxes, samples, images)

        reachable = np.where(lengths * self.least_scales <= 1, 1, 1e-3)
        self.small_odds = self._odds(np.minimum(NEAR / lengths, 1) ** 0.5 * reachable)
        """Each object's chance to be the one that a shrunk scene is built around."""
        self._running_odds = np.cumsum(self.small_odds), np.cumsum(self._odds(big))

    def neighbours(self, image: int) -> tuple[Ints, Floats]:
        """A photo's boxes in whole pixels, and the least scale that each allows a scene."""
        own = slice(self._starts[image], self._starts[image + 1])
        return self._covered[own], self._binding[own]

    def _odds(self, fitness: Floats | Bools) -> Floats:
        labels = self.objects.labels
        fitness = fitness * self.chosen * np.where(self.objects.difficult, 1e-6, 1)
        spread = fitness / np.bincount(self.images)[self.images] ** _CROWD_POWER
        per_class = np.bincount(labels, fitness) ** _CLASS_POWER
        odds = spread * (per_class / np.bincount(labels, spread).clip(_NEVER_ZERO))[labels]
        return np.asarray(odds / max(odds.sum(), _NEVER_ZERO))

    def draw(self, big: bool, rng: np.random.Generator) -> int:
        """The row of an object to make small, or of a big one. Difficult ones are a last resort."""
        odds = self._running_odds[big]
        return int(np.searchsorted(odds, rng.random() * odds[-1], side="right"))
