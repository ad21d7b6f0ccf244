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
from smallobj.files import Stored
from smallobj.sizes import COCO
from smallobj.workflows.runs import only_classes, predictions_file
from smallobj.workflows.source import Source

_FEW_PER_CLASS = 30


@dataclass(frozen=True)
class Exam:
    """`split` has the images that are scored, with all their labels."""

    source: Source
    split: Split
    scoring: Scoring
    truth: Truth

    def require_objects(self) -> None:
        """Refuse a comparison that has nothing to go by."""
        if not (~self.truth.objects.difficult | self.scoring.count_difficult).any():
            hint = " that are not difficult" if len(self.truth.objects) else ""
            classes = some(self.truth.classes)
            raise SmallObjError(f"The split {self.split.name!r} has no objects{hint} ({classes}).")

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
        truth, sizes, notes = self.truth, self.scoring.sizes, []
        small = sizes.measure(truth.objects.boxes, truth.samples, truth.images) <= sizes.small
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
    source: Source, scoring: Scoring, files: Sequence[Foreign]
) -> tuple[Exam, list[Reading]]:
    """The evaluation images, which need no photos, and the files as read."""
    dataset, splits = source.dataset, source.splits
    readings = [Reading(file, dataset, splits.eval.samples) for file in files]
    answered = {id_ for reading in readings for id_ in reading.ids}
    name = source.workspace.name_of(dataset.root)
    copied = any(copy.record["source"] == name for copy in source.workspace.results("copy"))
    if any(dataset.splits.values()) or copied or answered.isdisjoint(splits.train.ids):
        return _exam(source, splits.eval, scoring, source.twins), readings
    # A folder of test images: nobody has trained on the split that smallobj made up for it.
    source.notes = [
        *dataset.notes,
        f"The dataset lists no splits, so all its {counted(len(dataset.samples), 'image')} are "
        "scored. The scores hold only if the detector was trained on none of them.",
    ]
    return _exam(source, Split("all", tuple(dataset.samples.values())), scoring, ()), readings
