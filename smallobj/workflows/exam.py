"""What every arm is scored on: the same images, classes and settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from smallobj.data.splits import Split
from smallobj.errors import SmallObjError, counted, some
from smallobj.evaluation.matching import Truth
from smallobj.evaluation.prediction_files import read_saved
from smallobj.evaluation.predictions import Foreign, Reading
from smallobj.evaluation.scores import Scorer, Scores, Scoring
from smallobj.files import shown
from smallobj.sizes import COCO, Sizes
from smallobj.structures import Sample
from smallobj.workflows.options import Options
from smallobj.workflows.runs import Run, only_classes
from smallobj.workflows.source import Source, settle, take_dataset

_FEW_PER_CLASS = 30


@dataclass(frozen=True)
class Exam:
    """`split` has the images that are scored, with all their labels."""

    source: Source
    split: Split
    scoring: Scoring
    truth: Truth

    def require_objects(self) -> None:
        """Refuse a comparison that has nothing to go by, and warn of one without small objects."""
        truth, name = self.truth, self.split.name
        findable = truth.findable(self.scoring.count_difficult)
        if not findable.any():
            which = " that are not difficult" if len(findable) else " of the classes to score"
            raise SmallObjError(f"The split {name!r} has no objects{which}.")
        if not truth.small(self.scoring.sizes)[findable].any():
            self.source.options.progress.say(
                f"The split {name!r} has no small objects to score, so only the other sizes get a "
                "verdict. --sizes and --count-difficult can change that."
            )

    def note_copy_sizes(self, rule: str) -> None:
        """Note if a copy was made for another meaning of small than the one that is scored."""
        if (made := Sizes.parse(rule)) != self.scoring.sizes:
            self.source.notes.append(
                f"The pastes were made for other sizes than those scored: {made.words}. "
                f"`oversample --sizes {self.scoring.sizes}` makes a copy for these."
            )

    def of_run(self, run: Run) -> tuple[Scorer, Path]:
        """Score a run, which detects first unless it has. The path is that of its detections."""
        file = run.predictions_file(self.source, self.split.samples)
        found, scored = (
            read_saved(file).detections,
            {c: n for n, c in enumerate(self.truth.classes)},
        )
        labels = np.array([scored.get(name, -1) for name in run.classes])[found.labels]
        return Scorer(replace(found, labels=labels)[labels >= 0], self.truth, self.scoring), file

    def of_reading(self, reading: Reading) -> Scorer:
        """Score another program's detections."""
        found = reading.detections(self.split.samples, self.truth.classes)
        self.source.notes += reading.notes
        return Scorer(found, self.truth, self.scoring)

    def cautions(self, scores: Scores) -> list[str]:
        """What makes small AP less telling than it looks."""
        small, notes = self.truth.small(self.scoring.sizes), []
        counts = [row["small"] for row in scores.objects.values() if row["small"]]
        if hard := int(small.sum()) - sum(counts):
            notes.append(
                f"Small objects flagged difficult count neither way: {hard:,} here, against "
                f"{sum(counts):,} that are scored. --count-difficult scores them too."
            )
        if counts and min(counts) < _FEW_PER_CLASS:
            notes.append(
                "Small AP is a mean over classes, and one has only "
                f"{counted(min(counts), 'object')} to find, so chance can move it a long way."
            )
        return notes


def _exam(source: Source, split: Split, scoring: Scoring, twins: Sequence[str]) -> Exam:
    left_out = set(twins)
    kept = tuple(sample for sample in split.samples if sample.id not in left_out)
    if not kept:
        cause = "only images that are trained on" if twins else "no images"
        raise SmallObjError(f"The split {split.name!r} has {cause}.")
    if twins:
        source.notes.append(
            f"Did not score {counted(len(twins), 'image')} that training has too: {some(twins)}."
        )
    sizes = source.sizes
    if scoring.metric == "coco" and source.options.sizes is None:
        sizes = COCO
        source.notes.append(f"Without --sizes, COCO's metric takes COCO's sizes: {COCO.words}.")
    truth = Truth.of(only_classes(source.dataset, kept, source.classes), source.classes)
    return Exam(source, Split(split.name, kept), replace(scoring, sizes=sizes), truth)


