"""The device to work on, and the fastest precision that it has hardware for."""

import ctypes
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from smallobj.errors import SmallObjError, unknown
from smallobj.progress import duration


@dataclass(frozen=True)
class Compute:
    """A device, and the type of its activations. Weights, boxes and losses stay float32."""

    device: torch.device
    dtype: torch.dtype

    def autocast(self) -> torch.autocast:
        """The context to run a network in."""
        if self.dtype == torch.float32:
            return torch.autocast("cpu", enabled=False)
        return torch.autocast(self.device.type, self.dtype)

    def scaler(self) -> torch.GradScaler:
        """Loss scaling, which does nothing unless the type is float16."""
        return torch.GradScaler(self.device.type, enabled=self.dtype == torch.float16)

    def loaders(self, workers: int | None) -> int | None:
        """How many threads read images. On a processor, more only take the network's cores."""
        return 1 if workers is None and self.device.type == "cpu" else workers

    def place(self, module: torch.nn.Module) -> None:
        """Move a network here, in the memory layout that convolutions run fastest in."""
        module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @contextmanager
    def session(self, seed: int) -> Iterator[None]:
        """Seed torch for the block, and put the caller's random state back afterwards."""
        cards = [self.device] if self.device.type == "cuda" else []
        with torch.random.fork_rng(cards):
            torch.manual_seed(seed)
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise SmallObjError(f"{self} ran out of memory. Try --device cpu.") from error

    def estimate(self, seconds: float) -> str:
        """Words for work that takes this long on two processor cores with bfloat16."""
        if self.device.type != "cpu":
            return f"on {self}, probably under {duration(seconds)}"
        slowdown = 2.0 if self.dtype == torch.float32 else 1.0
        return f"on {self}, about {duration(seconds * slowdown)} with two cores"

    def __str__(self) -> str:
        return f"{self.device} ({str(self.dtype).removeprefix('torch.')})"


def _cpu_has_bf16() -> bool:
    # oneDNN also says yes where it only emulates bfloat16, which is slower than float32.
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 1 << 30)
        mallopt(trim_threshold, (1 << 31) - 1)


def choose_compute(name: str | None = None) -> Compute:
    """Take `cpu`, `cuda`, `cuda:N` or `mps`. By default, a GPU when there is one."""
    cards, apple = torch.cuda.device_count(), torch.backends.mps.is_available()
    if name in (None, "auto"):
        name = "cuda" if cards else "mps" if apple else "cpu"
    if name == "cpu":
        _keep_freed_memory()
        return Compute(torch.device(name), torch.bfloat16 if _cpu_has_bf16() else torch.float32)
    if not (match := re.fullmatch(r"mps|cuda(?::(0|[1-9]\d*))?", name or "")):
        raise unknown("device", name or "", ("auto", "cpu", "cuda", "mps"))
    if not (apple if name == "mps" else int(match[1] or 0) < cards):
        raise SmallObjError(f"This machine has no device {name!r}. Leave --device out.")
    if name == "mps":
        return Compute(torch.device(name), torch.float32)
    device = torch.device(match[0])
    has_bf16 = torch.cuda.get_device_capability(device)[0] >= 8
    return Compute(device, torch.bfloat16 if has_bf16 else torch.float16)
