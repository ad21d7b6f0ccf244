import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from builders import make_voc
from smallobj import demo
from smallobj.cli import terminal

PROGRAM = [sys.executable, "-m", "smallobj"]


@pytest.mark.usefixtures("any_patches_will_do")
def test_the_four_commands_follow_on_and_print_json(voc, smallobj_cli):
    sizes = smallobj_cli("split-sizes", "voc/", "--json").json
    small = sizes["splits"]["train"]["small"]
    assert small["objects"] == sum(small["classes"].values()) > small["difficult"] > 0
    copy = smallobj_cli(
        "oversample", "--strategy", 5, "--min-crops", 1, "--generator-steps", 1, "--json"
    )
    assert copy.json["pasted"] >= 9 * small["objects"] and isinstance(copy.json["skipped"], dict)
    assert "Recorded dataset: voc" in copy.err and "No generator yet" in copy.err
    generator = smallobj_cli("train-dcgan", "--class", "bird", "--steps", 2, "--json").json
    assert set(generator["quality"]) >= {"kid", "precision", "recall", "copies", "kept"}
    scores = smallobj_cli(
        "evaluate", "--detector", "cpssd", "--recipe", "scratch", "--steps", 2, "--json"
    )
    assert "Newest copy" in scores.err and "No finished run matches" in scores.err
    assert list(scores.json["map"]) == ["small", "medium", "big", "all"]
    assert scores.json["ap"]["bird"]["big"] is None
    assert all("notes" in document for document in (sizes, copy.json, generator, scores.json))


