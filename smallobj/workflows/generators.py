"""`train-dcgan`, and the choice of the generators that a copy may use."""

__lazy_modules__ = [
    "smallobj.dcgan.material",
    "smallobj.workflows.advice",
    "smallobj.workflows.auxiliary",
    "smallobj.workflows.generator_runs",
]

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from smallobj.augment.settings import PAPER_STRATEGIES
from smallobj.dcgan.material import ENOUGH_TO_FRAME, MOST_CROPS
from smallobj.dcgan.recipes import RECIPES, settings_for
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import CROPS, SAMPLES, Stored, command_line, shown
from smallobj.progress import duration
from smallobj.structures import all_objects
from smallobj.workflows.advice import oversample_command
from smallobj.workflows.auxiliary import auxiliary_examples
from smallobj.workflows.generator_runs import flaw, lessons, side_for, trained
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.source import Source, open_source
from smallobj.workflows.workspace import Workspace

RECIPE = "quick"
STEPS = RECIPES[RECIPE].steps
ENOUGH_CROPS = 500
"""A class with this many crops gets a generator without being asked for one."""


@dataclass(frozen=True)
class Unasked:
    """When a copy trains a generator that it lacks, and for how long."""

    min_crops: int
    steps: int

    def __post_init__(self) -> None:
        if min(self.min_crops, self.steps) < 1:
            raise SmallObjError("--min-crops and --generator-steps must be at least 1.")


@dataclass(frozen=True)
class GeneratorResult:
    """A trained generator's folder, what it learnt from, and how its patches measure."""

    generator: Path
    class_name: str
    crops: int
    auxiliary: int
    recipe: str
    side: int
    steps: int
    best_step: int
    held_out: int
    """The crops that it did not learn from. Half chose the best step, and half gave `quality`."""
    features: str
    quality: dict[str, float | None]
    samples: Path
    notes: list[str]


def _passed_over(source: Source, generator: Stored, why: str) -> None:
    source.notes.append(f"Passed over {shown(generator.folder)}: {why}.")


def _own(source: Source, labels: Iterable[int]) -> dict[int, list[Stored]]:
    """Each class's generators that have seen nothing but today's training split, newest first."""
    wanted, own = {source.dataset.classes[label]: label for label in labels}, defaultdict(list)
    stored = [g for g in source.workspace.results("generator") if g.record["class"] in wanted]
    allowed = set(lessons(source, source.splits.train.samples)) if stored else set()
    for generator in stored:
        outside, label = set(generator.record["auxiliary"]), wanted[generator.record["class"]]
        held_out = source.photo_digests(source.splits.eval.samples) if outside else ()
        if allowed.issuperset(generator.record["images"]) and outside.isdisjoint(held_out):
            own[label].append(generator)
        elif label not in own:
            why = "it learnt from images or labels that are not in this training split"
            _passed_over(source, generator, why)
    return own


def generators_for(
    source: Source, labels: Sequence[int], optional: Sequence[int], unasked: Unasked | None
) -> dict[int, Stored]:
    """Sound generators by label: those that exist, and new ones for `labels` with enough crops.

    Without `unasked`, none is trained.
    """
    classes, options = source.dataset.classes, replace(source.options, out=None)
    earlier_notes, own = len(source.notes), _own(source, {*labels, *optional})
    if unasked is None:
        source.notes.append("A dry run trains no generator, so it counts on stored ones alone.")
        return _sound(source, own)
    enough = unasked.min_crops
    crops = np.bincount(all_objects(source.splits.train.samples)[0].labels, minlength=len(classes))
    missing = [n for n in labels if all(map(flaw, own.get(n, ()))) and crops[n] >= enough]
    settings = settings_for(RECIPE, unasked.steps, side_for(source))
    if new := [classes[label] for label in missing if label not in own]:
        options.progress.say(
            f"No generator yet for {some(new, 20)}. Training takes about "
            f"{duration(len(new) * settings.seconds)} on two cores."
        )
    for label in missing:
        own[label] = [trained(source, label, (), settings, options)]
    if not own:
        most = max(labels, key=lambda label: crops[label])
        few = (
            f"No class has the {enough:,} crops to train one unasked: the most is {crops[most]:,}."
        )
        command = command_line("train-dcgan", "--auxiliary", "FOLDER", "--class", classes[most])
        raise SmallObjError(
            f"There is no generator to use. {' '.join([*source.notes[earlier_notes:], few])} Train "
            f"one with `{command}`, or use --strategy auto."
        )
    return _sound(source, own)


