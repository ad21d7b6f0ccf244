import errno
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from builders import (
    CATEGORY_IDS,
    assert_labels_fit,
    listed,
    make_coco,
    make_yolo,
    manifest,
    picture,
    put,
    random_any,
    read_any,
    read_rgb,
    tree,
    yolo_text,
)
from smallobj import Options, SmallObjError, evaluate, oversample, read_dataset, split_sizes, train
from smallobj.data.splits import choose_splits

SCENE = [("bird", (4, 4, 14, 14)), ("kite", (40, 0, 100, 60))]


def edit(file, change):
    document = json.loads(file.read_text())
    change(document)
    file.write_text(json.dumps(document))


@pytest.mark.parametrize("strategy", ["auto", "mosaic", "paste", 3])
@pytest.mark.parametrize("polygons", [False, True])
@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_a_copy_has_its_sources_format_and_right_labels(tmp_path, form, polygons, strategy):
    source = random_any(form, tmp_path / "d", polygons=polygons)
    before, result = tree(source), oversample(source, strategy=strategy, flip=True, amount=0.5)
    found, files = read_any(form, result.copy), tree(result.copy)
    assert_labels_fit(found)
    assert len(found) == 20 + result.new_images and tree(source) == before
    assert {ring is not None for own in found.values() for *_, ring, _ in own} == {polygons}
    changed = {name for name in before if files[name] != before[name]}
    assert changed <= {"data.yaml", "annotations/instances_train.json"}
    copy = read_dataset(shutil.move(result.copy, "moved"))
    assert copy.classes == ("drone", "bird", "kite") and not copy.notes
    assert {line["image"] for line in manifest(Path("moved"))} < set(copy.splits["train"])
    if polygons and strategy in ("paste", 3):
        assert all(line["masked"] for line in manifest(Path("moved")))


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_a_split_that_smallobj_makes_is_written_into_the_copy(tmp_path, form):
    source = random_any(form, tmp_path / "d")
    for path in sorted(source.rglob("*val*"), reverse=True):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    copy = read_dataset((result := oversample(source, strategy=3)).copy)
    splits = choose_splits(copy)
    assert (len(splits.train.ids), len(splits.eval.ids)) == (12 + result.new_images, 3)
    assert {line["source"]["image"] for line in manifest(result.copy)}.isdisjoint(splits.eval.ids)


def test_a_data_yaml_keeps_its_keys_but_no_path_and_no_script(tmp_path):
    source = random_any("yolo", tmp_path / "d")
    put(source / "all.txt", "".join(f"{p}\n" for p in sorted(source.glob("images/train/*"))))
    text = (
        f"path: {source}\ntrain: all.txt\nval: images/val\nnc: 3\ndownload: rm x\nabout: {{a: b}}\n"
    )
    put(source / "data.yaml", text + "names: {0: 'no', 1: bird, 2: kite}")
    result = oversample(source, strategy=3)
    assert yaml.safe_load((result.copy / "data.yaml").read_text()) == {
        "train": "all.txt",
        "val": "images/val",
        "nc": 3,
        "about": {"a": "b"},
        "names": {0: "no", 1: "bird", 2: "kite"},
    }
    lines = (result.copy / "all.txt").read_text().splitlines()
    assert len(lines) == 15 + result.new_images
    assert all(line.startswith("./") and (result.copy / line).exists() for line in lines)


def test_a_yolo_copy_has_train_and_val_and_no_list_hides_a_label(tmp_path):
    for name, scene in (("train", SCENE), ("val", SCENE[:1]), ("a", [])):
        put(tmp_path / f"d/{name}.txt", yolo_text(scene))
        put(tmp_path / f"d/{name}.png", picture(scene, (100, 60)))
    copy = oversample("d", strategy="paste").copy
    assert tree(tmp_path / "d").items() <= tree(copy).items()
    put(tmp_path / "d/data.yaml", "trainval: one.txt\ntest: two.txt\nnc: 3")
    put(tmp_path / "d/one.txt", "train.png\nval.png"), put(tmp_path / "d/two.txt", "a.png")
    keys = yaml.safe_load((oversample("d", strategy="paste").copy / "data.yaml").read_text())
    assert (keys["train"], keys["val"]) == ("one.txt", "two.txt")


def test_a_list_of_photos_with_their_labels_pairs_the_new_ones(tmp_path):
    source = random_any("voc", tmp_path / "d")
    lines = (f"./JPEGImages/{id_}.png ./Annotations/{id_}.xml\n" for id_ in listed(source, "train"))
    put(source / "ImageSets/Main/train.txt", "".join(lines))
    copy = oversample(source, strategy=3).copy
    pairs = [[copy / part for part in line.split()] for line in listed(copy, "train")]
    assert len(pairs) > 15 and all(a.exists() and b.exists() and a.stem == b.stem for a, b in pairs)


def test_keypoints_move_with_their_objects(tmp_path):
    source = make_yolo(tmp_path / "d", {"train": {"a": SCENE[:1]}, "val": {"b": []}})
    put(source / "labels/train/a.txt", "1 0.09 0.15 0.1 0.166667 0.09 0.15 2 0 0 0")
    put(source / "data.yaml", (source / "data.yaml").read_text() + "kpt_shape: [2, 3]")
    copy = oversample(source, strategy=1).copy
    rows = np.loadtxt(copy / "labels/train/a_paste1.txt")
    assert rows.shape == (4, 11) and np.allclose(rows[:, 1:3], rows[:, 5:7], atol=1e-5)
    assert (rows[:, 7:] == (2, 0, 0, 0)).all()
    assert yaml.safe_load((copy / "data.yaml").read_text())["kpt_shape"] == [2, 3]


