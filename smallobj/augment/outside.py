"""The user's own cut-outs and background photos."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from smallobj.augment.plan import Piece
from smallobj.augment.settings import PasteRules
from smallobj.data.images import read_pixels
from smallobj.data.inventory import folded
from smallobj.data.likeness import Thumbnails, identical_photos
from smallobj.data.masks import tightened
from smallobj.data.photos import read_photos
from smallobj.errors import SmallObjError, counted, existing_folder, some, unknown
from smallobj.files import shown
from smallobj.progress import SILENT, Progress
from smallobj.structures import Dataset, Objects, Sample


@dataclass(frozen=True)
class Outside:
    cutouts: Mapping[int, Sequence[Piece]] = field(default_factory=dict)
    """By label."""
    backgrounds: Sequence[Sample] = ()

    @property
    def photos(self) -> list[Sample]:
        sources = (piece.source for own in self.cutouts.values() for piece in own)
        return [*(source for source in sources if isinstance(source, Sample)), *self.backgrounds]


NOTHING = Outside()


def _piece(photo: Sample, label: int) -> Piece:
    """The pixels that are at least half as opaque as any is. Without alpha, that is all."""
    pixels, frame = read_pixels(photo), (0, 0, photo.width, photo.height)
    alpha = pixels[..., 3] if pixels.shape[2] == 4 else np.ones(pixels.shape[:2])
    if not (own := tightened(alpha > alpha.max() / 2, frame)):
        raise SmallObjError(f"{shown(photo.photo)}: the cut-out is wholly transparent.")
    source = replace(photo, objects=Objects.plain([own.window], [label]))
    return Piece(source, 0, own.window, None if own.mask.all() else own.mask)


def _cutouts(folder: Path, dataset: Dataset, classes: Sequence[str]) -> dict[int, list[Piece]]:
    names = {folded(name): name for name in dataset.classes} | {n: n for n in dataset.classes}
    pieces = defaultdict(list)
    for photo in read_photos([folder]):
        own, below, _ = photo.id.partition("/")
        if not below and len(classes) > 1 and folded(folder.name) not in names:
            raise SmallObjError(
                f"{shown(photo.photo)}: nothing says its class. Put it into a folder with the "
                f"class's name, such as {shown(folder / classes[0])}."
            )
        own = own if below else folder.name if folded(folder.name) in names else classes[0]
        if (name := names.get(own) or names.get(folded(own))) is None:
            raise unknown("class", own, dataset.classes)
        if name in classes:
            label = dataset.label_of(name)
            pieces[label].append(_piece(photo, label))
    if not pieces:
        raise SmallObjError(f"{shown(folder)} has no cut-out of {some(classes)}.")
    return dict(pieces)


def _backgrounds(
    folder: Path, dataset: Dataset, notes: list[str], workers: int | None, progress: Progress
) -> list[Sample]:
    """A photo of the dataset would bring unlabelled objects, or leak an evaluation image."""
    photos, samples = read_photos([folder]), [*dataset.samples.values()]
    own = set(samples)
    groups = (group for group in identical_photos([*photos, *samples]) if own.intersection(group))
    known = {sample for group in groups for sample in group}
    known.update(Thumbnails([*photos, *samples], workers, progress).lookalikes(photos, samples))
    if left_out := [shown(photo.photo) for photo in photos if photo in known]:
        words = f"{counted(len(left_out), 'background')} like a photo of the dataset"
        if len(left_out) == len(photos):
            raise SmallObjError(f"{shown(folder)} has only {words}. It needs other photos.")
        notes.append(f"Left out {words}: {some(left_out)}.")
    return [photo for photo in photos if photo not in known]


def read_outside(
    dataset: Dataset,
    rules: PasteRules,
    classes: Sequence[str] | None,
    notes: list[str],
    workers: int | None = None,
    progress: Progress = SILENT,
) -> Outside:
    """What the rules name. Cut-outs are only taken for these classes."""
    cutouts, backgrounds = (
        folder and existing_folder(Path(folder).expanduser()).resolve()
        for folder in (rules.cutouts, rules.backgrounds)
    )
    return Outside(
        _cutouts(cutouts, dataset, dataset.named(classes)) if cutouts else {},
        _backgrounds(backgrounds, dataset, notes, workers, progress) if backgrounds else (),
    )
