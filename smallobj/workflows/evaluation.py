"""`evaluate`: score a detector per size and class, trained here or anywhere else."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from smallobj.detectors.recipes import Choices
from smallobj.evaluation.diagnosis import Errors, SizeRange, diagnose
from smallobj.evaluation.predictions import Foreign
from smallobj.evaluation.scores import Scorer, Scoring
from smallobj.files import shown
from smallobj.workflows.advice import baseline_notes
from smallobj.workflows.exam import Exam, check_mode, exam_for_files, exam_for_runs, exam_for_stored
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.reports import write_scores
from smallobj.workflows.runs import Run, check_gan_mode, find_run
from smallobj.workflows.source import open_source
from smallobj.workflows.trainings import asked_recipe, note_age, training_for
from smallobj.workflows.workspace import Workspace


@dataclass(frozen=True)
class EvaluationResult:
    """AP as fractions, or `None` where there is nothing to find, and what was scored."""

    map: dict[str, float | None]
    ap: dict[str, dict[str, float | None]]
    objects: dict[str, dict[str, int]]
    errors: dict[str, Errors]
    min_score: float
    size_curve: list[SizeRange]
    scoring: Scoring
    dataset: Path
    eval_split: str
    images: int
    run: Path | None
    steps: int | None
    gan_steps: int | None
    mode: str | None
    predictions: Path
    report: Path
    notes: list[str]


def _result(
    exam: Exam, scorer: Scorer, predictions: Path, run: Run | None, is_out: bool = False
) -> EvaluationResult:
    source, diagnosis = exam.source, diagnose(scorer)
    scores, options, home = diagnosis.scores, source.options, None
    notes = source.notes + exam.cautions(scores)
    name, facts = predictions.name, {"Detections": shown(predictions)}
    if run:
        name, facts = run.recipe.detector, {"Run": f"{shown(run.folder)}: {run.words}"}
        if source.copy and run.record["source"] == source.workspace.name_of(source.dataset.root):
            notes += baseline_notes(source.workspace, source.copy)
        if is_out:
            options, home = replace(options, out=None), run.folder
    return EvaluationResult(
        map=scores.map,
        ap=scores.ap,
        objects=scores.objects,
        errors=diagnosis.errors,
        min_score=diagnosis.min_score,
        size_curve=diagnosis.size_curve,
        scoring=exam.scoring,
        dataset=source.dataset.root,
        eval_split=exam.split.name,
        images=len(exam.split.samples),
        run=run.folder if run else None,
        steps=run.recipe.steps if run else None,
        gan_steps=run.recipe.gan_steps or None if run else None,
        mode=run.gan_mode if run else None,
        predictions=predictions,
        report=write_scores(exam, {name: [diagnosis]}, options, facts, notes, home=home),
        notes=notes,
    )


def evaluate(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    run: str | Path | None = None,
    predictions: str | Path | None = None,
    from_run: str | Path | None = None,
    mode: str | None = None,
    names: str | Path | None = None,
    skip_unknown: bool = False,
    metric: str = "voc",
    protocol: str = "ignore",
    count_difficult: bool = False,
    min_score: float | None = None,
    **choices: Unpack[Choices],
) -> EvaluationResult:
    """Score `predictions`, or a stored `run`, or else a detector that is trained if need be.

    Without a dataset, this takes the recorded dataset's newest copy. A copy gets as many steps
    as its source would. `mode` says how a Perceptual GAN is used.
    """
    scoring = Scoring(metric, protocol, count_difficult, min_score=min_score)
    recipe = asked_recipe(choices, from_run)
    if predictions is not None:
        check_mode("--predictions", run=run, from_run=from_run, mode=mode, **choices)
        file = Foreign.at(predictions, names, skip_unknown)
        exam, [reading] = exam_for_files(dataset, options, scoring, [file], newest_copy=True)
        note_age(exam.source, trains=False)
        return _result(exam, exam.of_reading(reading), file.path, None)
    check_mode(
        None if run is None else "--run",
        names=names,
        skip_unknown=skip_unknown or None,
        from_run=from_run,
        **choices,
    )
    if run is not None:
        stored = find_run(run, Workspace(options.workspace)).in_mode(mode)
        exam = exam_for_stored(dataset, options, scoring, stored)
        note_age(exam.source, trains=False)
        return _result(exam, *exam.of_run(stored), stored)
    check_gan_mode(mode, recipe)
    source = open_source(dataset, options, newest_copy=True)
    note_age(source, trains=True)
    training = training_for(source, choices, from_run)
    exam = exam_for_runs(source, scoring)
    if copy := source.copy:
        exam.note_copy_sizes(copy.record["sizes"])
    trained = training.run().in_mode(mode)
    return _result(exam, *exam.of_run(trained), trained, is_out=options.out is not None)
