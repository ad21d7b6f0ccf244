"""`evaluate`: train a detector if need be, and score it per size and class."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from smallobj.detectors.recipes import recipe_for
from smallobj.errors import SmallObjError, counted, some
from smallobj.evaluation.ap import Scores, Scoring, score
from smallobj.sizes import is_small
from smallobj.structures import Sample, all_objects
from smallobj.workflows.advice import baseline_notes, changed_source_notes
from smallobj.workflows.generators import newer_generator_notes
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.runs import only_classes, predictions_file, read_predictions, trained_run
from smallobj.workflows.source import Source, open_source

_FEW_PER_CLASS = 30


@dataclass(frozen=True)
class EvaluationResult:
    """AP as fractions, or `None` where there is nothing to find, and what was scored."""

    map: dict[str, float | None]
    ap: dict[str, dict[str, float | None]]
    objects: dict[str, dict[str, int]]
    scoring: Scoring
    dataset: Path
    eval_split: str
    images: int
    run: Path
    steps: int
    predictions: Path
    notes: list[str]


def _unseen(source: Source) -> list[Sample]:
    """The evaluation samples, less those whose photo is also in the training split."""
    split = source.with_photos(source.splits.eval)
    seen = set(source.photo_digests(source.splits.train.samples))
    digests = dict(zip(split.samples, source.photo_digests(split.samples), strict=True))
    twins = [sample.id for sample in split.samples if digests[sample] in seen]
    if len(twins) == len(split.samples):
        raise SmallObjError(f"Every image of {split.name!r} is also a training image, by content.")
    if twins:
        source.notes.append(
            f"Did not score {counted(len(twins), 'image')} whose file is also in the training "
            f"split: {some(twins)}."
        )
    return [sample for sample in split.samples if digests[sample] not in seen]


def _cautions(samples: Sequence[Sample], scores: Scores) -> list[str]:
    objects, _ = all_objects(samples)
    counts = [row["small"] for row in scores.objects.values() if row["small"]]
    notes = []
    if hard := int(is_small(objects.boxes).sum()) - sum(counts):
        notes.append(
            f"Small objects flagged difficult count neither way: {hard:,} here, against "
            f"{sum(counts):,} that are scored. --count-difficult scores them too."
        )
    if counts and min(counts) < _FEW_PER_CLASS:
        notes.append(
            f"Small AP is a mean over classes, and one has only {counted(min(counts), 'object')} "
            "to find, so chance can move it by several points."
        )
    return notes


def evaluate(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    detector: str = "cpssd",
    recipe: str = "quick",
    steps: int | None = None,
    flip: bool = True,
    metric: str = "voc",
    protocol: str = "ignore",
    count_difficult: bool = False,
) -> EvaluationResult:
    """Score a detector on the evaluation split. It is trained first, unless a run matches.

    Without a dataset, this takes the recorded dataset's newest copy. A copy gets as many steps
    as its source would, so that their scores can be compared.
    """
    scoring, named = Scoring(metric, protocol, count_difficult), recipe_for(detector, recipe, steps)
    source = open_source(dataset, options, newest_copy=True)
    advice = []
    if copy := source.copy:
        workspace = source.workspace
        for note in changed_source_notes(workspace, copy) + newer_generator_notes(workspace, copy):
            options.progress.say(note)
            source.notes.append(note)
        advice = baseline_notes(workspace, copy)
    labels = source.dataset.labels_of(options.classes)
    classes = [source.dataset.classes[label] for label in labels]
    held_out = only_classes(_unseen(source), labels)
    training = only_classes(source.splits.train.samples, labels)
    fitted = named.fitted(training, source.originals, flip)

    run = trained_run(source, training, classes, fitted)
    predictions = predictions_file(source, run, held_out)
    scores = score(read_predictions(predictions), held_out, classes, scoring)
    return EvaluationResult(
        map=scores.map,
        ap=scores.ap,
        objects=scores.objects,
        scoring=scoring,
        dataset=source.dataset.root,
        eval_split=source.splits.eval.name,
        images=len(held_out),
        run=run.folder,
        steps=fitted.steps,
        predictions=predictions,
        notes=source.notes + _cautions(held_out, scores) + advice,
    )
