"""Write a dataset in the format and layout of its source."""

import errno
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from smallobj.data import outlines
from smallobj.data.images import SUFFIXES, Pixels, suffix_for, write_image
from smallobj.errors import SmallObjError
from smallobj.files import shown
from smallobj.structures import Dataset, Labels, Sample

Member = tuple[Sample, str]
"""An original, or with a tag a new image that is named after it."""
Members = Mapping[str, Sequence[Member]]
"""By split."""
Selections = Callable[[Sample], Sequence[Sequence[int]]]
"""For each of several folders, the indices of a sample's objects that go there."""


def _is_linked(file: Path, link: bool) -> bool:
    return link and file.suffix.lower() in SUFFIXES


def bytes_for(files: Iterable[Path], link: bool) -> int:
    """The room that copies of these files take."""
    return sum(file.stat().st_size for file in files if not _is_linked(file, link))


def copy_file(source: Path, target: Path, link: bool) -> None:
    """Copy bytes, without permissions. With `link` an image is shared, but never a label file."""
    if not _is_linked(source, link):
        shutil.copyfile(source, target)
        return
    try:
        target.unlink(missing_ok=True)
        target.hardlink_to(source.resolve())
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise
        raise SmallObjError(
            f"Cannot link {shown(source)} ({error.strerror}). A link needs the same disk, so "
            "choose another --out or leave --link out."
        ) from error


class Mirror(ABC):
    """A folder that repeats a dataset. Several threads may fill it, and then one finishes it."""

    def __init__(self, dataset: Dataset, folder: Path, link: bool = False) -> None:
        self.dataset, self.folder, self._link = dataset, folder, link
        self._folders: dict[Path, Path] = {}

    def path(self, source: Path) -> Path:
        """Where a file of the dataset goes. Its folder is made."""
        parent = source.parent
        if parent not in self._folders:
            target = self.folder / parent.relative_to(self.dataset.root)
            target.mkdir(parents=True, exist_ok=True)
            self._folders[parent] = target
        return self._folders[parent] / source.name

    def copy(self, files: Iterable[Path]) -> None:
        for file in files:
            copy_file(file, self.path(file), self._link)

    def bytes_for(self, files: Iterable[Path]) -> int:
        return bytes_for(files, self._link)

    def files_of(self, sample: Sample) -> list[Path]:
        """The files that are a sample's alone: its photo, masks and label file."""
        photo = [sample.image_file] if sample.image_file else []
        return [sample.label_file, *photo, *self.dataset.companions.get(sample.id, ())]

    @cached_property
    def _keypoints(self) -> dict[int, tuple[int, ...]]:
        return {
            label: detail.keypoints.shape
            for sample in self.dataset.samples.values()
            for label, detail in zip(sample.objects.labels.tolist(), sample.details, strict=False)
            if detail.keypoints is not None
        }

    def _completed(self, labels: Labels) -> Labels:
        """Give every object the polygon and the keypoints that a trainer will look for."""
        if not (self.dataset.has_outlines or self._keypoints):
            return labels
        details, objects = [], labels.objects
        for box, label, own in zip(objects.boxes, objects.labels, labels.details, strict=True):
            if self.dataset.has_outlines and not (own.outline or own.rle):
                own = replace(own, outline=outlines.rectangle(box))
            if own.keypoints is None and label in self._keypoints:
                own = replace(own, keypoints=np.zeros(self._keypoints[label]))
            details.append(own)
        return labels._replace(details=details)

    def add(
        self, new: Member, pixels: Pixels, added: Labels, alone: bool, lossless: bool = False
    ) -> Path:
        """Write a new image beside its host, with the added labels `alone` or after the host's."""
        host, tag = new
        name = host.photo.stem + tag + suffix_for(pixels, host.photo.suffix)
        write_image(image := self.path(host.photo).with_name(name), pixels, lossless)
        self._label(new, image, pixels.shape, self._completed(added), alone)
        return image

    def _is_as_listed(self, name: str, members: Sequence[Member]) -> bool:
        listed = self.dataset.splits.get(name, ())
        return {(s.id, tag) for s, tag in members} == {(id_, "") for id_ in listed}

    @abstractmethod
    def _label(
        self, new: Member, image: Path, shape: Sequence[int], added: Labels, alone: bool
    ) -> None: ...

    @abstractmethod
    def finish(self, splits: Members, made: bool) -> None:
        """Write what says which image is in which split. The first is for training.

        `made` splits are not the source's.
        """

    @abstractmethod
    def write_parts(self, names: Sequence[str], samples: Iterable[Sample], of: Selections) -> None:
        """Write the labels alone into each of these subfolders, with some of the objects."""
