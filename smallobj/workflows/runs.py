"""Runs: a trained detector in a folder, and its saved detections."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from smallobj.detectors.recipes import GAN, MODES, Recipe
from smallobj.errors import SmallObjError, counted, existing_folder, some, unknown
from smallobj.files import RECORD, Stored, fingerprint, read_record, shown, writing
from smallobj.structures import Dataset, Detections, Objects, Sample
from smallobj.tiling import Tiling
from smallobj.workflows.options import Options
from smallobj.workflows.source import Source
from smallobj.workflows.workspace import Workspace

WEIGHTS = "weights.safetensors"
_NEEDED = {"recipe", "classes", "seed", "source", "origin", "ids", "images", "labels"}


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

    return [replace(sample, objects=narrowed(sample.objects), details=()) for sample in samples]


def label_mark(sample: Sample) -> str:
    """What still tells an image with objects apart, once its file has been saved again."""
    return fingerprint([sample.id, sample.width, sample.height, sample.objects.boxes.tolist()])


def check_gan_mode(mode: str | None, recipe: Recipe) -> None:
    if mode is not None and not recipe.has_gan:
        raise SmallObjError(f"--mode goes with --detector {GAN}, or a run of it.")
    if mode is not None and mode not in MODES:
        raise unknown("mode", mode, MODES)


@dataclass(frozen=True)
class Run(Stored):
    """A finished run."""

    recipe: Recipe
    mode: str = MODES[0]
    """How a Perceptual GAN is used."""

    @classmethod
    def of(cls, stored: Stored) -> "Run":
        try:
            record = {key: stored.record[key] for key in _NEEDED}
            return cls(stored.folder, stored.record, Recipe.stored(record["recipe"]))
        except (LookupError, TypeError) as error:
            raise SmallObjError(f"{shown(stored.folder / RECORD)} is damaged ({error}).") from error

    def in_mode(self, mode: str | None) -> "Run":
        check_gan_mode(mode, self.recipe)
        return replace(self, mode=mode or self.mode)

    @property
    def gan_mode(self) -> str | None:
        return self.mode if self.recipe.has_gan else None

    @property
    def classes(self) -> list[str]:
        return list(self.record["classes"])

    def label_of(self, name: str) -> int:
        if name not in self.classes:
            raise unknown("class", name, self.classes)
        return self.classes.index(name)

    @property
    def words(self) -> str:
        mode = f", {self.mode}" * self.recipe.has_gan
        return f"{self.recipe.words} on {self.record['source']}, seed {self.record['seed']}{mode}"

    def ids(self, origin: str | None = None) -> set[str]:
        """The images that it or the run that it started from learnt from, in one dataset or all."""
        parts = (part for part in ("", "start_") if f"{part}ids" in self.record)
        own = (part for part in parts if origin in (None, self.record[f"{part}origin"]))
        return {id_ for part in own for id_ in self.record[f"{part}ids"]}

    def learnt_from(self, source: Source, samples: Sequence[Sample]) -> list[str]:
        """The ids of the samples that it knows by file, by labels, or in its dataset by id."""
        files, marks = (set(self.record[key]) for key in ("images", "labels"))
        ours = self.folder in (stored.folder for stored in source.workspace.results("run"))
        ids = self.ids(source.origin) if ours else set()
        return [
            sample.id
            for sample, file in zip(samples, source.photo_digests(samples), strict=True)
            if file in files or label_mark(sample) in marks or sample.id in ids
        ]

    def check_held_out(self, source: Source) -> None:
        """Refuse to build on a run that has learnt from images that will be scored."""
        split, twins = source.splits.eval, set(source.twins)
        scored = [s for s in split.samples if s.image_file and s.id not in twins]
        if known := self.learnt_from(source, scored):
            raise SmallObjError(
                f"{shown(self.folder)} learnt from {counted(len(known), 'image')} of the "
                f"evaluation split {split.name!r}: {some(known)}. Take a run trained without them."
            )

    def detect(
        self, samples: Sequence[Sample], options: Options, tiling: Tiling | None = None
    ) -> Detections:
        """Look at the samples' photos. Labels index the run's classes."""
        from smallobj.detectors.build import load_detector
        from smallobj.training.compute import choose_compute
        from smallobj.training.inference import Finder

        compute = choose_compute(options.device)
        weights = self.folder / WEIGHTS
        model = load_detector(self.recipe, len(self.classes), weights, compute, self.mode)
        finder = Finder(model, self.recipe.view, compute, tiling)
        return finder.detect(samples, options.workers, options.progress)

    def predictions_file(self, source: Source, samples: Sequence[Sample]) -> Path:
        """The file with the run's detections on a source's samples, written unless it exists."""
        ids = [sample.id for sample in samples]
        key = fingerprint([ids, source.photo_digests(samples), [s.orientation for s in samples]])
        path = self.folder / "predictions" / f"{key}{f'-{self.mode}' * self.recipe.has_gan}.npz"
        if not path.is_file():
            found = self.detect(samples, source.options)
            with writing(path) as partial, partial.open("wb") as file:
                np.savez(file, ids=ids, classes=self.classes, **asdict(found))
        return path


def find_run(name: str | Path | None, workspace: Workspace) -> Run:
    """The run in a folder, or the workspace's run of that name, or without a name its newest."""
    known = workspace.results("run")
    if name is None:
        if not known:
            raise SmallObjError("No detector has been trained in this folder. Name one with --run.")
        return Run.of(known[0])
    folder = Path(name)
    if not folder.exists() and len(folder.parts) == 1:
        named = {stored.folder.name: stored for stored in reversed(known)}
        if folder.name not in named:
            raise unknown("run", folder.name, named)
        return Run.of(named[folder.name])
    if (record := read_record(existing_folder(folder), "run")) is None:
        raise SmallObjError(f"{shown(folder)} is not a run's folder, as `smallobj train` writes.")
    return Run.of(Stored(folder.resolve(), record))
