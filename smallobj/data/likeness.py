"""Photos that show the same: saved again, resized, or neighbouring frames of a video."""

import os
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import cv2
import numpy as np

from smallobj.boxes import Ints
from smallobj.data.images import PHOTOS_WORTH_A_PROCESS, Pixels
from smallobj.files import file_digest
from smallobj.parallel import ending_workers, forked_map
from smallobj.progress import Progress
from smallobj.structures import Sample

ALIKE = 0.85
"""The least correlation of two thumbnails, once their slow changes of light are taken out."""
_SIDE = 16
_FLAT = 0.3
"""A thumbnail that varies by fewer grey levels than this is like no other."""
_HELD, _AT_ONCE = 8192, 1024
"""So many thumbnails are compared with so many others at a time."""
_DIRECTIONS = 47
_ROUNDING = 0.002


def joined[T: Hashable](groups: Iterable[Iterable[T]]) -> list[list[T]]:
    """The groups, with those that share a member made one."""
    leaders: dict[T, T] = {}

    def leader(member: T) -> T:
        while (next_ := leaders.setdefault(member, member)) != member:
            leaders[member], member = leaders[next_], next_
        return member

    for first, *others in map(list, groups):
        head = leader(first)
        for other in others:
            leaders[leader(other)] = head
    members = defaultdict(list)
    for member in leaders:
        members[leader(member)].append(member)
    return [*members.values()]


def _middle(photo: Path) -> int:
    with photo.open("rb", buffering=0) as file:
        file.seek(file.seek(0, os.SEEK_END) // 2)
        return zlib.crc32(file.read(1024))


def identical_photos(samples: Iterable[Sample]) -> list[list[Sample]]:
    """The groups of samples whose image files have the same bytes. Few are read whole."""
    groups = [[sample for sample in samples if sample.image_file]]
    for mark in (os.path.getsize, _middle, file_digest):
        finer = defaultdict(list)
        for number, group in enumerate(groups):
            for sample in group:
                finer[number, mark(sample.photo)].append(sample)
        groups = [group for group in finer.values() if len(group) > 1]
    return groups


def variants(samples: Iterable[Sample]) -> list[list[Sample]]:
    """The groups that Roboflow made of one photo each: `NAME.rf.HASH`."""
    groups = defaultdict[str, list[Sample]](list)
    for sample in samples:
        name, found, _ = sample.id.rpartition("/")[2].partition(".rf.")
        if found:
            groups[name].append(sample)
    return [group for group in groups.values() if len(group) > 1]


def thumbnail(sample: Sample) -> Pixels | None:
    """A photo's pattern as a row of length 1, or of zeros if it has none. `None` if damaged."""
    reduced = min(sample.width, sample.height) >= 16 * _SIDE
    flags = (cv2.IMREAD_REDUCED_GRAYSCALE_8 if reduced else 0) | cv2.IMREAD_ANYDEPTH
    if (grey := cv2.imdecode(np.fromfile(sample.photo, np.uint8), flags)) is None:
        return None
    small: Pixels = cv2.resize(
        grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA
    )
    small -= cv2.GaussianBlur(small, (0, 0), 2)
    # Frames, black bars and horizons are whole rows or columns, which unrelated photos share.
    small -= small.mean(axis=0)
    row: Pixels = (small - small.mean(axis=1, keepdims=True)).ravel()
    return row / np.linalg.norm(row) if row.std() > _FLAT else row * 0


class Thumbnails:
    """Of the samples that have a photo. Comparing them takes a time that grows as their square."""

    @ending_workers()
    def __init__(self, samples: Iterable[Sample], workers: int | None, progress: Progress) -> None:
        own = [sample for sample in samples if sample.image_file]
        self.damaged: list[Sample] = []
        self._places = {sample: place for place, sample in enumerate(own)}
        self._rows = np.zeros((len(own), _SIDE**2), np.float16)
        made = forked_map(thumbnail, own, workers, 4 * PHOTOS_WORTH_A_PROCESS, threads=True)
        for place, row in enumerate(progress.track(made, "Comparing photos", len(own))):
            if row is None:
                self.damaged.append(own[place])
            else:
                self._rows[place] = row
        some = self._rows[:: len(own) // _HELD + 1].astype(np.float32)
        self._directions = np.linalg.eigh(some.T @ some).eigenvectors[:, -_DIRECTIONS:].copy()

    def _outlines(self, rows: Pixels) -> Pixels:
        """Short rows whose products are never lower than those of the whole ones.

        They are the parts along the main directions, and the length of the rest.
        """
        main = rows @ self._directions
        rest = np.vecdot(rows, rows) - np.vecdot(main, main)
        return np.column_stack([main, np.sqrt(rest.clip(0))])

    def _blocks(self, samples: Sequence[Sample], size: int) -> Iterator[tuple[Ints, Pixels]]:
        places = (self._places[sample] for sample in samples if sample in self._places)
        for own in map(np.array, batched(places, size)):
            yield own, self._rows[own].astype(np.float32)

    def _near(
        self, ones: Sequence[Sample], others: Sequence[Sample] | None
    ) -> Iterator[tuple[int, Ints, Pixels]]:
        """A place, some that are like it, and how much. Without `others`, each pair comes once."""
        for number, (firsts, rows) in enumerate(self._blocks(ones, _HELD)):
            rest, outlines = (
                ones[number * _HELD :] if others is None else others,
                self._outlines(rows),
            )
            for seconds, columns in self._blocks(rest, _AT_ONCE):
                part = len(rows) if others is not None else firsts.searchsorted(seconds[-1])
                most = (self._outlines(columns) @ outlines[:part].T).max(axis=0)
                maybe = np.flatnonzero(most >= ALIKE - _ROUNDING)
                block = rows[maybe] @ columns.T
                if others is None and seconds[0] <= firsts[-1]:
                    block[firsts[maybe, None] >= seconds] = 0
                for row in np.flatnonzero(block.max(axis=1) >= ALIKE):
                    alike = block[row] >= ALIKE
                    yield firsts[maybe[row]], seconds[alike], block[row, alike]

    def lookalikes(self, ones: Sequence[Sample], others: Sequence[Sample]) -> dict[Sample, Sample]:
        """For those of the first that are like one of the others, the most alike."""
        samples, best = [*self._places], dict[int, tuple[float, int]]()
        for place, places, fits in self._near(ones, others):
            if fits.max() > best.get(place, (0,))[0]:
                best[place] = fits.max(), places[fits.argmax()]
        return {samples[place]: samples[best[place][1]] for place in sorted(best)}

    def groups(self) -> list[list[Sample]]:
        """Photos that a chain of likeness joins."""
        samples, leaders = [*self._places], np.arange(len(self._places))
        members: dict[int, list[int]] = {}
        for place, places, _ in self._near(samples, None):
            if (leaders[places] != leaders[place]).any():
                met = {int(leaders[place]), *leaders[places].tolist()}
                largest, *others = sorted((members.pop(n, [n]) for n in met), key=len, reverse=True)
                for own in others:
                    leaders[own] = largest[0]
                    largest += own
                members[largest[0]] = largest
        return [[samples[place] for place in own] for own in sorted(map(sorted, members.values()))]
