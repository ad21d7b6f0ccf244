"""Scores per class and size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from smallobj.boxes import Bools, Floats
from smallobj.errors import SmallObjError, unknown
from smallobj.evaluation.ap import METRICS, Ranking
from smallobj.evaluation.matching import Truth, assign, overlapping, ranked
from smallobj.sizes import COCO, COLUMNS, PAPER, Sizes
from smallobj.structures import Detections

PROTOCOLS = ("ignore", "filtered")
Rankings = dict[int, list[Ranking]]
"""For each label that has objects to find, one ranking per IoU of the metric."""


@dataclass(frozen=True)
class Scoring:
    """How to score. See docs/scores.md."""

    metric: str = "voc"
    protocol: str = "ignore"
    count_difficult: bool = False
    sizes: Sizes = PAPER
    min_score: float | None = None
    """The cut-off for the kinds of error. AP has none."""

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise unknown("metric", self.metric, METRICS)
        if self.protocol not in PROTOCOLS:
            raise unknown("protocol", self.protocol, PROTOCOLS)
        if self.min_score is not None and not math.isfinite(self.min_score):
            raise SmallObjError("--min-score must be a number.")

    @property
    def words(self) -> str:
        """The settings as the end of a sentence."""
        difficult = ", difficult objects counted" * self.count_difficult
        return f"metric {self.metric}, protocol {self.protocol}{difficult}"


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that exist."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


@dataclass(frozen=True)
class Scores:
    """AP as a fraction, and the number of objects to find, by class and then by size."""

    ap: dict[str, dict[str, float | None]]
    """`None` where there is nothing to find."""
    objects: dict[str, dict[str, int]]

    @property
    def map(self) -> dict[str, float | None]:
        """The mean per size over the classes that have an AP."""
        return {column: mean(row[column] for row in self.ap.values()) for column in COLUMNS}

    @property
    def totals(self) -> dict[str, int]:
        """The objects to find per size."""
        return {column: sum(row[column] for row in self.objects.values()) for column in COLUMNS}


def mean_scores(runs: Sequence[Scores]) -> Scores:
    """The mean over runs that were scored on the same images."""
    ap = {name: {c: mean(run.ap[name][c] for run in runs) for c in COLUMNS} for name in runs[0].ap}
    return Scores(ap, runs[0].objects)


class Scorer:
    """One set of detections against the truth.

    `order` ranks them by class and falling score. `pairs`, `detection_sizes` and `in_crowds` go
    by that rank.
    """

    def __init__(self, detections: Detections, truth: Truth, scoring: Scoring) -> None:
        self.truth, self.scoring, self.metric = truth, scoring, METRICS[scoring.metric]
        self.detections, self.order = detections, ranked(detections)
        measure = scoring.sizes.measure
        self.object_sizes = measure(truth.objects.boxes, truth.samples, truth.images)
        self.detection_sizes = measure(detections.boxes, truth.samples, detections.images)[
            self.order
        ]
        self.findable = truth.findable(scoring.count_difficult)
        pairs, crowd = (
            overlapping(detections, truth, min(self.metric.overlaps)),
            truth.objects.crowd,
        )
        self.pairs = (pairs[~crowd[pairs.objects]] if crowd.any() else pairs).renumbered(self.order)
        self.in_crowds = truth.in_crowds(detections)[self.order]
        self._images = detections.images[self.order]
        self._class_starts = np.bincount(
            detections.labels + 1, minlength=len(truth.classes) + 1
        ).cumsum()
        self._by_class = np.argsort(truth.objects.labels, kind="stable")

    def rankings(self, low: float, high: float, closed: bool = False) -> Rankings:
        """The rankings for sizes above `low`, or from it if `closed`, and up to `high`."""

        def within(sizes: Floats) -> Bools:
            return (sizes >= low if closed else sizes > low) & (sizes <= high)

        truth, pairs, inside = self.truth, self.pairs, within(self.object_sizes)
        wanted, may_be_false = self.findable & inside, within(self.detection_sizes)
        if self.scoring.protocol == "filtered":
            pairs, may_be_false = pairs[inside[pairs.objects]], np.ones_like(may_be_false)
        if self.metric.second_choices:
            # COCO prefers any object that counts, and of equal overlaps the later object.
            keys = -pairs.objects, -pairs.overlaps, ~wanted[pairs.objects], pairs.detections
            pairs = pairs[np.lexsort(keys)]
        rows = self._by_class[wanted[self._by_class]]
        labels, starts = np.unique(truth.objects.labels[rows], return_index=True)
        homes = dict(zip(labels.tolist(), np.split(truth.images[rows], starts)[1:], strict=True))

        rankings: Rankings = {label: [] for label in homes}
        for least in self.metric.overlaps:
            near = pairs[pairs.overlaps >= least]
            chosen, won = assign(near, len(wanted), self.metric.second_choices)
            counts = may_be_false & (self.in_crowds < least)
            counts[chosen.detections] = wanted[chosen.objects]
            counted = np.flatnonzero(counts)
            hits = np.searchsorted(counted, chosen.detections[won & wanted[chosen.objects]])
            images, ends = self._images[counted], counted.searchsorted(self._class_starts)
            hit_ends = hits.searchsorted(ends)
            for label, objects in homes.items():
                own = hits[hit_ends[label] : hit_ends[label + 1]] - ends[label]
                rankings[label].append(Ranking(images[ends[label] : ends[label + 1]], own, objects))
        return rankings

    @cached_property
    def columns(self) -> dict[str, Rankings]:
        """The rankings for each of `COLUMNS`."""
        sizes = self.scoring.sizes
        ends = (-np.inf, sizes.small, sizes.medium, np.inf)
        spans = [*pairwise(ends), (-np.inf, np.inf)]
        # COCO counts an object that lies exactly on a limit in both sizes.
        closed = self.scoring.metric == "coco" and sizes == COCO
        return {c: self.rankings(*span, closed) for c, span in zip(COLUMNS, spans, strict=True)}

    def ap(self, rankings: list[Ranking]) -> float:
        """One class's AP."""
        return sum(ranking.ap(self.metric) for ranking in rankings) / len(rankings)

    @cached_property
    def scores(self) -> Scores:
        scores = Scores({}, {})
        for label, name in enumerate(self.truth.classes):
            own = {column: rankings.get(label) for column, rankings in self.columns.items()}
            scores.ap[name] = {c: self.ap(r) if r else None for c, r in own.items()}
            scores.objects[name] = {c: len(r[0].wanted) if r else 0 for c, r in own.items()}
        return scores
