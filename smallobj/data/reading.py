"""Read a dataset in any format: repair what is safe, report it, and refuse what is doubtful."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from smallobj import boxes
from smallobj.data import limits, outlines
from smallobj.data.detection import TITLES, recognise
from smallobj.data.images import Header, read_header
from smallobj.data.inventory import Inventory
from smallobj.data.layout import UNWRITABLE, Annotation, Entry, Layout
from smallobj.errors import BadFilesError, SmallObjError, existing
from smallobj.files import shown
from smallobj.progress import SILENT, Progress
from smallobj.structures import PLAIN, Dataset, IdList, Objects, Sample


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


def _where(entry: Entry) -> str:
    return shown(entry.label) + (f" ({entry.part})" if entry.part else "")


def _problem(entry: Entry, error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{shown(Path(error.filename or entry.label))}: {error.strerror}."
    return str(error) if isinstance(error, SmallObjError) else f"{_where(entry)}: {error}."


def _labelled_upright(reads: Iterable[_Read]) -> bool | None:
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
        raise ValueError(
            f"it is for an image of {said}, but the image is {real}. "
            "Its boxes may belong to another picture, or to this one before it was resized"
        )
    if upright is None and read.annotation.rows:
        raise ValueError(
            "its image has an EXIF rotation, and nothing shows whether the boxes were drawn "
            "before or after it. Save the image as it was labelled, without the rotation tag"
        )
    return max(fits) if upright else 1


def _checked(read: _Read, orientation: int, layout: Layout) -> np.ndarray:
    """The annotation's rows, cut to the image."""
    annotation, (width, height) = read.annotation, read.size(orientation)
    right, bottom = width or np.inf, height or np.inf
    if len(annotation.rows) > limits.OBJECTS_PER_IMAGE:
        raise ValueError(f"over the limit of {limits.OBJECTS_PER_IMAGE:,} objects in an image")
    if UNWRITABLE.search("".join(annotation.names)) or "" in annotation.names:
        raise ValueError("a class's name is empty, or has a line break or another control code")
    if annotation.rows and all(0 < r[2] < 1 and 0 < r[3] < 1 for r in annotation.rows):
        raise ValueError("its boxes are fractions, where pixels are needed")
    rows = np.array(annotation.rows, np.float64).reshape(-1, 7)
    clipped = any(r[0] < 0 or r[1] < 0 or r[2] > right or r[3] > bottom for r in annotation.rows)
    if clipped:
        rows[:, :4] = boxes.clip(rows[:, :4], right, bottom)
        if not boxes.area(rows).all():
            raise ValueError("a box lies wholly outside the image")
    for kind, count in (
        ("swapped_corners", annotation.swapped),
        ("past_the_edge", clipped),
        ("objects_without_box", annotation.boxless),
    ):
        if count:
            layout.findings[kind] += [_where(read.entry)] * count
    return rows


def _sample(id_: str, read: _Read, turn: int, rows: np.ndarray, labels: dict[str, int]) -> Sample:
    entry, annotation = read.entry, read.annotation
    names = np.array([labels[name] for name in annotation.names], np.int64)
    objects = Objects(rows[:, :4], names, *(rows[:, 4:] > 0).T)
    plain = all(detail is PLAIN for detail in annotation.details)
    details = () if plain else (*annotation.details,)
    width, height = read.size(turn)
    return Sample(
        id_, width, height, objects, entry.label, entry.image, entry.instances, turn, details
    )


def _reads(layout: Layout, progress: Progress) -> dict[str, _Read]:
    reads = {}
    for id_, entry in progress.track(layout.entries.items(), "Reading", len(layout.entries)):
        try:
            header = read_header(entry.image, whole=True) if entry.image else None
            if annotation := entry.parse(entry.label, header):
                reads[id_] = _Read(entry, annotation, header)
            else:
                layout.findings["other_xml"].append(shown(entry.label))
        except (SmallObjError, ValueError, OSError) as error:
            layout.problems.append(_problem(entry, error))
    return reads


def _refuse_oriented(samples: Iterable[Sample]) -> None:
    """YOLO's oriented boxes are rows of four corners, just as a polygon of four is."""
    turned = None
    for sample in samples:
        rings = [ring for detail in sample.details for ring in detail.outline if len(ring) == 4]
        if len(rings) < len(sample.objects):
            return
        turned = turned or (sample if any(map(outlines.is_turned_rectangle, rings)) else None)
    if turned:
        raise SmallObjError(
            f"{shown(turned.label_file)}: the dataset has oriented boxes (OBB), which smallobj "
            "cannot read."
        )


def _narrowed(id_list: IdList, samples: dict[str, Sample]) -> IdList:
    lines = {id_: line for id_, line in id_list.lines.items() if id_ in samples}
    return replace(id_list, lines=lines, whole=len(lines) == len(id_list.lines))


def root_of(path: str | Path) -> Path:
    """A dataset's folder, for that folder or for its data.yaml or COCO file."""
    if (given := existing(Path(path))).is_dir():
        return given.resolve()
    if given.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise SmallObjError(f"{given} is a file, but a folder is needed.")
    folder = given.parent.resolve()
    return folder.parent if folder.name.lower() == "annotations" else folder


def read_dataset(root: str | Path, progress: Progress = SILENT, skip_bad: bool = False) -> Dataset:
    """Read the VOC, YOLO or COCO labels, splits and image headers under a folder.

    It needs no photos. With `skip_bad`, the files that cannot be read are left out and noted.
    """
    given, root = Path(root), root_of(root)
    name, layout = recognise(Inventory.of(root))
    used = (*layout.settings, *(id_list.file for id_list in layout.lists))
    if given.is_file() and not any(path.exists() and given.samefile(path) for path in used):
        raise SmallObjError(
            f"{given} stands for its folder, but {shown(root)} is read without it. Keep one set of "
            "labels there."
        )
    reads, checked = _reads(layout, progress), {}
    upright = layout.upright or _labelled_upright(reads.values())
    for id_, read in reads.items():
        try:
            turn = _orientation(read, upright)
            checked[id_] = read, turn, _checked(read, turn, layout)
        except ValueError as error:
            layout.problems.append(_problem(read.entry, error))
    if layout.problems and not (skip_bad and checked):
        raise BadFilesError(layout.problems, can_skip=bool(checked))
    if not checked:
        lost = layout.findings["labels_without_size"]
        cause = f" Label files such as {lost[0]} need their photos." if lost else ""
        raise SmallObjError(
            f"{shown(root)} holds no labels in {', '.join(TITLES.values())}.{cause}"
        )

    names = {name for read, *_ in checked.values() for name in read.annotation.names}
    classes = tuple(layout.classes(names))
    labels = {name: label for label, name in enumerate(classes)}
    samples = {id_: _sample(id_, *own, labels) for id_, own in checked.items()}
    if name == "yolo":
        _refuse_oriented(samples.values())
    lost = [_where(reads[id_].entry) for id_, sample in samples.items() if not sample.image_file]
    findings = {"bad_files": layout.problems, **layout.findings}
    findings["labels_without_image"] = lost * (len(lost) < len(samples))
    return Dataset(
        root=root,
        classes=classes,
        samples=samples,
        splits={
            split: tuple(id_ for id_ in dict.fromkeys(ids) if id_ in samples)
            for split, ids in layout.splits.items()
        },
        format=name,
        lists=tuple(_narrowed(id_list, samples) for id_list in layout.lists),
        settings=tuple(layout.settings),
        companions={id_: reads[id_].entry.masks for id_ in samples if reads[id_].entry.masks},
        findings={kind: tuple(items) for kind, items in findings.items() if items},
    )
