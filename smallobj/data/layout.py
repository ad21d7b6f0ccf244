"""What a format's module finds in a folder, before the labels are checked against the photos."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from smallobj.data.images import Header
from smallobj.data.inventory import Key, Keyed, by_stem, folded, split_folder
from smallobj.errors import some
from smallobj.files import shown
from smallobj.structures import PLAIN, Detail, IdList

NUMBERS = 7
"""So many say where an object is, and what its flags are."""
UNWRITABLE = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(slots=True)
class Annotation:
    """One image's labels."""

    size: tuple[int, int] | None = None
    names: list[str] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)
    """For one object after another, `x0, y0, x1, y1, difficult, truncated, crowd`."""
    details: list[Detail] = field(default_factory=list)
    swapped: bool = False
    boxless: int = 0

    def add(
        self,
        name: str,
        corners: Iterable[float],
        flags: tuple[bool, bool, bool] = (False, False, False),
        detail: Detail = PLAIN,
    ) -> None:
        """Take an object, unless its box has no area."""
        x0, y0, x1, y1 = corners
        if x0 > x1 or y0 > y1:
            self.swapped = True
            x0, y0, x1, y1 = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
        if x0 == x1 or y0 == y1:
            self.boxless += 1
            return
        self.names.append(name)
        self.numbers += (x0, y0, x1, y1, *flags)
        self.details.append(detail)


@dataclass(slots=True)
class Entry:
    """The files of one image."""

    label: Path
    image: Path | None
    parse: Callable[[Path, Header | None], Annotation | None]
    """Gives `None` for a file of another kind, and a `ValueError` with the cause for a bad one."""
    instances: Path | None = None
    masks: Sequence[Path] = ()
    part: str = ""
    """Which part of a shared label file is the image's."""


@dataclass
class Layout:
    """A dataset's files, and what was found wrong with them so far."""

    entries: dict[str, Entry] = field(default_factory=dict)
    splits: dict[str, list[str]] = field(default_factory=dict)
    lists: list[IdList] = field(default_factory=list)
    classes: Callable[[Collection[str]], Iterable[str]] = sorted
    """The dataset's classes in order, from the names that its objects have."""
    settings: list[Path] = field(default_factory=list)
    upright: bool | None = None
    """Whether labels are drawn after any EXIF rotation, where the format settles that."""
    findings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By the kinds of `structures.FINDINGS`."""
    problems: list[str] = field(default_factory=list)

    def splits_from_folders(self, ids: dict[Key, str]) -> None:
        if not any(self.splits.values()):
            for key, id_ in ids.items():
                if name := split_folder(key):
                    self.splits.setdefault(name, []).append(id_)

    def is_sound(self, key: Key, *rivals: list[Path]) -> bool:
        """Whether an image's files leave no doubt. If they do, that is one of the problems."""
        if UNWRITABLE.search("".join(key)):
            file = shown(next(own[0] for own in rivals if own))
            self.problems.append(f"{file!a}: the name is not UTF-8 text. Rename it.")
            return False
        for own in rivals:
            if len(own) > 1:
                self.problems.append(
                    f"{some(map(shown, own))}: these share a name, so it is unclear which "
                    "goes with which. Keep one, or rename the others."
                )
                return False
        return True


def ids_of(keys: Collection[Key]) -> dict[Key, str]:
    """Each key without the folders that all of them share."""
    levels = zip(*{key[:-1] for key in keys}, strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return {key: "/".join(key[shared:]) for key in keys}


def paired(labels: Keyed, images: Keyed) -> tuple[dict[Key, Key], list[Key]]:
    """The image of each label that has one, and the images that are left."""
    left = dict(images)
    pairs = {key: key for key in labels if left.pop(key, None)}
    if not left or len(pairs) == len(labels):
        return pairs, list(left)
    label_stems, image_stems = by_stem(labels), by_stem(images)
    mixed = {key[:-1] for key in labels} & {key[:-1] for key in images}

    def may_pair(label: Key, image: Key) -> bool:
        """Folders of other names pair only if one has just labels, and the other just photos."""
        apart = mixed.isdisjoint((label[:-1], image[:-1]))
        same = [*map(str.casefold, label[:-1])] == [*map(str.casefold, image[:-1])]
        return same or (apart and split_folder(label) == split_folder(image))

    for key in labels.keys() - pairs.keys():
        stem = folded(key[-1])
        rivals = label_stems[stem]
        own = [k for k in image_stems[stem] if k in left and may_pair(key, k)]
        if own and all(k == key or not may_pair(k, own[0]) for k in rivals):
            images[own[0]] = [path for other in own for path in left.pop(other)]
            pairs[key] = own[0]
    return pairs, list(left)
