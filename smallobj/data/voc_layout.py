"""Where a VOC dataset keeps its files: which label, photo, mask and list belong together."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile
from pathlib import Path
from unicodedata import normalize

from smallobj.data.images import SUFFIXES
from smallobj.data.split_names import role_of
from smallobj.errors import counted, some
from smallobj.files import CONTACT_SHEET, RECORD, WORKSPACE, fingerprint, read_text, shown
from smallobj.structures import IdList, Sample

_INSTANCES = "segmentationobject"
_MASK_FOLDERS = {_INSTANCES, "segmentationclass"}
_ROLE_FOLDERS = _MASK_FOLDERS | {
    *("annotations", "annotation", "annots", "labels", "xml", "xmls"),
    *("jpegimages", "pngimages", "images", "image", "imgs", "img", "photos"),
}
_UNWRITABLE = re.compile(r"[\x00-\x1f\ud800-\udfff]")
_FLAGGED = re.compile(r"(.*?)\s+(-1|0|1)")

Key = tuple[str, ...]
"""A file's folders and stem, less the folders that only say what kind of file it is."""


@dataclass
class Entry:
    """The files of one image."""

    label: Path
    image: Path | None = None
    instances: Path | None = None
    masks: list[Path] = field(default_factory=list)


@dataclass
class Layout:
    """A dataset's files, before any label has been read."""

    entries: dict[str, Entry] = field(default_factory=dict)
    splits: dict[str, list[str]] = field(default_factory=dict)
    lists: list[IdList] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Folders with their sorted files, without hidden ones and without smallobj's own output."""
    for folder, subfolders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX"))
            and name != WORKSPACE
            and not (here / name / RECORD).exists()
            and not here.resolve().is_relative_to((here / name).resolve())
        )
        yield here, sorted(name for name in files if not name.startswith("."))


def path_key(parts: Sequence[str]) -> Key:
    """The parts of a path that tell images apart."""
    # macOS decomposes accents in file names, and lists keep them composed.
    return tuple(normalize("NFC", part) for part in parts if part.lower() not in _ROLE_FOLDERS)


@dataclass
class _Files:
    labels: dict[Key, list[Path]] = field(default_factory=lambda: defaultdict(list))
    images: dict[Key, list[Path]] = field(default_factory=lambda: defaultdict(list))
    masks: dict[Key, list[Path]] = field(default_factory=lambda: defaultdict(list))
    lists: list[tuple[Key, Path]] = field(default_factory=list)
    loose_lists: list[tuple[Key, Path]] = field(default_factory=list)
    """Lists that are named as splits, but lie outside `ImageSets`."""


def _sort_files(root: Path) -> _Files:
    found = _Files()
    for folder, names in walk(root):
        parts = folder.relative_to(root).parts
        lowered = [part.lower() for part in parts]
        if "imagesets" in lowered:
            base = path_key(parts[: lowered.index("imagesets")])
            found.lists += [(base, folder / n) for n in names if n.lower().endswith(".txt")]
            continue
        if RECORD in names:
            names = [name for name in names if name != CONTACT_SHEET]
        prefix = path_key(parts)
        pictures = found.masks if _MASK_FOLDERS.intersection(lowered) else found.images
        for name in names:
            stem, _, suffix = name.rpartition(".")
            key = (*prefix, normalize("NFC", stem))
            if suffix.lower() == "xml":
                found.labels[key].append(folder / name)
            elif f".{suffix.lower()}" in SUFFIXES:
                pictures[key].append(folder / name)
            elif suffix.lower() == "txt" and role_of(stem):
                found.loose_lists.append((prefix, folder / name))
    return found


def stamp(root: Path, times: bool = True) -> str:
    """A hash that shows an edit to a dataset without reading it: of names, sizes and times."""
    files = _sort_files(root)
    groups = (*files.labels.values(), *files.images.values(), *files.masks.values())
    paths = chain(*groups, (path for _, path in (*files.lists, *files.loose_lists)))
    stats = ((str(path).removeprefix(str(root)), path.stat()) for path in paths)
    return fingerprint([(name, s.st_size, times and s.st_mtime_ns) for name, s in stats])


def _split_folder(key: Key) -> str | None:
    return next(filter(role_of, key[:-1]), None)


def _by_stem(files: Mapping[Key, object]) -> dict[str, list[Key]]:
    stems = defaultdict(list)
    for key in files:
        stems[key[-1].casefold().strip()].append(key)
    return stems


