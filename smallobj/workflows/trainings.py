"""`train`: from its options to a finished run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from smallobj.detectors.fitting import with_gan
from smallobj.detectors.recipes import GAN, RCNN, Choices, FeatureGap, Recipe, given, recipe_for
from smallobj.errors import SmallObjError, some
from smallobj.files import shown
from smallobj.progress import SILENT
from smallobj.report.page import PAGE
from smallobj.training.team import Team
from smallobj.workflows.advice import changed_source_notes
from smallobj.workflows.exam import note_unlearnt
from smallobj.workflows.generators import newer_generator_notes
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.run_making import Training, fitted_to, gap_in, originals_of
from smallobj.workflows.runs import find_run
from smallobj.workflows.source import Source, open_source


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
    feature_gap: FeatureGap | None
    """What a Perceptual GAN's generator did to the features of small training objects."""
    report: Path
    notes: list[str]


def note_age(source: Source, trains: bool) -> None:
    """Say at once if a copy is older than its dataset, or than a generator that it could use."""
    if copy := source.copy:
        notes = changed_source_notes(source.workspace, copy)
        for note in notes + (newer_generator_notes(source.workspace, copy) if trains else []):
            source.options.progress.say(note)
            source.notes.append(note)


def asked_recipe(choices: Choices, from_run: str | Path | None) -> Recipe:
    """The recipe of `train`'s options. A run to start from settles all but the GAN's own."""
    if from_run is None:
        return recipe_for(choices)
    for name, value in given(choices).items():
        if name not in ("gan_steps", "pairs") and (name, value) != ("detector", GAN):
            raise SmallObjError(
                f"--from-run adds a Perceptual GAN to that run, and keeps its settings. Leave "
                f"--{name.replace('_', '-')} out."
            )
    return recipe_for(choices | {"detector": GAN})


def training_for(source: Source, choices: Choices, from_run: str | Path | None) -> Training:
    """The training that `train`'s options ask for."""
    asked, options = asked_recipe(choices, from_run), source.options
    if from_run is None:
        return Training(source, source.classes, fitted_to(asked, source), options.seed)
    start = find_run(from_run, source.workspace)
    if start.recipe.detector != RCNN:
        raise SmallObjError(
            f"--from-run needs a run of {RCNN}, and {shown(start.folder)} is {start.recipe.title}."
        )
    options.progress.say(f"Starting from {shown(start.folder)}: {start.words}.")
    if set(options.classes or start.classes) != set(start.classes):
        raise SmallObjError(f"--from-run keeps the run's classes: {some(start.classes, 30)}.")
    source.dataset.labels_of(start.classes)
    note_unlearnt(start, source)
    source.options = replace(options, classes=start.classes)
    start.check_held_out(source)
    pairs = recipe_for(choices | {"detector": GAN, "recipe": start.recipe.name}).pairs
    recipe = replace(start.recipe, detector=GAN, gan_steps=asked.gan_steps, pairs=pairs)
    recipe = with_gan(recipe, originals_of(source, start.classes), source.sizes)
    return Training(source, start.classes, recipe, options.seed, start=start)


def train(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    from_run: str | Path | None = None,
    **choices: Unpack[Choices],
) -> TrainingResult:
    """Train a detector on the training split, or go on with a training that was interrupted.

    Without a dataset, this takes the recorded dataset's newest copy. `from_run` is a finished
    Faster R-CNN to add a Perceptual GAN to. Under torchrun, every process must call this.
    """
    asked_recipe(choices, from_run)
    team = Team.launched()
    options = options if team.leads else replace(options, progress=SILENT)
    source = open_source(dataset, options, newest_copy=True)
    note_age(source, trains=True)
    training = replace(training_for(source, choices, from_run), tells_loss=True)
    run = training.run() if team.size == 1 else training.run_with(team)
    return TrainingResult(
        run=run.folder,
        recipe=run.recipe,
        classes=run.classes,
        dataset=source.dataset.root,
        small_matched=run.record["small_matched"],
        loss=run.record["loss"],
        feature_gap=gap_in(run.record),
        report=run.folder / PAGE,
        notes=source.notes,
    )