def exam_for_runs(source: Source, scoring: Scoring) -> Exam:
    """The evaluation images that have photos, less any that the training split has too."""
    return _exam(source, source.with_photos(source.splits.eval), scoring, source.twins)


def note_unlearnt(run: Run, source: Source) -> None:
    """Note the classes that a run lacks, or refuse them if they are asked for."""
    unlearnt = [name for name in source.classes if name not in run.classes]
    if unlearnt and (source.options.classes or unlearnt == source.classes):
        raise SmallObjError(
            f"{shown(run.folder)} did not learn {some(unlearnt)}. It knows {some(run.classes, 30)}."
        )
    if unlearnt:
        source.notes.append(
            f"The run did not learn {some(unlearnt, 30)}, so the scores leave that out."
        )


def _learnt_from(run: Run, source: Source, samples: Sequence[Sample]) -> list[str]:
    known, ids = run.learnt_from(source, samples), run.ids()
    if namesakes := sorted(ids.intersection(sample.id for sample in samples).difference(known)):
        source.notes.append(
            f"Scored {counted(len(namesakes), 'image')} that only share their name with one that "
            f"the run learnt from: {some(namesakes)}. If they are those, the scores flatter."
        )
    return known


def exam_for_stored(
    dataset: str | Path | None, options: Options, scoring: Scoring, run: Run
) -> Exam:
    """The evaluation images that a run from anywhere cannot have learnt from.

    A dataset that lists no splits is taken whole, apart from those.
    """
    taken = take_dataset(dataset, options, newest_copy=True)
    data = taken.dataset
    whole = not (options.train_split or options.eval_split or any(data.splits.values()))
    source = settle(taken, says=not whole)
    source.workspace.check_out("report", options)
    split = source.splits.eval
    if whole:
        split, source.notes = Split("all", tuple(data.samples.values())), [*data.notes]
        options.progress.say(
            f"{taken.role}: {shown(data.root)}. It lists no splits, so all is scored."
        )
    note_unlearnt(run, source)
    known = [name for name in source.classes if name in run.classes]
    source.options = replace(source.options, classes=known)
    split = source.with_photos(split)
    return _exam(source, split, scoring, _learnt_from(run, source, split.samples))


def exam_for_files(
    dataset: str | Path | None,
    options: Options,
    scoring: Scoring,
    files: Sequence[Foreign],
    newest_copy: bool = False,
) -> tuple[Exam, list[Reading]]:
    """The evaluation images, which need no photos, and the files as read."""
    source = settle(take_dataset(dataset, options, newest_copy))
    data, splits, workspace = source.dataset, source.splits, source.workspace
    workspace.check_out("report", options, [p for f in files for p in (f.path, f.names) if p])
    readings = [Reading(file, data, splits.eval.samples) for file in files]
    answered = {id_ for reading in readings for id_ in reading.ids}
    made = (*workspace.results("copy"), *workspace.results("run"))
    in_use = any(stored.record["source"] == workspace.name_of(data.root) for stored in made)
    named = options.train_split or options.eval_split or any(data.splits.values())
    if named or in_use or answered.isdisjoint(splits.train.ids):
        return _exam(source, splits.eval, scoring, source.twins), readings
    # A folder of test images: nobody has trained on the split that smallobj made up for it.
    note = (
        "The dataset lists no splits and the detections reach beyond the fifth held out, so all of "
        "it is scored. The scores hold only if the detector was trained on none of its images."
    )
    options.progress.say(note)
    source.notes = [*data.notes, note]
    return _exam(source, Split("all", tuple(data.samples.values())), scoring, ()), readings


def check_mode(mode: str | None, /, **given: object) -> None:
    """Refuse the options that do not go with `--predictions`, with `--run`, or with neither.

    An option counts as given unless it is `None`.
    """
    for name, value in given.items():
        option = ("--no-" if value is False else "--") + name.replace("_", "-")
        for_files = name in ("names", "skip_unknown")
        if value is not None and for_files and mode != "--predictions":
            raise SmallObjError(f"{option} goes with --predictions.")
        if value is not None and mode and not for_files:
            raise SmallObjError(f"{mode} trains nothing, so it takes no {option}.")
