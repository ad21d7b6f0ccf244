import json
from pathlib import Path

import numpy as np
import pytest

from builders import guesses, make_voc, random_voc, save_coco, tree
from smallobj import Options, Progress, SmallObjError, compare, evaluate, oversample
from smallobj.structures import Detections, all_objects
from smallobj.training import checkpoint

BRIEF = {"recipe": "scratch", "steps": 4}


def recipe_and_seed(run):
    record = json.loads((run.run / "smallobj.json").read_text())
    return record["recipe"], record["seed"]


def test_every_arm_is_trained_alike_and_nothing_twice(voc, monkeypatch):
    monkeypatch.setattr("smallobj.detectors.fitting.MIN_STEPS", 1)
    before = tree(voc)
    result = compare(voc, Options(seed=5), strategies="1,none,3", seeds=2, recipe="scratch")
    assert list(result.arms) == ["none", "1", "3"] and result.arms["none"].difference is None
    plain, *copies = ([recipe_and_seed(r) for r in arm.runs] for arm in result.arms.values())
    assert copies == [plain, plain] and [seed for _, seed in plain] == [5, 6]
    assert len({run.run for arm in result.arms.values() for run in arm.runs}) == 6
    assert len({run.predictions.name for arm in result.arms.values() for run in arm.runs}) == 1
    arm = result.arms["3"]
    assert arm.map["all"] == pytest.approx(sum(run.map["all"] for run in arm.runs) / 2)
    assert arm.difference["all"].mean == pytest.approx(
        arm.map["all"] - result.arms["none"].map["all"]
    )
    assert arm.difference["big"] is None and arm.difference["small"].covers_seeds

    runs = tree(Path("smallobj-work/runs"))
    assert (
        compare(None, Options(seed=5), strategies=[1, 3], seeds=2, recipe="scratch").arms
        == result.arms
    )
    alone = evaluate(arm.copy, Options(seed=6), recipe="scratch")
    assert (alone.run, alone.map) == (arm.runs[1].run, arm.runs[1].map)
    assert tree(Path("smallobj-work/runs")) == runs and tree(voc) == before


class Interrupts(Progress):
    def __init__(self, after):
        self.left, self.said = after, []

    def say(self, message):
        self.said.append(message)

    def track(self, items, title, total):
        for item in items:
            self.left -= title == "Training the detector"
            if self.left < 0:
                raise KeyboardInterrupt
            yield item


def test_an_interrupted_comparison_goes_on_and_ends_with_the_same_weights(voc, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    whole = compare(voc, Options(workspace="whole", device="cpu"), seeds=1, **BRIEF)
    with pytest.raises(KeyboardInterrupt):
        compare(voc, Options(progress=Interrupts(after=6), device="cpu"), seeds=1, **BRIEF)
    assert not Path("smallobj-work/reports").exists()
    rest = Interrupts(after=2 + 2)
    resumed = compare(voc, Options(progress=rest, device="cpu"), seeds=1, **BRIEF)
    assert any("Going on from step 2" in line for line in rest.said)
    one, other = (tree(result.arms["auto"].runs[0].run) for result in (resumed, whole))
    assert all(one[file] == other[file] for file in ("weights.safetensors", "losses.csv"))
    assert not any(Path("smallobj-work/unfinished").iterdir())


def test_it_says_when_the_baseline_was_still_improving(tmp_path):
    result = compare(
        random_voc(tmp_path / "d", count=60),
        seeds=1,
        recipe="scratch",
        steps=100,
        batch=8,
        input_size=96,
    )
    assert result.convergence.half_steps == 50 and result.convergence.still_improving
    assert result.convergence.half_map["all"] < result.arms["none"].map["all"]
    notes = " ".join(result.notes)
    assert "still improving" in notes and "leaves out seed noise" in notes


def test_it_says_when_the_baseline_had_levelled_off(voc, monkeypatch):
    def perfect(finder, samples, *_):
        objects, images = all_objects(samples)
        return Detections(objects.boxes, objects.labels, np.ones(len(images)), images)

    monkeypatch.setattr("smallobj.training.inference.Finder.detect", perfect)
    result = compare(voc, seeds=1, **BRIEF)
    assert not result.convergence.still_improving and "no clear rise" in " ".join(result.notes)


def test_a_copy_that_oversample_made_is_the_arm(voc):
    copy = oversample(voc, strategy=2, per_object=1).copy
    assert compare(strategies=[2], per_object=1, seeds=1, **BRIEF).arms["2"].copy == copy


def test_nothing_is_trained_if_there_is_nothing_to_go_by():
    images = {"a": [("bird", (0, 0, 9, 9))], "b": [("bird", (0, 0, 9, 9), True)]}
    with pytest.raises(SmallObjError, match="no objects that are not difficult"):
        compare(make_voc(Path("d"), images, {"train": "a", "val": "b"}), **BRIEF)
    assert not Path("smallobj-work/runs").exists()


@pytest.fixture
def arms(tmp_path):
    root = random_voc(tmp_path / "d", count=400)

    def arguments(name, recall, seeds):
        files = (save_coco(Path(f"{name}{s}.json"), guesses(root, "val", s, recall)) for s in seeds)
        return [word for file in files for word in ("--predictions", f"{name}={file}")]

    return arguments


def test_files_get_verdicts_against_none(arms, smallobj_cli):
    files = arms("better", 0.95, [0, 1, 2]) + arms("none", 0.6, [3, 4, 5])
    files += arms("worse", 0.2, [6, 7, 8]) + arms("same", 0.6, [9, 10, 11])
    result = smallobj_cli("compare", "d", *files, "--json").json
    assert result["baseline"] == "none" and len(result["arms"]["none"]["runs"]) == 3
    verdicts = [
        result["arms"][n]["difference"]["small"]["verdict"] for n in ("better", "worse", "same")
    ]
    assert verdicts == ["helps", "hurts", "cannot tell yet"]
    assert not {"noise,", "alike:"} & set(" ".join(result["notes"]).split())
    printed = smallobj_cli("compare", "d", *files).out
    assert (
        "better: Helps small objects: +" in printed and "worse: Hurts small objects: -" in printed
    )


def test_the_same_file_twice_is_one_seed(arms, smallobj_cli):
    result = smallobj_cli(
        "compare", "d", *arms("a", 0.6, [0, 0]), *arms("b", 0.9, [1, 1]), "--json"
    )
    assert result.json["baseline"] == "a" and len(result.json["arms"]["b"]["runs"]) == 1
    assert "without seed noise" in result.json["arms"]["b"]["verdict"]
    assert "leaves out seed noise" in result.err and "count as one run" in result.err


@pytest.mark.parametrize(
    ("cut", "words"),
    [
        (lambda found: [row for row in found if row[3] > 0.3], "no score below 0.3"),
        (lambda found: found[: len(found) * 4 // 5], "no detections on"),
    ],
)
def test_files_that_were_saved_differently_are_doubted(arms, cut, words):
    found = guesses(Path("d"))
    files = {"none": save_coco(Path("a.json"), cut(found)), "b": save_coco(Path("b.json"), found)}
    result = compare("d", predictions=files)
    assert result.arms["b"].verdict.endswith("may not have been saved alike.")
    assert any(f"unlike b, none has {words}" in note for note in result.notes)


def test_identical_arms_cannot_be_told_apart(arms, smallobj_cli):
    result = smallobj_cli("compare", "d", *arms("a", 0.6, [0]), *arms("b", 0.6, [0]), "--json")
    small = result.json["arms"]["b"]["difference"]["small"]
    assert (small["low"], small["high"], small["verdict"]) == (0, 0, "cannot tell yet")
