"""Make batches ahead of the loop, so that a GPU never waits for one."""

import os
import shutil
import sys
from collections.abc import Generator
from dataclasses import dataclass, replace

import cv2
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from smallobj.errors import SmallObjError
from smallobj.parallel import ordered_map
from smallobj.training.batches import Batches, Lesson, Photos
from smallobj.training.compute import Compute

Batch = tuple[Tensor, list[Lesson]]
_KEPT_PHOTOS = 1 << 30
"""The bytes of decoded photos that a loader within one process keeps."""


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
    return sys.platform == "linux" and shutil.disk_usage("/dev/shm").free >= needed


def _forked(batches: Batches, steps: range, workers: int, pin: bool) -> Generator[Batch]:
    loader = DataLoader(
        _Steps(batches),
        batch_size=None,
        sampler=steps,
        num_workers=min(workers, len(os.sched_getaffinity(0))),
        collate_fn=lambda made: made,
        pin_memory=pin,
        multiprocessing_context="fork",
        # A signal to the process group must not kill them before the checkpoint is saved.
        worker_init_fn=lambda _: os.setpgid(0, 0),
        generator=torch.Generator(),
    )
    # OpenCV's own threads do not survive a fork.
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        for made in loader:
            if isinstance(made, Exception):
                raise made
            yield made
    finally:
        cv2.setNumThreads(threads)


def load_batches(
    batches: Batches, steps: range, compute: Compute, workers: int | None
) -> Generator[Batch]:
    """The steps' batches in order. Processes make them where they can, and else threads."""
    if (count := compute.loaders(workers)) > 1 and _can_fork(
        batches, count, compute.team.local_size
    ):
        yield from _forked(batches, steps, count, pin=compute.device.type == "cuda")
    else:
        keeping = replace(batches, photos=Photos(_KEPT_PHOTOS))
        yield from ordered_map(_Steps(keeping).made, steps, count)
