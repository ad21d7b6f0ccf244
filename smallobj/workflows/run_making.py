"""Make a run, or find the finished one that has the same inputs and settings."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from smallobj.detectors.fitting import fitted
from smallobj.detectors.recipes import FeatureGap, Recipe
from smallobj.errors import SmallObjError, counted, some
from smallobj.evaluation.matching import Truth
from smallobj.files import Record, Stored, read_record, shown, write_record
from smallobj.report.run_parts import write_run_report
from smallobj.structures import Sample
from smallobj.training.team import Team
from smallobj.workflows.runs import WEIGHTS, Run, label_mark, only_classes
from smallobj.workflows.source import Source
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


def originals_of(source: Source, classes: Sequence[str]) -> Sequence[Sample]:
    own = [sample for sample in source.splits.train.samples if sample.id not in source.made]
    return _learnt(source, own, classes)


def fitted_to(recipe: Recipe, source: Source) -> Recipe:
    """The recipe for a source. A copy gets that of the dataset that it was made from."""
    return fitted(recipe, originals_of(source, source.classes), source.originals, source.sizes)


def _sight_words(recipe: Recipe, matched: float | None) -> str:
    if matched is None:
        return f"{recipe.sight} The training split has no small objects."
    words = f"{recipe.sight} {matched:.0%} of the small training objects fit an anchor."
    rest = " The others get anchors that fit badly, and are hard to learn."
    return words + rest * (matched < _FEW_MATCHED)


def gap_in(record: Record) -> FeatureGap | None:
    return FeatureGap(**gap) if (gap := record.get("feature_gap")) else None


def gap_words(gap: FeatureGap | None) -> str:
    return gap.words if gap else "No class has enough small and big objects to measure it by."


def _facts(recipe: Recipe, record: Record) -> dict[str, str]:
    images, gap = counted(len(record["ids"]), "image"), gap_in(record)
    return {
        "Dataset": f"{record['source']}: {images} of {record['train_split']}",
        "Detector": f"{recipe.words}, seed {record['seed']}, on {record['compute']}",
        "Training": f"Backbone {recipe.backbone}, batch {recipe.batch}, learning rate "
        f"{recipe.learning_rate:g}, augment {recipe.augment}{'' if recipe.flip else ', no flips'}",
        "Input": _sight_words(recipe, record["small_matched"]),
        **({"Generator": gap_words(gap)} if recipe.has_gan else {}),
    }


@dataclass(frozen=True)
class Training:
    """A run that is asked for: on a source's training split, for these classes."""

    source: Source
    classes: Sequence[str]
    recipe: Recipe
    seed: int
    tells_loss: bool = False
    start: Run | None = None
    """A Perceptual GAN's plain detector. By default, the one with the same data and settings."""

    @cached_property
    def _plain(self) -> "Training | None":
        """The training that must come first."""
        if self.start or not self.recipe.has_gan:
            return None
        source = replace(self.source, options=replace(self.source.options, out=None))
        return replace(self, source=source, recipe=self.recipe.plain)

    @property
    def seconds_left(self) -> float:
        if self.finished():
            return 0
        return self.recipe.seconds + (self._plain.seconds_left if self._plain else 0)

    def check(self) -> None:
        """Refuse a Perceptual GAN that would have nothing to learn, before any time is spent."""
        if not self.recipe.has_gan:
            return
        sizes, name = self.source.sizes, self.source.splits.train.name
        small = Truth.of(self._samples, self.classes).small(sizes)
        if small.all() or not (small.any() or self.recipe.pairs):
            raise SmallObjError(
                f"The Perceptual GAN makes small objects look like bigger ones, but {name!r} has "
                f"{'only' if small.all() else 'no'} small ones. --sizes sets the limit "
                f"({sizes.words})."
            )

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
            (digest, s.orientation, s.objects.as_lists(self.classes))
            for s, digest in zip(self._samples, digests, strict=True)
        ]
        return key_of(self._settings, lessons, *([self.start.record["key"]] if self.start else []))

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

            self.check()
            start = self._plain.run() if self._plain else self.start
            stored = self._trained(choose_compute(self.source.options.device), start)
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

        def made(training: Training) -> Run:
            if not (stored := leaders(training._reused() if team.leads else None)):
                start = made(training._plain) if training._plain else training.start
                stored = leaders(training._trained(compute, start))
            assert stored is not None
            return Run.of(stored)

        team.part_of(self.recipe.batch)
        self.check()
        with team.joined(compute.device):
            if team.share(self._key.encode()) != self._key.encode():
                raise SmallObjError(
                    f"Process {team.rank} has other data or settings than the first."
                )
            return made(self)

    def _trained(self, compute: "Compute", start: Run | None) -> Stored | None:
        """Train. Only a team's leader stores the run, and returns it."""
        from smallobj.detectors.build import batches_for, matched_share, new_detector
        from smallobj.detectors.feature_gap import feature_gap
        from smallobj.detectors.perceptual_gan import PerceptualGan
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
            # A team's other processes get their weights from the leader.
            plain = start.folder / WEIGHTS if start and compute.team.leads else None
            model = new_detector(recipe, len(self.classes), plain)
            small = Truth.of(samples, self.classes).small(source.sizes)
            matched = matched_share(model, recipe, samples, small)
            say(_sight_words(recipe, matched))
            losses = fit(model, batches, recipe.schedule, place)
        if not compute.team.leads:
            return None
        loss = recent_loss(losses, recipe.schedule.steps)
        record = self._record(compute=str(compute), small_matched=matched, loss=loss)
        if isinstance(model, PerceptualGan) and start:
            real = originals_of(source, self.classes)
            small = Truth.of(real, self.classes).small(source.sizes)
            gap = feature_gap(model, recipe.view, real, small, compute)
            record |= {"start": workspace.name_of(start.folder), "feature_gap": gap and asdict(gap)}
            record |= {f"start_{key}": start.record[key] for key in ("origin", "ids")}
            for key in ("labels", "images"):
                record[key] = sorted({*record[key], *start.record[key]})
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
