from dataclasses import astuple
from pathlib import Path

import pytest

from builders import guesses, make_voc, random_voc, save_coco
from smallobj import evaluate

OBJECTS = [
    ("bird", (0, 0, 10, 10)),
    ("bird", (20, 0, 30, 10)),
    ("bird", (40, 0, 50, 10)),
    ("bird", (60, 0, 70, 10)),
    ("bird", (80, 0, 90, 10), True),
    ("kite", (0, 20, 40, 60)),
]
FOUND = [
    ("a", "bird", (0, 0, 10, 10), 0.9),
    ("a", "bird", (0, 1, 10, 10), 0.8),
    ("a", "bird", (24, 0, 34, 10), 0.7),
    ("a", "kite", (40, 0, 50, 10), 0.6),
    ("a", "bird", (80, 0, 90, 10), 0.55),
    ("a", "kite", (0, 20, 20, 40), 0.5),
    ("a", "bird", (50, 20, 100, 60), 0.4),
    ("a", "bird", (60, 0, 70, 10), 0.1),
]


@pytest.fixture
def scored():
    root, results = make_voc(Path("d"), {"a": OBJECTS}, {"test": "a"}), Path("r.json")
    return lambda **more: evaluate(root, predictions=save_coco(results, FOUND), **more)


@pytest.mark.parametrize("metric", ["voc", "coco"])
def test_each_error_is_counted_under_the_size_of_its_object(scored, metric):
    small, medium = (scored(min_score=0.3, metric=metric).errors[s] for s in ("small", "medium"))
    assert small.objects == {"found": 1, "badly_placed": 1, "wrong_class": 1, "missed": 1}
    assert medium.objects == {"found": 0, "badly_placed": 1, "wrong_class": 0, "missed": 0}
    assert list(small.false_detections) == [
        "duplicate",
        "badly_placed",
        "wrong_class",
        "background",
    ]
    assert list(small.false_detections.values()) == [1, 1, 1, 0]
    assert list(medium.false_detections.values()) == [0, 1, 0, 1]


def test_the_cut_off_leaves_one_detection_per_object_and_never_changes_ap(scored):
    result, everything = scored(), scored(min_score=0)
    errors = result.errors["all"]
    assert result.min_score == 0.5 and result.ap == everything.ap
    assert errors.objects["found"] + sum(errors.false_detections.values()) == 5
    assert everything.errors["all"].objects["found"] == 2


def test_the_curve_has_ap_and_recall_for_each_range(scored):
    filled = [astuple(span) for span in scored().size_curve if span.objects]
    assert filled == [(8, 11, 4, (1 + 2 / 4) / 4, 0.5, 0.25), (32, 45, 1, 0, 0, 0)]


@pytest.mark.parametrize("seed", range(3))
def test_every_object_has_one_fate_and_one_range(seed):
    root = random_voc(Path("d"), seed, count=40)
    result = evaluate(root, predictions=save_coco(Path("r.json"), guesses(root, seed=seed)))
    totals = {size: sum(row[size] for row in result.objects.values()) for size in result.map}
    assert {size: sum(e.objects.values()) for size, e in result.errors.items()} == totals
    assert sum(s.objects for s in result.size_curve if s.above < 32) == totals["small"]
    assert sum(s.objects for s in result.size_curve) == totals["all"]
