import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from builders import listed, make_voc, random_any, random_voc, tree
from smallobj import Options, Progress, SmallObjError, evaluate, oversample, read_dataset, train
from smallobj.detectors.build import batches_for
from smallobj.detectors.networks import build_detector
from smallobj.training.compute import choose_compute
from smallobj.training.contract import as_input, as_targets

BRIEF = {"recipe": "scratch", "steps": 2}
CPU = Options(device="cpu")
posix = pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")


def test_a_run_is_not_reused_once_an_object_has_become_a_crowd(tmp_path):
    random_any("coco", root := tmp_path / "d")
    first, file = train(root, CPU, **BRIEF).run, next(root.rglob("*train*.json"))
    document = json.loads(file.read_text())
    document["annotations"][0]["iscrowd"] = 1
    file.write_text(json.dumps(document))
    assert train(root, CPU, **BRIEF).run != first


def test_every_setting_is_saved_and_evaluate_reuses_the_run(voc, smallobj_cli):
    settings = "--recipe scratch --steps 3 --batch 4 --input-size 96 --augment yolo --no-context"
    result = smallobj_cli("train", "voc", *settings.split(), "--json")
    run = Path(result.json["run"])
    recipe = json.loads((run / "smallobj.json").read_text())["recipe"]
    wanted = {"steps": 3, "batch": 4, "input_size": 96, "augment": "yolo", "context": False}
    assert wanted.items() <= recipe.items() and recipe == result.json["recipe"]
    assert result.err.index("small training objects fit an anchor") < result.err.index("Step 1 ")
    header, *rows = (line.split(",") for line in (run / "losses.csv").read_text().splitlines())
    assert header == ["step", "loss", "class", "box"] and len(rows) == 3
    assert Path(result.json["report"]).read_text().count("<polyline") == 3
    assert smallobj_cli("evaluate", *settings.split(), "--json").json["run"] == str(run)
    assert (
        f"evaluate --run {run.relative_to(Path.cwd())}"
        in smallobj_cli("train", *settings.split()).out
    )


def test_a_copy_gets_the_network_of_its_source(tmp_path):
    scene = [("bird", (0, 0, 8, 8)), ("bird", (0, 30, 150, 50))]
    source = make_voc(
        tmp_path / "d", dict.fromkeys("ab", scene), {"train": "a", "val": "b"}, (400, 200)
    )
    oversample(source, strategy=1, per_object=90)
    on_copy = train(steps=1, batch=2)
    assert on_copy.dataset != source and on_copy.recipe == train(source, steps=1, batch=2).recipe
    assert on_copy.recipe.strides[-1] == 64


def test_it_says_how_few_small_objects_the_papers_anchors_fit(shared):
    class Heard(Progress):
        def say(self, message):
            if "fit an anchor" in message:
                raise InterruptedError(message)

    options = Options(train_split="scarce", classes=["helmet", "head"], progress=Heard())
    for choices, words in [
        ({}, r" 9\d%| 100%"),
        ({"recipe": "paper", "detector": "faster-rcnn"}, " 0%"),
    ]:
        with pytest.raises(InterruptedError, match=words):
            train(shared / "data/hardhat", options, **choices)


@pytest.mark.parametrize(
    "choices",
    [
        {"detector": "cpssd", "steps": 80, "batch": 4, "input_size": 128},
        {"detector": "faster-rcnn", "steps": 180, "batch": 2},
    ],
    ids=lambda choices: choices["detector"],
)
def test_quick_overfits_real_photos(shared, choices):
    from overfit import overfit

    assert overfit(shared / "data/hardhat", **choices)[0] > 0.85


@posix
@pytest.mark.parametrize(("detector", "name"), [("faster-rcnn", "SIGKILL"), ("cpssd", "SIGINT")])
def test_an_interrupted_run_ends_with_the_same_weights(voc, smallobj_cli, detector, name):
    words = f"train voc --detector {detector} --recipe scratch --steps 30 --batch 4 --augment ssd"
    words += " --device cpu"
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"from smallobj.training import checkpoint; checkpoint.SECONDS = {99 * (name == 'SIGINT')};"
        "from smallobj.cli.main import main; main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code, *words.split()], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("Step 6 "))
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if name == "SIGINT" else -9)
    resumed = smallobj_cli(*words.split(), "--json")
    assert "Going on from step" in resumed.err
    files = tree(Path(resumed.json["run"]))
    shutil.rmtree("smallobj-work")
    assert tree(Path(smallobj_cli(*words.split(), "--json").json["run"])) == files


def torchrun(*arguments):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    line = [*launch, "--nproc-per-node=2", "-m", "smallobj", "train", "voc", "--device", "cpu"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [*line, "--recipe", "scratch", "--json", *arguments], text=True, **pipes
    )


