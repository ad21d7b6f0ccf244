"""`train`: make a run, or find the finished one that has the same inputs and settings."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from smallobj.detectors.fitting import fitted
from smallobj.detectors.recipes import Choices, Recipe, recipe_for
from smallobj.errors import SmallObjError, counted, some
from smallobj.evaluation.matching import Truth
from smallobj.files import Record, Stored, read_record, shown, write_record
from smallobj.progress import SILENT
from smallobj.report.page import PAGE
from smallobj.report.run_parts import write_run_report
from smallobj.structures import Sample
from smallobj.training.team import Team
from smallobj.workflows.advice import changed_source_notes
from smallobj.workflows.generators import newer_generator_notes
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.runs import WEIGHTS, Run, label_mark, only_classes
from smallobj.workflows.source import Source, open_source
from smallobj.workflows.workspace import key_of

if TYPE_CHECKING:
    from smallobj.training.compute import Compute

_FEW_MATCHED = 0.5


def _learnt(source: Source, samples: Sequence[Sample], classes: Sequence[str]) -> Sequence[Sample]:
    samples = only_classes(source.dataset, samples, classes)
    if not any(len(sample.objects) for sample in samples):
        name = source.splits.train.name
        raise SmallObjError(f"The split {name!r} has no objects to learn ({some(classes)}).")
    return samples


def fitted_to(recipe: Recipe, source: Source) -> Recipe:
    """The recipe for a source. A copy gets that of the dataset that it was made from."""
    originals = [sample for sample in source.splits.train.samples if sample.id not in source.made]
    return fitted(recipe, _learnt(source, originals, source.classes), source.originals)


def _sight_words(recipe: Recipe, matched: float | None) -> str:
    if matched is None:
        return f"{recipe.sight} The training split has no small objects."
    words = f"{recipe.sight} {matched:.0%} of the small training objects fit an anchor."
    rest = " The others get anchors that fit badly, and are hard to learn."
    return words + rest * (matched < _FEW_MATCHED)


def _facts(recipe: Recipe, record: Record) -> dict[str, str]:
    images = counted(len(record["ids"]), "image")
    return {
        "Dataset": f"{record['source']}: {images} of {record['train_split']}",
        "Detector": f"{recipe.words}, seed {record['seed']}, on {record['compute']}",
        "Training": f"Backbone {recipe.backbone}, batch {recipe.batch}, learning rate "
        f"{recipe.learning_rate:g}, augment {recipe.augment}{'' if recipe.flip else ', no flips'}",
        "Input": _sight_words(recipe, record["small_matched"]),
    }


@dataclass(frozen=True)
class Training:
    """A run that is asked for: on a source's training split, for these classes."""

    source: Source
    classes: Sequence[str]
    recipe: Recipe
    seed: int
    tells_loss: bool = False

    @cached_property
    def _samples(self) -> Sequence[Sample]:
        return _learnt(self.source, self.source.splits.train.samples, self.classes)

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

    def _reused(self) -> Stored | None:
        source = self.source
        if stored := self.finished():
            source.options.progress.say(
                f"Reusing {shown(stored.folder)}: same inputs and settings."
            )
            source.workspace.remember(stored.folder)
        else:
            source.workspace.check_out("run", source.options)
        return stored

    def run(self) -> Run:
        """The finished run. It is trained, or its training goes on, unless it exists."""
        if not (stored := self._reused()):
            from smallobj.training.compute import choose_compute

            stored = self._trained(choose_compute(self.source.options.device))
        assert stored is not None
        return Run.of(stored)

    def run_with(self, team: Team) -> Run:
        """As `run`, in every process of a team. All get the leader's run."""
        from smallobj.training.compute import choose_compute

        compute = choose_compute(self.source.options.device, team)

        def leaders(stored: Stored | None) -> Stored | None:
            text = json.dumps(stored and (str(stored.folder), stored.record))
            shared = json.loads(team.share(text.encode()))
            return Stored(Path(shared[0]), shared[1]) if shared else None

        team.part_of(self.recipe.batch)
        with team.joined(compute.device):
            if team.share(self._key.encode()) != self._key.encode():
                raise SmallObjError(
                    f"Process {team.rank} has other data or settings than the first."
                )
            stored = leaders(self._reused() if team.leads else None) or leaders(
                self._trained(compute)
            )
        assert stored is not None
        return Run.of(stored)

    def _trained(self, compute: "Compute") -> Stored | None:
        """Train. Only a team's leader stores the run, and returns it."""
        from smallobj.detectors.build import batches_for, matched_share
        from smallobj.detectors.networks import build_detector
        from smallobj.training.loop import Workplace, fit, recent_loss
        from smallobj.training.weights import save_weights

        source, recipe, samples = self.source, self.recipe, self._samples
        workspace, options, say = source.workspace, source.options, source.options.progress.say
        compute.check_memory(recipe.memory)
        say(
            f"No finished run matches. Training {recipe.words} on "
            f"{counted(len(samples), 'image')}, {compute.estimate(recipe.seconds)}."
        )
        checkpoint = workspace.unfinished(self._key)
        place = Workplace(compute, checkpoint, options.workers, options.progress, self.tells_loss)
        batches = batches_for(recipe, samples, self.seed)
        with compute.session(self.seed):
            model = build_detector(recipe, len(self.classes), pretrained=True)
            small = Truth.of(samples, self.classes).small(source.sizes)
            matched = matched_share(model, recipe, samples, small)
            say(_sight_words(recipe, matched))
            losses = fit(model, batches, recipe.schedule, place)
        if not compute.team.leads:
            return None
        loss = recent_loss(losses, recipe.steps)
        record = self._record(compute=str(compute), small_matched=matched, loss=loss)
        with workspace.creating("run", recipe.detector, options) as draft:
            save_weights(model, draft.folder / WEIGHTS)
            facts = _facts(recipe, record)
            write_run_report(draft.folder, facts, losses, batches.examples(), self.classes)
            write_record(draft.folder, "run", record)
        checkpoint.unlink(missing_ok=True)
        return Stored(draft.folder, record)

    def _record(self, **outcome: object) -> Record:
        source = self.source
        return {
            "key": self._key,
            **self._settings,
            "source": source.workspace.name_of(source.dataset.root),
            "origin": source.origin,
            "train_split": source.splits.train.name,
            "sizes": str(source.sizes),
            **outcome,
            "ids": [sample.id for sample in self._samples],
            "labels": [label_mark(s) for s in source.splits.train.samples if len(s.objects)],
            "images": sorted(set(source.photo_digests(self._samples))),
        }


