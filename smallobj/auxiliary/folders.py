"""Folders of images, and the search for a set's own folder."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from smallobj.auxiliary.names import Wanted, plain_name
from smallobj.auxiliary.pictures import Classes, Picture
from smallobj.data.images import SUFFIXES
from smallobj.data.inventory import walk
from smallobj.data.split_names import role_of
from smallobj.errors import SmallObjError
from smallobj.files import shown


def files_under(folder: Path) -> list[Path]:
    """The files in a folder and below it."""
    return [parent / name for parent, names in walk(folder) for name in names]


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.glob("[!.]*") if p.is_dir() and os.access(p, os.X_OK))


def home_of(folder: Path, *markers: str) -> Path | None:
    """The folder, or else the one in it, that has one of these files."""
    homes = (folder, *_subfolders(folder))
    return next((home for home in homes if any((home / m).is_file() for m in markers)), None)


def _by_folder(files: Iterable[Path]) -> Classes:
    classes = defaultdict(list)
    for file in files:
        if file.suffix.lower() in SUFFIXES:
            classes[file.parent.name].append(Picture(file))
    return dict(classes)


def _training_part(folder: Path) -> Path | None:
    return next((part for part in _subfolders(folder) if role_of(part.name) == "train"), None)


def class_folders(folder: Path, set_name: str) -> Classes:
    """A set as `train/CLASS/*.png`, or as `CLASS/*.png` if it has no parts."""
    # Such trees all look alike, so in a parent folder only its name tells which is the set.
    named = (p for p in _subfolders(folder) if re.match(rf"{set_name}(?!\d)", plain_name(p.name)))
    home = folder if _training_part(folder) else next(named, folder)
    if part := _training_part(home):
        return _by_folder(file for file in files_under(part) if file.parent != part)
    if role_of(home.name) in ("val", "test"):
        raise SmallObjError(f"{shown(home)} is not the training part of {set_name}.")
    classes = (p for p in _subfolders(home) if not role_of(p.name))
    return _by_folder(file for p in classes for file in sorted(p.glob("[!.]*")))


def image_folder(folder: Path, files: Sequence[Path], wanted: Wanted) -> Classes:
    """All of a folder's images by their subfolder, or only those of the chosen classes."""
    classes = _by_folder(files)
    if not classes:
        raise SmallObjError(f"{shown(folder)} holds no images.")
    if wanted.chosen and wanted.among(classes):
        classes = _by_folder(files_under(part)) if (part := _training_part(folder)) else classes
        return {name: classes[name] for name in wanted.require(classes, shown(folder))}
    own = [classes[name][-1].file.parent for name in Wanted(wanted.class_name).among(classes)]
    if len(set(map(str.casefold, classes))) > 1 and own and folder not in own:
        raise SmallObjError(f"{shown(folder)} holds several classes. Did you mean {shown(own[0])}?")
    return classes
