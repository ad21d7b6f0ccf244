"""Runs: a trained detector in a folder, and its saved detections."""

import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np

from smallobj.boxes import Bools
from smallobj.detectors.recipes import Recipe
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import (
    Stored,
    fingerprint,
    read_record,
    shown,
    write_record,
    write_text,
    writing,
)
from smallobj.structures import Detections, Objects, Sample
from smallobj.workflows.source import Source
from smallobj.workflows.workspace import key_of

WEIGHTS = "weights.safetensors"


def only_classes(samples: Sequence[Sample], labels: Sequence[int]) -> list[Sample]:
    """The samples with the objects of these sorted labels alone, numbered from 0."""

    def narrowed(objects: Objects) -> Objects:
        chosen: Bools = np.isin(objects.labels, labels)
        return replace(objects, labels=np.searchsorted(labels, objects.labels))[chosen]

    return [replace(sample, objects=narrowed(sample.objects)) for sample in samples]


def _existing(source: Source, key: str) -> Stored | None:
    """A finished run with this key, in the place that the user asked for."""
    workspace, options = source.workspace, source.options
    stored = workspace.find("run", key)
    if options.out is None:
        return stored
    out = Path(options.out).resolve()
    if (record := read_record(out, "run")) and record["key"] == key:
        return Stored(out, record)
    if stored is None:
        return None
    with workspace.creating("run", out.name, options) as draft:
        shutil.copytree(stored.folder, draft.folder, dirs_exist_ok=True)
    return Stored(out, stored.record)


def trained_run(
    source: Source, samples: Sequence[Sample], classes: Sequence[str], recipe: Recipe
) -> Stored:
    """The run for these training samples and settings, trained unless a finished one matches."""
    workspace, options = source.workspace, source.options
    if not any(len(sample.objects) for sample in samples):
        name = source.splits.train.name
        raise SmallObjError(f"The split {name!r} has no objects to learn ({some(classes)}).")
    lessons = [
        (digest, s.orientation, s.objects.boxes.tolist(), s.objects.labels.tolist())
        for s, digest in zip(samples, source.photo_digests(samples), strict=True)
    ]
    inputs = {"recipe": asdict(recipe), "classes": list(classes), "seed": options.seed}
    key = key_of(inputs, lessons)
    if stored := _existing(source, key):
        options.progress.say(f"Reusing {shown(stored.folder)}: same inputs and settings.")
        return stored
    workspace.check_out("run", options)

    from smallobj.detectors.build import train_detector
    from smallobj.training.compute import choose_compute
    from smallobj.training.weights import save_weights

    compute = choose_compute(options.device)
    options.progress.say(
        f"No finished run matches. Training {recipe.detector} ({recipe.name}) on "
        f"{counted(len(samples), 'image')}: {recipe.steps:,} steps "
        f"{compute.estimate(recipe.seconds)}."
    )
    with workspace.creating("run", recipe.detector, options) as draft:
        model, losses = train_detector(
            recipe, samples, len(classes), options.seed, compute, options.workers, options.progress
        )
        save_weights(model, draft.folder / WEIGHTS)
        rows = (f"{step},{loss:.4f}\n" for step, loss in enumerate(losses, 1))
        write_text(draft.folder / "losses.csv", "step,loss\n" + "".join(rows))
        record = {
            "key": key,
            **inputs,
            "source": workspace.name_of(source.dataset.root),
            "train_split": source.splits.train.name,
            "compute": str(compute),
            "images": sorted({digest for digest, *_ in lessons}),
        }
        write_record(draft.folder, "run", record)
    return Stored(draft.folder, record)


def predictions_file(source: Source, run: Stored, samples: Sequence[Sample]) -> Path:
    """The file with a run's detections on these samples, written unless it exists."""
    options, ids = source.options, [sample.id for sample in samples]
    key = fingerprint([ids, source.photo_digests(samples), [s.orientation for s in samples]])
    path = run.folder / "predictions" / f"{key}.npz"
    if path.is_file():
        return path

    from smallobj.detectors.build import load_detector
    from smallobj.training.compute import choose_compute
    from smallobj.training.inference import detect

    recipe, classes = Recipe(**run.record["recipe"]), run.record["classes"]
    compute = choose_compute(options.device)
    model = load_detector(recipe, len(classes), run.folder / WEIGHTS, compute)
    found = detect(model, samples, recipe.pyramid, compute, options.workers, options.progress)
    with writing(path) as partial, partial.open("wb") as file:
        np.savez(file, ids=ids, classes=classes, **asdict(found))
    return path


def read_predictions(path: Path) -> Detections:
    """The detections in a file that `predictions_file` wrote."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            return Detections(*(stored[column.name] for column in fields(Detections)))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise SmallObjError(f"{shown(path)} is damaged. Delete it to detect again.") from error
