import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from builders import (
    assert_labels_fit,
    coco_document,
    make_coco,
    make_voc,
    put,
    random_any,
    read_any,
    read_objects,
    tree,
    xml_text,
)
from smallobj import Options, SmallObjError, convert, read_dataset
from smallobj.data.images import read_file, read_header

BIRD = [("bird", (10, 20, 20, 30))]


def content(root):
    dataset = read_dataset(root)
    return {
        name: {
            id_.rpartition("/")[2]: [
                (dataset.classes[label], box)
                for label, box in zip(own.labels, own.boxes.tolist(), strict=True)
            ]
            for id_, own in ((id_, dataset.samples[id_].objects) for id_ in ids)
        }
        for name, ids in dataset.splits.items()
    }


@pytest.mark.parametrize(
    ("form", "to"), [*permutations(("voc", "yolo", "coco"), 2), ("yolo", "yolo"), ("coco", "coco")]
)
def test_boxes_polygons_and_splits_survive(tmp_path, form, to):
    source = random_any(form, tmp_path / "d", polygons=True)
    before, result = tree(source), convert(source, to=to)
    assert result.dataset == tmp_path / f"d-{to}" and not Path("smallobj-work").exists()
    assert content(result.dataset) == content(source) and tree(source) == before
    assert_labels_fit(read_any(to, result.dataset))
    assert read_dataset(result.dataset).has_outlines == (form != "voc")


def test_labels_without_photos_go_through_both_other_formats_and_back(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(30):
        size = rng.integers(50, 9000, 2)
        starts = rng.integers(size - 9, size=(5, 2))
        rects = np.hstack([starts, rng.integers(starts + 1, size + 1)]).tolist()
        put(
            tmp_path / f"d/Annotations/{number}.xml",
            xml_text([("a b", r, True) for r in rects], size.tolist()),
        )
    for name, ids in {"trainval": range(20), "train": range(9), "test": range(20, 29)}.items():
        put(tmp_path / f"d/ImageSets/Main/{name}.txt", "\n".join(map(str, ids)))
    as_coco = convert("d", to="coco").dataset
    assert all(s.objects.difficult.all() for s in read_dataset(as_coco).samples.values())
    as_yolo = convert(as_coco, to="yolo")
    assert "the difficult flag of 150 objects" in as_yolo.notes[0]
    back = content(convert(as_yolo.dataset, to="voc").dataset)
    assert content("d").items() <= back.items() and len(back["unlisted"]) == 1


def test_it_says_what_the_target_cannot_hold(tmp_path):
    document = coco_document({"a": BIRD * 2})
    document["annotations"][0] |= {"iscrowd": 1, "attributes": {"colour": "red"}}
    put(tmp_path / "d/labels.json", json.dumps(document))
    for to, words in (("yolo", "1 crowd region"), ("voc", "written as difficult")):
        lost = " ".join(convert("d", to=to).lost)
        assert words in lost and "attributes" in lost
    [kept] = convert("d", to="coco").dataset.glob("annotations/*")
    saved = json.loads(kept.read_text())
    assert saved["annotations"][0]["attributes"] == {"colour": "red"}
    assert (saved["categories"], saved["images"][0]["id"]) == (document["categories"], 10)


@pytest.mark.parametrize("to", ["voc", "yolo", "coco"])
def test_no_name_steers_a_path(tmp_path, to):
    names = ["../../../x", "/tmp/y", "C:\\z", "a/.hidden", "b/X", "q" * 300, "w?<>", "Aux", "nul.1"]
    document = coco_document(dict.fromkeys(names, BIRD))
    document["categories"][1]["name"] = "../<b>&"
    put(tmp_path / "in/d/..train.json", "")
    put(tmp_path / "in/d/labels.json", json.dumps(document))
    before = tree(tmp_path)
    out = convert("in/d", Options(out="deep/out"), to=to).dataset
    assert all(name.startswith("deep/out/") for name in tree(tmp_path).keys() - before.keys())
    dataset = read_dataset(out)
    assert len(dataset.samples) == len(names) and "../<b>&" in dataset.classes
    assert {"_Aux", "_nul.1"} <= {id_.rpartition("/")[2] for id_ in dataset.samples}


def test_it_never_writes_into_its_source(tmp_path, monkeypatch):
    source = make_coco(tmp_path / "d", {"train": {"a": BIRD}})
    for out in (source, source / "new", tmp_path):
        with pytest.raises(SmallObjError, match="never changed"):
            convert(source, Options(out=out, overwrite=True), to="voc")
    monkeypatch.chdir(source)
    assert convert(".", to="voc").dataset == tmp_path / "d-voc"


def test_all_bad_files_are_listed_and_nothing_is_written(tmp_path, smallobj_cli):
    make_voc(tmp_path / "d", dict.fromkeys("abc", BIRD), {"train": "abc"})
    put(tmp_path / "d/Annotations/a.xml", "")
    put(tmp_path / "d/JPEGImages/b.png", "no picture")
    refused = smallobj_cli("convert", "d", "--to", "voc")
    assert refused.status == 1 and "a.xml" in refused.err and "b.png" in refused.err
    assert [path.name for path in tmp_path.iterdir()] == ["d"]
    done = smallobj_cli("convert", "d", "--to", "voc", "--skip-bad", "--json").json
    assert done["images"] == 1 and "a.xml" in done["notes"][0] and "b.png" in done["notes"][0]


def test_the_messy_cases(shared, smallobj_cli):
    for name, case in json.loads((shared / "messy/expected.json").read_text("utf-8")).items():
        result = smallobj_cli(
            "convert", shared / "messy" / name, "--to", "voc", "--out", name, "--json"
        )
        if "refused_naming" in case:
            assert result.status == 1 and case["refused_naming"] in result.err, name
            assert not Path(name).exists()
            continue
        found = [o for file in sorted(Path(name).rglob("*.xml")) for o in read_objects(file)]
        assert [[n, hard, b[0] + 1, b[1] + 1, *b[2:]] for n, b, hard in found] == case["objects"]
        assert bool(read_dataset(shared / "messy" / name).notes) == case["reported"], name
        photo = sorted(Path(name, "JPEGImages").iterdir())[0]
        assert read_header(photo).orientation == 1
        pixels = read_file(photo).max(axis=2)
        assert pixels[21:29, 11:19].min() > 1.1 * np.median(pixels), name