def _pair(files: _Files, layout: Layout) -> dict[Key, str]:
    """Fill the layout's entries, and return each label's id."""
    levels = zip(*(key[:-1] for key in files.labels), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    ids = {key: "/".join(key[shared:]) for key in files.labels}
    label_stems, image_stems = _by_stem(files.labels), _by_stem(files.images)
    mixed = {key[:-1] for key in files.labels} & {key[:-1] for key in files.images}

    def may_pair(label: Key, image: Key) -> bool:
        """Folders of other names pair only if one has just labels, and the other just photos."""
        apart = mixed.isdisjoint((label[:-1], image[:-1]))
        return label[:-1] == image[:-1] or (apart and _split_folder(label) == _split_folder(image))

    for key, labels in files.labels.items():
        images, stem = files.images.pop(key, []), key[-1].casefold().strip()
        if not images and len(label_stems[stem]) == 1:
            others = (other for other in image_stems[stem] if may_pair(key, other))
            images = [path for other in others for path in files.images.pop(other)]
        if _UNWRITABLE.search(ids[key]):
            layout.problems.append(f"{shown(labels[0])!a}: the name is not UTF-8 text. Rename it.")
        for rivals in (labels, images):
            if len(rivals) > 1:
                layout.problems.append(
                    f"{some(map(shown, rivals))}: these share a name, so it is unclear which "
                    "goes with which. Keep one, or rename the others."
                )
        masks = files.masks.get(key, [])
        instances = (m for m in masks if _INSTANCES in map(str.lower, m.parts[-len(key) - 1 :]))
        image = images[0] if images else None
        layout.entries[ids[key]] = Entry(labels[0], image, next(instances, None), masks)
    if unlabelled := [shown(path) for paths in files.images.values() for path in paths]:
        layout.notes.append(
            f"Left out {counted(len(unlabelled), 'image')} without labels: {some(unlabelled)}."
        )
    return ids


def _lines(path: Path) -> list[str]:
    """A list's lines that are not blank."""
    return list(filter(None, map(str.strip, normalize("NFC", read_text(path)).splitlines())))


class _Finder:
    """Finds the image that a line of a list means: an id, a file name or a path."""

    def __init__(self, ids: Mapping[Key, str]) -> None:
        self._ids, self._stems = ids, _by_stem(ids)

    def __call__(self, base: Key, line: str) -> tuple[str, int] | None:
        """The id, and where in the line its name ends."""
        if found := self._ids.get((*base, line)):
            return found, len(line)
        flagged = _FLAGGED.fullmatch(line)
        for text in (line, flagged[1]) if flagged else (line,):
            *folders, name = text.replace("\\", "/").split("/")
            stem, _, suffix = name.rpartition(".")
            has_suffix = f".{suffix.lower()}" in SUFFIXES or suffix.lower() == "xml"
            for last in (name, stem) if has_suffix else (name,):
                end = len(text) - len(name) + len(last)
                if found := self._ids.get((*base, *path_key(folders), last)):
                    return found, end
                keys = [k for k in self._stems.get(last.casefold(), ()) if k[: len(base)] == base]
                if len(keys) == 1:
                    return self._ids[keys[0]], end
        return None


def _holds_splits(folder: Path) -> bool:
    return folder.name.lower() in ("main", "imagesets")


def _read_lists(files: _Files, ids: Mapping[Key, str], layout: Layout) -> None:
    find = _Finder(ids)
    find_stray = _Finder({key: str(paths[0]) for key, paths in files.images.items()})
    lists = list(files.lists)
    if not any(_holds_splits(path.parent) for _, path in lists):
        homes = {key[:depth] for key in ids for depth in range(len(key))}
        lists += [(base if base in homes else (), path) for base, path in files.loose_lists]
    loose = {path for _, path in files.loose_lists}
    bases = {base for base, _ in lists}
    voc2007 = next((base for base in bases if base[-1:] == ("VOC2007",)), None)
    for base, path in lists:
        lines = _lines(path)
        found = [find(base, line) for line in lines]
        members = {
            hit[0]: (line[: hit[1]], line[hit[1] :])
            for line, hit in zip(lines, found, strict=True)
            if hit
        }
        per_class = "_" in path.stem and all(map(_FLAGGED.fullmatch, lines))
        split = None
        lost = [line for line, hit in zip(lines, found, strict=True) if not hit]
        if path in loose or (_holds_splits(path.parent) and not per_class):
            # The years of a devkit train together, but the test is that of 2007 alone.
            apart = path.stem == "test" and voc2007 not in (None, base)
            split = "/".join((*base[-1:], path.stem)) if apart else path.stem
            layout.splits.setdefault(split, []).extend(members)
            if lost:
                layout.notes.append(
                    f"{shown(path)}: left out {counted(len(lost), 'line')} that no single "
                    f"label file matches: {some(lost)}."
                )
        unlabelled = tuple(Path(hit[0]) for line in lost if (hit := find_stray(base, line)))
        layout.lists.append(IdList(path, members, split, unlabelled))


def find_layout(root: Path) -> Layout:
    """Pair the files under a folder. Splits come from lists, or else from folder names."""
    files, layout = _sort_files(root), Layout()
    if not files.labels:
        return layout
    ids = _pair(files, layout)
    _read_lists(files, ids, layout)
    if not any(layout.splits.values()):
        for key, id_ in ids.items():
            if name := _split_folder(key):
                layout.splits.setdefault(name, []).append(id_)
    return layout


def new_lists(root: Path, split: str, samples: Sequence[Sample]) -> list[IdList]:
    """Lists for a split that has none: beside each `Annotations` folder, or else at the root."""
    lines: dict[Path, dict[str, tuple[str, str]]] = defaultdict(dict)
    for sample in samples:
        folder = sample.label_file.parent
        base = folder.parent if folder.name == "Annotations" and folder != root else root
        name = "/".join((*path_key(folder.relative_to(base).parts), sample.label_file.stem))
        lines[base][sample.id] = name, ""
    return [
        IdList(base / "ImageSets" / "Main" / f"{split}.txt", members, split)
        for base, members in (lines or {root: {}}).items()
    ]
