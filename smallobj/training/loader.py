"""Make batches ahead of the loop, so that a GPU never waits for one."""

import gc
import os
import shutil
from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from smallobj.errors import SmallObjError
from smallobj.parallel import can_fork, cores, forking, open_own_stderr, ordered_map
from smallobj.training.batches import Batches, Lesson, Photos
from smallobj.training.compute import Compute

Batch = tuple[Tensor, list[Lesson]]
_KEPT_PHOTOS = 1 << 30
"""The bytes of decoded photos that a loader within one process keeps."""
_WORTH_KEEPING = 4 * _KEPT_PHOTOS
"""Of more bytes than this, too few would be kept to save any time."""
_SHARED_MEMORY = Path("/dev/shm")


@dataclass(frozen=True)
class _Steps(Dataset[Batch | Exception]):
    batches: Batches

    def made(self, step: int) -> Batch:
        pictures, lessons = self.batches(step)
        return torch.from_numpy(pictures), lessons

    def __getitem__(self, step: int) -> Batch | Exception:
        try:
            return self.made(step)
        except (SmallObjError, OSError) as error:
            # Raised in a worker, it would arrive with a traceback in its message.
            return error


def _can_fork(batches: Batches, workers: int, loaders: int) -> bool:
    """Workers hand their batches over in shared memory, of which a container may have little."""
    needed = 3 * workers * loaders * batches.most_bytes
    return (
        can_fork() and _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).free >= needed
    )


def _start_worker(_number: int) -> None:
    # A signal to the process group must not kill it before the checkpoint is saved.
    os.setpgid(0, 0)
    # A collection would write to every label that it shares with its parent, and so copy them.
    gc.freeze()
    open_own_stderr()


def _forked(batches: Batches, steps: range, workers: int, pin: bool) -> Generator[Batch]:
    loader = DataLoader(
        _Steps(batches),
        batch_size=None,
        sampler=steps,
        num_workers=min(workers, cores()),
        collate_fn=lambda made: made,
        pin_memory=pin,
        multiprocessing_context="fork",
        worker_init_fn=_start_worker,
        generator=torch.Generator(),
    )
    with forking():
        for made in loader:
            if isinstance(made, Exception):
                raise made
            yield made


def load_batches(
    batches: Batches, steps: range, compute: Compute, workers: int | None
) -> Generator[Batch]:
    """The steps' batches in order. Processes make them where they can, and else threads."""
    if (count := compute.loaders(workers)) > 1 and _can_fork(
        batches, count, compute.team.local_size
    ):
        yield from _forked(batches, steps, count, pin=compute.device.type == "cuda")
    else:
        decoded = sum(3 * sample.width * sample.height for sample in batches.samples)
        keeping = replace(batches, photos=Photos(_KEPT_PHOTOS * (decoded <= _WORTH_KEEPING)))
        yield from ordered_map(_Steps(keeping).made, steps, count)
