"""From a layout's files to samples: repair what is safe, and name what is doubtful."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, compress, repeat
from pathlib import Path
from struct import pack

import numpy as np

from smallobj import boxes
from smallobj.boxes import Bools, Floats, Ints, Size
from smallobj.data import limits
from smallobj.data.images import Header, read_header
from smallobj.data.layout import NUMBERS, UNWRITABLE, Entry, Layout
from smallobj.errors import SmallObjError
from smallobj.files import shown
from smallobj.parallel import ending_workers, forked_map
from smallobj.progress import Progress
from smallobj.structures import PLAIN, Detail, Objects, Sample

_Frames = dict[int, Size]
"""By orientation, the image's sizes that fit its labels: as stored (1), upright, or both."""
_Read = tuple[_Frames, bool, tuple[str, ...], bytes, tuple[Detail, ...], bool, int]
"""Frames, whether the photo has a rotation, and the annotation. A plain tuple travels quickest."""
_WORTH_A_PROCESS = 400
_REPAIRS = ("swapped_corners", "past_the_edge", "objects_without_box")


def where(entry: Entry) -> str:
    return shown(entry.label) + (f" ({entry.part})" if entry.part else "")


def _frames(said: Size | None, header: Header | None) -> _Frames:
    if header is None:
        return {1: said or (0, 0)}
    sizes = {turn: header.size(turn) for turn in (1, header.orientation)}
    if fits := {turn: size for turn, size in sizes.items() if said in (None, size)}:
        return fits
    wanted, real = ("{}x{}".format(*size) for size in (said or (), sizes[1]))
    raise ValueError(
        f"it is for an image of {wanted}, but the image is {real}. "
        "Its boxes may belong to another picture, or to this one before it was resized"
    )


def _read(entry: Entry) -> _Read | str | None:
    """An image's labels, or what is wrong with its files, or `None` for XML of another kind."""
    try:
        header = read_header(entry.image, whole=True) if entry.image else None
        if (own := entry.parse(entry.label, header)) is None:
            return None
        if len(own.names) > limits.OBJECTS_PER_IMAGE:
            raise ValueError(f"over the limit of {limits.OBJECTS_PER_IMAGE:,} objects in an image")
        if UNWRITABLE.search("".join(own.names)) or "" in own.names:
            raise ValueError("a class's name is empty, or has a line break or another control code")
        return (
            _frames(own.size, header),
            header is not None and header.orientation != 1,
            (*map(sys.intern, own.names),),
            pack(f"{len(own.numbers)}d", *own.numbers),
            () if own.details.count(PLAIN) == len(own.details) else (*own.details,),
            own.swapped,
            own.boxless,
        )
    except SmallObjError as error:
        return str(error)
    except OSError as error:
        return f"{shown(Path(error.filename or entry.label))}: {error.strerror}."
    except ValueError as error:
        return f"{where(entry)}: {error}."


@dataclass
class _Table:
    """A dataset's labels by column. `names` and `numbers` go by object, and the rest by image."""

    ids: list[str]
    turns: list[int]
    sizes: list[Size]
    details: list[tuple[Detail, ...]]
    counts: list[int]
    names: list[str]
    numbers: bytearray
    repairs: dict[str, dict[int, int]]
    undecided: dict[int, _Frames]
    """The images whose labels fit both as stored and upright."""
    votes: set[bool]
    """Of the rotated photos that show it, whether they were labelled upright."""


@ending_workers()
def _table(layout: Layout, workers: int | None, progress: Progress) -> _Table:
    table = _Table([], [], [], [], [], [], bytearray(), {kind: {} for kind in _REPAIRS}, {}, set())
    reads = forked_map(_read, [*layout.entries.values()], workers, _WORTH_A_PROCESS)
    tracked = progress.track(reads, "Reading", len(layout.entries))
    for id_, read in zip(layout.entries, tracked, strict=True):
        if read is None:
            layout.findings["other_xml"].append(shown(layout.entries[id_].label))
            continue
        if isinstance(read, str):
            layout.problems.append(read)
            continue
        (frames, rotated, names, numbers, details, swapped, boxless), image = read, len(table.ids)
        turn = min(frames)
        if len(frames) > 1:
            table.undecided[image] = frames
        elif rotated:
            table.votes.add(turn != 1)
        if swapped:
            table.repairs["swapped_corners"][image] = 1
        if boxless:
            table.repairs["objects_without_box"][image] = boxless
        table.ids.append(id_)
        table.turns.append(turn)
        table.sizes.append(frames[turn])
        table.details.append(details)
        table.counts.append(len(names))
        table.names += names
        table.numbers += numbers
    return table


