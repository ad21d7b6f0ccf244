import shutil

import numpy as np
import pytest

from builders import listed, random_voc, tree
from smallobj import Options, SmallObjError, evaluate, oversample

BRIEF = {"recipe": "scratch", "steps": 2}


def test_a_detector_learns_every_size_from_a_copy(tmp_path):
    source = random_voc(tmp_path / "d", count=60)
    copy = oversample(source).copy
    result = evaluate(recipe="scratch", steps=350, input_size=96, count_difficult=True)
    assert result.dataset == copy and result.images == 15
    assert min(result.map["small"], result.map["medium"], result.map["all"]) > 0.8
    assert result.map["big"] is None
    assert np.load(result.predictions)["ids"].tolist() == listed(source, "val")


def test_it_takes_the_newest_copy_unless_given_a_dataset(voc):
    first, second = oversample(voc, strategy=1).copy, oversample(voc, strategy=2).copy
    assert evaluate(**BRIEF).dataset == second
    assert evaluate(voc, **BRIEF).dataset == voc
    shutil.rmtree(second)
    assert evaluate(**BRIEF).dataset == first
    other_splits = Options(train_split="val", eval_split="train")
    assert evaluate(None, other_splits, **BRIEF).dataset == voc


def test_a_copy_gets_no_more_steps_than_its_source(voc, monkeypatch):
    monkeypatch.setattr("smallobj.detectors.fitting.MIN_STEPS", 1)
    oversample(oversample(voc).copy)
    assert evaluate(recipe="scratch").steps == evaluate(voc, recipe="scratch").steps > 1


def test_a_run_is_reused_only_for_the_same_data_and_settings(voc):
    first = evaluate(voc, **BRIEF)
    stored = tree(first.run)
    assert evaluate(voc, **BRIEF, protocol="filtered").run == first.run
    kept = evaluate(voc, Options(out="kept"), **BRIEF)
    assert kept.report.is_relative_to(kept.run)
    shutil.rmtree(kept.run / "reports")
    assert tree(kept.run) == tree(first.run) == stored
    assert evaluate(voc, Options(seed=1), **BRIEF).run != first.run
    shutil.copy(voc / "JPEGImages/im01.png", voc / "JPEGImages/im00.png")
    assert evaluate(voc, **BRIEF).run != first.run


def test_one_seed_gives_the_same_weights_for_any_workers(voc):
    runs = [
        evaluate(voc, Options(workspace=f"w{n}", workers=n, device="cpu"), **BRIEF).run
        for n in (1, 3)
    ]
    assert tree(runs[0]) == tree(runs[1])


def test_a_training_image_under_another_name_is_not_scored(voc):
    shutil.copy(voc / "JPEGImages/im00.png", voc / "JPEGImages/im19.png")
    assert "im19" in oversample(voc).notes[0]
    result = evaluate(**BRIEF)
    assert result.images == 4 and "im19" in result.notes[0]


def test_classes_are_the_only_ones_learnt_and_scored(voc):
    everything = evaluate(voc, **BRIEF)
    result = evaluate(voc, Options(classes=["kite"]), **BRIEF)
    assert result.objects == {"kite": everything.objects["kite"]}
    assert result.run != everything.run


def test_missing_pretrained_weights_are_an_error_and_never_random_ones(voc, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("timm.create_model", offline)
    with pytest.raises(SmallObjError, match="timm/resnet18"):
        evaluate(voc, steps=1)
    assert not list(voc.parent.glob("smallobj-work/runs/*"))


def test_the_advised_comparison_is_of_that_copy(voc, smallobj_cli):
    copy = oversample(
        voc, Options(train_split="val", eval_split="train"), flip=True, amount=0.5
    ).copy
    advice = evaluate(**BRIEF).notes[-1].partition(": smallobj ")[2].split()
    arms = smallobj_cli(*advice, "--recipe", "scratch", "--steps", 2, "--seeds", 1, "--json").json
    assert arms["eval_split"] == "train" and arms["arms"]["auto"]["copy"] == str(copy)


def test_a_copy_of_an_edited_dataset_is_said_to_be_old(voc):
    oversample(voc, strategy=2)
    assert "changed" not in " ".join(evaluate(**BRIEF).notes)
    (voc / "Annotations/im00.xml").unlink()
    assert evaluate(**BRIEF).notes[0].endswith("run: smallobj oversample --strategy 2")


def test_a_run_on_a_copy_is_not_written_into_either_dataset(voc):
    for dataset in (voc, oversample(voc).copy):
        with pytest.raises(SmallObjError, match="never changed"):
            evaluate(None, Options(out=dataset / "run"), **BRIEF)
