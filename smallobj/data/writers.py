"""Each format's two writers: one that repeats a source's layout, and one that starts anew."""

from collections.abc import Callable
from pathlib import Path

from smallobj.data.coco_write import CocoExport, CocoMirror
from smallobj.data.export import Export
from smallobj.data.mirror import Mirror
from smallobj.data.voc_write import VocExport, VocMirror
from smallobj.data.yolo_write import YoloExport, YoloMirror
from smallobj.structures import Dataset

_MIRRORS: dict[str, Callable[[Dataset, Path, bool], Mirror]] = {
    "voc": VocMirror,
    "yolo": YoloMirror,
    "coco": CocoMirror,
}
EXPORTS: dict[str, Callable[[Dataset, Path, bool], Export]] = {
    "voc": VocExport,
    "yolo": YoloExport,
    "coco": CocoExport,
}


def mirror_of(dataset: Dataset, folder: Path, link: bool = False) -> Mirror:
    return _MIRRORS[dataset.format](dataset, folder, link)
