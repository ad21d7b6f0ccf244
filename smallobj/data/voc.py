"""Read a Pascal VOC dataset: repair what is safe, report it, and refuse what is doubtful."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smallobj import boxes
from smallobj.data.images import Header, read_header
from smallobj.data.voc_layout import Entry, find_layout
from smallobj.data.voc_xml import Annotation, read_annotation
from smallobj.errors import BadFilesError, SmallObjError, counted, existing_folder, some
from smallobj.files import shown
from smallobj.progress import SILENT, Progress
from smallobj.structures import Dataset, Objects, Sample


@dataclass(slots=True)
class _Read:
    entry: Entry
    annotation: Annotation
    header: Header | None

    def orientations(self) -> set[int]:
        """Of the stored frame (1) and the upright one, those that fit the label file's size."""
        if self.header is None:
            return {1}
        return {
            orientation
            for orientation in (1, self.header.orientation)
            if self.annotation.size in (None, self.size(orientation))
        }

    def size(self, orientation: int) -> tuple[int, int]:
        if self.header is None:
            return self.annotation.size or (0, 0)
        return self.header.size(orientation)


def _labelled_upright(reads: list[_Read]) -> bool | None:
    """Whether the labelling tool applied EXIF rotation, if the files that show it all agree."""
    turned = (r.orientations() for r in reads if r.header and r.header.orientation != 1)
    votes = {fits != {1} for fits in turned if len(fits) == 1}
    return votes.pop() if len(votes) == 1 else None


def _orientation(read: _Read, upright: bool | None) -> int:
    fits = read.orientations()
    if len(fits) == 1:
        return fits.pop()
    if not fits:
        said, real = ("{}x{}".format(*size) for size in (read.annotation.size or (), read.size(1)))
        raise SmallObjError(
            f"{shown(read.entry.label)}: it is for an image of {said}, but the image is {real}. "
            "Its boxes may belong to another picture, or to this one before it was resized."
        )
    if upright is None and read.annotation.rows:
        raise SmallObjError(
            f"{shown(read.entry.label)}: its image has an EXIF rotation, and nothing shows whether "
            "the boxes were drawn before or after it. Save the image as it was labelled, "
            "without the rotation tag."
        )
    return max(fits) if upright else 1


def _sample(
    id_: str, read: _Read, orientation: int, labels: dict[str, int], repairs: dict[str, list[Path]]
) -> Sample:
    entry, annotation = read.entry, read.annotation
    width, height = read.size(orientation)
    right, bottom = width or np.inf, height or np.inf
    rows = np.array(annotation.rows, np.float64).reshape(-1, 6)
    corners, clipped = rows[:, :4], False
    if any(r[0] < 0 or r[1] < 0 or r[2] > right or r[3] > bottom for r in annotation.rows):
        corners, clipped = boxes.clip(corners, right, bottom), True
        if not boxes.area(corners).all():
            raise SmallObjError(f"{shown(entry.label)}: a box lies wholly outside the image.")
    if annotation.rows and all(0 < r[2] < 1 and 0 < r[3] < 1 for r in annotation.rows):
        raise SmallObjError(f"{shown(entry.label)}: its boxes are fractions; VOC needs pixels.")
    for repair, needed in (
        ("Put swapped corners in order", annotation.swapped),
        ("Cut boxes to the edge of the image", clipped),
        ("Left out objects without a box", annotation.boxless),
    ):
        if needed:
            repairs[repair].append(entry.label)
    names = np.array([labels[name] for name in annotation.names], np.int64)
    return Sample(
        id=id_,
        width=width,
        height=height,
        objects=Objects(corners, names, rows[:, 4] > 0, rows[:, 5] > 0),
        label_file=entry.label,
        image_file=entry.image,
        mask_file=entry.instances,
        orientation=orientation,
    )


def read_dataset(root: str | Path, progress: Progress = SILENT) -> Dataset:
    """Read the labels, splits and image headers under a folder. It needs no photos."""
    root = existing_folder(Path(root)).resolve()
    layout = find_layout(root)
    problems, reads = layout.problems, dict[str, _Read]()
    repairs: dict[str, list[Path]] = defaultdict(list)
    for id_, entry in progress.track(layout.entries.items(), "Reading", len(layout.entries)):
        try:
            if annotation := read_annotation(entry.label):
                header = read_header(entry.image) if entry.image else None
                reads[id_] = _Read(entry, annotation, header)
            else:
                repairs["Passed over XML that is not a VOC <annotation>"].append(entry.label)
        except SmallObjError as error:
            problems.append(str(error))

    classes = tuple(sorted({name for read in reads.values() for name in read.annotation.names}))
    labels = {name: label for label, name in enumerate(classes)}
    upright = _labelled_upright(list(reads.values()))
    samples = {}
    for id_, read in reads.items():
        try:
            samples[id_] = _sample(id_, read, _orientation(read, upright), labels, repairs)
        except SmallObjError as error:
            problems.append(str(error))
    if problems:
        raise BadFilesError(problems)
    if not samples:
        raise SmallObjError(f"{shown(root)} holds no Pascal VOC labels (.xml files).")

    splits = {
        name: tuple(id_ for id_ in dict.fromkeys(ids) if id_ in samples)
        for name, ids in layout.splits.items()
    }
    notes = [
        f"{repair} in {counted(len(files), 'file')}: {some(f.relative_to(root) for f in files)}."
        for repair, files in repairs.items()
    ]
    masks = {id_: read.entry.masks for id_, read in reads.items() if read.entry.masks}
    return Dataset(
        root, classes, samples, splits, tuple(layout.lists), masks, (*layout.notes, *notes)
    )
