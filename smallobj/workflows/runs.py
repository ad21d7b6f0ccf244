"""Runs: a trained detector in a folder, and its saved detections."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from smallobj.detectors.recipes import Recipe
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import (
    Record,
    Stored,
    fingerprint,
    read_record,
    shown,
    write_record,
    write_text,
    writing,
)
from smallobj.structures import Dataset, Objects, Sample
from smallobj.workflows.source import Source
from smallobj.workflows.workspace import key_of

WEIGHTS = "weights.safetensors"


def only_classes(
    dataset: Dataset, samples: Sequence[Sample], classes: Sequence[str]
) -> Sequence[Sample]:
    """A dataset's samples with the objects of these classes alone, and labels that index them."""
    if tuple(classes) == dataset.classes:
        return samples
    places = {name: place for place, name in enumerate(classes)}
    labels = np.array([places.get(name, -1) for name in dataset.classes])

    def narrowed(objects: Objects) -> Objects:
        return replace(objects, labels=labels[objects.labels])[labels[objects.labels] >= 0]

    return [replace(sample, objects=narrowed(sample.objects)) for sample in samples]


@dataclass(frozen=True)
class Training:
    """A run that is asked for: on a source's training split, for these classes."""

    source: Source
    classes: Sequence[str]
    recipe: Recipe
    seed: int

    @cached_property
    def _samples(self) -> Sequence[Sample]:
        split = self.source.splits.train
        samples = only_classes(self.source.dataset, split.samples, self.classes)
        if not any(len(sample.objects) for sample in samples):
            names = some(self.classes)
            raise SmallObjError(f"The split {split.name!r} has no objects to learn ({names}).")
        return samples

    @property
    def _settings(self) -> Record:
        return {"recipe": asdict(self.recipe), "classes": list(self.classes), "seed": self.seed}

    @cached_property
    def _key(self) -> str:
        digests = self.source.photo_digests(self._samples)
        lessons = [
            (digest, s.orientation, s.objects.boxes.tolist(), s.objects.labels.tolist())
            for s, digest in zip(self._samples, digests, strict=True)
        ]
        return key_of(self._settings, lessons)

    def finished(self) -> Stored | None:
        """A run with the same inputs and settings, in the place that the user asked for."""
        workspace, options = self.source.workspace, self.source.options
        stored = workspace.find("run", self._key)
        if options.out is None:
            return stored
        out = Path(options.out).resolve()
        if (record := read_record(out, "run")) and record["key"] == self._key:
            return Stored(out, record)
        if stored is None:
            return None
        with workspace.creating("run", out.name, options) as draft:
            reports = shutil.ignore_patterns("reports")
            shutil.copytree(stored.folder, draft.folder, ignore=reports, dirs_exist_ok=True)
        return Stored(out, stored.record)

    def run(self) -> Stored:
        """The finished run. It is trained, or its training goes on, unless it exists."""
        source, recipe, samples = self.source, self.recipe, self._samples
        workspace, options = source.workspace, source.options
        if stored := self.finished():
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
        unfinished = workspace.folder / "unfinished" / f"{self._key}.safetensors"
        how = self.seed, compute, options.workers, options.progress, unfinished
        model, losses = train_detector(recipe, samples, len(self.classes), *how)
        with workspace.creating("run", recipe.detector, options) as draft:
            save_weights(model, draft.folder / WEIGHTS)
            rows = (f"{step},{loss:.4f}\n" for step, loss in enumerate(losses, 1))
            write_text(draft.folder / "losses.csv", "step,loss\n" + "".join(rows))
            record = {
                "key": self._key,
                **self._settings,
                "source": workspace.name_of(source.dataset.root),
                "train_split": source.splits.train.name,
                "compute": str(compute),
                "images": sorted(set(source.photo_digests(samples))),
            }
            write_record(draft.folder, "run", record)
        unfinished.unlink(missing_ok=True)
        return Stored(draft.folder, record)


def fitted(recipe: Recipe, source: Source, flip: bool) -> Recipe:
    """The recipe for a source. A copy gets as many steps as the dataset that it was made from."""
    samples = only_classes(source.dataset, source.splits.train.samples, source.classes)
    return recipe.fitted(samples, source.originals, flip)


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
