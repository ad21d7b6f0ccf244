import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from builders import make_voc, random_voc, tree
from smallobj import Options, Progress, SmallObjError, compare, evaluate, predict, train
from smallobj.detectors.recipes import Recipe
from smallobj.training import checkpoint

BRIEF = {"recipe": "scratch", "steps": 2, "batch": 2}
GAN = {"detector": "perceptual-gan", **BRIEF}
RCNN = {"detector": "faster-rcnn", **BRIEF}


def record(run):
    return json.loads((run / "smallobj.json").read_text())


def test_it_learns_and_brings_small_features_nearer_to_big_ones(tmp_path, smallobj_cli):
    random_voc(tmp_path / "d", count=60)
    words = "d --detector perceptual-gan --recipe scratch --steps 100 --batch 4 --gan-steps 60"
    trained = smallobj_cli("train", *words.split(), "--json").json
    gap, run = trained["feature_gap"], Path(trained["run"])
    assert 0 < gap["after"] < 0.7 * gap["before"] and record(run)["feature_gap"] == gap
    assert "before the generator" in (run / "report.html").read_text()
    results = [
        smallobj_cli("evaluate", *words.split(), "--mode", mode, "--json").json
        for mode in ("conditional", "ensemble")
    ]
    plain = evaluate("d", run=record(run)["start"]).map
    assert all(result["run"] == str(run) for result in results)
    assert all(result["map"]["all"] > 0.9 * plain["all"] > 0 for result in results)
    assert results[0]["map"]["medium"] == pytest.approx(plain["medium"], abs=0.05)
    assert len({Path(result["predictions"]).read_bytes() for result in results}) == 2


def test_it_builds_on_the_finished_plain_run_and_then_needs_it_no_more(voc):
    plain = train(voc, **RCNN).run
    run = train(voc, Options(out="mine"), **GAN).run
    assert Path(record(run)["start"]).resolve() == plain
    assert [*Path("smallobj-work/runs").iterdir()] == [plain.relative_to(Path.cwd())]
    shutil.rmtree(plain)
    files = [
        predict(voc / "JPEGImages", run=run, mode=m, pictures=False) for m in (None, "ensemble")
    ]
    assert len({file.predictions.read_text() for file in files}) == 2


def test_compare_takes_it(voc):
    result = compare(voc, strategies=[1], seeds=1, mode="ensemble", **GAN)
    assert all("ensemble" in arm.runs[0].predictions.name for arm in result.arms.values())
    assert (result.mode, result.gan_steps) == ("ensemble", 2)
    assert "ensemble" in result.report.read_text()


def test_it_starts_from_another_datasets_run_and_remembers_that_runs_images(voc, tmp_path):
    other = random_voc(tmp_path / "other", seed=1)
    plain = train(other, Options(classes=["bird", "kite"]), **RCNN, anchors="paper").run
    result = evaluate(voc, from_run=plain, gan_steps=3)
    assert set(result.ap) == {"bird", "kite"} and "did not learn drone" in " ".join(result.notes)
    for file in (other / "Annotations").iterdir():
        file.write_text(file.read_text().replace("</xmax>", ".5</xmax>"))
    for file in (other / "JPEGImages").iterdir():
        Image.open(file).save(file, compress_level=1)
    recipe = record(result.run)["recipe"]
    assert (recipe["anchors"], recipe["gan_steps"], recipe["pairs"]) == ("paper", 3, True)
    with pytest.raises(SmallObjError, match="only images that are trained on"):
        evaluate(other, Options(train_split="val", eval_split="train"), run=result.run)


def test_a_run_that_has_seen_the_evaluation_split_is_no_start(voc):
    plain = train(voc, Options(train_split="val", eval_split="train"), **RCNN).run
    with pytest.raises(SmallObjError, match="learnt from 5 images of the evaluation split 'val'"):
        evaluate(voc, Options(train_split="train", eval_split="val"), from_run=plain)


@pytest.mark.parametrize("step", [1, 4], ids=["pretraining", "contest"])
def test_it_goes_on_in_any_phase(voc, monkeypatch, step):
    class Hears(Progress):
        def say(self, message):
            heard.append(message)

    class Stops(Progress):
        def track(self, items, title, total):
            for number, item in enumerate(items):
                if total == 8 and number == step:
                    raise KeyboardInterrupt
                yield item

    monkeypatch.setattr(Recipe, "pretraining_steps", 2)
    heard = []
    wanted = tree(train(voc, Options(device="cpu", workspace="whole"), **GAN, gan_steps=8).run)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "SECONDS", 0)
        train(voc, Options(device="cpu", progress=Stops()), **GAN, gan_steps=8)
    assert [*Path("smallobj-work/unfinished").iterdir()]
    resumed = tree(train(voc, Options(device="cpu", progress=Hears()), **GAN, gan_steps=8).run)
    assert any(message.startswith("Going on from step") for message in heard)
    assert all(resumed[name] == wanted[name] for name in ("weights.safetensors", "losses.csv"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train voc --gan-steps 9", "--gan-steps goes with --detector perceptual-gan"),
        ("train voc --anchors paper", "--anchors goes with --detector faster-rcnn or"),
        ("train voc --detector faster-rcnn --anchors papr", "paper"),
        ("train voc --from-run x --steps 5", "Leave --steps out"),
        ("evaluate voc --mode ensemble", "--mode goes with"),
        ("evaluate voc --detector perceptual-gan --mode both", "conditional"),
        ("compare voc --mode ensemble", "--mode goes with"),
        ("train voc --detector perceptual-gan --sizes 200,300", "has only small ones"),
    ],
)
def test_mistakes_are_named_before_any_training(voc, smallobj_cli, words, message):
    result = smallobj_cli(*words.split())
    assert result.status == 1 and message in result.err and "Training" not in result.err


def test_its_limits_follow_the_sizes(tmp_path):
    scene = [("bird", (0, 0, 8, 8)), ("bird", (40, 0, 80, 40))]
    source = make_voc(tmp_path / "d", dict.fromkeys("ab", scene), {"train": "a", "val": "b"})
    limits = [train(source, Options(sizes=s), **GAN).recipe.limits for s in ("10%,30%", "paper")]
    assert limits == [(10, 30), (32, 32)]


def test_a_big_object_in_a_halved_photo_is_not_small_and_one_object_makes_no_gap(tmp_path):
    scene = [("bird", (0, 0, 8, 8)), ("bird", (40, 0, 200, 160))]
    splits = {"train": "a", "val": "b"}
    source = make_voc(tmp_path / "d", dict.fromkeys("ab", scene), splits, (200, 160))
    result = train(source, Options(sizes="64,128"), **GAN)
    shown = np.array([[0, 0, 1, result.recipe.limits[0]]])
    assert not result.recipe.view.answers_for(shown, 1) and result.feature_gap is None
