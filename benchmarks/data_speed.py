"""Time reading against globox, and oversampling against the codec that bounds it.

pip install globox
python benchmarks/data_speed.py path/to/labels/VOCdevkit path/to/photos/VOCdevkit
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import globox
from drawn import Shape, draw
from timing import command, side_by_side

from smallobj import read_dataset
from smallobj.augment.manifest import read_manifest
from smallobj.data.images import read_file, write_image

STARTED = ("split-sizes", "oversample")


def start(scratch: Path, *arguments: object) -> None:
    """Run a command until it has read the dataset, and says so."""
    line = [sys.executable, "-m", "smallobj", *map(str, arguments)]
    with subprocess.Popen(line, cwd=tempfile.mkdtemp(dir=scratch), stderr=subprocess.PIPE) as own:
        said = own.stderr.readline()
        own.kill()
    assert said.startswith(b"Dataset:"), said


def oversampling(strategy: str, photos: Path, scratch: Path) -> dict:
    """The command, and the least that it must do: decode its sources and encode its images."""
    arguments = "oversample", photos, "--strategy", strategy
    copy = Path(json.loads(command(scratch, *arguments, "--json"))["copy"])
    pastes, samples = [*read_manifest(copy)], read_dataset(photos).samples
    sources = {id_ for paste in pastes for id_ in (paste["host"], paste["source"]["image"])}
    new_images = [read_file(copy / file) for file in {paste["file"] for paste in pastes}]

    def codec() -> None:
        for id_ in sources:
            read_file(samples[id_].photo)
        for pixels in new_images:
            write_image(file := scratch / "image.jpg", pixels)
            file.unlink()

    return {
        f"smallobj oversample --strategy {strategy}": lambda: command(scratch, *arguments),
        f"{strategy}: decode {len(sources)} photos and encode {len(new_images)}": codec,
    }


def main(labels: Path, photos: Path, scratch: Path) -> None:
    annotations, tiny = next(labels.rglob("Annotations")), scratch / "voc"
    draw(scratch, Shape(20), ["voc"])
    side_by_side(
        {
            "read_dataset": lambda: read_dataset(labels),
            "globox": lambda: globox.AnnotationSet.from_pascal_voc(annotations),
            "smallobj --help": lambda: command(scratch, "--help"),
            **{
                f"start of smallobj {name}": partial(start, scratch, name, tiny) for name in STARTED
            },
            "smallobj split-sizes": lambda: command(scratch, "split-sizes", labels),
            **oversampling("3", photos, scratch),
            **oversampling("auto", photos, scratch),
        }
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(*(Path(argument).resolve() for argument in sys.argv[1:]), Path(temporary))
