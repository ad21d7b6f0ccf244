"""Text files that list images: splits, and VOC's lists per class or task."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from smallobj.data.images import SUFFIXES
from smallobj.data.inventory import Inventory, Key, by_stem, path_key
from smallobj.data.layout import Layout
from smallobj.files import read_text, shown
from smallobj.structures import IdList

_FLAGGED = re.compile(r"(.*?)\s+(-1|0|1)")


def listed_lines(path: Path) -> list[str]:
    """A list's lines that are not blank."""
    return list(filter(None, map(str.strip, normalize("NFC", read_text(path)).splitlines())))


class Finder:
    """Finds the image that a line of a list means: an id, a file name or a path."""

    def __init__(self, ids: Mapping[Key, str]) -> None:
        self._ids = ids
        self._flagged: dict[tuple[Key, str], tuple[str, int] | None] = {}
        """VOC's eighty lists per class repeat the same lines."""

    @cached_property
    def _stems(self) -> Mapping[str, list[Key]]:
        return by_stem(self._ids)

    def _by_ending(self, base: Key, named: Key) -> str | None:
        """The one image of this name, or of several the one whose folders end as the line's do."""
        if not (keys := self._stems.get(named[-1].casefold())):
            return None
        keys = [key for key in keys if key[: len(base)] == base]
        for depth in range(2, len(named) + 1):
            if len(keys) > 1:
                keys = [key for key in keys if key[-depth:][:1] == named[-depth:][:1]]
        return self._ids[keys[0]] if len(keys) == 1 else None

    def __call__(self, base: Key, line: str) -> tuple[str, int] | None:
        """The id, and where in the line its name ends."""
        if found := self._ids.get((*base, line)):
            return found, len(line)
        if (base, line) not in self._flagged:
            if not (flagged := _FLAGGED.fullmatch(line)):
                return self._named(base, line)
            self._flagged[base, line] = self._named(base, line) or self._named(base, flagged[1])
        return self._flagged[base, line]

    def _named(self, base: Key, text: str) -> tuple[str, int] | None:
        *folders, name = text.replace("\\", "/").split("/")
        stem, _, suffix = name.rpartition(".")
        has_suffix = f".{suffix.lower()}" in SUFFIXES or suffix.lower() == "xml"
        place = path_key([folder for folder in folders if folder != "."]) if folders else ()
        for last in (name, stem) if has_suffix else (name,):
            if found := self._ids.get((*base, *place, last)) or self._by_ending(
                base, (*place, last)
            ):
                return found, len(text) - len(name) + len(last)
        return None

    def members(self, base: Key, path: Path) -> tuple[dict[str, tuple[str, str]], list[str]]:
        """A file's lines as `IdList.lines` has them, and those that mean no image."""
        found, lost = {}, []
        for line in listed_lines(path):
            if hit := self(base, line):
                found[hit[0]] = line[: hit[1]], line[hit[1] :]
            else:
                lost.append(line)
        return found, lost


def _holds_splits(folder: Path) -> bool:
    return folder.name.lower() in ("main", "imagesets")


def read_lists(
    files: Inventory, ids: Mapping[Key, str], unlabelled: Mapping[Key, str], layout: Layout
) -> None:
    """Add the lists in `ImageSets`, or else those that are named as splits."""
    find, find_stray = Finder(ids), Finder(unlabelled)
    lists = list(files.lists)
    if not any(_holds_splits(path.parent) for _, path in lists):
        homes = {key[:depth] for key in ids for depth in range(len(key))}
        lists += [(base if base in homes else (), path) for base, path in files.loose_lists]
    loose = {path for _, path in files.loose_lists}
    voc2007 = next((base for base, _ in lists if base[-1:] == ("VOC2007",)), None)
    for base, path in lists:
        (members, lost), split = find.members(base, path), None
        per_class = "_" in path.stem and all(map(_FLAGGED.fullmatch, listed_lines(path)))
        if path in loose or (_holds_splits(path.parent) and not per_class):
            # The years of a devkit train together, but the test is that of 2007 alone.
            apart = path.stem == "test" and voc2007 not in (None, base)
            split = "/".join((*base[-1:], path.stem)) if apart else path.stem
            layout.splits.setdefault(split, []).extend(members)
            layout.findings["unmatched_lines"] += (f"{line} in {shown(path)}" for line in lost)
        strays = tuple(Path(hit[0]) for line in lost if (hit := find_stray(base, line)))
        layout.lists.append(IdList(path, members, split, strays))
