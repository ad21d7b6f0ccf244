import json
from pathlib import Path

import numpy as np
import pytest

from smallobj import read_dataset
from smallobj.evaluation import matching
from smallobj.evaluation.ap import COLUMNS, Scoring, score
from smallobj.structures import Detections, Objects, Sample


def sample(boxes, labels=None, difficult=None):
    boxes, no = np.array(boxes, float).reshape(-1, 4), np.zeros(len(boxes), bool)
    labels = np.zeros(len(boxes), int) if labels is None else labels
    objects = Objects(boxes, labels, no if difficult is None else np.array(difficult), no)
    return Sample("a", 0, 0, objects, Path())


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
    assert score(ranked(crowd), [sample(crowd)], ["x"], Scoring()).map["small"] == 1


def plain_ap(found, samples, label, column, scoring):
    """The definition, one detection at a time."""

    def fits(box):
        side = max(box[2] - box[0], box[3] - box[1])
        return column in ("all", "small" if side <= 32 else "medium" if side <= 64 else "big")

    def iou(a, b):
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
        overlaps = [iou(found.boxes[n], box) * (i == found.images[n]) for i, box, _ in objects]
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


def test_real_detections_score_as_an_independent_scorer_says(shared):
    dataset = read_dataset(shared / "data/voc2007-labels/VOCdevkit")
    images = {id_: n for n, id_ in enumerate(dataset.splits["test"])}
    rows = np.array(
        [
            (images[id_], dataset.label_of(file.stem.split("_")[-1]), *map(float, numbers))
            for file in (shared / "data/voc2007-detections").glob("*.txt")
            for id_, *numbers in map(str.split, file.read_text().splitlines())
        ]
    )
    labels, indices = rows[:, 1].astype(int), rows[:, 0].astype(int)
    found = Detections(rows[:, 3:] - (1, 1, 0, 0), labels, rows[:, 2], indices)
    arguments = found, [dataset.samples[id_] for id_ in images], dataset.classes
    expected = json.loads((shared / "data/expected.json").read_text())["voc2007-detections"]
    for name, scoring in {
        "ignore": Scoring(),
        "filtered": Scoring(protocol="filtered"),
        "ignore_count_difficult": Scoring(count_difficult=True),
    }.items():
        assert score(*arguments, scoring).map == pytest.approx(
            expected["all_point"][name], abs=3e-4
        )
    eleven = score(*arguments, Scoring("voc07"))
    per_class = {name: row["all"] for name, row in eleven.ap.items()}
    assert per_class == pytest.approx(expected["voc07_11_point"]["ap"], abs=3e-4)
