"""VOC labels through COCO and YOLO and back, with each step's time and the boxes that changed.

python benchmarks/round_trip.py VOCdevkit
"""

import sys
import tempfile
import time
from pathlib import Path

from smallobj import Options, convert, read_dataset


def content(root):
    dataset = read_dataset(root)
    return {
        id_: [
            *zip(
                map(dataset.classes.__getitem__, s.objects.labels),
                s.objects.boxes.tolist(),
                strict=True,
            )
        ]
        for id_, s in dataset.samples.items()
    }


def main(root, scratch):
    folder = root
    for to in ("coco", "yolo", "voc"):
        start = time.perf_counter()
        folder = convert(folder, Options(out=scratch / to), to=to).dataset
        print(f"to {to}: {time.perf_counter() - start:.1f} s")
    before, after = content(root), content(folder)
    changed = sum(before.get(id_) != after.get(id_) for id_ in before.keys() | after.keys())
    print(f"{len(before):,} images, {sum(map(len, before.values())):,} boxes, {changed} changed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], Path(temporary))
