"""`evaluate`: score a detector per size and class, trained here or anywhere else."""

from dataclasses import dataclass, replace
from pathlib import Path

from smallobj.detectors.recipes import Recipe, recipe_for
from smallobj.evaluation.diagnosis import Errors, SizeRange, diagnose
from smallobj.evaluation.predictions import Foreign
from smallobj.evaluation.scores import Scorer, Scoring
from smallobj.files import Stored, shown
from smallobj.workflows.advice import baseline_notes, changed_source_notes
from smallobj.workflows.exam import Exam, check_mode, exam_for_files, exam_for_runs
from smallobj.workflows.generators import newer_generator_notes
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.reports import write_scores
from smallobj.workflows.runs import Training, fitted
from smallobj.workflows.source import Source, open_source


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
    predictions: Path
    report: Path
    notes: list[str]


def _result(exam: Exam, scorer: Scorer, predictions: Path, run: Stored | None) -> EvaluationResult:
    source, diagnosis = exam.source, diagnose(scorer)
    scores, options, home = diagnosis.scores, source.options, None
    notes = source.notes + exam.cautions(scores)
    name, facts = predictions.name, {"Detections": shown(predictions)}
    if run:
        recipe = Recipe(**run.record["recipe"])
        name = recipe.detector
        facts = {"Run": f"{shown(run.folder)}: {recipe.words}, seed {run.record['seed']}"}
        options, home = replace(options, out=None), run.folder if options.out else None
        notes += baseline_notes(source.workspace, copy) if (copy := source.copy) else []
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
        steps=run.record["recipe"]["steps"] if run else None,
        predictions=predictions,
        report=write_scores(exam, {name: [diagnosis]}, options, facts, notes, home=home),
        notes=notes,
    )


def _note_age(source: Source, trains: bool) -> None:
    """Say at once if a copy is older than its dataset, or than a generator that it could use."""
    if copy := source.copy:
        notes = changed_source_notes(source.workspace, copy)
        for note in notes + (newer_generator_notes(source.workspace, copy) if trains else []):
            source.options.progress.say(note)
            source.notes.append(note)


def evaluate(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    predictions: str | Path | None = None,
    names: str | Path | None = None,
    skip_unknown: bool = False,
    detector: str = "cpssd",
    recipe: str = "quick",
    steps: int | None = None,
    flip: bool = True,
    metric: str = "voc",
    protocol: str = "ignore",
    count_difficult: bool = False,
    min_score: float | None = None,
) -> EvaluationResult:
    """Score `predictions` on the evaluation split, or else a detector that is trained if need be.

    Without a dataset, this takes the recorded dataset's newest copy. A copy gets as many steps
    as its source would.
    """
    scoring = Scoring(metric, protocol, count_difficult, min_score=min_score)
    named = recipe_for(detector, recipe, steps)
    check_mode(
        predictions is not None,
        names=names is not None,
        skip_unknown=skip_unknown,
        recipe=recipe != "quick",
        steps=steps is not None,
        no_flip=not flip,
    )
    if predictions is not None:
        file = Foreign.at(predictions, names, skip_unknown)
        exam, [reading] = exam_for_files(dataset, options, scoring, [file], newest_copy=True)
        _note_age(exam.source, trains=False)
        return _result(exam, exam.of_reading(reading), file.path, None)
    source = open_source(dataset, options, newest_copy=True)
    _note_age(source, trains=True)
    exam = exam_for_runs(source, scoring)
    if copy := source.copy:
        exam.note_copy_sizes(copy.record["sizes"])
    run = Training(source, source.classes, fitted(named, source, flip), options.seed).run()
    return _result(exam, *exam.of_run(run), run)
