import json
import shutil

from builders import make_voc, read_objects
from smallobj import Options, read_dataset, split_sizes

SCENE = [
    ("drone", (0, 0, 32, 5)),
    ("drone", (0, 10, 8, 18), True),
    ("bird", (0, 20, 33, 25)),
    ("bird", (20, 0, 85, 50)),
]


def test_counts_and_annotation_sets_need_no_photos(tmp_path):
    root = make_voc(
        tmp_path / "d", {"a": SCENE, "b": SCENE[:1], "c": SCENE}, {"train": "a", "val": "b"}
    )
    shutil.rmtree(root / "JPEGImages")
    result = split_sizes(root)
    small = result.splits["train"]["small"]
    assert (small.objects, small.difficult, small.classes) == (2, 1, {"bird": 0, "drone": 2})
    assert [size.objects for size in result.splits["val"].values()] == [1, 0, 0]
    assert "1 labelled image in no split" in result.notes[0]
    for size, objects in {"small": SCENE[:2], "medium": SCENE[2:3], "big": SCENE[3:]}.items():
        written = read_objects(result.annotations / size / "Annotations/a.xml")
        assert written == [(name, box, any(hard)) for name, box, *hard in objects]
        assert read_dataset(result.annotations / size).splits == {"train": ("a",), "val": ("b",)}


def test_classes_narrows_counts_and_sets(tmp_path):
    result = split_sizes(make_voc(tmp_path / "d", {"a": SCENE}), Options(classes=["bird"]))
    assert result.splits["train"]["small"].classes == {"bird": 0}
    assert read_objects(result.annotations / "small/Annotations/a.xml") == []


def test_overlapping_splits_are_counted_with_a_caution(tmp_path):
    result = split_sizes(make_voc(tmp_path / "d", {"a": SCENE}, {"train": "a", "val": "a"}))
    assert result.splits["val"]["small"].objects == 2 and "share 1 image" in result.notes[0]


def test_voc2007_has_the_papers_counts(shared):
    expected = json.loads((shared / "data/expected.json").read_text())["sizes"]
    for name, splits in expected.items():
        result = split_sizes(shared / "data" / name / "VOCdevkit")
        assert "bird_trainval" not in result.splits and result.notes == []
        for split, sizes in splits.items():
            counted = result.splits[split].items()
            assert {
                n: {"objects": c.objects, "difficult": c.difficult} for n, c in counted
            } == sizes
