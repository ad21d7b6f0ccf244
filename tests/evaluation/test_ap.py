from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from smallobj.boxes import iou
from smallobj.evaluation import matching
from smallobj.evaluation.intervals import resampled_ap
from smallobj.evaluation.matching import Truth
from smallobj.evaluation.scores import Scorer, Scoring
from smallobj.sizes import COCO, COLUMNS
from smallobj.structures import Detections, Objects, Sample


def sample(boxes, labels=None, difficult=None):
    boxes, no = np.array(boxes, float).reshape(-1, 4), np.zeros(len(boxes), bool)
    labels = np.zeros(len(boxes), int) if labels is None else labels
    objects = Objects(boxes, labels, no if difficult is None else np.array(difficult), no, no)
    return Sample("a", 0, 0, objects, Path())


def score(found, samples, classes, scoring):
    return Scorer(found, Truth.of(samples, classes), scoring).scores


def ranked(boxes):
    zeros = np.zeros(len(boxes), int)
    return Detections(np.array(boxes, float).reshape(-1, 4), zeros, -np.arange(len(boxes)), zeros)


def test_a_worked_example():
    a, b, nowhere = (0, 0, 10, 10), (20, 0, 30, 10), (50, 50, 60, 60)
    found, truth = ranked([a, a, nowhere, b]), [sample([a, b])]
    scores = score(found, truth, ["x", "absent"], Scoring())
    assert scores.map == {"small": 0.75, "medium": None, "big": None, "all": 0.75}
    assert scores.ap["absent"] == dict.fromkeys(COLUMNS)
    assert score(found, truth, ["x"], Scoring("voc07")).map["all"] == pytest.approx(8.5 / 11)


def test_an_overlap_of_exactly_a_half_is_no_match():
    assert (
        score(ranked([(0, 0, 10, 5)]), [sample([(0, 0, 10, 10)])], ["x"], Scoring()).map["all"] == 0
    )


def test_no_detections_score_zero_and_a_perfect_crowd_scores_one():
    crowd = [(x, y, x + 9, y + 9) for x in range(0, 200, 10) for y in range(0, 150, 10)]
    assert score(ranked([]), [sample(crowd)], ["x"], Scoring()).map["small"] == 0
    for metric in ("voc", "voc07", "coco"):
        scores = score(ranked(crowd), [sample(crowd)], ["x"], Scoring(metric))
        assert scores.map == {"small": 1, "medium": None, "big": None, "all": 1}


def plain_ap(found, samples, label, column, scoring):
    """The definition, one detection at a time."""

    def fits(box):
        side = max(box[2] - box[0], box[3] - box[1])
        return column in ("all", "small" if side <= 32 else "medium" if side <= 64 else "big")

    def overlap(a, b):
        shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
        return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)

    filtered = scoring.protocol == "filtered"
    objects = [
        (image, box, fits(box) and (scoring.count_difficult or not hard))
        for image, s in enumerate(samples)
        for box, own, hard in zip(
            s.objects.boxes, s.objects.labels, s.objects.difficult, strict=True
        )
        if own == label and (fits(box) or not filtered)
    ]
    taken, outcomes = set(), []
    for n in sorted(np.flatnonzero(found.labels == label), key=lambda n: -found.scores[n]):
        overlaps = [overlap(found.boxes[n], box) * (i == found.images[n]) for i, box, _ in objects]
        if max(overlaps, default=0) > 0.5:
            if objects[best := int(np.argmax(overlaps))][2]:
                outcomes.append(best not in taken)
                taken.add(best)
        elif filtered or fits(found.boxes[n]):
            outcomes.append(False)
    wanted = sum(counts for *_, counts in objects)
    precision = np.cumsum(outcomes) / np.arange(1, len(outcomes) + 1)
    return sum(precision[n:].max() for n in np.flatnonzero(outcomes)) / wanted if wanted else None


@pytest.mark.parametrize(
    "scoring", [Scoring(), Scoring("voc", "filtered"), Scoring("voc", "ignore", True)]
)
@pytest.mark.parametrize("seed", range(4))
def test_scores_equal_the_definition(seed, scoring, monkeypatch):
    monkeypatch.setattr(matching, "_MAX_PAIRS", 50)
    rng, samples, parts = np.random.default_rng(seed), [], []
    for image in range(4):
        corners = rng.uniform(0, 40, (8, 2))
        boxes = np.hstack([corners, corners + rng.uniform(15, 75, (8, 1))])
        samples.append(sample(boxes, rng.integers(2, size=8), rng.random(8) < 0.25))
        guesses = boxes[rng.integers(8, size=20)] + rng.uniform(-6, 6, (20, 4))
        parts.append(
            Detections(guesses, rng.integers(2, size=20), rng.random(20), np.full(20, image))
        )
    found = Detections.join(parts)
    scores = score(found, samples, ["x", "y"], scoring)
    for label, name in enumerate("xy"):
        expected = {column: plain_ap(found, samples, label, column, scoring) for column in COLUMNS}
        assert scores.ap[name] == pytest.approx(expected)


