"""Optimiser settings, and the learning rate at each step."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """With `drops`, SGD whose rate falls tenfold at each. Without, AdamW with a cosine decay."""

    steps: int
    learning_rate: float
    backbone_rate: float
    weight_decay: float
    warm_up: float = 0
    """The steps over which the rate rises from nothing."""
    drops: tuple[int, ...] = ()
    momentum: float = 0.9
    max_gradient: float | None = None
    """A longer gradient is cut to this length."""

    def factor(self, step: int) -> float:
        """The share of the full learning rate at a step, which counts from 0."""
        warm = min((step + 1) / max(self.warm_up, 1), 1)
        if self.drops:
            return warm * 0.1 ** sum(step >= drop for drop in self.drops)
        return warm * (1 + math.cos(math.pi * step / self.steps)) / 2
