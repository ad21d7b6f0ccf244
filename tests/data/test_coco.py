import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from builders import coco_document, make_coco, picture, put
from smallobj import SmallObjError, convert, read_dataset
from smallobj.data import outlines
from smallobj.structures import Detail

BOX = (10, 20, 20, 30)
BIRD = [("bird", BOX)]
PHOTO = picture(BIRD, (100, 60))


def edited(root, record=None, image=None, encoding="utf-8"):
    document = coco_document({"a": BIRD, "b": BIRD})
    document["annotations"][0] |= record or {}
    document["images"][0] |= image or {}
    put(root / "labels.json", json.dumps(document).encode(encoding))
    for name in "ab":
        put(root / f"images/{name}.png", PHOTO)
    return root


@pytest.mark.parametrize(
    "change",
    [
        {"encoding": "utf-8-sig"},
        {"encoding": "utf-16"},
        {"record": {"image_id": "10", "category_id": 3.0, "bbox": ["10", 20.0, 10, 10]}},
        {"record": {"bbox": [], "segmentation": [[10, 20, 20, 20, 15, 30]]}},
        {"record": {"attributes": {"rotation": 0.0}, "segmentation": None}},
        {"image": {"file_name": "D:\\export\\images\\A.JPG"}},
        {"image": {"file_name": "../../a.png", "width": None, "height": 0}},
    ],
    ids=str,
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, change):
    dataset = read_dataset(edited(tmp_path, **change))
    sample = dataset.samples["a"]
    assert (dataset.classes, dataset.notes) == (("drone", "bird", "kite"), ())
    assert (sample.objects.boxes.tolist(), sample.objects.labels.tolist()) == ([[*BOX]], [1])
    assert sample.image_file == tmp_path / "images/a.png"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"record": {"category_id": 5}}, "no category"),
        ({"record": {"bbox": [10, 20, 10]}}, "four numbers"),
        ({"record": {"bbox": [10, None, 10, 10]}}, "four numbers"),
        ({"record": {"bbox": [10, 20, 10, 10, 0.4]}}, "oriented"),
        ({"record": {"attributes": {"rotation": 30}}}, "oriented"),
        ({"record": {"bbox": [0.1, 0.3, 0.1, 0.2]}}, "fractions"),
        ({"image": {"width": 200}}, "200x60"),
    ],
    ids=str,
)
def test_a_doubtful_image_is_refused_or_skipped(tmp_path, change, cause):
    with pytest.raises(SmallObjError, match=rf"labels\.json \(a\.png\).*{cause}"):
        read_dataset(edited(tmp_path, **change))
    assert [*read_dataset(tmp_path, skip_bad=True).samples] == ["b"]


def test_doubtful_files_are_refused(tmp_path):
    file = edited(tmp_path, image={"id": 11}) / "labels.json"
    with pytest.raises(SmallObjError, match="share an id"):
        read_dataset(tmp_path)
    put(file, file.read_text()[:-9])
    with pytest.raises(SmallObjError, match=r"labels\.json: not valid JSON"):
        read_dataset(tmp_path)
    document = coco_document({"a": [("bird", (50, 30, 140, 80))] * 2})
    put(file, json.dumps(document))
    with pytest.raises(SmallObjError, match="two corners"):
        read_dataset(tmp_path)


def test_namesakes_in_other_splits_keep_their_own_photos(tmp_path):
    make_coco(tmp_path, {"train2017": {"a": BIRD, "b": []}, "val2017": {"a": [], "b": BIRD}})
    put(tmp_path / "annotations/captions_val2017.json", '{"images": [], "file_name": 0}')
    put(tmp_path / "results.json", '[{"image_id": 1}]')
    (tmp_path / "train2017/b.png").unlink()
    put(tmp_path / "annotations/panoptic/a.png", PHOTO)
    put(tmp_path / "annotations/panoptic/b.jpg", PHOTO)
    dataset = read_dataset(tmp_path / "annotations/instances_val2017.json")
    photos = {
        name: [
            (s.image_file and s.image_file.parent.name, len(s.objects))
            for s in map(dataset.samples.get, ids)
        ]
        for name, ids in dataset.splits.items()
    }
    assert photos == {
        "train2017": [("train2017", 1), (None, 0)],
        "val2017": [("val2017", 0), ("val2017", 1)],
    }
    assert [*dataset.findings] == ["other_tasks", "images_without_labels", "labels_without_image"]


@pytest.mark.parametrize(
    ("first", "classes"),
    [({"id": 1}, ("bird", "bird (3)")), ({"id": 0, "supercategory": "none"}, ("bird",))],
)
def test_categories_with_one_name_stay_apart_unless_one_is_a_parent(tmp_path, first, classes):
    document = coco_document({"a": BIRD})
    document["categories"] = [{"name": "bird", **first}, {"name": "bird", "id": 3}]
    put(tmp_path / "d/labels.json", json.dumps(document))
    [file] = convert(tmp_path / "d", to="coco").dataset.glob("annotations/*")
    assert read_dataset(tmp_path / "d").classes == classes
    assert json.loads(file.read_text())["annotations"][0]["category_id"] == 3


def test_one_photo_with_two_sets_of_labels_is_refused(tmp_path):
    put(edited(tmp_path) / "more.json", json.dumps(coco_document({"a": []})))
    with pytest.raises(SmallObjError, match=r"a\.png is listed with different objects"):
        read_dataset(tmp_path)


def test_run_length_masks_are_read_as_pycocotools_writes_them():
    rng = np.random.default_rng(0)
    for _ in range(30):
        mask = np.zeros((90, 70), np.uint8, order="F")
        for y, x, down, across in rng.integers((0, 0, 3, 3), (80, 60, 50, 40), (3, 4)):
            mask[y : y + down, x : x + across] = 1
        rle = coco_mask.encode(mask)
        detail = Detail(rle={"size": rle["size"], "counts": rle["counts"].decode()})
        x, y, width, height = coco_mask.toBbox(rle)
        assert outlines.area_of(detail) == mask.sum()
        assert np.allclose(
            outlines.bounds_of(outlines.rings_of(detail)), (x, y, x + width, y + height)
        )


def test_a_cut_polygon_is_what_the_window_shows():
    rng = np.random.default_rng(1)
    for _ in range(100):
        angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        ring = 100 + rng.uniform(10, 90, (12, 1)) * np.column_stack(
            [np.cos(angles), np.sin(angles)]
        )
        x, y = rng.integers(20, 130, 2).tolist()
        window = x, y, x + 60, y + 60
        wanted = outlines.filled((ring,), (0, 0, 200, 200))[y : y + 60, x : x + 60]
        rings = outlines.within(Detail((ring,)), window).outline
        assert (outlines.filled(rings, (0, 0, 60, 60)) != wanted).mean() < 0.04
        if wanted.sum() > 50:
            rows, columns = np.nonzero(wanted)
            tight = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            assert abs(outlines.bounds_of(rings) - tight).max() < 5
