"""Why objects are missed: the kinds of error, and the scores against size."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from smallobj.boxes import Bools, Floats, Ints
from smallobj.evaluation.matching import ABOVE_HALF, assign, overlapping
from smallobj.evaluation.scores import Scorer, Scores, mean
from smallobj.sizes import BUCKETS, COLUMNS

FATES = ("found", "badly_placed", "wrong_class", "missed")
FAULTS = ("duplicate", "badly_placed", "wrong_class", "background")
NEAR = 0.1
"""A false detection with this IoU to an object of its class is badly placed."""


@dataclass(frozen=True)
class Errors:
    """The objects to find by their fate, and the false detections by their fault."""

    objects: dict[str, int]
    false_detections: dict[str, int]


@dataclass(frozen=True)
class SizeRange:
    """The scores of the objects above one size and up to another, or of any greater size."""

    above: float
    up_to: float | None
    objects: int
    ap: float | None
    recall: float | None
    """The share that a detection of any score finds."""
    recall_at_min_score: float | None


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """All that is kept of one set of detections."""

    scores: Scores
    min_score: float
    """The cut-off that `errors` and `fates` hold for. AP has none."""
    errors: dict[str, Errors]
    fates: Ints
    """Each object's index into `FATES`, or -1 if it is not to be found."""
    size_curve: list[SizeRange]
    precisions: dict[str, dict[int, Floats]]
    """By size and label, the precision at each of `RECALLS`."""


def _break_even(scores: Floats, objects: int) -> float:
    """The cut-off that leaves as many detections as objects, so that precision equals recall."""
    if not len(scores):
        return 0.0
    place = max(len(scores) - max(objects, 1), 0)
    return float(np.partition(scores, place)[place])


def _faults(scorer: Scorer, false: Ints) -> tuple[Ints, Ints]:
    """Each false detection's index into `FAULTS`, and the object that it aimed at, or -1."""
    detections, truth = scorer.detections[scorer.order[false]], scorer.truth
    pairs = overlapping(detections, truth, NEAR, any_class=True)
    same = detections.labels[pairs.detections] == truth.objects.labels[pairs.objects]
    close = pairs.overlaps >= ABOVE_HALF
    faults, aims = np.full(len(false), FAULTS.index("background")), np.full(len(false), -1)
    # A later line overrules an earlier one.
    for fault, fits in (
        ("badly_placed", same),
        ("wrong_class", close),
        ("duplicate", same & close),
    ):
        best = pairs[fits][pairs[fits].firsts]
        faults[best.detections], aims[best.detections] = FAULTS.index(fault), best.objects
    return faults, aims


def _tally(names: tuple[str, ...], kinds: Ints, buckets: Ints) -> list[dict[str, int]]:
    """For each of `COLUMNS`, how many there are of each kind."""
    counts = np.bincount(buckets * len(names) + kinds, minlength=len(BUCKETS) * len(names))
    rows = counts.reshape(len(BUCKETS), -1)
    return [dict(zip(names, row.tolist(), strict=True)) for row in (*rows, rows.sum(axis=0))]


def _size_curve(scorer: Scorer, ever_found: Bools, found: Bools) -> list[SizeRange]:
    curve = []
    for low, high in pairwise((0.0, *scorer.scoring.sizes.steps)):
        inside = scorer.findable & (scorer.object_sizes > low) & (scorer.object_sizes <= high)
        count = int(inside.sum())
        ap = mean(map(scorer.ap, scorer.rankings(low, high).values())) if count else None
        recalls = (float(flags[inside].mean()) if count else None for flags in (ever_found, found))
        curve.append(SizeRange(low, high if high < np.inf else None, count, ap, *recalls))
    return curve


def diagnose(scorer: Scorer) -> Diagnosis:
    """Errors and recall follow VOC's matching, whatever the metric. See docs/scores.md."""
    scores, findable, sizes = (
        scorer.detections.scores[scorer.order],
        scorer.findable,
        scorer.scoring.sizes,
    )
    chosen, won = assign(scorer.pairs[scorer.pairs.overlaps >= ABOVE_HALF], len(findable))
    counts = scorer.in_crowds < ABOVE_HALF
    counts[chosen.detections] = findable[chosen.objects]
    if (min_score := scorer.scoring.min_score) is None:
        min_score = _break_even(scores[counts], int(findable.sum()))
    counts[chosen.detections[won]] = False
    false = np.flatnonzero(counts & (scores >= min_score))
    faults, aims = _faults(scorer, false)

    found_at = np.full(len(findable), np.nan)
    found_at[chosen.objects[won]] = scores[chosen.detections[won]]
    fates = np.full(len(findable), FATES.index("missed"))
    for name in ("badly_placed", "wrong_class"):
        fates[aims[faults == FAULTS.index(name)]] = FATES.index(name)
    fates[found_at >= min_score] = FATES.index("found")
    fates[~findable] = -1

    aimed = np.append(scorer.object_sizes, 0)[aims]
    false_sizes = np.where(aims < 0, scorer.detection_sizes[false], aimed)
    tallies = (
        _tally(FATES, fates[findable], sizes.bucket_of(scorer.object_sizes[findable])),
        _tally(FAULTS, faults, sizes.bucket_of(false_sizes)),
    )
    return Diagnosis(
        scores=scorer.scores,
        min_score=min_score,
        errors=dict(zip(COLUMNS, map(Errors, *tallies), strict=True)),
        fates=fates,
        size_curve=_size_curve(scorer, ~np.isnan(found_at), found_at >= min_score),
        precisions={
            column: {
                label: np.mean([ranking.precisions() for ranking in own], axis=0)
                for label, own in rankings.items()
            }
            for column, rankings in scorer.columns.items()
        },
    )