@pytest.mark.parametrize("least", [0.1, 0.5, 0.9])
def test_no_overlapping_pair_is_passed_over(least):
    rng = np.random.default_rng(0)
    corners = np.column_stack([rng.integers(-20, 90, 900), np.zeros(900)])
    boxes = np.hstack(
        [corners, corners + np.column_stack([rng.integers(1, 60, 900), np.ones(900)])]
    )
    objects = boxes[:300][boxes[:300, 2] < 100]
    pairs = matching.overlapping(ranked(boxes[300:]), Truth.of([sample(objects)], "x"), least)
    expected = np.argwhere(iou(boxes[300:, None], objects) >= least).tolist()
    assert sorted(np.column_stack([pairs.detections, pairs.objects]).tolist()) == expected != []


def crowded(seed, images=6):
    """Whole-pixel boxes on a coarse grid, so that scores, overlaps and size limits all tie."""
    rng, samples, parts = np.random.default_rng(seed), [], []
    for image in range(images):
        corners = rng.integers(3, size=(12, 2)) * 8
        boxes = np.hstack([corners, corners + rng.choice([24, 32, 40, 88, 96, 104], (12, 1))])
        samples.append(sample(boxes, rng.integers(2, size=12), rng.random(12) < 0.25))
        guesses = boxes[rng.integers(12, size=40)] + rng.integers(-1, 2, (40, 4)) * 4.0
        scores = rng.integers(20, size=40) / 20
        parts.append(Detections(guesses, rng.integers(2, size=40), scores, np.full(40, image)))
    return Detections.join(parts[::-1]), samples


def pycocotools_map(found, samples, count_difficult):
    from pycocotools import coco, cocoeval

    def entry(box, label, image, **more):
        x0, y0, x1, y1 = box.tolist()
        own = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0), "iscrowd": 0}
        return {"image_id": int(image), "category_id": int(label), **own, **more}

    truth, labels = Truth.of(samples, "xy"), coco.COCO()
    rows = zip(truth.objects.boxes, truth.objects.labels, truth.images, strict=True)
    objects = [entry(*row, id=n) for n, row in enumerate(rows, 1)]
    for row in np.flatnonzero(truth.objects.difficult & (not count_difficult)):
        objects[row]["area"] = -1  # In no range, so it is ignored without becoming a crowd.
    images = [{"id": n} for n in range(len(samples))]
    categories = [{"id": 0}, {"id": 1}]
    labels.dataset = {
        "info": {},
        "images": images,
        "categories": categories,
        "annotations": objects,
    }
    labels.createIndex()
    rows = zip(found.boxes, found.labels, found.images, found.scores, strict=True)
    results = labels.loadRes([entry(*row, score=score) for *row, score in rows])
    evaluation = cocoeval.COCOeval(labels, results, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return dict(zip(COLUMNS, evaluation.stats[[3, 4, 5, 0]], strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_the_coco_metric_equals_pycocotools(seed):
    found, samples = crowded(seed)
    scores = score(found, samples, "xy", Scoring("coco", count_difficult=seed % 2 == 1, sizes=COCO))
    assert scores.map == pytest.approx(pycocotools_map(found, samples, seed % 2), abs=1e-12)


@pytest.mark.parametrize("metric", ["voc", "voc07", "coco"])
def test_a_weighted_image_scores_as_if_it_were_there_that_often(metric):
    rng, (found, samples) = np.random.default_rng(0), crowded(0)
    found = Detections(found.boxes, found.labels, rng.random(len(found)), found.images)
    scorer = Scorer(found, Truth.of(samples, "xy"), Scoring(metric))
    for weights in rng.multinomial(6, [1 / 6] * 6, size=5):
        drawn = np.repeat(np.arange(6), weights)
        parts = [(found[found.images == image], n) for n, image in enumerate(drawn)]
        again = Detections.join(replace(p, images=np.full(len(p), n)) for p, n in parts)
        expected = score(again, [samples[image] for image in drawn], "xy", Scoring(metric))
        for column, rankings in scorer.columns.items():
            aps = [resampled_ap(r, weights[:, None] * 1.0, scorer.metric) for r in rankings[0]]
            ap = expected.ap["x"][column]
            undrawn = scorer.scores.ap["x"][column]
            assert np.mean(aps) == pytest.approx(undrawn if ap is None else ap)
