"""Where a Pascal VOC dataset keeps its files: which label, photo, mask and list belong together."""

from smallobj.data.inventory import INSTANCES, Inventory
from smallobj.data.layout import Entry, Layout, ids_of, paired
from smallobj.data.lists import read_lists
from smallobj.data.voc_xml import read_annotation
from smallobj.files import shown


def find_layout(files: Inventory) -> Layout:
    """Splits come from lists, or else from folder names."""
    layout, ids = Layout(), ids_of(files.xml)
    pairs, left = paired(files.xml, files.images)
    for key, labels in files.xml.items():
        images, masks = files.images[pairs[key]] if key in pairs else [], files.masks.get(key, [])
        if layout.is_sound(key, labels, images):
            own = (m for m in masks if INSTANCES in map(str.lower, m.parts[-len(key) - 1 :]))
            image = images[0] if images else None
            entry = Entry(labels[0], image, read_annotation, next(own, None), masks)
            layout.entries[ids[key]] = entry
    layout.findings["images_without_labels"] = [shown(p) for key in left for p in files.images[key]]
    read_lists(files, ids, {key: str(files.images[key][0]) for key in left}, layout)
    layout.splits_from_folders(ids)
    return layout
