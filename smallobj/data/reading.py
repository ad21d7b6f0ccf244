"""Read a dataset in any format, or refuse it with the files at fault."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from smallobj.data import outlines
from smallobj.data.formats import TITLES, recognise
from smallobj.data.inventory import Inventory
from smallobj.data.samples import read_samples, where
from smallobj.errors import BadFilesError, SmallObjError, existing
from smallobj.files import shown
from smallobj.progress import SILENT, Progress
from smallobj.structures import Dataset, IdList, Sample


@contextmanager
def _without_collection() -> Iterator[None]:
    """Reading makes many objects that all stay, so looking for garbage only costs time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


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
    if id_list.lines.keys() <= samples.keys():
        return id_list
    lines = {id_: line for id_, line in id_list.lines.items() if id_ in samples}
    return replace(id_list, lines=lines, whole=False)


def root_of(path: str | Path) -> Path:
    """A dataset's folder, for that folder or for its data.yaml or COCO file."""
    if (given := existing(Path(path))).is_dir():
        return given.resolve()
    if given.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise SmallObjError(f"{given} is a file, but a folder is needed.")
    folder = given.parent.resolve()
    return folder.parent if folder.name.lower() == "annotations" else folder


@_without_collection()
def read_dataset(
    root: str | Path,
    *,
    progress: Progress = SILENT,
    skip_bad: bool = False,
    workers: int | None = None,
) -> Dataset:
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
    classes, samples = read_samples(layout, workers, progress)
    if layout.problems and not (skip_bad and samples):
        raise BadFilesError(layout.problems, can_skip=bool(samples))
    if not samples:
        lost = layout.findings["labels_without_size"]
        cause = f" Label files such as {lost[0]} need their photos." if lost else ""
        raise SmallObjError(
            f"{shown(root)} holds no labels in {', '.join(TITLES.values())}.{cause}"
        )
    if name == "yolo":
        _refuse_oriented(samples.values())
    findings = {"bad_files": layout.problems, **layout.findings}
    if len(lost := [id_ for id_, own in samples.items() if not own.image_file]) < len(samples):
        findings["labels_without_image"] = [where(layout.entries[id_]) for id_ in lost]
    return Dataset(
        root=root,
        classes=classes,
        samples=samples,
        splits={
            split: tuple(filter(samples.__contains__, dict.fromkeys(ids)))
            for split, ids in layout.splits.items()
        },
        format=name,
        lists=tuple(_narrowed(id_list, samples) for id_list in layout.lists),
        settings=tuple(layout.settings),
        companions={
            id_: own.masks for id_, own in layout.entries.items() if own.masks and id_ in samples
        },
        findings={kind: tuple(items) for kind, items in findings.items() if items},
    )
