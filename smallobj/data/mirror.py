"""Write a dataset in the format and layout of its source."""

import errno
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from smallobj.data import outlines
from smallobj.data.images import SUFFIXES, Pixels, suffix_for, write_image
from smallobj.errors import SmallObjError
from smallobj.files import shown
from smallobj.parallel import forked_map
from smallobj.progress import Progress
from smallobj.structures import Dataset, Labels, Sample

FILES_WORTH_A_PROCESS = 256
"""So many images' labels, or copies of their files, are worth a process."""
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
    """A folder that repeats a dataset. Workers `copy` and `add` files, and then one must `finish`.

    Workers may be processes, so only what they write to files lasts.
    """

    def __init__(self, dataset: Dataset, folder: Path, link: bool = False) -> None:
        self.dataset, self.folder, self._link = dataset, folder, link
        self._folders: dict[str, Path] = {}
        self._outlined = dataset.has_outlines
        self._keypoints = {
            label: detail.keypoints.shape
            for sample in dataset.samples.values()
            if sample.details
            for label, detail in zip(sample.objects.labels.tolist(), sample.details, strict=True)
            if detail.keypoints is not None
        }

    def path(self, source: Path) -> Path:
        """Where a file of the dataset goes. Its folder is made."""
        parent, _, name = str(source).rpartition(os.sep)
        if parent not in self._folders:
            target = self.folder / source.parent.relative_to(self.dataset.root)
            target.mkdir(parents=True, exist_ok=True)
            self._folders[parent] = target
        return self._folders[parent] / name

    def copy(self, files: Iterable[Path]) -> None:
        for file in files:
            copy_file(file, self.path(file), self._link)

    def bytes_of(self, sample: Sample) -> int:
        """The room that a sample's own files take here."""
        return bytes_for(self.files_of(sample), self._link)

    def files_of(self, sample: Sample) -> list[Path]:
        """The files that are a sample's alone: its photo, masks and label file."""
        photo = [sample.image_file] if sample.image_file else []
        return [sample.label_file, *photo, *self.dataset.companions.get(sample.id, ())]

    def _completed(self, labels: Labels) -> Labels:
        """Give every object the polygon and the keypoints that a trainer will look for."""
        if not (self._outlined or self._keypoints):
            return labels
        details, objects = [], labels.objects
        for box, label, own in zip(objects.boxes, objects.labels, labels.details, strict=True):
            if self._outlined and not (own.outline or own.rle):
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
        return not any(tag for _, tag in members) and {s.id for s, _ in members} == {*listed}

    def _write_each(
        self, write: Callable[[Sample], None], workers: int | None, progress: Progress
    ) -> None:
        samples = [*self.dataset.samples.values()]
        progress.drain(
            forked_map(write, samples, workers, FILES_WORTH_A_PROCESS), "Writing", len(samples)
        )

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
    def write_parts(
        self, names: Sequence[str], of: Selections, workers: int | None, progress: Progress
    ) -> None:
        """Write the labels alone into each of these subfolders, with some of the objects."""
