"""Record a step's work on a CUDA card once, and replay it without Python in between."""

from collections.abc import Callable

import torch
from torch import Tensor

from smallobj.training.contract import Losses

_REHEARSALS = 3
"""Steps that are taken as usual first, in which optimisers and cuDNN set themselves up."""


class Replayed:
    """A step whose input has one shape, and that never waits for the card.

    A small network takes far longer to launch than to run. Other devices just call the step.
    """

    def __init__(self) -> None:
        self._calls = 0

    def __call__(self, step: Callable[[Tensor], Losses], batch: Tensor) -> Losses:
        """`step` is always the same. Keeping it would make a cycle that holds the card's memory."""
        if not batch.is_cuda:
            return step(batch)
        self._calls += 1
        if self._calls <= _REHEARSALS:
            return step(batch)
        if self._calls == _REHEARSALS + 1:
            self._graph, self._batch = torch.cuda.CUDAGraph(), batch.clone()
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._losses = step(self._batch)
        self._batch.copy_(batch)
        self._graph.replay()
        return {name: loss.clone() for name, loss in self._losses.items()}
