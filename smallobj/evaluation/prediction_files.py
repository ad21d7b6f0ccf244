"""Detections as other programs save them: VOC devkit results, COCO results and YOLO text."""

import json
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from smallobj.boxes import Floats, Ints
from smallobj.data.inventory import walk
from smallobj.data.voc_xml import from_voc
from smallobj.errors import SmallObjError, some
from smallobj.files import read_json, read_text, shown
from smallobj.structures import Detections

Key = str | int
"""An image or a class as a file calls it: by name or by number."""

DEVKIT = "lines of `image score xmin ymin xmax ymax` in pixels"
YOLO = "lines of `class x_centre y_centre width height score` in fractions of the image"
COCO = "entries with image_id, category_id, score and a bbox of [x, y, width, height] in pixels"
_DEVKIT_PREFIX = re.compile(r"(comp\d.*?_)?det_")
_ASIDES = ("classes", "labels", "names", "readme", "license", "licence", "notes")


@dataclass(frozen=True, eq=False)
class Predictions:
    """Detections whose `images` and `labels` index the keys that the files use."""

    detections: Detections
    images: Sequence[Key]
    classes: Sequence[Key]
    form: str
    names: Path | None = None
    """A file among them that may name the numbers."""


def _indexed(keys: Sequence[Key]) -> tuple[list[Key], Ints]:
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    return list(places), np.fromiter(map(places.__getitem__, keys), np.int64, len(keys))


def _numbers(rows: Iterable[Iterable[Any]], count: int) -> Floats:
    """`(count, 5)` finite numbers, or a `ValueError`."""
    numbers = np.fromiter(map(float, chain.from_iterable(rows)), np.float64).reshape(count, 5)
    if not np.isfinite(numbers).all():
        raise ValueError("not finite")
    return numbers


def _whole(word: str) -> bool:
    return float(word).is_integer()


def _columns(lines: Sequence[str], names_have_spaces: bool) -> tuple[list[str], Floats]:
    """The first word of each line, and the five numbers after it."""
    words = list(chain.from_iterable(line.rsplit(None, 5) for line in lines))
    firsts = words[::6]
    del words[::6]
    if len(firsts) != len(lines) or not (names_have_spaces or all(map(_whole, set(firsts)))):
        raise ValueError("wrong columns")
    return firsts, _numbers([words], len(lines))


def _read_lines(files: Sequence[Path], form: str) -> tuple[list[str], Floats, Ints]:
    """Each line's first word, its numbers, and the index of its file."""
    texts = [list(filter(None, map(str.strip, read_text(file).splitlines()))) for file in files]
    try:
        firsts, numbers = _columns(list(chain.from_iterable(texts)), form == DEVKIT)
    except ValueError:
        numbered = ((f, *pair) for f in files for pair in enumerate(read_text(f).splitlines(), 1))
        for file, number, line in numbered:
            try:
                _columns([line.strip()] if line.strip() else [], form == DEVKIT)
            except ValueError:
                unscored = form == YOLO and len(line.split()) == 5
                hint = " Ultralytics writes scores with save_conf=True." if unscored else ""
                raise SmallObjError(
                    f"{shown(file)}: cannot read line {number:,}, {line[:80]!r}. "
                    f"It needs {form}.{hint}"
                ) from None
        raise
    return firsts, numbers, np.repeat(np.arange(len(files)), [len(text) for text in texts])


def _devkit_class(file: Path, classes: Sequence[str]) -> str:
    """The class in a name such as `comp4_det_test_hard_hat.txt` or `hard_hat.txt`."""
    prefix = _DEVKIT_PREFIX.match(file.stem)
    name = file.stem[prefix.end() :].partition("_")[2] if prefix else file.stem
    spellings = {text.replace(" ", "_"): text for text in classes} | {c: c for c in classes}
    return spellings.get(name, name)


def _read_devkit(files: Sequence[Path], classes: Sequence[str]) -> Predictions:
    names = [_devkit_class(file, classes) for file in files]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        rivals = (shown(file) for file, name in zip(files, names, strict=True) if name == twice)
        raise SmallObjError(f"{some(rivals)}: these are all results for {twice}. Keep one.")
    ids, numbers, labels = _read_lines(files, DEVKIT)
    keys, images = _indexed(ids)
    found = Detections(from_voc(numbers[:, 1:]), labels, numbers[:, 0], images)
    return Predictions(found, keys, names, DEVKIT)