def test_tables_show_names_as_they_are(tmp_path, smallobj_cli):
    name = "[bold]缺口/../x"
    scene = [(name, (0, 0, 9, 9), True), (name, (20, 0, 29, 9)), (name, (40, 0, 90, 9))]
    make_voc(tmp_path / "d", dict.fromkeys("ab", scene), {"train": "a", "val": "b"})

    def row(*arguments):
        lines = smallobj_cli(*arguments).out.splitlines()
        return next(line for line in lines if line.startswith(name)).split()[1:]

    assert row("split-sizes", "d") == ["2", "50%", "1", "0%", "0", "-", "3", "33%"]
    assert row("oversample", "--strategy", 1) == ["2", "6", "0", "10"]
    assert row("evaluate", "--recipe", "scratch", "--steps", 1)[1::2] == [
        "(1)",
        "(1)",
        "(0)",
        "(2)",
    ]
    assert name in smallobj_cli("train-dcgan", "--class", name, "--steps", 1).out
    assert [path.name for path in Path("smallobj-work/generators").iterdir()] == ["001-bold_缺口_x"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("split-sizes vco", "Did you mean voc?"),
        ("split-sizes vco/Annotations", f"Did you mean {Path('voc/Annotations')}?"),
        ("split-sizes voc/Annotations/im00.xml", "is a file"),
        ("split-sizes voc/JPEGImages", "no labels in Pascal VOC"),
        ("split-sizes voc --train-split trian", "'train'"),
        ("split-sizes voc --classes ,", "at least one class"),
        ("split-size voc", "'split-sizes'"),
        ("oversample", "No dataset"),
        ("oversample voc --classes bird,Drone", "'drone'"),
        ("oversample voc --strategy 6", "--strategy"),
        ("oversample voc --per-object 0", "--per-object"),
        ("oversample voc --per-object 5", "Use --amount"),
        ("oversample voc --amount 0", "--amount"),
        ("oversample voc --amount nan", "--amount"),
        ("oversample voc --amount 500", "per training image"),
        ("oversample voc --seed -1", "--seed"),
        ("oversample voc --train-split trainval --eval-split val", "share 5 images"),
        ("train-dcgan voc", "--class"),
        ("train-dcgan voc --class brid", "'bird'"),
        ("train-dcgan voc --class zebra", "bird, drone, kite"),
        ("train-dcgan voc --class bird --auxiliary nowhere", "nowhere"),
        ("evaluate voc --detector cpsd", "'cpssd'"),
        ("evaluate voc --device cuda:99", "cuda:99"),
        ("evaluate voc --device gpu", "gpu"),
        ("evaluate voc --steps 0", "--steps"),
        ("evaluate voc --predictions vco", "Did you mean voc?"),
        ("evaluate voc --predictions voc --steps 5", "--steps"),
        ("evaluate voc --predictions voc/JPEGImages", "no detections"),
        ("evaluate voc --names voc", "--predictions"),
        ("evaluate voc --min-score nan", "--min-score"),
        ("evaluate voc --run 001", "No run called"),
        ("evaluate voc --run voc", "not a run's folder"),
        ("evaluate voc --run voc --no-flip", "--run trains nothing, so it takes no --no-flip"),
        ("evaluate voc --run voc --predictions voc", "--run"),
        ("train voc --recipe papr", "'paper'"),
        ("train voc --augment mosaic", "flip, ssd, yolo"),
        ("train voc --backbone resnet19", "'resnet18'"),
        ("train voc --recipe paper --backbone resnet18", "--recipe quick"),
        ("train voc --recipe paper --input-size 200", "from 300"),
        ("train voc --input-size 8", "--input-size"),
        ("train voc --batch 0", "--batch"),
        ("train voc --batch 4096 --input-size 4096 --device cpu", "memory"),
        ("train voc --learning-rate nan", "--learning-rate"),
        ("train voc --detector ssd --context", "--detector cpssd"),
        ("predict voc", "--run"),
        ("predict voc --tile 8", "--tile"),
        ("predict voc --tile 512 --overlap 64", "a share"),
        ("predict voc --overlap 0.2", "--tile"),
        ("predict voc --min-score 30", "--min-score"),
        ("split-sizes voc --sizes 32", "16,48"),
        ("split-sizes voc --sizes 64,32", "rise"),
        ("split-sizes voc --sizes 2%,64", "not a rule"),
        ("split-sizes voc --sizes 0.02,0.08", "2%,8%"),
        ("compare voc --strategies none", "--strategies"),
        ("compare voc --strategies 1,non", "'none'"),
        ("compare voc --seeds 0", "--seeds"),
        ("compare voc --predictions voc", "NAME=PATH"),
        ("compare voc --predictions a=voc", "two arms"),
        ("compare voc --predictions a=voc --predictions b=voc --seeds 2", "--seeds"),
        ("compare voc --out voc/here", "never changed"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(voc, smallobj_cli, command, words):
    result = smallobj_cli(*command.split(), "--json")
    lines = [line for line in result.err.splitlines() if not line.startswith("Dataset: ")]
    assert result.status != 0 and result.out == ""
    assert len(lines) == 1 and lines[0].startswith("Error: ") and words in lines[0]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_long_work_shows_progress_and_time_left(voc, smallobj_cli, monkeypatch, is_terminal):
    monkeypatch.setattr(terminal, "_FIRST_LINE_SECONDS", -1)
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    result = smallobj_cli("oversample", voc, "--json")
    assert "Writing new images" in result.err and "left" in result.err and result.json["pasted"]


def test_the_data_commands_import_no_torch(voc):
    code = (
        "import sys; from smallobj.cli.main import run;"
        "assert run(['split-sizes', 'voc']) == run(['oversample']) == run(['evaluate', '-h']) == 0;"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_killed_command_leaves_nothing_that_looks_finished(voc, name):
    shelf = Path("smallobj-work/generators")
    command = [*PROGRAM, "train-dcgan", "voc", "--class", "bird", "--steps", "100000"]
    command += ["--features", "random"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(shelf.glob("*/crops.png")):
            time.sleep(0.05)
        process.send_signal(getattr(signal, name))
        errors = process.stderr.read()
    assert (
        process.returncode != 0 and "Training a generator" in errors and "Traceback" not in errors
    )
    left = [path.name for path in shelf.iterdir()]
    assert left == [] if name == "SIGTERM" else all(".partial-" in folder for folder in left)


@pytest.mark.usefixtures("any_patches_will_do")
def test_the_demo_measures_both_arms_and_keeps_the_recorded_dataset(voc, smallobj_cli, monkeypatch):
    monkeypatch.setattr(demo, "__kwdefaults__", {"steps": 60, "generator_steps": 2})
    smallobj_cli("split-sizes", "voc")
    result = smallobj_cli("demo", "--out", "tour")
    before, after = (
        line.split() for line in result.out.splitlines() if line.startswith(("before", "after"))
    )
    assert (
        int(after[1]) >= 10 * int(before[1]) and float(before[-1]) > 5 and before[2:] != after[2:]
    )
    assert result.out.endswith(f"synthetic data: {before[2]} before, {after[2]} after.\n")
    assert len(list(Path("tour/smallobj-work/runs").iterdir())) == 2
    assert "Recorded dataset: voc," in smallobj_cli("oversample").err
