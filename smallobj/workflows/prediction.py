"""`predict`: a run's detections on any images, as a file and as pictures."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smallobj.data.images import read_pixels, write_image
from smallobj.data.photos import read_photos
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import shown, write_record
from smallobj.parallel import ordered_map
from smallobj.report.drawing import colour_of, outlined
from smallobj.structures import Detections, Sample
from smallobj.tiling import Tiling
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.runs import find_run
from smallobj.workflows.workspace import Workspace

DETECTIONS = "detections.json"
PICTURES = "pictures"
OVERLAP = 0.25
SHOWN_SCORE = 0.3


@dataclass(frozen=True)
class PredictionResult:
    """Where the detections are, and how many of each class reach the cut-off."""

    predictions: Path
    pictures: Path | None
    run: Path
    images: int
    min_score: float
    found: dict[str, int]
    notes: list[str]


def _per_image(samples: Sequence[Sample], found: Detections) -> Iterator[tuple[Sample, Detections]]:
    order = np.lexsort((-found.scores, found.images))
    ends = np.bincount(found.images, minlength=len(samples)).cumsum()
    for sample, start, end in zip(samples, (0, *ends), ends, strict=False):
        yield sample, found[order[start:end]]


def _entries(sample: Sample, found: Detections, classes: Sequence[str]) -> Iterator[str]:
    boxes = np.concatenate([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]], axis=1)
    columns = boxes.round(2), found.labels, found.scores.round(5)
    for box, label, score in zip(*(column.tolist() for column in columns), strict=True):
        entry = {
            "file_name": sample.id,
            "category_name": classes[label],
            "bbox": box,
            "score": score,
        }
        yield json.dumps(entry)


def _write(path: Path, entries: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write("[\n")
        file.writelines(",\n" * bool(number) + entry for number, entry in enumerate(entries))
        file.write("\n]\n")


def _draw(path: Path, sample: Sample, found: Detections, classes: Sequence[str]) -> None:
    captions = [
        f"{classes[n]} {score:.2f}" for n, score in zip(found.labels, found.scores, strict=True)
    ]
    picture = outlined(read_pixels(sample), found.boxes, [*map(colour_of, found.labels)], captions)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_image(path, np.asarray(picture)[..., ::-1])


def predict(
    images: str | Path | Sequence[str | Path],
    options: Options = DEFAULTS,
    *,
    run: str | Path | None = None,
    mode: str | None = None,
    tile: int | None = None,
    overlap: float | None = None,
    min_score: float = SHOWN_SCORE,
    pictures: bool = True,
) -> PredictionResult:
    """Detect in images and folders of them, with a run or else the workspace's newest.

    `tile` is a side in pixels, and `overlap` the share of it that neighbouring tiles have in
    common. The file has every detection, and the pictures those of at least `min_score`.
    `mode` says how a Perceptual GAN is used.
    """
    if not 0 <= min_score <= 1:
        raise SmallObjError("--min-score must be from 0 to 1.")
    if tile is None and overlap is not None:
        raise SmallObjError("--overlap goes with --tile.")
    tiling = None if tile is None else Tiling.chosen(tile, OVERLAP if overlap is None else overlap)
    workspace, progress = Workspace(options.workspace), options.progress
    stored = find_run(run, workspace).in_mode(mode)
    samples = read_photos([images] if isinstance(images, str | Path) else images)
    classes = stored.classes
    wanted = [stored.label_of(name) for name in options.classes or classes]
    workspace.check_out("predictions", options, inputs=[sample.photo for sample in samples])
    progress.say(f"Run: {shown(stored.folder)}, {stored.words}. Images: {len(samples):,}.")

    found = stored.detect(samples, options, tiling)
    found = found[np.isin(found.labels, wanted)]
    with workspace.creating("predictions", stored.recipe.detector, options) as draft:
        folder, each = draft.folder, _per_image(samples, found)
        _write(folder / DETECTIONS, (entry for pair in each for entry in _entries(*pair, classes)))

        def draw(pair: tuple[Sample, Detections]) -> None:
            sample, own = pair
            _draw(folder / PICTURES / sample.id, sample, own[own.scores >= min_score], classes)

        if pictures:
            drawn = ordered_map(draw, _per_image(samples, found), options.workers)
            progress.drain(drawn, "Drawing", len(samples))
        record = {
            "run": workspace.name_of(stored.folder),
            "mode": stored.gan_mode,
            "tile": tiling and [tiling.side, tiling.overlap],
            "images": {sample.id: [sample.width, sample.height] for sample in samples},
        }
        write_record(folder, "predictions", record)
    counts = np.bincount(found.labels[found.scores >= min_score], minlength=len(classes))
    turned = [sample.id for sample in samples if sample.orientation != 1]
    note = (
        f"Turned {counted(len(turned), 'image')} upright by EXIF, and the boxes are in that frame"
    )
    return PredictionResult(
        predictions=draft.folder / DETECTIONS,
        pictures=draft.folder / PICTURES if pictures else None,
        run=stored.folder,
        images=len(samples),
        min_score=min_score,
        found={classes[label]: int(counts[label]) for label in sorted(set(wanted))},
        notes=[f"{note}: {some(turned)}."] if turned else [],
    )
