"""The files under a dataset's folder, sorted by what they may be. None is read for its labels."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

from smallobj.data.images import SUFFIXES
from smallobj.data.split_names import role_of
from smallobj.files import CONTACT_SHEET, RECORD, WORKSPACE

INSTANCE_MASKS = "segmentationobject"
_MASK_FOLDERS = {INSTANCE_MASKS, "segmentationclass"}
_ROLE_FOLDERS = _MASK_FOLDERS | {
    *("annotations", "annotation", "annots", "labels", "xml", "xmls"),
    *("jpegimages", "pngimages", "images", "image", "imgs", "img", "photos"),
}
_NAME_FILES = ("classes.txt", "labels.txt", "names.txt", "_darknet.labels")
_SUFFIXES = SUFFIXES | {".xml", ".txt", ".yaml", ".yml", ".names", ".labels"}
SIZES = "image_sizes.json"
"""Beside YOLO labels without photos, this has the width and height that their fractions need."""
_COCO_KEYS = re.compile(rb'"(file_name|image_id|categories)"')
_COCO_NAME = re.compile("annot|instances|coco|train|val|test", re.IGNORECASE)

Key = tuple[str, ...]
"""A file's folders and stem, less the folders that only say what kind of file it is."""
Keyed = dict[Key, list[Path]]


class ListedPath(Path):
    """A path that stays one text, to save memory. A `Path` keeps its parts once it is opened."""

    __slots__ = ("_text",)

    def __init__(self, *segments: "str | os.PathLike[str]") -> None:
        super().__init__(*segments)
        match segments:
            case [str(text)]:
                self._text = text
            case _:
                self._text = str(Path(*segments))

    def __str__(self) -> str:
        return self._text

    __fspath__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        return Path, (self._text,)

    def with_segments(self, *segments: "str | os.PathLike[str]") -> Any:
        return Path(*segments)

    @property
    def name(self) -> str:
        return self._text.rpartition(os.sep)[2]

    @property
    def parent(self) -> Any:
        return Path(self._text).parent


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


def folded(name: str) -> str:
    """A name as it is compared, where the exact one is not found."""
    return normalize("NFC", name).casefold().strip()


def by_stem(files: Mapping[Key, object]) -> dict[str, list[Key]]:
    stems = defaultdict(list)
    for key in files:
        stems[folded(key[-1])].append(key)
    return stems


def split_folder(key: Key) -> str | None:
    """The first of a file's folders that is named as a split."""
    return next(filter(role_of, key[:-1]), None)


def _may_be_coco(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 20).replace(b"\0", b"")
    return bool(_COCO_KEYS.search(start) or (len(start) < 99 and _COCO_NAME.search(path.stem)))


def _keyed() -> Keyed:
    return defaultdict(list)


@dataclass
class Inventory:
    """All that one walk through a folder finds."""

    root: Path
    images: Keyed = field(default_factory=_keyed)
    masks: Keyed = field(default_factory=_keyed)
    xml: Keyed = field(default_factory=_keyed)
    texts: Keyed = field(default_factory=_keyed)
    """Text files that are neither lists nor class names."""
    coco: list[Path] = field(default_factory=list)
    yaml: list[Path] = field(default_factory=list)
    names: list[Path] = field(default_factory=list)
    sizes: list[Path] = field(default_factory=list)
    lists: list[tuple[Key, Path]] = field(default_factory=list)
    loose_lists: list[tuple[Key, Path]] = field(default_factory=list)
    """Lists that are named as splits, but lie outside `ImageSets`."""

    @classmethod
    def of(cls, root: Path) -> Self:
        found = cls(root)
        for folder, names in walk(root):
            parts = folder.relative_to(root).parts
            lowered = [part.lower() for part in parts]
            if "imagesets" in lowered:
                base = path_key(parts[: lowered.index("imagesets")])
                found.lists += [(base, folder / n) for n in names if n.lower().endswith(".txt")]
                continue
            if RECORD in names:
                names = [name for name in names if name not in (CONTACT_SHEET, RECORD)]
            found._add(folder, path_key(parts), names, not _MASK_FOLDERS.isdisjoint(lowered))
        # A text that is named as an image is its label, whatever else that name may mean.
        for key, paths in [*found.texts.items()]:
            if key not in found.images and paths[0].name.lower() in _NAME_FILES:
                found.names += found.texts.pop(key)
            elif key not in found.images and role_of(key[-1]):
                found.loose_lists += [(key[:-1], path) for path in found.texts.pop(key)]
        return found

    def _add(self, folder: Path, prefix: Key, names: Sequence[str], masks: bool) -> None:
        keyed = dict.fromkeys(SUFFIXES, self.masks if masks else self.images)
        keyed |= {".xml": self.xml, ".txt": self.texts}
        start = str(folder / "_")[:-1]
        for name in names:
            stem, dot, suffix = name.rpartition(".")
            if (suffix := dot + suffix.lower()) in keyed:
                keyed[suffix][(*prefix, normalize("NFC", stem))].append(ListedPath(start + name))
            elif suffix in (".yaml", ".yml"):
                self.yaml.append(folder / name)
            elif suffix == ".names" or name in _NAME_FILES:
                self.names.append(folder / name)
            elif name == SIZES:
                self.sizes.append(folder / name)
            elif suffix == ".json" and _may_be_coco(folder / name):
                self.coco.append(folder / name)


def _may_matter(folder: Path, name: str) -> bool:
    suffix = name[name.rfind(".") :].lower()
    if suffix == ".json":
        return name == SIZES or (name != RECORD and _may_be_coco(folder / name))
    return suffix in _SUFFIXES and name != CONTACT_SHEET


def stamp(root: Path, times: bool = True) -> str:
    """A hash that shows an edit to a dataset without reading it: of names, sizes and times."""
    digest = hashlib.sha256()
    for folder, names in walk(root):
        start, place = f"{folder}{os.sep}", folder.relative_to(root).as_posix()
        for name in names:
            with suppress(FileNotFoundError):
                if _may_matter(folder, name):
                    own = os.stat(start + name)  # noqa: PTH116
                    line = f"{place}/{name} {own.st_size} {times and own.st_mtime_ns}\n"
                    digest.update(os.fsencode(line))
    return digest.hexdigest()[:24]
