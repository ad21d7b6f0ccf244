"""Labels in memory. Pixels stay on disk until they are asked for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from smallobj.boxes import Bools, Floats, Ints
from smallobj.errors import counted, some, unknown


class Columns:
    """Arrays with one row per thing. One index filters them all."""

    __slots__: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(getattr(self, self.__slots__[0]))

    def __getitem__(self, index: Bools | Ints) -> Self:
        rows = np.flatnonzero(index) if index.dtype == bool else index
        return type(self)(*[getattr(self, name).take(rows, axis=0) for name in self.__slots__])

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """All the rows of one or more parts."""
        every = [*parts]
        return cls(*(np.concatenate([*map(attrgetter(name), every)]) for name in cls.__slots__))


@dataclass(frozen=True, slots=True, eq=False)
class Objects(Columns):
    """Labelled objects: `(n, 4)` boxes, and labels that index the dataset's classes."""

    boxes: Floats
    labels: Ints
    difficult: Bools
    truncated: Bools
    crowd: Bools
    """A region of many objects, or one to ignore. It is difficult too, and never to be found."""

    @classmethod
    def plain(cls, boxes: Sequence[Sequence[float]] | Floats, labels: Sequence[int]) -> Self:
        """Objects that are neither difficult nor truncated."""
        no = np.zeros(len(labels), dtype=bool)
        corners = np.array(boxes, np.float64).reshape(-1, 4)
        return cls(corners, np.array(labels, np.int64), no, no, no)

    def as_lists(self, classes: Sequence[str]) -> list[list[object]]:
        """Every column as plain data, with the classes by name."""
        flags = self.difficult, self.truncated, self.crowd
        names: list[object] = [classes[label] for label in self.labels.tolist()]
        return [self.boxes.tolist(), names, *(own.tolist() for own in flags)]


@dataclass(frozen=True, slots=True, eq=False)
class Detail:
    """What a label file says of an object besides its class, box and flags."""

    outline: tuple[Floats, ...] = ()
    """Polygons, each of `(k, 2)` points."""
    rle: Mapping[str, Any] | None = None
    """COCO's run-length mask, in place of polygons."""
    keypoints: Floats | None = None
    """`(k, 2)` points, or `(k, 3)` with their visibility."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """COCO's other keys."""


PLAIN = Detail()


class Labels(NamedTuple):
    """Objects to write, each with its detail."""

    objects: Objects
    details: Sequence[Detail]
    rows: Sequence[int] | None = None
    """Each one's index in its host, where the image is a window of that."""

    @classmethod
    def plain(cls, objects: Objects) -> Self:
        return cls(objects, [PLAIN] * len(objects))

    @classmethod
    def join(cls, *parts: "Labels") -> Self:
        objects = Objects.join(part.objects for part in parts)
        return cls(objects, [detail for part in parts for detail in part.details])

    def at(self, rows: Sequence[int]) -> "Labels":
        return Labels(self.objects[np.array(rows, np.int64)], [self.details[n] for n in rows])


@dataclass(frozen=True, slots=True, eq=False)
class Detections(Columns):
    """A detector's answers. `images` indexes the samples that it looked at."""

    boxes: Floats
    labels: Ints
    scores: Floats
    images: Ints


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One labelled image."""

    id: str
    width: int
    """In the frame of the labels. Zero where neither a photo nor the label file gives it."""
    height: int
    objects: Objects
    label_file: Path
    image_file: Path | None = None
    mask_file: Path | None = None
    orientation: int = 1
    """The EXIF orientation that takes the stored pixels to the frame of the labels."""
    details: tuple[Detail, ...] = ()
    """One for each object, or none if all are plain."""

    @property
    def labels(self) -> Labels:
        return Labels(self.objects, self.details) if self.details else Labels.plain(self.objects)

    @property
    def is_bare(self) -> bool:
        """Whether it is a photo from outside any dataset."""
        return self.label_file == self.image_file

    @property
    def photo(self) -> Path:
        """The image file, for code that was only given samples that have one."""
        if self.image_file is None:
            raise ValueError(f"{self.id} has no image")
        return self.image_file


def all_objects(samples: Sequence[Sample]) -> tuple[Objects, Ints]:
    """Every object of the samples, and the index of the sample that each is in."""
    objects = Objects.join([Objects.plain([], []), *(sample.objects for sample in samples)])
    return objects, np.repeat(np.arange(len(samples)), [len(s.objects.labels) for s in samples])


def at_edge(boxes: Floats, samples: Sequence[Sample], images: Ints) -> Bools:
    """Which boxes touch an edge of their image. `images` says which of the samples that is."""
    frames = np.array([(0, 0, sample.width, sample.height) for sample in samples])
    return np.asarray((abs(boxes - frames[images]) < 1).any(axis=1))


@dataclass(frozen=True, slots=True)
class IdList:
    """A file or folder that lists images: a split, or a list for one class or task."""

    file: Path
    lines: Mapping[str, tuple[str, str]]
    """Each id's line, cut at the end of the image's name. In COCO, its file_name's folder."""
    split: str | None
    unlabelled: tuple[Path, ...] = ()
    """The photos that it lists, but that have no label file."""
    places: Mapping[str, int] = field(default_factory=dict)
    """In COCO, each id's index in `images`."""
    whole: bool = True
    """Otherwise it also lists images that were skipped."""


