"""`oversample --fgsm`: which class is perturbed, in which photos, and against which run."""

__lazy_modules__ = ["smallobj.report.tables", "smallobj.workflows.run_making"]

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

import numpy as np

from smallobj.augment.perturbed import Perturbed, inner_pixels
from smallobj.augment.plan import Names
from smallobj.augment.settings import FGSM, WEAKEST, Pasting
from smallobj.data.images import read_pixels
from smallobj.detectors.recipes import recipe_for
from smallobj.errors import SmallObjError, counted, some, unknown
from smallobj.evaluation.matching import Truth
from smallobj.evaluation.scores import Scorer, Scoring
from smallobj.files import shown
from smallobj.parallel import ordered_map
from smallobj.report.tables import points
from smallobj.seeds import stable_hash
from smallobj.structures import Sample
from smallobj.workflows.run_making import Training, fitted_to
from smallobj.workflows.runs import WEIGHTS, Run, find_run, only_classes
from smallobj.workflows.source import Source

_PHOTOS_PER_CLASS = 200
"""`weakest` goes by this many photos of each class, and all else that they show."""


@dataclass(frozen=True)
class Perturbation:
    """What FGSM added to a copy. The losses are means over its images."""

    class_name: str
    run: str
    epsilon: int
    images: int
    objects: int
    loss_before: float
    loss_after: float

    @property
    def words(self) -> str:
        return (
            f"Perturbed {counted(self.objects, 'object')} of {self.class_name} in "
            f"{counted(self.images, 'new image')}, by up to {self.epsilon} grey levels. That took "
            f"the loss of {self.run} from {self.loss_before:.3f} to {self.loss_after:.3f}."
        )


def check_class(name: str | None, source: Source) -> None:
    """Refuse a class to perturb that the training split lacks, or that `--classes` leaves out."""
    if name not in (None, WEAKEST):
        if name not in source.classes:
            raise unknown("class", name, source.classes)
        if not any(_hosts(source, name)):
            raise SmallObjError(f"The split {source.splits.train.name!r} has no {name} to perturb.")


def run_to_attack(name: str | Path | None, source: Source) -> Run:
    """The named run, or else the default detector on this dataset, which is trained if need be."""
    if name is not None:
        return find_run(name, source.workspace)
    source = replace(source, options=replace(source.options, out=None))
    recipe = fitted_to(recipe_for({}), source)
    return Training(source, source.classes, recipe, source.options.seed).run()


def _shuffled(samples: Iterable[Sample], seed: int) -> list[Sample]:
    return sorted(samples, key=lambda sample: stable_hash(seed, FGSM, sample.id))


def _rows(sample: Sample, label: int) -> list[int]:
    """A sample's objects of one class. The loss ignores a crowd, so that is none of them."""
    return np.flatnonzero((sample.objects.labels == label) & ~sample.objects.crowd).tolist()


def _hosts(source: Source, name: str) -> Iterator[Sample]:
    """The training samples with this class."""
    label = source.dataset.label_of(name)
    return (sample for sample in source.splits.train.samples if _rows(sample, label))


def _weakest(run: Run, source: Source, seed: int) -> tuple[str, str]:
    """The class with the run's lowest AP on training photos, and why."""
    data, hosts = source.dataset, defaultdict(list)
    for sample in _shuffled(source.splits.train.samples, seed):
        for label in set(sample.objects.labels[~sample.objects.crowd].tolist()):
            hosts[data.classes[label]].append(sample)
    if not (names := [n for n in source.classes if n in run.classes and n in hosts]):
        raise SmallObjError(
            f"{shown(run.folder)} knows none of the classes to perturb: {some(run.classes, 30)}."
        )
    samples = [*{s: None for n in names for s in hosts[n][:_PHOTOS_PER_CLASS]}]
    truth = Truth.of(only_classes(data, samples, run.classes), run.classes)
    ap = Scorer(run.detect(samples, source.options), truth, Scoring(count_difficult=True)).scores.ap
    weakest = min(names, key=lambda name: ap[name]["all"] or 0)
    return weakest, (
        f"The weakest class is {weakest}, with an AP of {points(ap[weakest]['all'])} on "
        f"{counted(len(samples), 'training image')}."
    )


@dataclass
class Attack:
    """The perturbed images of one copy. They are made one by one, as they are written."""

    source: Source
    pasting: Pasting
    run: Run
    class_name: str
    decision: list[str]
    hosts: list[Sample] = field(default_factory=list)
    """Those whose new image has been made."""
    _losses: list[tuple[float, float]] = field(default_factory=list)
    _objects: int = 0

    @classmethod
    def planned(cls, source: Source, pasting: Pasting, run: Run) -> "Attack":
        name = pasting.fgsm or WEAKEST
        if name == WEAKEST and name not in source.classes:
            name, why = _weakest(run, source, pasting.seed)
            return cls(source, pasting, run, name, [why])
        if name not in run.classes:
            known = some(run.classes, 30)
            raise SmallObjError(f"{shown(run.folder)} did not learn {name}. It knows {known}.")
        return cls(source, pasting, run, name, [])

    @property
    def _run_name(self) -> str:
        return self.source.workspace.name_of(self.run.folder)

    def images(self) -> Iterator[Perturbed]:
        from smallobj.detectors.build import load_detector
        from smallobj.detectors.fgsm import Attacker
        from smallobj.training.compute import choose_compute

        source, run, pasting = self.source, self.run, self.pasting
        data, options = source.dataset, source.options
        most = pasting.images_for(len(source.splits.train.samples))
        hosts = _shuffled(_hosts(source, self.class_name), pasting.seed)[:most]
        compute, names = choose_compute(options.device), Names(data, FGSM)
        model = load_detector(run.recipe, len(run.classes), run.folder / WEIGHTS, compute)
        attacker = Attacker.of(model, run.recipe.view, compute, pasting.seed)
        photos = ordered_map(read_pixels, hosts, compute.loaders(options.workers))
        each = zip(hosts, only_classes(data, hosts, run.classes), photos, strict=True)
        for host, known, photo in options.progress.track(each, "Perturbing", len(hosts)):
            rows = _rows(host, data.label_of(self.class_name))
            rects = {row: r for row in rows if (r := inner_pixels(host.objects.boxes[row]))}
            if not rects:
                continue
            with compute.session(0):
                outcome = attacker.perturb(known, photo, [*rects.values()], pasting.epsilon)
            if steps := {row: step for row, step in zip(rects, outcome.steps, strict=True) if step}:
                self.hosts.append(host)
                self._losses.append(outcome.losses)
                self._objects += len(steps)
                yield Perturbed(host, names.tag_for(host), outcome.pixels, steps, self._run_name)
        if not self.hosts:
            raise SmallObjError(f"Every {self.class_name} is too faint or too thin to perturb.")

    @property
    def result(self) -> Perturbation:
        """Once the images are made."""
        before, after = map(fmean, zip(*self._losses, strict=True))
        counts = len(self.hosts), self._objects
        return Perturbation(
            self.class_name, self._run_name, self.pasting.epsilon, *counts, before, after
        )
