"""Tie another program's detections to a dataset, and refuse those that do not fit it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self
from unicodedata import normalize

import numpy as np

from smallobj.boxes import Floats, Ints
from smallobj.data.images import SUFFIXES
from smallobj.data.inventory import path_key
from smallobj.errors import SmallObjError, counted, existing, some
from smallobj.evaluation.coverage import Coverage
from smallobj.evaluation.matching import ABOVE_HALF, Truth, overlapping
from smallobj.evaluation.numbering import Numbering, agreement, contradictions, read_numbering
from smallobj.evaluation.prediction_files import COCO, YOLO, Key, Predictions, read_predictions
from smallobj.files import shown
from smallobj.structures import Dataset, Detections, Sample

_UNKNOWN = -1
_NAMES_HINT = "--names takes the COCO labels, data.yaml or classes.txt that the detector used."


def _endings(name: str) -> Iterator[str]:
    """A path, and the same without one leading folder after another."""
    *folders, last = normalize("NFC", name).replace("\\", "/").casefold().split("/")
    parts = (*path_key(folders), last)
    return ("/".join(parts[start:]) for start in range(len(parts)))


class _Finder:
    """Finds the image that a key means: an id, a file name, a path, or a number in a name."""

    def __init__(self, dataset: Dataset, scored: Sequence[Sample]) -> None:
        self._samples, self._scored = dataset.samples, {sample.id for sample in scored}

    @cached_property
    def _by_key(self) -> dict[Key, list[str]]:
        found: dict[Key, list[str]] = defaultdict(list)
        for id_ in self._samples:
            for ending in _endings(id_):
                found[ending].append(id_)
                if re.fullmatch(r"\d+(_\d+)*", ending):
                    found[int(ending)].append(id_)
        return found

    def __call__(self, key: Key) -> str | None:
        if isinstance(key, str) and key in self._samples:
            return key
        stem, _, suffix = (name := str(key)).rpartition(".")
        bare = _endings(stem) if f".{suffix.lower()}" in SUFFIXES else ()
        number = [int(name)] if re.fullmatch(r"\d{1,30}", name) else []
        tries: list[Key] = [*_endings(name), *bare, *number]
        ids = next(filter(None, map(self._by_key.get, tries)), [])
        if len(scored := [id_ for id_ in ids if id_ in self._scored]) > 1:
            raise SmallObjError(f"The image {key!r} could be any of {some(scored)}. Give its path.")
        return next(iter(scored + ids), None)


@dataclass(frozen=True)
class Foreign:
    """Detections that another program saved, and how to read them."""

    path: Path
    names: Path | None = None
    skip_unknown: bool = False

    @classmethod
    def at(cls, path: str | Path, names: str | Path | None, skip_unknown: bool) -> Self:
        """Check that the paths exist. A shell leaves the `~` in `NAME=~/file` as it is."""
        found = existing(Path(path).expanduser()).absolute()
        return cls(found, None if names is None else existing(Path(names)), skip_unknown)


class Reading:
    """One path's detections, and the notes on what was assumed or left out."""

    def __init__(self, given: Foreign, dataset: Dataset, scored: Sequence[Sample]) -> None:
        self._given, self._dataset, self._notes = given, dataset, list[str]()
        find = _Finder(dataset, scored)
        self._read: Predictions = read_predictions(
            given.path, dataset.classes, lambda id_: find(id_) is not None
        )
        self._names = given.names or self._read.names
        if dataset.format == "coco" and self._read.form == COCO and not self._names:
            files_with_ids = {sample.label_file for sample in scored}
            self._names = files_with_ids.pop() if len(files_with_ids) == 1 else None
        self._numbering = (
            read_numbering(self._names)
            if self._names
            else Numbering(dict(enumerate(dataset.classes)))
        )
        files = self._numbering.images if self._read.form == COCO else {}
        self._by_number = not files and any(isinstance(key, int) for key in self._read.images)
        self.ids = [
            None
            if files and isinstance(key, int) and str(key) not in files
            else find(files.get(str(key), key))
            for key in self._read.images
        ]
        """The dataset's id for each image that the files name."""
        lost = [key for key, id_ in zip(self._read.images, self.ids, strict=True) if id_ is None]
        self._unknown("image", lost, f"Its ids are like {some(map(repr, dataset.samples), 2)}.")
        firsts: dict[str, Key] = {}
        for key, id_ in zip(self._read.images, self.ids, strict=True):
            if self._read.form == YOLO and id_ and firsts.setdefault(id_, key) != key:
                raise self._error(
                    f"{firsts[id_]}.txt and {key}.txt are both for the image {id_!r}. Give the "
                    "folder of one run."
                )

    @property
    def notes(self) -> list[str]:
        return [f"{shown(self._given.path)}: {note}" for note in self._notes]

    def _error(self, message: str) -> SmallObjError:
        return SmallObjError(f"{shown(self._given.path)}: {message}")

    def _unknown(self, kind: str, keys: Sequence[Key], hint: str) -> None:
        named = (f"number {key}" if isinstance(key, int) else repr(key) for key in keys)
        what = f"{counted(len(keys), kind)} that the dataset lacks: {some(named, 10)}."
        if keys and not self._given.skip_unknown:
            numbers = f" {_NAMES_HINT}" if not self._names and isinstance(keys[0], int) else ""
            raise self._error(f"it has {what} {hint}{numbers} --skip-unknown leaves them out.")
        if keys:
            self._notes.append(f"left out {what}")

    def _on(self, samples: Sequence[Sample]) -> Detections:
        """The detections on these samples, in pixels."""
        places = {sample.id: place for place, sample in enumerate(samples)}
        found = self._read.detections
        images = np.array([places.get(id_ or "", -1) for id_ in self.ids], np.int64)[found.images]
        if others := sorted({id_ for id_ in self.ids if id_ and id_ not in places}):
            splits = [name for name, ids in self._dataset.splits.items() if others[0] in ids]
            where = f" The first is in {some(splits)}; --eval-split chooses." if splits else ""
            what = f"{counted(len(others), 'image')} outside the evaluation split: {some(others)}."
            if not (images >= 0).any():
                raise self._error(f"all its detections are on {what}{where}")
            self._notes.append(f"left out {what}")
        if len(found) and not (images >= 0).any():
            raise self._error("none of its images is in the dataset.")
        found = replace(found, images=images)[images >= 0]
        if self._read.form != YOLO:
            return found
        frames = np.array([(s.width, s.height) * 2 for s in samples])[found.images]
        if not frames.all():
            file = shown(samples[found.images[frames[:, 0].argmin()]].label_file)
            raise SmallObjError(f"{file}: YOLO's fractions need its <size> or its photo.")
        return replace(found, boxes=found.boxes * frames)

    def _check_boxes(self, best: Detections, samples: Sequence[Sample]) -> None:
        frames: Floats = np.array([(s.width or np.inf, s.height or np.inf) for s in samples])
        low, high, frames = best.boxes[:, :2], best.boxes[:, 2:], frames[best.images]
        wrong = ((high < low) | (low < -0.1 * frames) | (high > 1.1 * frames)).any(axis=1)
        if len(best) and (
            wrong.sum() >= max(len(best) / 3, min(len(best), 3)) or high.max() <= 1.5
        ):
            raise self._error(f"its boxes do not fit the images. It needs {self._read.form}.")

    def _doubt(self, finding: str, samples: Sequence[Sample]) -> None:
        """Say why a score near zero may not be the detector's fault."""
        if self._by_number and not {sample.id for sample in samples}.issuperset(self.ids):
            raise self._error(
                f"{finding} Its images seem to have been numbered anew. {_NAMES_HINT}"
            )
        numbers = f" If its images were numbered anew, {_NAMES_HINT}" if self._by_number else ""
        self._notes.append(
            f"{finding} Unless the detector is that weak, check that it has {self._read.form}."
            f"{numbers}"
        )

    def _class_names(self, first: int) -> list[Key]:
        """The name of each class key, if numbers count from `first`. Unknown ones stay."""
        numbered = self._numbering.classes
        return [numbered.get(k - first, k) if isinstance(k, int) else k for k in self._class_keys]

    @cached_property
    def _class_keys(self) -> list[Key]:
        """The files' classes. Digits in quotes are a number, unless a class has that name."""
        keys = [key.strip() if isinstance(key, str) else key for key in self._read.classes]
        quoted = (k for k in keys if isinstance(k, str) and k.isdecimal())
        numbers: dict[Key, Key] = {k: int(k) for k in quoted if k not in self._dataset.classes}
        return [numbers.get(key, key) for key in keys]

    def _labels(self, hits: Ints) -> list[int]:
        """The dataset's label for each class key."""
        keys, classes = self._class_keys, self._dataset.classes
        index = {normalize("NFC", name): label for label, name in enumerate(classes)}

        def labels_from(first: int) -> list[int]:
            names = (
                normalize("NFC", n) if isinstance(n, str) else "" for n in self._class_names(first)
            )
            return [index.get(name, _UNKNOWN) for name in names]

        def fit(first: int) -> tuple[int, int]:
            return agreement(hits, labels_from(first)), -labels_from(first).count(_UNKNOWN)

        either = self._read.form == COCO and not self._numbering.exact and 0 not in keys
        first = max((1, 0), key=fit) if either else 0
        labels, names = labels_from(first), self._class_names(first)
        lost = [name for name, label in zip(names, labels, strict=True) if label == _UNKNOWN]
        self._unknown("class", lost, f"Its classes are {some(classes, 30)}.")
        if lost and len(lost) == len(keys):
            raise self._error("none of its classes is in the dataset.")
        numbers = {n: key for n, key in enumerate(keys) if isinstance(key, int)}
        if doubts := [
            f"class {numbers[n]} is taken for {names[n]}, but lies mostly on {classes[label]}"
            for n, label in contradictions(hits, labels).items()
            if n in numbers
        ]:
            if not self._given.names:
                raise self._error(f"{some(doubts, 3)}. {_NAMES_HINT}")
            self._notes.append(f"{some(doubts, 3)}. Check {shown(self._given.names)}.")
        if numbers and not self._given.names:
            own = "in sorted order" if self._dataset.format == "voc" else "in the dataset's order"
            order = f"as in {shown(self._names)}" if self._names else own
            pairs = (f"{numbers[n]} {names[n]}" for n in sorted(numbers, key=numbers.__getitem__))
            self._notes.append(f"took the classes' numbers {order}: {some(pairs, 30)}.")
        return labels

    def detections(self, samples: Sequence[Sample], classes: Sequence[str]) -> Detections:
        """The detections on these samples of the dataset and of these classes, indexing both."""
        found, truth = self._on(samples), Truth.of(samples, self._dataset.classes)
        best = found[np.argsort(-found.scores)[: len(truth.objects)]]
        self._check_boxes(best, samples)
        pairs = overlapping(best, truth, ABOVE_HALF, any_class=True)
        pairs = pairs[pairs.firsts]
        hits = np.zeros((len(self._read.classes), max(len(truth.classes), 1)), np.int64)
        np.add.at(hits, (best.labels[pairs.detections], truth.objects.labels[pairs.objects]), 1)
        if len(pairs) < len(best) / 10:
            self._doubt(
                f"only {len(pairs):,} of its {len(best):,} best detections lie on any object.",
                samples,
            )
        if self._read.form == YOLO and len(found) and found.scores.max() > 1:
            raise self._error(f"its last column is not a score from 0 to 1. It needs {YOLO}.")
        wanted = {self._dataset.label_of(name): n for n, name in enumerate(classes)}
        labels = np.array([wanted.get(label, _UNKNOWN) for label in self._labels(hits)], np.int64)
        found = replace(found, labels=labels[found.labels])
        found = found[found.labels >= 0]
        answered = np.bincount(found.labels, minlength=len(classes))
        present = set(truth.objects.labels.tolist())
        if silent := [
            classes[n] for own, n in wanted.items() if own in present and not answered[n]
        ]:
            self._notes.append(f"it has no detections of {some(silent, 20)}, so AP is 0 there.")
        self._notes += Coverage.of(found, truth).notes
        return found
