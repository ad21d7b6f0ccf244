"""Stored results: versioned records, and folders that appear whole or not at all."""

import hashlib
import io
import json
import math
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smallobj.errors import SmallObjError
from smallobj.parallel import ending_workers

WORKSPACE = "smallobj-work"
RECORD = "smallobj.json"
"""Every folder that smallobj writes has this file, which says what the folder is."""
CONTACT_SHEET = "pastes.png"
CROPS = "crops.png"
SAMPLES = "samples.png"
FORMATS = {
    "workspace": 1,
    "sizes": 1,
    "copy": 1,
    "tiles": 1,
    "conversion": 1,
    "generator": 1,
    "run": 1,
    "predictions": 1,
    "report": 1,
    "demo": 1,
}
"""The version of each stored format."""

Record = dict[str, Any]


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial-{os.urandom(4).hex()}")


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a hidden file name that becomes `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with writing(path) as partial:
        partial.write_bytes(text.encode())


def read_bytes(path: Path, limit: float = math.inf) -> bytes:
    """A user's file, if it has no more bytes than the limit."""
    with io.FileIO(path) as file:
        check_bytes(path, os.fstat(file.fileno()).st_size, limit)
        return file.readall()


def check_bytes(path: Path, size: int, limit: float) -> None:
    if size > limit:
        raise SmallObjError(f"{shown(path)}: over the limit of {limit / 1e6:,.0f} MB.")


def read_text(path: Path, limit: float = math.inf) -> str:
    """A user's text file, which must be UTF-8."""
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise SmallObjError(f"{shown(path)}: it is not UTF-8 text. Save it as UTF-8.")
    return text


def read_json(
    path: Path, limit: float = math.inf, hook: Callable[[Record], object] | None = None
) -> Any:
    """A user's JSON file. `hook` may replace each of its objects."""
    try:
        return json.loads(read_bytes(path, limit), object_hook=hook)
    except (ValueError, RecursionError) as error:
        raise SmallObjError(f"{shown(path)}: not valid JSON ({error}).") from error


def write_record(folder: Path, kind: str, content: Mapping[str, Any]) -> None:
    """Mark a folder as a stored result of this kind."""
    record = {"kind": kind, "format": FORMATS[kind], **content}
    write_text(folder / RECORD, json.dumps(record, indent=1) + "\n")


def read_record(folder: Path, kind: str) -> Record | None:
    """The folder's record, or `None` if it is not a stored result of this kind."""
    path = folder / RECORD
    if not path.is_file():
        return None
    try:
        record: Record = json.loads(path.read_bytes())
        if record["kind"] != kind:
            return None
        newer = record["format"] > FORMATS[kind]
    except (ValueError, KeyError, TypeError) as error:
        raise SmallObjError(f"{path} is damaged ({error}). Restore or delete it.") from error
    if newer:
        raise SmallObjError(f"{path} was written by a newer smallobj. Upgrade to open it.")
    return record


@dataclass(frozen=True)
class Stored:
    """A finished result."""

    folder: Path
    record: Record


def enclosing_copy(path: Path) -> Stored | None:
    """The copy that a folder is, or lies in."""
    found = (Stored(f, record) for f in (path, *path.parents) if (record := read_record(f, "copy")))
    return next(found, None)


def check_free(folder: Path, kind: str, overwrite: bool) -> None:
    """Refuse a target that holds anything, unless asked to replace a result of the same kind."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if read_record(folder, kind) is None:
        raise SmallObjError(f"{folder} already exists, and is left as it is. Choose another --out.")
    if not overwrite:
        raise SmallObjError(f"{folder} already exists. Choose another --out, or add --overwrite.")


def check_space(folder: Path, needed: float) -> None:
    """Refuse to start on a folder whose disk lacks about this many bytes."""
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    if needed > free:
        raise SmallObjError(
            f"{shown(folder)} needs about {needed / 1e6:,.0f} MB, and its disk has "
            f"{free / 1e6:,.0f} MB free. Make room, or choose another --out."
        )


@dataclass
class Draft:
    """A result's folder: hidden while it is being filled, and final afterwards."""

    folder: Path


@contextmanager
def staged(place: Callable[[], Path]) -> Iterator[Draft]:
    """Yield a draft that moves to `place()` once the block has succeeded, replacing what is there.

    `place` is asked again at the end, since another command may have taken its first answer.
    """
    first = place()
    partial, replaced = _partial(first), _partial(first)
    partial.mkdir(parents=True)
    try:
        with ending_workers():
            yield (draft := Draft(partial))
        draft.folder = place()
        if draft.folder.exists():
            draft.folder.rename(replaced)
        partial.rename(draft.folder)
    finally:
        if partial.exists() and replaced.exists():
            replaced.rename(draft.folder)
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(replaced, ignore_errors=True)


def folders_with(files: Iterable[Path]) -> set[Path]:
    """The folders that hold these files."""
    return {file.parent for file in {str(f).rpartition(os.sep)[0]: f for f in files}.values()}


def file_digest(path: Path) -> str:
    """A short hash of a file's content."""
    return hashlib.sha256(path.read_bytes()).hexdigest()[:24]


def fingerprint(value: object) -> str:
    """A short hash of plain data, to tell whether inputs and settings are the same."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def safe_name(text: str) -> str:
    """Users' text as one harmless part of a file name."""
    return re.sub(r"[^\w-]+", "_", text).strip("_-")[:40] or "unnamed"


def command_line(*words: str) -> str:
    """A `smallobj` command, quoted for this system's shell."""
    from subprocess import list2cmdline

    return (list2cmdline if os.name == "nt" else shlex.join)(["smallobj", *words])


def shown(path: Path) -> str:
    """A path as the user would type it: relative, where it lies under the current folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
