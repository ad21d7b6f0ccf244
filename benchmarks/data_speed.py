"""Time reading against globox, and oversampling against the codec that bounds it.

pip install globox
python benchmarks/data_speed.py path/to/labels/VOCdevkit path/to/photos/VOCdevkit
"""

import json
import sys
import tempfile
from pathlib import Path

import globox
from timing import command, side_by_side

from smallobj import read_dataset
from smallobj.data.images import read_file, write_image


def main(labels: Path, photos: Path, scratch: Path) -> None:
    copy = json.loads(command(scratch, "oversample", photos, "--strategy", 3, "--json"))["copy"]
    new_images = list(Path(copy).rglob("*_paste1.jpg"))
    annotations = next(labels.rglob("Annotations"))
    side_by_side(
        {
            "read_dataset": lambda: read_dataset(labels),
            "globox": lambda: globox.AnnotationSet.from_pascal_voc(annotations),
            "smallobj --help": lambda: command(scratch, "--help"),
            "smallobj split-sizes": lambda: command(scratch, "split-sizes", labels),
            "smallobj oversample --strategy 3": lambda: command(
                scratch, "oversample", photos, "--strategy", 3
            ),
            f"decode and encode its {len(new_images)} new images": lambda: [
                write_image(scratch / "image.jpg", read_file(file)) for file in new_images
            ],
        }
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(*(Path(argument).resolve() for argument in sys.argv[1:]), Path(temporary))