def _turn(table: _Table, upright: bool | None) -> Iterator[tuple[int, str]]:
    """Turn the undecided images as the others show, and yield those that nothing decides."""
    if upright is None and len(table.votes) == 1:
        [upright] = table.votes
    for image, frames in table.undecided.items():
        if upright:
            table.turns[image], table.sizes[image] = max(frames.items())
        elif upright is None and table.counts[image]:
            yield (
                image,
                "its image has an EXIF rotation, and nothing shows whether the boxes were drawn "
                "before or after it. Save the image as it was labelled, without the rotation tag",
            )


def _clip(table: _Table, found: Floats, images: Ints) -> Iterator[tuple[int, str]]:
    """Cut the boxes to their images, and yield the images whose boxes make no sense."""

    def having(which: Bools) -> Sequence[int]:
        return [*dict.fromkeys(images[which].tolist())]

    far = found[:, 2:]
    fractions = ((far > 0) & (far < 1)).all(axis=1)
    for image in having(np.bincount(images, ~fractions)[images] == 0):
        yield image, "its boxes are fractions, where pixels are needed"
    sizes = np.fromiter(chain.from_iterable(table.sizes), np.float64).reshape(-1, 2)
    frames = np.where(sizes > 0, sizes, np.inf)[images]
    past = np.asarray(((found[:, :2] < 0) | (far > frames)).any(axis=1))
    found[past] = found[past].clip(0, np.tile(frames[past], 2))
    table.repairs["past_the_edge"] = dict.fromkeys(having(past), 1)
    for image in having(past & (boxes.area(found) == 0)):
        yield image, "a box lies wholly outside the image"


def read_samples(
    layout: Layout, workers: int | None, progress: Progress
) -> tuple[tuple[str, ...], dict[str, Sample]]:
    """The classes and the sound samples. Problems and repairs are added to the layout."""
    table = _table(layout, workers, progress)
    rows = np.frombuffer(table.numbers, np.float64).reshape(-1, NUMBERS)
    found, (difficult, truncated, crowd) = (
        rows[:, :4].copy(),
        ((c > 0).tobytes() for c in rows[:, 4:].T),
    )
    del rows, table.numbers
    images, bad = np.repeat(np.arange(len(table.ids)), table.counts), dict[int, str]()
    for image, cause in chain(_turn(table, layout.upright), _clip(table, found, images)):
        bad.setdefault(image, cause)

    def place(image: int) -> str:
        return where(layout.entries[table.ids[image]])

    layout.problems += [f"{place(image)}: {bad[image]}." for image in sorted(bad)]
    for kind, counts in table.repairs.items():
        layout.findings[kind] += [
            place(n) for n in counts if n not in bad for _ in range(counts[n])
        ]
    classes = tuple(layout.classes({*compress(table.names, ~np.isin(images, [*bad]))}))
    numbers = {name: label for label, name in enumerate(classes)}
    labels = np.fromiter(map(numbers.get, table.names, repeat(0)), np.int64, len(table.names))
    # Images with the same flags share one array, which cannot be written to.
    samples, end, flags = {}, 0, cache(lambda own: np.frombuffer(own, bool))
    columns = table.ids, table.sizes, table.counts, table.turns, table.details
    for image, (id_, (width, height), count, turn, details) in enumerate(
        zip(*columns, strict=True)
    ):
        own, entry = slice(end, end := end + count), layout.entries[id_]
        if image not in bad:
            objects = Objects(
                found[own],
                labels[own],
                flags(difficult[own]),
                flags(truncated[own]),
                flags(crowd[own]),
            )
            samples[id_] = Sample(
                id_,
                width,
                height,
                objects,
                entry.label,
                entry.image,
                entry.instances,
                turn,
                details,
            )
    return classes, samples
