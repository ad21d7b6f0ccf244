"""What every arm is scored on: the same images, classes and settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from smallobj.data.splits import Split
from smallobj.errors import SmallObjError, counted, some
from smallobj.evaluation.matching import Truth
from smallobj.evaluation.prediction_files import read_saved
from smallobj.evaluation.predictions import Foreign, Reading
from smallobj.evaluation.scores import Scorer, Scores, Scoring
from smallobj.files import Stored, shown
from smallobj.sizes import COCO, Sizes
from smallobj.workflows.options import Options
from smallobj.workflows.runs import only_classes, predictions_file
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
        findable = ~truth.objects.difficult | self.scoring.count_difficult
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

    def of_run(self, run: Stored) -> tuple[Scorer, Path]:
        """Score a run, which detects first unless it has. The path is that of its detections."""
        file = predictions_file(self.source, run, self.split.samples)
        return Scorer(read_saved(file).detections, self.truth, self.scoring), file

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
        cause = "only training images, by content" if twins else "no images"
        raise SmallObjError(f"The split {split.name!r} has {cause}.")
    if twins:
        source.notes.append(
            f"Did not score {counted(len(twins), 'image')} whose file is also in the training "
            f"split: {some(twins)}."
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
    workspace.check_out("report", options)
    for path in (path for file in files for path in (file.path, file.names) if path):
        if options.out is not None and path.resolve().is_relative_to(Path(options.out).resolve()):
            raise SmallObjError(f"--out {options.out} holds {shown(path)}. Choose a new folder.")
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


def check_mode(from_files: bool, **given: bool) -> None:
    """Refuse the options, flagged as given, that do not go with `--predictions` or without it."""
    for name in (name for name, is_given in given.items() if is_given):
        option, for_files = "--" + name.replace("_", "-"), name in ("names", "skip_unknown")
        if for_files and not from_files:
            raise SmallObjError(f"{option} goes with --predictions.")
        if from_files and not for_files:
            raise SmallObjError(f"--predictions trains nothing, so it takes no {option}.")
