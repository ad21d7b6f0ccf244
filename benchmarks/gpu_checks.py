"""Everything that needs a CUDA card: its tests, the speed beside torchvision, and a whole run.

python benchmarks/gpu_checks.py DATASET
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
LIMIT = 590
"""Seconds for all the checks together. One that would run past it is stopped, and fails."""


def main(dataset):
    if not torch.cuda.is_available():
        sys.exit("This machine has no CUDA card.")
    dataset, start, failed = Path(dataset).resolve(), time.monotonic(), []
    checks = {
        "tests": ("-m", "pytest", "-q", HERE.parent / "tests/test_gpu.py"),
        "speed": (HERE / "detector_speed.py", dataset, "cuda"),
        "overfit": (HERE / "overfit.py", dataset, "cuda"),
        "whole run": ("-m", "smallobj", "evaluate", dataset, "--device", "cuda"),
    }
    print(torch.cuda.get_device_name(), flush=True)
    for name, arguments in checks.items():
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            try:
                left = LIMIT - (began - start)
                subprocess.run([sys.executable, *arguments], cwd=folder, timeout=left, check=True)
            except subprocess.SubprocessError:
                failed.append(name)
        print(f"== {name}: {time.monotonic() - began:.0f} s", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
