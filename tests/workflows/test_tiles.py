import re

import numpy as np
import pytest
from PIL import Image

from builders import assert_labels_fit, make_any, make_voc, put, random_any, read_any, read_rgb
from smallobj import Options, SmallObjError, oversample, read_dataset, split_sizes, tile


@pytest.mark.parametrize(
    ("form", "polygons"), [("voc", False), ("yolo", False), ("yolo", True), ("coco", True)]
)
def test_tiles_have_right_labels_and_stay_in_their_split(tmp_path, form, polygons):
    source = random_any(form, tmp_path / "d", polygons=polygons)
    result = tile(source, size=70, overlap=0.3, empty=1, min_visible=0)
    found, originals = read_any(form, result.dataset), read_any(form, source)
    assert_labels_fit(found, rim=2 * polygons)
    photos, whole = {file.stem: file for file in originals}, set()
    for file, objects in found.items():
        stem, x, y = re.fullmatch(r"(.*)_x(\d+)_y(\d+)", file.stem).groups()
        x, y = int(x), int(y)
        assert (read_rgb(file) == read_rgb(photos[stem])[y : y + 70, x : x + 70]).all()
        whole |= {(stem, name, *np.add(box, (x, y, x, y)).round(1)) for name, box, *_ in objects}
    for file, objects in originals.items():
        assert all(
            (file.stem, name, *box) in whole
            for name, box, *_ in objects
            if max(np.subtract(box[2:], box[:2])) < 21
        )
    splits = read_dataset(result.dataset).splits
    assert {
        name: {int(re.search(r"im(\d+)", id_)[1]) for id_ in ids} for name, ids in splits.items()
    } == {
        "train": set(range(15)),
        "val": set(range(15, 20)),
    }
    assert oversample(result.dataset, amount=0.02).pasted


def test_only_training_loses_empty_tiles_and_slivers_are_difficult(tmp_path, smallobj_cli):
    scene = [("bird", (60, 4, 80, 14))]
    make_any("voc", tmp_path / "d", {"train": {"a": scene}, "val": {"b": scene}}, (640, 64))
    file = tmp_path / "d/Annotations/a.xml"
    put(
        file,
        file.read_text().replace("<name>", "<pose>Left</pose><part><name>x</name></part><name>"),
    )
    made = smallobj_cli("tile", "d", "--size", 64, "--empty", 0.2, "--out", "t", "--json").json
    assert [(own["tiles"], own["empty_tiles"]) for own in made["splits"].values()] == [
        (4, 2),
        (13, 11),
    ]
    sliver = read_dataset("t").samples["a_x0_y0"]
    assert (sliver.objects.boxes.tolist(), sliver.objects.difficult[0]) == ([[60, 4, 64, 14]], True)
    assert (
        "<pose>Left" in sliver.label_file.read_text()
        and "part" not in sliver.label_file.read_text()
    )
    assert tile("d", size=64, min_visible=0.3).splits["val"].objects == 1


def sides(root):
    splits = read_dataset(root).splits
    return [{re.search(r"f\d", id_)[0] for id_ in splits[name]} for name in ("train", "val")]


@pytest.mark.parametrize(
    ("rule", "name"),
    [("folder", "f{}/{}"), ("prefix", "f{}_{:03}_jpg.rf.9f"), ("prefix:-", "f{}-{}-7")],
)
def test_a_group_stays_on_one_side_and_is_remembered(tmp_path, rule, name):
    source = make_voc(tmp_path / "d", {name.format(f, n): [] for f in range(5) for n in range(4)})
    split_sizes(source, Options(group_by=rule))
    split_sizes(make_voc(tmp_path / "other", {"a": []}))
    train, val = sides(tile(source, size=64, empty=1).dataset)
    assert (len(train), len(val)) == (4, 1) and train.isdisjoint(val)


def test_frames_of_a_video_stay_on_one_side_unasked(tmp_path):
    source = make_voc(tmp_path / "d", {f"{n}f{f}": [] for f in range(5) for n in range(4)})
    for film in range(5):
        coarse = np.random.default_rng(film).integers(255, size=(9, 12, 3), dtype=np.uint8)
        view = np.array(Image.fromarray(coarse).resize((110, 60), Image.Resampling.BICUBIC))
        for frame in range(4):
            put(source / f"JPEGImages/{frame}f{film}.png", view[:, frame : frame + 100])
    train, val = sides(tile(source, size=64, empty=1).dataset)
    assert len(val) == 1 and train.isdisjoint(val)


def test_roboflows_variants_stay_on_one_side_also_from_cvats_one_list(tmp_path):
    images = {f"f{f}_jpg.rf.{n}a": [] for f in range(5) for n in range(4)}
    source = make_voc(tmp_path / "d", images, {"default": images})
    splits = read_dataset(tile(source, size=64, empty=1).dataset).splits
    assert len({id_[:2] for id_ in splits["val"]} - {id_[:2] for id_ in splits["default"]}) == 1


def test_yolo_gets_no_label_for_a_sliver(tmp_path):
    scene = [("bird", (62, 4, 100, 34))]
    make_any("yolo", tmp_path / "d", {"train": {"a": scene}, "val": {"b": scene}}, (115, 64))
    assert tile("d", size=64).splits["val"].objects == 1


def test_one_group_cannot_be_divided(tmp_path):
    source = make_voc(tmp_path / "d", dict.fromkeys("abc", ()))
    with pytest.raises(SmallObjError, match="one group"):
        tile(source, Options(group_by="folder"))
