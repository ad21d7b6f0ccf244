"""Photos that show the same: saved again, resized, or neighbouring frames of a video."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import cv2
import numpy as np

from smallobj.data.images import Pixels
from smallobj.files import file_digest
from smallobj.parallel import ordered_map
from smallobj.progress import Progress
from smallobj.structures import Sample

T = TypeVar("T", bound=Hashable)
ALIKE = 0.85
"""The least correlation of two thumbnails, once their slow changes of light are taken out."""
_SIDE = 16
_FLAT = 0.3
"""A thumbnail that varies by fewer grey levels than this is like no other."""
_BLOCK = 1 << 24


def joined(groups: Iterable[Iterable[T]]) -> list[list[T]]:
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


def identical_photos(samples: Iterable[Sample]) -> list[list[Sample]]:
    """The groups of samples whose image files have the same bytes."""
    by_size: dict[int, list[Sample]] = defaultdict(list)
    for sample in samples:
        if sample.image_file:
            by_size[sample.image_file.stat().st_size].append(sample)
    by_content: dict[str, list[Sample]] = defaultdict(list)
    for group in by_size.values():
        for sample in group if len(group) > 1 else ():
            by_content[file_digest(sample.photo)].append(sample)
    return [group for group in by_content.values() if len(group) > 1]


def variants(samples: Iterable[Sample]) -> list[list[Sample]]:
    """The groups that Roboflow made of one photo each: `NAME.rf.HASH`."""
    groups = defaultdict[str, list[Sample]](list)
    for sample in samples:
        name, found, _ = sample.id.rpartition("/")[2].partition(".rf.")
        groups[name] += [sample] * bool(found)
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


def thumbnails(
    samples: Iterable[Sample], workers: int | None, progress: Progress
) -> dict[Sample, Pixels | None]:
    """Of the samples that have a photo."""
    own = [sample for sample in samples if sample.image_file]
    made = progress.track(ordered_map(thumbnail, own, workers), "Comparing photos", len(own))
    return dict(zip(own, made, strict=True))


def _blocks(ones: Sequence[Pixels], others: Sequence[Pixels]) -> Iterator[tuple[int, Pixels]]:
    """Correlations, for a few rows at a time."""
    rows, columns = np.array(ones), np.array(others).T
    step = max(_BLOCK // max(len(others), 1), 1)
    for start in range(0, len(rows) if others else 0, step):
        yield start, rows[start : start + step] @ columns


def lookalikes(
    ones: Sequence[Sample], others: Sequence[Sample], rows: dict[Sample, Pixels | None]
) -> dict[Sample, Sample]:
    """For those of the first that are like one of the others, the most alike."""
    known = [{s: row for s in own if (row := rows.get(s)) is not None} for own in (ones, others)]
    firsts, seconds, found = [*known[0]], [*known[1]], {}
    for start, block in _blocks([*known[0].values()], [*known[1].values()]):
        for place in np.flatnonzero(block.max(axis=1) >= ALIKE).tolist():
            found[firsts[start + place]] = seconds[block[place].argmax()]
    return found


def alike_groups(rows: dict[Sample, Pixels | None]) -> list[list[Sample]]:
    """Photos that a chain of likeness joins."""
    known = {sample: row for sample, row in rows.items() if row is not None}
    samples, groups = [*known], np.arange(len(known))
    for _, block in _blocks([*known.values()], [*known.values()]):
        near = block >= ALIKE
        for row in near[near.sum(axis=1) > 1]:
            if len(own := np.unique(groups[row])) > 1:
                groups[np.isin(groups, own)] = own[0]
    members = defaultdict(list)
    for sample, group in zip(samples, groups.tolist(), strict=True):
        members[group].append(sample)
    return [own for own in members.values() if len(own) > 1]