def _sound(source: Source, own: dict[int, list[Stored]]) -> dict[int, Stored]:
    classes, found = source.dataset.classes, {}
    for label, generators in sorted(own.items()):
        sound = [generator for generator in generators if not flaw(generator)]
        if why := flaw(generators[0]):
            real = "" if sound else f", so only real crops of {classes[label]} are pasted"
            _passed_over(source, generators[0], why + real)
        if sound:
            found[label] = sound[0]
    return found


def newer_generator_notes(workspace: Workspace, copy: Stored) -> list[str]:
    """A note with the command for a new copy, if generators have been trained since this one."""
    newer = [
        generator.record["class"]
        for generator in workspace.results("generator")
        if generator.record["source"] == copy.record["source"]
        and workspace.is_newer(generator.folder, copy.folder)
        and not flaw(generator)
    ]
    if not newer or copy.record["settings"]["strategy"] not in PAPER_STRATEGIES:
        return []
    strategy = "4" if copy.record["settings"]["strategy"] in ("2", "4") else "5"
    return [
        f"The generator for {some(dict.fromkeys(newer))} is newer than the copy "
        f"{shown(copy.folder)}, which never changes. To make a copy that uses it, run: "
        f"{oversample_command(workspace, copy, strategy)}"
    ]


def train_dcgan(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    class_name: str,
    auxiliary: str | Path | Sequence[str | Path] = (),
    auxiliary_classes: Sequence[str] | None = None,
    recipe: str = RECIPE,
    steps: int | None = None,
    side: int | None = None,
    flip: bool = False,
    features: str | None = None,
) -> GeneratorResult:
    """Train a generator on a class's crops from the training split, and on auxiliary pictures.

    Each of `auxiliary` is a folder of images, another dataset, or a set as `NAME` or `NAME=FOLDER`.
    `auxiliary_classes` names the classes to take from them, in place of the shipped mapping.
    `side` is 32 or 64 pixels, and by default suits the limit of small. `flip` also teaches mirror
    images. `features` judge the patches: `resnet18`, or `random`, which needs no download.
    """
    source = open_source(dataset, options)
    settings = settings_for(
        recipe, steps, side_for(source) if side is None else side, flip, features
    )
    label, notes = source.dataset.label_of(class_name), source.notes
    extra = auxiliary_examples(source, class_name, auxiliary, auxiliary_classes)
    count = int((all_objects(source.splits.train.samples)[0].labels == label).sum())
    if not extra and not count:
        raise SmallObjError(
            f"The split {source.splits.train.name!r} has no {class_name} to learn from. "
            "Add a folder of such images with --auxiliary."
        )
    generator = trained(source, label, extra, settings, options)
    record = generator.record
    if count > max(MOST_CROPS, record["crops"]):
        notes.append(f"It took {record['crops']:,} of the {count:,} crops, from random photos.")
    if not record["held_out"]:
        notes.append(
            f"With {counted(record['crops'], 'crop')}, none could be held out. So there is no KID, "
            "and the last step is kept. Look at the samples."
        )
    if record["crops"] < ENOUGH_TO_FRAME and not all(example.tight for example in extra):
        notes.append(
            "The boxes in the auxiliary pictures are guessed from other classes' objects, since "
            f"the split has so few of {class_name}. Check that they fill {CROPS} in its folder."
        )
    if why := flaw(generator):
        notes.append(
            f"oversample will not use this generator: {why}. Try more --steps, or other data."
        )
    elif copy := source.workspace.newest_copy(
        source.workspace.name_of(source.dataset.root),
        source.splits.train.name,
        source.splits.eval.name,
    ):
        notes += newer_generator_notes(source.workspace, copy)
    return GeneratorResult(
        generator=generator.folder,
        class_name=class_name,
        crops=record["crops"],
        auxiliary=len(extra),
        recipe=recipe,
        side=settings.side,
        steps=settings.steps,
        best_step=record["best_step"],
        held_out=record["held_out"],
        features=settings.features,
        quality=record["quality"],
        samples=generator.folder / SAMPLES,
        notes=notes,
    )
