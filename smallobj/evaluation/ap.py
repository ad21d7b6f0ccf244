"""Average precision per class and size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallobj.boxes import Bools, Ints
from smallobj.errors import unknown
from smallobj.evaluation.matching import best_objects
from smallobj.sizes import BUCKETS, bucket_of
from smallobj.structures import Detections, Sample, all_objects

COLUMNS = (*BUCKETS, "all")
METRICS = ("voc", "voc07")
PROTOCOLS = ("ignore", "filtered")


@dataclass(frozen=True)
class Scoring:
    """How to score. See docs/methods.md."""

    metric: str = "voc"
    protocol: str = "ignore"
    count_difficult: bool = False

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise unknown("metric", self.metric, METRICS)
        if self.protocol not in PROTOCOLS:
            raise unknown("protocol", self.protocol, PROTOCOLS)


@dataclass(frozen=True)
class Scores:
    """AP as a fraction, and the number of objects to find, by class and then by size."""

    ap: dict[str, dict[str, float | None]]
    """`None` where there is nothing to find."""
    objects: dict[str, dict[str, int]]

    @property
    def map(self) -> dict[str, float | None]:
        """The mean per size over the classes that have an AP."""
        means: dict[str, float | None] = {}
        for column in COLUMNS:
            values = [ap for row in self.ap.values() if (ap := row[column]) is not None]
            means[column] = sum(values) / len(values) if values else None
        return means


def average_precision(right: Bools, wanted: int, metric: str) -> float | None:
    """AP from whether each detection is right, in order of falling score."""
    if not wanted:
        return None
    ranks = np.flatnonzero(right) + 1
    found = np.arange(1, len(ranks) + 1)
    envelope = np.maximum.accumulate((found / ranks)[::-1])[::-1]
    if metric == "voc07":
        # Published figures use these floats, of which some lie just above their tenth.
        reached = np.searchsorted(found / wanted, np.arange(0, 1.1, 0.1))
        return float(np.append(envelope, 0.0)[reached].mean())
    return float(envelope.sum() / wanted)


def _judge(best: Ints, wanted: Bools, may_be_false: Bools) -> tuple[Bools, Bools]:
    """Which detections are right, and which count at all. They come in order of score."""
    matched = best >= 0
    counts = np.where(matched, np.append(wanted, False)[best], may_be_false)
    hits = np.flatnonzero(matched & counts)
    right = np.zeros(len(best), dtype=bool)
    right[hits[np.unique(best[hits], return_index=True)[1]]] = True
    return right, counts


def score(
    detections: Detections, samples: Sequence[Sample], classes: Sequence[str], scoring: Scoring
) -> Scores:
    """Score detections on the samples that they index."""
    detections = detections[np.lexsort((-detections.scores, detections.labels))]
    edges = np.searchsorted(detections.labels, np.arange(len(classes) + 1))
    objects, images = all_objects(samples)
    object_sizes, detection_sizes = bucket_of(objects.boxes), bucket_of(detections.boxes)
    findable = ~objects.difficult | scoring.count_difficult
    among_all = best_objects(detections, objects, images, len(classes))

    scores = Scores({name: {} for name in classes}, {name: {} for name in classes})
    for bucket, column in enumerate(COLUMNS):
        best, wanted, may_be_false = among_all, findable, np.ones(len(detections), dtype=bool)
        if column != "all":
            inside = object_sizes == bucket
            wanted = findable & inside
            if scoring.protocol == "ignore":
                may_be_false = detection_sizes == bucket
            else:
                kept = best_objects(detections, objects[inside], images[inside], len(classes))
                best = np.append(np.flatnonzero(inside), -1)[kept]
        right, counts = _judge(best, wanted, may_be_false)
        totals = np.bincount(objects.labels[wanted], minlength=len(classes)).tolist()
        for label, name in enumerate(classes):
            own = slice(edges[label], edges[label + 1])
            ap = average_precision(right[own][counts[own]], totals[label], scoring.metric)
            scores.ap[name][column] = ap
            scores.objects[name][column] = totals[label]
    return scores
