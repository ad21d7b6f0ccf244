"""The processes that torchrun has started to train one detector together."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from smallobj.errors import SmallObjError

if TYPE_CHECKING:
    from torch import Tensor, device


@dataclass(frozen=True)
class Team:
    """One process's place among `size`. The first leads: it alone reads and writes results."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1

    @classmethod
    def launched(cls) -> Self:
        """The team that torchrun's variables describe, or a process alone."""
        names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
        known = all(name in os.environ for name in names)
        return cls(*(int(os.environ[name]) for name in names)) if known else cls()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def part_of(self, batch: int) -> slice:
        """This process's pictures of each batch. The team sees what one process would."""
        each, rest = divmod(batch, self.size)
        if rest:
            raise SmallObjError(
                f"{self.size} processes cannot share a batch of {batch} evenly. "
                f"Try --batch {(each + 1) * self.size}."
            )
        return slice(self.rank * each, (self.rank + 1) * each)

    @contextmanager
    def joined(self, on: "device") -> Iterator[None]:
        """Connect to the others for the block."""
        # This module's default arguments hold on to the group that exists when it is first loaded,
        # as any optimiser does. That group's threads would live on, and may abort Python's exit.
        import torch.distributed.nn
        from torch import distributed

        if self.size == 1 or distributed.is_initialized():
            yield
            return
        if on.type == "cuda":
            torch.cuda.set_device(on)
        with_nccl = on.type == "cuda" and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if with_nccl else "gloo")
        try:
            yield
        except RuntimeError as error:
            if isinstance(error, distributed.DistError) or "gloo" in str(error).lower():
                raise SmallObjError(f"Process {self.rank} lost touch with the others.") from error
            raise
        finally:
            distributed.destroy_process_group()

    def share(self, data: bytes) -> bytes:
        """The leader's bytes. Machines need no common disk."""
        if self.size == 1:
            return data
        import numpy as np
        import torch

        torch.distributed.broadcast(length := torch.tensor(len(data)), 0)
        shared = np.frombuffer(bytearray(data if self.leads else int(length)), np.uint8)
        if len(shared):
            torch.distributed.broadcast(torch.from_numpy(shared), 0)
        return shared.tobytes()

    def mean(self, values: "Tensor") -> "Tensor":
        """The mean of every process's values."""
        if self.size == 1:
            return values
        from torch import distributed

        distributed.all_reduce(shares := values / self.size)
        return shares


ALONE = Team()
