"""The most that smallobj reads. Each limit lies above what public aerial datasets bring."""

from pathlib import Path

from smallobj.errors import SmallObjError
from smallobj.files import shown

PIXELS = 2**30
OBJECTS_PER_IMAGE = 100_000
CLASSES = 100_000
LABEL_BYTES = 64 * 10**6
"""Of one image's label file."""
FILE_BYTES = 4 * 10**9
"""Of an image, or of a COCO file."""


def check_bytes(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise SmallObjError(f"{shown(path)}: over the limit of {limit // 10**6:,} MB.")


def bounded(path: Path, limit: int = LABEL_BYTES) -> Path:
    """The path, if its file is within the limit."""
    check_bytes(path, path.stat().st_size, limit)
    return path
