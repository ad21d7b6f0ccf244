"""Time reading against globox, and oversampling against the codec that bounds it.

pip install globox
python benchmarks/data_speed.py path/to/labels/VOCdevkit path/to/photos/VOCdevkit
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import globox

from smallobj import read_dataset
from smallobj.data.images import read_file, write_image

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
        print(f"{name:48}{statistics.median(taken[1:]):6.2f} s")


def main(labels: Path, photos: Path, scratch: Path) -> None:
    def command(*arguments: object) -> bytes:
        line = [sys.executable, "-m", "smallobj", *map(str, arguments)]
        folder = tempfile.mkdtemp(dir=scratch)
        return subprocess.run(line, cwd=folder, check=True, capture_output=True).stdout

    copy = json.loads(command("oversample", photos, "--strategy", 3, "--json"))["copy"]
    new_images = list(Path(copy).rglob("*_paste1.jpg"))
    annotations = next(labels.rglob("Annotations"))
    side_by_side(
        {
            "read_dataset": lambda: read_dataset(labels),
            "globox": lambda: globox.AnnotationSet.from_pascal_voc(annotations),
            "smallobj --help": lambda: command("--help"),
            "smallobj split-sizes": lambda: command("split-sizes", labels),
            "smallobj oversample --strategy 3": lambda: command(
                "oversample", photos, "--strategy", 3
            ),
            f"decode and encode its {len(new_images)} new images": lambda: [
                write_image(scratch / "image.jpg", read_file(file)) for file in new_images
            ],
        }
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(*(Path(argument).resolve() for argument in sys.argv[1:]), Path(temporary))