def _read_yolo(files: Sequence[Path], ids: Sequence[str], names: Path | None) -> Predictions:
    numerals, numbers, images = _read_lines(files, YOLO)
    keys, labels = _indexed(list(map(int, map(float, numerals))))
    centres, halves = numbers[:, :2], numbers[:, 2:4] / 2
    boxes = np.hstack([centres - halves, centres + halves])
    return Predictions(Detections(boxes, labels, numbers[:, 4], images), ids, keys, YOLO, names)


def _key(value: object) -> Key:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) is int or isinstance(value, str):
        return value
    raise ValueError("neither a name nor a number")


def _from_entries(entries: Sequence[Any], names: Path | None) -> Predictions:
    if any(len(entry["bbox"]) != 4 or isinstance(entry["bbox"], str) for entry in entries):
        raise ValueError("not a box")
    numbers = _numbers(((*entry["bbox"], entry["score"]) for entry in entries), len(entries))
    ids, images = _indexed([_key(e.get("file_name") or e["image_id"]) for e in entries])
    classes, labels = _indexed([_key(e.get("category_name") or e["category_id"]) for e in entries])
    numbers[:, 2:4] += numbers[:, :2]
    found = Detections(numbers[:, :4], labels, numbers[:, 4], images)
    return Predictions(found, ids, classes, COCO, names)


def _read_coco(file: Path) -> Predictions:
    document = read_json(file)
    whole = isinstance(document, dict)
    entries = document.get("annotations") if whole else document
    if not isinstance(entries, list):
        raise SmallObjError(f"{shown(file)}: COCO results are a list of {COCO}.")
    try:
        return _from_entries(entries, file if whole and "categories" in document else None)
    except (KeyError, TypeError, ValueError, OverflowError):
        for number, entry in enumerate(entries, 1):
            try:
                _from_entries([entry], None)
            except (KeyError, TypeError, ValueError, OverflowError):
                raise SmallObjError(
                    f"{shown(file)}: cannot read entry {number:,}, {json.dumps(entry)[:120]}. "
                    f"It needs {COCO}."
                ) from None
        raise


def read_saved(file: Path) -> Predictions:
    """The detections that a run has saved."""
    try:
        with np.load(file, allow_pickle=False) as stored:
            found = Detections(*(stored[column.name] for column in fields(Detections)))
            ids, classes = stored["ids"].tolist(), stored["classes"].tolist()
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        message = f"{shown(file)} is damaged, or is not a run's. A run detects again without it."
        raise SmallObjError(message) from error
    return Predictions(found, ids, classes, "boxes in pixels")


def read_predictions(
    path: Path, classes: Sequence[str], is_image: Callable[[str], bool]
) -> Predictions:
    """Read a file or a folder. Text files are YOLO's if named as images, and else the devkit's."""
    home = path if path.is_dir() else path.parent
    files = [f / name for f, names in walk(path) for name in names] if path.is_dir() else [path]
    depth = len(home.parts)
    texts = {f: "/".join((*f.parts[depth:-1], f.stem)) for f in files if f.suffix.lower() == ".txt"}
    named = {file for file, id_ in texts.items() if is_image(id_)}
    known = set(classes)
    results = [f for f in texts if f in named or f.stem in known or f.stem.lower() not in _ASIDES]
    if results:
        strays = (file for file in results if file not in named)
        per_class = sum(bool(_DEVKIT_PREFIX.match(f.stem)) or f.stem in known for f in strays)
        if per_class > len(named):
            return _read_devkit(results, classes)
        if not named:
            raise SmallObjError(
                f"{shown(path)}: no text file is named as an image or a class of the dataset: "
                f"{some(file.name for file in results)}."
            )
        names = next((f for f in texts if f.name == "classes.txt" and f not in named), None)
        return _read_yolo(results, [texts[file] for file in results], names)
    if path.suffix.lower() == ".npz":
        return read_saved(path)
    documents = [file for file in files if file.suffix.lower() == ".json"]
    if len(documents) > 1:
        raise SmallObjError(f"{shown(path)} has several: {some(map(shown, documents))}. Name one.")
    if not documents:
        raise SmallObjError(
            f"{shown(path)} holds no detections. Give a COCO results .json, or a folder of .txt "
            "files: one per class as in VOC's devkit, or one per image as in YOLO."
        )
    return _read_coco(documents[0])