TEAM_THREADS = """
import pathlib, torch
from smallobj.training.team import Team
def threads():
    return sum("gloo" in f.read_text() for f in pathlib.Path("/proc/self/task").glob("*/comm"))
with Team(size=2).joined(torch.device("cpu")):
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
    print(threads())
print(threads())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_team_leaves_no_thread_behind_that_could_abort_the_exit():
    alone = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    out = subprocess.check_output([sys.executable, "-c", TEAM_THREADS], env=os.environ | alone)
    during, after = map(int, out.split())
    assert during > after == 0


@posix
def test_two_processes_learn_from_both_halves_of_a_batch(voc, request):
    with torchrun("--steps", "1") as process:
        out, err = process.communicate()
    assert process.returncode == 0 and err.count("No finished run") == 1, err
    run = Path(json.loads(out)["run"])
    assert [*Path("smallobj-work/runs").iterdir()] == [run.relative_to(Path.cwd())]

    recipe, dataset, compute = (
        train(recipe="scratch", steps=1).recipe,
        read_dataset(voc),
        choose_compute("cpu"),
    )
    batches = batches_for(recipe, [dataset.samples[id_] for id_ in listed(voc, "train")], 0)
    with compute.session(0):
        compute.place(model := build_detector(recipe, 3, False))
    # The rounding of bfloat16 depends on the threads, and torchrun gives each process one.
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    gradients = []
    for half in (slice(8), slice(8, 16)):
        pictures, lessons = replace(batches, share=half)(0)
        with compute.autocast():
            losses = model(
                as_input(torch.from_numpy(pictures), compute.device), as_targets(lessons)
            )
        gradients += torch.autograd.grad(sum(losses.values()), model.head.convs[0].weight)
    # Adam's first step goes against the sign of the gradient.
    step = (
        model.head.convs[0].weight - load_file(run / "weights.safetensors")["head.convs.0.weight"]
    )
    both, first = ((step.sign() == g.sign()).float().mean() for g in (sum(gradients), gradients[0]))
    assert both > 0.98 and first < 0.93


@posix
def test_two_processes_train_a_perceptual_gan_on_their_own_plain_detector(voc):
    with torchrun("--detector", "perceptual-gan", "--steps", "6", "--batch", "4") as process:
        err = process.communicate()[1]
    assert process.returncode == 0, err
    plain, gan = map(load_file, sorted(Path("smallobj-work/runs").glob("*/weights.safetensors")))
    assert all(gan[f"plain.{name}"].equal(value) for name, value in plain.items())
    assert gan["generator.exit.weight"].any()


@posix
def test_two_processes_go_on_after_an_interruption(voc):
    arguments = "--detector", "faster-rcnn", "--steps", "20", "--batch", "4", "--workers", "2"
    with torchrun(*arguments) as process:
        next(line for line in process.stderr if line.startswith("Step 2 "))
        process.terminate()
        assert "Interrupted." in process.communicate()[1]
    with torchrun(*arguments) as process:
        out, err = process.communicate()
    assert "Going on from step" in err and "2 processes" in err
    rows = (Path(json.loads(out)["run"]) / "losses.csv").read_text().splitlines()
    assert len(rows) == 21 and float(rows[-1].split(",")[1]) < float(rows[1].split(",")[1])


def test_torchrun_is_refused_where_it_cannot_work(voc, smallobj_cli, monkeypatch):
    for name, value in {"RANK": 0, "WORLD_SIZE": 3, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 3}.items():
        monkeypatch.setenv(name, str(value))
    assert "Try --batch 18" in smallobj_cli("train", "voc", "--device", "cpu").err
    assert "Only train" in smallobj_cli("evaluate", "voc").err


def test_a_run_is_scored_by_its_name_as_when_it_was_trained(voc):
    first = evaluate(voc, **BRIEF)
    again = evaluate(run=first.run.name, options=Options(out="report"))
    assert (again.ap, again.predictions) == (first.ap, first.predictions)
    assert again.report.parent == Path("report").resolve()


def test_a_run_is_never_scored_on_what_it_learnt_from(voc):
    run = train(voc, **BRIEF).run
    with pytest.raises(SmallObjError, match="only images that are trained on"):
        evaluate(voc, Options(train_split="val", eval_split="train"), run=run)
    other = Path(shutil.copytree(voc, "other"))
    shutil.rmtree(other / "ImageSets")
    assert evaluate(other, run=run).images == 5
    Image.open(voc / "JPEGImages/im00.png").save(voc / "JPEGImages/im00.png", compress_level=1)
    (voc / "ImageSets/Main/train.txt").write_text("im01\n")
    (voc / "ImageSets/Main/val.txt").write_text("im00\nim19\n")
    result = evaluate(voc, run=run)
    assert result.images == 1 and "im00" in " ".join(result.notes)
    elsewhere = Options(workspace="else/where")
    assert evaluate(voc, elsewhere, run=run).images == 1
    make_voc(voc, {"im00": [("bird", (1, 1, 9, 9))]})
    assert evaluate(voc, run=run).images == 1
    assert "only share their name" in " ".join(evaluate(voc, elsewhere, run=run).notes)


def test_a_runs_classes_are_matched_by_name(tmp_path):
    source = random_voc(tmp_path / "d", count=40)
    run = train(source, Options(classes=["drone", "kite"]), recipe="scratch", steps=80).run
    both, one = evaluate(run=run), evaluate(None, Options(classes=["kite"]), run=run)
    assert list(both.ap) == ["drone", "kite"] and "did not learn bird" in " ".join(both.notes)
    assert one.ap == {"kite": both.ap["kite"]} and one.map["all"] > 0.3
    with pytest.raises(SmallObjError, match="did not learn bird"):
        evaluate(None, Options(classes=["bird"]), run=run)
