"""Time the README's four commands as typed.

python benchmarks/main_job.py path/to/VOCdevkit EMPTY_FOLDER
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

FOUR = (
    "split-sizes VOCdevkit/",
    "oversample --strategy 5",
    "train-dcgan --class bird",
    "evaluate --detector cpssd",
)


def smallobj(command: str, folder: Path) -> tuple[dict, float]:
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "smallobj", *command.split(), "--json"]
    done = subprocess.run(arguments, cwd=folder, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout), time.perf_counter() - start


def main(dataset: Path, folder: Path) -> None:
    shutil.copytree(dataset, folder / "VOCdevkit")
    results, seconds = zip(*(smallobj(command, folder) for command in FOUR), strict=True)
    for command, taken in zip((*FOUR, "together"), (*seconds, sum(seconds)), strict=True):
        print(f"{command:28}{taken:7.1f} s")
    before, after = (
        sum(c[key] for c in results[1]["classes"].values()) for key in ("before", "after")
    )
    print(f"small training objects: {before} + {results[1]['pasted']} pasted; {after} in the copy")
    print(f"new images: {results[1]['new_images']}, skipped: {results[1]['skipped']}")
    print("mAP:", {size: round(ap, 4) for size, ap in results[3]["map"].items()})


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
