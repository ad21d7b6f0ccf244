"""Where a YOLO dataset keeps its files, as Ultralytics, Darknet and labelling tools lay it out."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from smallobj.data.inventory import Inventory, Key, path_key
from smallobj.data.layout import Entry, Layout, ids_of, paired
from smallobj.data.lists import Finder, read_lists
from smallobj.data.split_names import role_of
from smallobj.data.yolo_rows import Rows
from smallobj.data.yolo_settings import DataYaml, data_yaml, read_names, read_yaml
from smallobj.errors import SmallObjError, some
from smallobj.files import read_json, shown
from smallobj.structures import IdList


def _beside(path: Path, root: Path, old: str, new: str) -> Path:
    """The path with its last folder called `old` called `new`, if it has one."""
    parts = [*path.relative_to(root).parts]
    if old in parts[:-1]:
        parts[len(parts) - 2 - parts[-2::-1].index(old)] = new
    return root.joinpath(*parts)


def _classes(files: Inventory, yaml: Path | None, layout: Layout) -> list[str] | None:
    """The names by number. Each is made distinct, since the numbers are."""
    layout.settings = [yaml, *files.names] if yaml else files.names
    lists = [read_names(path) for path in ([yaml] if yaml else files.names)]
    if not lists:
        return None
    if any(names != lists[0] for names in lists):
        raise SmallObjError(f"{some(map(shown, files.names))}: these name different classes.")
    names, seen = [], Counter[str]()
    for number in range(max(lists[0], default=-1) + 1):
        seen[name := lists[0].get(number) or str(number)] += 1
        names.append(f"{name} ({number})" if seen[name] > 1 else name)
        layout.findings["repeated_names"] += names[-1:] * (seen[name] > 1)
    return names


def _numbered(names: Collection[str]) -> Iterable[str]:
    return map(str, range(max(map(int, names), default=-1) + 1))


def _sizes(files: Inventory) -> dict[Path, tuple[int, int]]:
    sizes = {}
    for file in files.sizes:
        try:
            for name, (width, height) in read_json(file).items():
                sizes[file.parent / name] = max(int(width), 1), max(int(height), 1)
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise SmallObjError(
                f"{shown(file)}: it needs [width, height] by label file."
            ) from error
    return sizes


def _listed(
    settings: DataYaml, root: Path, places: Mapping[Key, Path], layout: Layout
) -> dict[str, dict[Path, list[Key]]]:
    """For each split of a data.yaml, the images of each of its folders and lists."""
    keys = {"/".join(key): key for key in places}
    find, splits = Finder({key: text for text, key in keys.items()}), {}
    for name, texts in settings.splits.items():
        own: dict[Path, list[Key]] = {}
        for text in texts:
            if (path := settings.find(text, root)) and path.is_file():
                base = path_key(path.parent.relative_to(root).parts)
                members, lost = find.members(
                    base if path.parent == settings.file.parent else (), path
                )
                layout.findings["unmatched_lines"] += (f"{line} in {shown(path)}" for line in lost)
                own[path] = [keys[member] for member in members]
            elif path:
                start = f"{path}{os.sep}"
                own[path] = [key for key, file in places.items() if str(file).startswith(start)]
            elif name == "train":
                raise SmallObjError(
                    f"{shown(settings.file)}: its train, {text}, is not in {shown(root)}. Give "
                    "the folder that holds both that and this file."
                )
            else:
                layout.findings["missing_splits"].append(f"{name}: {text}")
        splits[name] = own
    for name in [n for n, own in splits.items() if role_of(n) in ("val", "test")]:
        if splits[name] and splits[name] == splits.get("train"):
            layout.findings["splits_as_train"].append(name)
            del splits[name]
    return splits


def _entries(
    files: Inventory, rows: Rows
) -> tuple[dict[Key, tuple[list[Path], list[Path]]], set[Key], list[Path]]:
    """Each image's label files and photos, those that lack the first, and files without images."""
    pairs, left = paired(files.texts, files.images)
    found = {image: (files.texts[label], files.images[image]) for label, image in pairs.items()}
    unpaired = files.texts.keys() - pairs.keys()
    homes = {i[0].parent: own[0].parent for own, i in found.values()} if left or unpaired else {}
    for key in left:
        image = files.images[key][0]
        home = homes.get(image.parent) or _beside(image, files.root, "images", "labels").parent
        found[key] = [home / f"{image.stem}.txt"], files.images[key]
    strays, label_folders = [], set(homes.values())
    for key in unpaired:
        if (label := files.texts[key][0]) in rows.sizes:
            found[key] = [label], []
        elif not label.stem.lower().startswith(("readme", "licen")) and (
            label.parent in label_folders or "labels" in label.relative_to(files.root).parts
        ):
            strays.append(label)
    unlabelled = {key for key in left if not found[key][0][0].exists()}
    return {key: found[key] for key in sorted(found)}, unlabelled, sorted(strays)


def find_layout(files: Inventory) -> Layout:
    """Splits come from the data.yaml, or else from lists, or else from folder names."""
    layout, yaml, root = Layout(upright=True), data_yaml(files), files.root
    names = _classes(files, yaml, layout)
    layout.classes = _numbered if names is None else lambda _: names
    layout.findings["no_names"] += [shown(root)] * (names is None)
    settings = DataYaml(yaml, read_yaml(yaml)) if yaml else None
    rows = Rows(names, settings.keypoints if settings else None, _sizes(files))
    found, unlabelled, strays = _entries(files, rows)
    read = rows.read
    layout.findings["labels_without_size"] = [*map(shown, strays)]

    places = {
        key: images[0] if images else _beside(labels[0], root, "labels", "images")
        for key, (labels, images) in found.items()
    }
    listed = _listed(settings, root, places, layout) if settings else {}
    wanted = {key for own in listed.values() for keys in own.values() for key in keys}
    if not wanted:
        # Without a list, a folder that has no label at all is not part of the dataset.
        used = {places[key].parent for key in found if key not in unlabelled}
        wanted = {key for key, place in places.items() if place.parent in used}
    outside = "images_in_no_split" if any(listed.values()) else "images_without_labels"
    layout.findings[outside] = [shown(place) for key, place in places.items() if key not in wanted]
    ids = ids_of([key for key in found if key in wanted])
    for key, id_ in ids.items():
        labels, images = found[key]
        if layout.is_sound(key, labels, images):
            layout.entries[id_] = Entry(labels[0], images[0] if images else None, read)
            if key in unlabelled:
                layout.findings["backgrounds"].append(shown(images[0]))
    for name, own in listed.items():
        layout.splits[name] = [ids[key] for keys in own.values() for key in keys]
        layout.lists += [
            IdList(path, {ids[key]: ("", "") for key in keys}, name) for path, keys in own.items()
        ]
    if not any(layout.splits.values()):
        read_lists(files, ids, {}, layout)
        layout.splits_from_folders(ids)
        by_role: dict[str, list[str]] = {}
        for name, members in layout.splits.items():
            by_role.setdefault(role_of(name) or name, []).extend(members)
        layout.splits = by_role
    return layout
