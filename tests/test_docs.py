import re
from functools import partial
from pathlib import Path

import smallobj
from builders import random_voc

ROOT = Path(__file__).resolve().parents[1]


def test_the_library_example_runs(tmp_path, monkeypatch, capsys):
    for name in ("compare", "train"):
        monkeypatch.setattr(
            smallobj, name, partial(getattr(smallobj, name), recipe="scratch", steps=2)
        )
    random_voc(tmp_path / "VOCdevkit/VOC2007")
    [example] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text("utf-8"), re.S
    )
    exec(example, {})
    *_, pasted, verdict, ap = capsys.readouterr().out.splitlines()
    assert int(pasted.split()[0]) > 0 and "small objects" in verdict and 0 <= float(ap) <= 1


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", page.read_text("utf-8")):
            text = (
                (page.parent / file).read_bytes().lower().replace(b"-", b" ").translate(None, b"`'")
            )
            assert not anchor or f"# {anchor.replace('-', ' ')}".encode() in text, (page, anchor)
