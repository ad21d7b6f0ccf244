"""The device to work on, and the fastest precision that it has hardware for."""

import ctypes
import os
import platform
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch

from smallobj.errors import SmallObjError, unknown
from smallobj.parallel import KILLED, cores
from smallobj.progress import duration
from smallobj.training.team import ALONE, Team

_NO_MEMORY = re.compile(
    "out of memory|can't allocate memory|not enough memory|insufficient memory", re.I
)


@dataclass(frozen=True)
class Compute:
    """A device, and the type of its activations. Weights, boxes and losses stay float32."""

    device: torch.device
    dtype: torch.dtype
    team: Team = ALONE

    def autocast(self) -> torch.autocast:
        """The context to run a network in."""
        if self.dtype == torch.float32:
            return torch.autocast("cpu", enabled=False)
        return torch.autocast(self.device.type, self.dtype)

    def scaler(self) -> torch.GradScaler:
        """Loss scaling, which does nothing unless the type is float16."""
        return torch.GradScaler(self.device.type, enabled=self.dtype == torch.float16)

    def loaders(self, workers: int | None) -> int:
        """How many workers read images. On a processor, more only take the network's cores."""
        if workers is not None:
            return workers
        own = cores() // self.team.local_size
        return 1 if self.device.type == "cpu" else min(max(own - 2, 2), 14)

    def place(self, module: torch.nn.Module) -> None:
        """Move a network here, in the memory layout that convolutions run fastest in."""
        module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @contextmanager
    def session(self, seed: int) -> Iterator[None]:
        """Seed torch for the block, and put the caller's random state back afterwards."""
        cards = [self.device] if self.device.type == "cuda" else []
        with (
            torch.cuda.device(self.device) if cards else nullcontext(),
            torch.random.fork_rng(cards),
            self.minding_memory(lambda: "Try another --device."),
        ):
            self.seed(seed)
            yield

    def seed(self, seed: int) -> None:
        """Seed torch's random numbers on the processor and on this device, within a session."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)

    @contextmanager
    def minding_memory(self, advice: Callable[[], str]) -> Iterator[None]:
        """Turn a lack of memory, whichever library meets it, into an error with advice."""
        try:
            yield
        except Exception as error:
            if str(error).startswith("DataLoader worker"):
                raise SmallObjError(f"{KILLED} {advice()}") from error
            lacking = isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))
            if isinstance(error, SmallObjError) or not lacking:
                raise
            raise SmallObjError(f"{self} ran out of memory. {advice()}") from error

    def check_memory(self, needed: float) -> None:
        """Refuse a step that cannot fit in main memory, for which the system would kill it."""
        if self.device.type == "cpu" and hasattr(os, "sysconf"):
            own = needed * self.team.local_size / self.team.size * self.dtype.itemsize / 2
            if own > (memory := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
                raise SmallObjError(
                    f"A step needs over {own / 1e9:,.0f} GB of memory, and this machine has "
                    f"{memory / 1e9:,.0f}. Try a lower --batch or --input-size."
                )

    def estimate(self, seconds: float) -> str:
        """Words for work that takes this long on two processor cores with bfloat16."""
        if self.device.type != "cpu":
            return f"on {self}, probably under {duration(seconds)}"
        slowdown = 2.0 if self.dtype == torch.float32 else 1.0
        return f"on {self}, about {duration(seconds * slowdown)} with two cores"

    def __str__(self) -> str:
        others = f", {self.team.size} processes" if self.team.size > 1 else ""
        return f"{self.device} ({str(self.dtype).removeprefix('torch.')}{others})"


@contextmanager
def tuned_for(steady_shapes: bool) -> Iterator[None]:
    """Let cuDNN time its algorithms for each new shape, which pays if the shapes come again."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, steady_shapes
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def _cpu_has_bf16() -> bool:
    # oneDNN also says yes where it only emulates bfloat16, which is slower than float32.
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the kernel, only to fault them in again."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 1 << 30)
        mallopt(trim_threshold, (1 << 31) - 1)


def choose_compute(name: str | None = None, team: Team = ALONE) -> Compute:
    """Take `cpu`, `cuda`, `cuda:N` or `mps`. By default, a GPU when there is one."""
    cards, apple = torch.cuda.device_count(), torch.backends.mps.is_available()
    if name in (None, "auto"):
        name = "cuda" if cards else "mps" if apple and team.size == 1 else "cpu"
    if team.size > 1 and name != "cpu":
        if name != "cuda" or team.local_size > cards:
            raise SmallObjError(
                f"Under torchrun, --device is cpu, or cuda with a card for each of this machine's "
                f"{team.local_size} processes. It has {cards}."
            )
        name = f"cuda:{team.local_rank}"
    if name == "cpu":
        _keep_freed_memory()
        dtype = torch.bfloat16 if _cpu_has_bf16() else torch.float32
        return Compute(torch.device(name), dtype, team)
    if not (match := re.fullmatch(r"mps|cuda(?::(0|[1-9]\d*))?", name or "")):
        raise unknown("device", name or "", ("auto", "cpu", "cuda", "mps"))
    if not (apple if name == "mps" else int(match[1] or 0) < cards):
        raise SmallObjError(f"This machine has no device {name!r}. Leave --device out.")
    if name == "mps":
        return Compute(torch.device(name), torch.float32)
    device = torch.device(match[0])
    has_bf16 = torch.cuda.get_device_capability(device)[0] >= 8
    return Compute(device, torch.bfloat16 if has_bf16 else torch.float16, team)