@dataclass(frozen=True)
class TrainingResult:
    """A finished run, and what decided it."""

    run: Path
    recipe: Recipe
    classes: list[str]
    dataset: Path
    small_matched: float | None
    """The share of small training objects that fit an anchor."""
    loss: float
    """The mean over the last tenth of the steps."""
    report: Path
    notes: list[str]


def note_age(source: Source, trains: bool) -> None:
    """Say at once if a copy is older than its dataset, or than a generator that it could use."""
    if copy := source.copy:
        notes = changed_source_notes(source.workspace, copy)
        for note in notes + (newer_generator_notes(source.workspace, copy) if trains else []):
            source.options.progress.say(note)
            source.notes.append(note)


def train(
    dataset: str | Path | None = None, options: Options = DEFAULTS, **choices: Unpack[Choices]
) -> TrainingResult:
    """Train a detector on the training split, or go on with a training that was interrupted.

    Without a dataset, this takes the recorded dataset's newest copy. Under torchrun, every process
    must call it.
    """
    recipe, team = recipe_for(choices), Team.launched()
    options = options if team.leads else replace(options, progress=SILENT)
    source = open_source(dataset, options, newest_copy=True)
    note_age(source, trains=True)
    training = Training(
        source, source.classes, fitted_to(recipe, source), options.seed, tells_loss=True
    )
    run = training.run() if team.size == 1 else training.run_with(team)
    return TrainingResult(
        run=run.folder,
        recipe=run.recipe,
        classes=run.classes,
        dataset=source.dataset.root,
        small_matched=run.record["small_matched"],
        loss=run.record["loss"],
        report=run.folder / PAGE,
        notes=source.notes,
    )
