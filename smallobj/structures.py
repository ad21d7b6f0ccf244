"""Labels in memory. Pixels stay on disk until they are asked for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from smallobj.boxes import Bools, Floats, Ints
from smallobj.errors import unknown


class Columns:
    """Arrays with one row per thing. One index filters them all."""

    __slots__: tuple[str, ...] = ()

    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, name) for name in self.__slots__]

    def __len__(self) -> int:
        return len(getattr(self, self.__slots__[0]))

    def __getitem__(self, index: Bools | Ints) -> Self:
        rows = np.flatnonzero(index) if index.dtype == bool else index
        return type(self)(*(column.take(rows, axis=0) for column in self._columns()))

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """All the rows of one or more parts."""
        columns = zip(*(part._columns() for part in parts), strict=True)
        return cls(*(np.concatenate(column) for column in columns))


@dataclass(frozen=True, slots=True, eq=False)
class Objects(Columns):
    """Labelled objects: `(n, 4)` boxes, and labels that index the dataset's classes."""

    boxes: Floats
    labels: Ints
    difficult: Bools
    truncated: Bools

    @classmethod
    def plain(cls, boxes: Sequence[Sequence[float]] | Floats, labels: Sequence[int]) -> Self:
        """Objects that are neither difficult nor truncated."""
        no = np.zeros(len(labels), dtype=bool)
        return cls(np.array(boxes, np.float64).reshape(-1, 4), np.array(labels, np.int64), no, no)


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

    @property
    def photo(self) -> Path:
        """The image file, for code that was only given samples that have one."""
        if self.image_file is None:
            raise ValueError(f"{self.id} has no image")
        return self.image_file


def all_objects(samples: Sequence[Sample]) -> tuple[Objects, Ints]:
    """Every object of the samples, and the index of the sample that each is in."""
    objects = Objects.join([Objects.plain([], []), *(sample.objects for sample in samples)])
    return objects, np.repeat(np.arange(len(samples)), [len(s.objects) for s in samples])


def at_edge(boxes: Floats, samples: Sequence[Sample], images: Ints) -> Bools:
    """Which boxes touch an edge of their image. `images` says which of the samples that is."""
    frames = np.array([(0, 0, sample.width, sample.height) for sample in samples])
    return np.asarray((abs(boxes - frames[images]) < 1).any(axis=1))


@dataclass(frozen=True, slots=True)
class IdList:
    """A file that lists images: a split, or a list for one class or task."""

    file: Path
    lines: Mapping[str, tuple[str, str]]
    """Each id's line, cut at the end of the image's name."""
    split: str | None
    unlabelled: tuple[Path, ...] = ()
    """The photos that it lists, but that have no label file."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """A dataset as read. All its files lie under `root`."""

    root: Path
    classes: tuple[str, ...]
    samples: Mapping[str, Sample]
    splits: Mapping[str, tuple[str, ...]]
    lists: tuple[IdList, ...] = ()
    companions: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """Per id, the files besides photo and labels that a copy takes along: its masks."""
    notes: tuple[str, ...] = ()

    def label_of(self, name: str) -> int:
        """A class's index, or an error with the near matches."""
        if name not in self.classes:
            raise unknown("class", name, self.classes)
        return self.classes.index(name)

    def named(self, names: Sequence[str] | None) -> list[str]:
        """The named classes, or all, in the dataset's order."""
        return [self.classes[label] for label in self.labels_of(names)]

    def labels_of(self, names: Sequence[str] | None) -> list[int]:
        """The sorted indices of the named classes, or of all."""
        return sorted({self.label_of(name) for name in names or self.classes})
