"""Record a step's forward and backward pass as a CUDA graph, and replay it.

A light network's step is about a thousand small kernels, which a card runs several times faster
than Python can start them.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from smallobj.training.batches import Lesson
from smallobj.training.contract import Losses, Target
from smallobj.training.loader import Batch

_MOST_MATCHING = 1 << 28
"""Objects times pixels. A recording gives every picture room for the densest one's objects."""
_LEAST_ROOM = 16

Passes = Callable[[Tensor, Sequence[Target]], Losses]
"""Takes pictures and targets, fills the gradients, and gives the losses."""


def _densest(batch: Batch) -> int:
    return max(len(lesson.labels) for lesson in batch[1])


def can_replay(batch: Batch) -> bool:
    return _densest(batch) * batch[0][..., 0].numel() <= _MOST_MATCHING


def as_table(lessons: Sequence[Lesson], room: int) -> Tensor:
    """`(n, room, 6)`: corners, label and whether to ignore. Empty boxes fill the rest."""
    table = np.zeros((len(lessons), room, 6), np.float32)
    for rows, (boxes, labels, ignore) in zip(table, lessons, strict=True):
        own = rows[: len(labels)]
        own[:, :4], own[:, 4], own[:, 5] = boxes, labels, ignore
    return torch.from_numpy(table)


def targets_in(table: Tensor) -> list[Target]:
    columns = zip(table[..., :4], table[..., 4].long(), table[..., 5].bool(), strict=True)
    return [
        {"boxes": boxes, "labels": labels, "ignore": ignore} for boxes, labels, ignore in columns
    ]


class Recording:
    """The passes for batches like this one. Recording them leaves the model as it was."""

    def __init__(
        self, model: nn.Module, passes: Passes, batch: Batch, device: torch.device
    ) -> None:
        self._room = max(1 << (_densest(batch) - 1).bit_length(), _LEAST_ROOM)
        self._pictures = batch[0].to(device)
        self._table = as_table(batch[1], self._room).to(device)
        self._graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        statistics = [(buffer, buffer.clone()) for buffer in model.buffers()]
        side.wait_stream(torch.cuda.current_stream(device))
        with torch.random.fork_rng([device]):
            # cuDNN chooses its algorithms in a first pass, which cannot be recorded.
            with torch.cuda.stream(side):
                passes(self._pictures, targets_in(self._table))
            model.zero_grad()
            # The loader's thread goes on pinning memory meanwhile.
            with torch.cuda.graph(self._graph, stream=side, capture_error_mode="thread_local"):
                self._losses = passes(self._pictures, targets_in(self._table))
        self._gradients = [(parameter, parameter.grad) for parameter in model.parameters()]
        for buffer, saved in statistics:
            buffer.copy_(saved)

    def suits(self, batch: Batch) -> bool:
        return batch[0].shape == self._pictures.shape and _densest(batch) <= self._room

    def replay(self, batch: Batch) -> Losses:
        """Fill the gradients, and give the losses."""
        self._pictures.copy_(batch[0], non_blocking=True)
        self._table.copy_(as_table(batch[1], self._room).pin_memory(), non_blocking=True)
        self._graph.replay()
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        return {name: loss.clone() for name, loss in self._losses.items()}