FINDINGS = {
    "bad_files": ("Skipped {} that cannot be read", "file"),
    "swapped_corners": ("Put swapped corners in order in {}", "image"),
    "past_the_edge": ("Cut boxes to the edge of the image in {}", "image"),
    "objects_without_box": ("Left out {} without a box", "object"),
    "objects_without_image": ("Left out {} with the id of no image", "object"),
    "images_without_labels": ("Left out {} without labels", "image"),
    "images_in_no_split": ("Left out {} that the data.yaml does not list", "image"),
    "backgrounds": ("Took {} without a label file for background, as YOLO does", "image"),
    "labels_without_image": ("Where pixels are needed, left out {} without a photo", "label file"),
    "labels_without_size": ("Left out {} without a photo", "label file"),
    "unmatched_lines": ("Left out {} that no single label file matches", "listed line"),
    "missing_splits": ("Found nothing at {} in the data.yaml", "path"),
    "splits_as_train": ("Passed over {} that is the same as train", "split"),
    "no_names": ("Called the classes by their numbers, since nothing names them in {}", "folder"),
    "repeated_names": ("Added the number to {} with the name of another", "class"),
    "other_xml": ("Passed over XML that is not a VOC <annotation> in {}", "file"),
    "other_tasks": ("Passed over {} for other tasks, which no copy has", "file"),
    "other_formats": ("Passed over the labels in {}", "other format"),
}
"""What reading can report: for each kind, its words and what it counts."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """A dataset as read. All its files lie under `root`."""

    root: Path
    classes: tuple[str, ...]
    samples: Mapping[str, Sample]
    splits: Mapping[str, tuple[str, ...]]
    format: str = "voc"
    lists: tuple[IdList, ...] = ()
    settings: tuple[Path, ...] = ()
    """YOLO's data.yaml and files of class names."""
    companions: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """Per id, the files besides photo and labels that a copy takes along: its masks."""
    findings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For the kinds of `FINDINGS` that it has, every case."""

    @property
    def notes(self) -> tuple[str, ...]:
        """The findings in words. Skipped files are all named, and of the others the first few."""
        notes = []
        for kind, items in self.findings.items():
            words, noun = FINDINGS[kind]
            listed = "\n  ".join(("", *items)) if kind == "bad_files" else None
            listed = listed or f" {some(dict.fromkeys(items))}."
            notes.append(f"{words.format(counted(len(items), noun))}:{listed}")
        return tuple(notes)

    @cached_property
    def has_outlines(self) -> bool:
        """Whether any object but a crowd has a polygon or a mask."""
        return any(
            (detail.outline or detail.rle) and not crowd
            for sample in self.samples.values()
            if sample.details
            for detail, crowd in zip(sample.details, sample.objects.crowd, strict=False)
        )

    @cached_property
    def _labels(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes)}

    def label_of(self, name: str) -> int:
        """A class's index, or an error with the near matches."""
        if name not in self._labels:
            raise unknown("class", name, self.classes)
        return self._labels[name]

    def named(self, names: Sequence[str] | None) -> list[str]:
        """The named classes, or all, in the dataset's order."""
        return [self.classes[label] for label in self.labels_of(names)]

    def chosen(self, names: Sequence[str] | None) -> Bools:
        """For each label, whether it is among the named classes. No names choose all."""
        return np.isin(np.arange(len(self.classes)), self.labels_of(names))

    def labels_of(self, names: Sequence[str] | None) -> list[int]:
        """The sorted indices of the named classes, or of all."""
        return sorted({self.label_of(name) for name in names or self.classes})
