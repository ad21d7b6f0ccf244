"""Tell which format a folder's labels are in."""

from smallobj.data import coco, voc, yolo
from smallobj.data.inventory import Inventory, Keyed, folded
from smallobj.data.layout import Layout
from smallobj.data.yolo_settings import DATA_YAML

TITLES = {"voc": "Pascal VOC", "coco": "COCO", "yolo": "YOLO"}
_AS_MANY = 0.9


def holds_labels(files: Inventory) -> bool:
    """Whether a folder is a detection dataset, and not just pictures."""
    return bool(files.xml or files.coco or (files.texts and (files.yaml or files.names)))


def recognise(files: Inventory) -> tuple[str, Layout]:
    """The format that labels the most photos, or without photos the one with the most labels.

    Of those that label about as many, it is YOLO if there is a data.yaml, and else the first.
    """
    as_coco = coco.find_layout(files) if files.coco else Layout()
    stems = {folded(key[-1]) for key in files.images}

    def named(labels: Keyed) -> int:
        return sum(folded(key[-1]) in stems for key in labels) if stems else 0

    counts = {
        "voc": named(files.xml),
        "coco": sum(entry.image is not None for entry in as_coco.entries.values()),
        "yolo": named(files.texts),
    }
    if not any(counts.values()):
        for_yolo = files.yaml or files.names or files.sizes
        counts = {
            "voc": len(files.xml),
            "coco": len(as_coco.entries) + len(as_coco.problems),
            "yolo": len(files.texts) * bool(for_yolo),
        }
    order = ["yolo"] * any(path.name == DATA_YAML for path in files.yaml) + [*counts]
    name = next(name for name in order if counts[name] >= _AS_MANY * max(counts.values()))
    layout = as_coco if name == "coco" else (voc if name == "voc" else yolo).find_layout(files)
    layout.findings["other_formats"] = [TITLES[n] for n in counts if counts[n] and n != name]
    return name, layout
