import re
import shlex
import shutil
from functools import partial
from itertools import product
from pathlib import Path

import pytest

import smallobj
from builders import put, random_any, random_voc
from smallobj.cli.main import smallobj as program

ROOT = Path(__file__).resolve().parents[1]


def blocks(page, language=""):
    found = re.findall(r"```(\w*)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
    return [text for own, text in found if own == language]


def commands(page):
    lines = "".join(blocks(page)).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("smallobj ")]


def test_every_command_in_the_docs_is_well_formed():
    every = [own for page in ("../README.md", *ROOT.glob("docs/*.md")) for own in commands(page)]
    assert len(every) > 30
    for name, *arguments in every:
        assert program.get_command(None, name).make_context(name, arguments).params


@pytest.mark.parametrize(
    "page", ["../README.md", "strategies.md", "methods.md", "detectors.md", "perceptual-gan.md"]
)
def test_a_pages_commands_run_in_their_order_with_brief_training(
    tmp_path, smallobj_cli, any_patches_will_do, page
):
    shutil.copytree(random_voc(tmp_path / "VOCdevkit") / "JPEGImages", "photos")
    brief = ["--recipe", "scratch", "--steps", "2"]
    if page == "methods.md":
        smallobj_cli("train", "VOCdevkit", *brief)
    for words in commands(page):
        if words[0] in ("train", "evaluate", "compare") and "--run" not in words:
            words += brief + ["--seeds", "1"] * (words[0] == "compare")
        words += ["--steps", "2"] * (words[0] == "train-dcgan")
        words += ["--min-crops", "1", "--generator-steps", "2"] * ("5" in words)
        done = smallobj_cli(*words)
        assert done.status == 0, (words, done.err)


def test_the_transforms_example_runs(tmp_path, capsys):
    random_voc(tmp_path / "VOCdevkit/VOC2007", suffix=".jpg")
    for file in tmp_path.rglob("*.xml"):
        file.write_text(re.sub("drone|kite", "cat", file.read_text()))
    exec(*blocks("transform.md", "python"), {})
    assert capsys.readouterr().out.endswith("3, 3, 3, 3, 3]\n")


def test_the_guide_runs(tmp_path, smallobj_cli):
    random_any("yolo", tmp_path / "site")
    *before, _training, verdict = (text.replace("\\\n", "") for text in blocks("your-data.md"))
    for line in "".join(before).replace("--size 640", "--size 96").splitlines():
        assert smallobj_cli(*line.split()[1:]).status == 0
    for arm, seed in product(("tiles", "copy"), range(3)):
        for number, file in enumerate(sorted(Path("tiles/labels/val").iterdir())):
            rows = file.read_text().splitlines() * (arm == "copy" or (number + seed) % 3 == 0)
            put(Path(f"found/{arm}-{seed}/labels", file.name), "".join(f"{r} 0.9\n" for r in rows))
    arms = smallobj_cli(*verdict.split()[1:], "--json").json["arms"]
    assert arms["copy"]["map"]["all"] == 1 > arms["none"]["map"]["all"]


def test_the_library_example_runs(tmp_path, monkeypatch, capsys):
    for name in ("compare", "train"):
        monkeypatch.setattr(
            smallobj, name, partial(getattr(smallobj, name), recipe="scratch", steps=2)
        )
    random_voc(tmp_path / "VOCdevkit/VOC2007")
    exec(*blocks("library.md", "python"), {})
    *_, pasted, verdict, ap = capsys.readouterr().out.splitlines()
    assert int(pasted.split()[0]) > 0 and "small objects" in verdict and 0 <= float(ap) <= 1


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", page.read_text("utf-8")):
            text = (
                (page.parent / file).read_bytes().lower().replace(b"-", b" ").translate(None, b"`'")
            )
            assert not anchor or f"# {anchor.replace('-', ' ')}".encode() in text, (page, anchor)
