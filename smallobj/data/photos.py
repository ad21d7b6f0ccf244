"""Photos without labels, as a user names them: files and folders."""

import os
from collections.abc import Iterable
from pathlib import Path

from smallobj.data.images import SUFFIXES, read_header
from smallobj.data.inventory import walk
from smallobj.errors import BadFilesError, SmallObjError, existing
from smallobj.files import shown
from smallobj.structures import Objects, Sample


def _files(path: Path) -> list[Path]:
    files = [f / name for f, names in walk(path) for name in names] if path.is_dir() else [path]
    if images := [file for file in files if file.suffix.lower() in SUFFIXES]:
        return images
    kinds = ", ".join(sorted(SUFFIXES))
    raise SmallObjError(
        f"{shown(path)} {'holds no' if path.is_dir() else 'is not an'} image ({kinds})."
    )


def read_photos(paths: Iterable[str | Path]) -> list[Sample]:
    """Upright samples without objects. An id is the path from the folder that holds them all."""
    given = [Path(os.path.abspath(existing(Path(path)))) for path in paths]  # noqa: PTH100
    if not given:
        raise SmallObjError("Name at least one image or folder.")
    if len({path.drive.casefold() for path in given}) > 1:
        raise SmallObjError("The images lie on several drives. Give those of one drive at a time.")
    home = os.path.commonpath([path if path.is_dir() else path.parent for path in given])
    samples, problems, nothing = [], [], Objects.plain([], [])
    for file in dict.fromkeys(file for path in given for file in _files(path)):
        try:
            header = read_header(file)
        except SmallObjError as error:
            problems.append(str(error))
            continue
        id_, turn = file.relative_to(home).as_posix(), header.orientation
        samples.append(Sample(id_, *header.size(turn), nothing, file, file, orientation=turn))
    if problems:
        raise BadFilesError(problems)
    return samples
