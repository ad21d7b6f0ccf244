"""The sets of one kind of object: cars, aircraft, flowers and birds.

Each reader returns the training pictures, or none if the folder does not hold its set.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from smallobj.auxiliary.folders import home_of
from smallobj.auxiliary.pictures import Picture
from smallobj.boxes import as_rect
from smallobj.errors import SmallObjError
from smallobj.files import read_text, shown

BANNER = 20
"""The rows of the copyright notice under each photo of FGVC-Aircraft."""
_ONE_BASED = (1, 1, 0, 0)


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    """Blame a set's files for what goes wrong while they are read."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise SmallObjError(f"{shown(path)} is incomplete or damaged ({cause}).") from error


def _table(file: Path) -> dict[str, str]:
    """The rest of each line, by its first word."""
    with _parsing(file):
        rows = (line.strip().split(maxsplit=1) for line in read_text(file).splitlines())
        return dict(filter(None, rows))


def _boxed(file: Path, corners: Sequence[float] | np.ndarray, banner: int = 0) -> Picture:
    return Picture(file, as_rect(np.maximum(corners, 0)), orientation=1, banner=banner)


def _matlab(file: Path, key: str) -> np.ndarray[Any, Any]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        return np.array(loadmat(str(file), squeeze_me=True)[key], ndmin=1)
    except MatReadError as error:
        raise ValueError(error) from error


def stanford_cars(folder: Path) -> list[Picture]:
    """The boxes of the training photos, in either release."""
    lists = ("devkit/cars_train_annos.mat", "cars_train_annos.mat", "cars_annos.mat")
    if not (home := home_of(folder, *lists)):
        return []
    files = [home / name for name in lists if (home / name).is_file()]
    # Some mirrors have the list of the all-in-one release beside the photos of the other.
    file = files[-1 if (home / "car_ims").is_dir() else 0]
    joined = file.name == "cars_annos.mat"
    photos = home / ("car_ims" if joined else "cars_train")
    photos = photos / photos.name if (photos / photos.name).is_dir() else photos
    if not photos.is_dir():
        return []
    with _parsing(file):
        return [
            _boxed(
                photos / Path(row["relative_im_path" if joined else "fname"]).name,
                np.array([row[f"bbox_{c}"] for c in ("x1", "y1", "x2", "y2")], float) - _ONE_BASED,
            )
            for row in _matlab(file, "annotations")
            if not (joined and row["test"])
        ]


def fgvc_aircraft(folder: Path) -> list[Picture]:
    """The boxes of `trainval`, above the banner."""
    folder = folder.parent if (folder / "images_box.txt").is_file() else folder
    if not (home := home_of(folder, "data/images_box.txt")):
        return []
    ids = _table(home / "data/images_variant_trainval.txt")
    boxes = _table(file := home / "data/images_box.txt")
    with _parsing(file):
        corners = {id_: np.array(boxes[id_].split(), float) - _ONE_BASED for id_ in ids}
        return [_boxed(home / f"data/images/{id_}.jpg", corners[id_], BANNER) for id_ in ids]


def flowers102(folder: Path) -> list[Picture]:
    """The whole photos of `train`. The set has no boxes."""
    if not (home := home_of(folder, "setid.mat")):
        return []
    with _parsing(file := home / "setid.mat"):
        return [Picture(home / f"jpg/image_{n:05d}.jpg") for n in _matlab(file, "trnid").tolist()]


def cub200(folder: Path) -> list[Picture]:
    """The boxes of the 2011 release's training photos."""
    if not (home := home_of(folder, "bounding_boxes.txt")):
        return []
    tables = ("images.txt", "train_test_split.txt", "bounding_boxes.txt")
    names, trains, boxes = (_table(home / table) for table in tables)
    pictures = []
    with _parsing(home):
        for id_ in (id_ for id_ in names if trains[id_] == "1"):
            x, y, width, height = map(float, boxes[id_].split())
            pictures.append(_boxed(home / "images" / names[id_], (x, y, x + width, y + height)))
    return pictures
