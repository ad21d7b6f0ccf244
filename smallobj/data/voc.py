"""Where a Pascal VOC dataset keeps its files: which label, photo, mask and list belong together."""

from collections.abc import Sequence
from pathlib import Path

from smallobj.data.inventory import INSTANCE_MASKS, Inventory, Key
from smallobj.data.layout import Entry, Layout, ids_of, paired
from smallobj.data.lists import read_lists
from smallobj.data.voc_xml import read_annotation
from smallobj.files import shown


def _instances(key: Key, masks: Sequence[Path]) -> Path | None:
    return next(
        (m for m in masks if INSTANCE_MASKS in map(str.lower, m.parts[-len(key) - 1 :])), None
    )


def find_layout(files: Inventory) -> Layout:
    """Splits come from lists, or else from folder names."""
    layout, ids = Layout(), ids_of(files.xml)
    pairs, left = paired(files.xml, files.images)
    for key, labels in files.xml.items():
        images, masks = files.images[pairs[key]] if key in pairs else [], files.masks.get(key, ())
        if layout.is_sound(key, labels, images):
            image, own = images[0] if images else None, _instances(key, masks) if masks else None
            layout.entries[ids[key]] = Entry(labels[0], image, read_annotation, own, masks)
    layout.findings["images_without_labels"] = [shown(p) for key in left for p in files.images[key]]
    read_lists(files, ids, {key: str(files.images[key][0]) for key in left}, layout)
    layout.splits_from_folders(ids)
    return layout