@pytest.fixture
def crowded(tmp_path):
    """Each kite is a crowd with a run-length mask."""
    splits = {"train": dict.fromkeys("abc", SCENE), "val": dict.fromkeys("de", SCENE)}

    def change(document):
        for record in document["annotations"]:
            record["attributes"] = {"tag": record["id"]}
            if record["category_id"] == CATEGORY_IDS["kite"]:
                record |= {
                    "iscrowd": 1,
                    "segmentation": {"size": [60, 100], "counts": [2400, 3600]},
                }

    for file in make_coco(tmp_path / "d", splits).glob("annotations/*"):
        edit(file, change)
    return tmp_path / "d"


@pytest.mark.parametrize("strategy", ["paste", "mosaic", "auto", 3])
def test_a_crowd_stays_a_crowd_and_is_neither_pasted_nor_pasted_on(crowded, strategy):
    copy = oversample(crowded, strategy=strategy).copy
    found = read_any("coco", copy)
    assert_labels_fit(found)
    assert all(crowd == (name == "kite") for own in found.values() for name, *_, crowd in own)
    old, new = (COCO(root / "annotations/instances_train.json") for root in (crowded, copy))
    assert old.anns.items() <= new.anns.items() and old.dataset["info"] == new.dataset["info"]
    assert all("attributes" in record for record in new.anns.values())
    for line in manifest(copy) if strategy in ("paste", 3) else ():
        assert line["class"] == "bird" and line["box"][2] < 40


def test_crowds_are_scored_as_pycocotools_does(crowded):
    file = crowded / "annotations/instances_val.json"
    edit(file, lambda d: [r.update(category_id=CATEGORY_IDS["bird"]) for r in d["annotations"]])
    guesses = [
        ([50, 9, 9, 9], 0.9),
        ([60, 9, 9, 9], 0.8),
        ([34, 30, 9, 9], 0.7),
        ([4, 4, 10, 9], 0.6),
    ]
    results = [{"image_id": 10, "category_id": 3, "bbox": box, "score": s} for box, s in guesses]
    put(Path("found.json"), json.dumps(results))
    truth = COCO(file)
    theirs = COCOeval(truth, truth.loadRes(results), "bbox")
    for stage in (theirs.evaluate, theirs.accumulate, theirs.summarize):
        stage()
    ours = evaluate(crowded, predictions="found.json", metric="coco", count_difficult=True)
    assert ours.map["all"] == pytest.approx(theirs.stats[0]) and ours.map["all"] > 0.1
    assert train(crowded, recipe="scratch", steps=1, batch=2).loss > 0


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_annotation_sets_per_size_have_the_sources_format(tmp_path, form):
    result = split_sizes(random_any(form, tmp_path / "d", polygons=True))
    for size in ("small", "medium"):
        dataset = read_dataset(result.annotations / size)
        count = sum(len(sample.objects) for sample in dataset.samples.values())
        assert count == sum(own[size].objects for own in result.splits.values()) > 0
        assert dataset.format == form


@pytest.mark.parametrize("form", ["voc", "yolo", "coco"])
def test_a_skipped_file_is_in_none_of_the_copys_lists(tmp_path, form):
    source = random_any(form, tmp_path / "d")
    for name in ("im00", "im19"):
        put(next(source.rglob(f"{name}.png")), "no picture")
    result = oversample(source, Options(skip_bad=True), strategy=3)
    copy = read_dataset(result.copy)
    assert "im00.png" in result.notes[0] and "im19.png" in result.notes[0] and not copy.notes
    assert len(copy.samples) == 18 + result.new_images


def test_links_save_the_space_of_photos_alone(voc):
    linked, copied = (
        oversample(voc, Options(out=str(n)), strategy=3, link=n).copy for n in (True, False)
    )
    assert (linked / "JPEGImages/im00.png").samefile(voc / "JPEGImages/im00.png")
    assert not (linked / "Annotations/im00.xml").samefile(voc / "Annotations/im00.xml")
    assert not (copied / "JPEGImages/im00.png").samefile(voc / "JPEGImages/im00.png")
    assert (read_rgb(linked / "pastes.png") == read_rgb(copied / "pastes.png")).all()


def test_a_full_disk_leaves_nothing(voc, monkeypatch, smallobj_cli):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        with pytest.raises(SmallObjError, match=r"needs about 1 MB|needs about 2 MB"):
            oversample(voc, Options(out="new/copy"), strategy=3)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", full)
    result = smallobj_cli("oversample", voc, "--out", "new/copy")
    assert result.status == 1 and "No space" in result.err and not [*Path("new").iterdir()]


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_it_never_reads_its_own_output_inside_the_dataset(tmp_path, monkeypatch, form):
    monkeypatch.chdir(random_any(form, tmp_path / "d"))
    first = oversample(".", strategy=3)
    assert oversample(".", strategy=3).copy == first.copy and len(read_dataset(".").samples) == 20
