import re
from functools import partial
from itertools import product
from pathlib import Path

import smallobj
from builders import put, random_any, random_voc

ROOT = Path(__file__).resolve().parents[1]


def blocks(page, language=""):
    found = re.findall(r"```(\w*)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
    return [text for own, text in found if own == language]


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
