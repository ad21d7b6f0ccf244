"""What the speed benchmarks share."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROUNDS = 5


def side_by_side(jobs: dict[str, Callable[[], object]]) -> None:
    """Print each job's median over rounds in which they take turns, after one to warm up."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    for name, taken in times.items():
        print(f"{name:48}{statistics.median(taken[1:]):7.3f} s")


def command(scratch: Path, *arguments: object) -> bytes:
    """Run smallobj in a new folder, so that it reuses nothing."""
    line = [sys.executable, "-m", "smallobj", *map(str, arguments)]
    folder = tempfile.mkdtemp(dir=scratch)
    return subprocess.run(line, cwd=folder, check=True, capture_output=True).stdout
