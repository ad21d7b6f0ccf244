import shutil

import pytest

from builders import make_voc, picture, put, xml_text
from smallobj import SmallObjError, read_dataset
from smallobj.data.splits import choose_splits

DRONE = [("drone", (10, 20, 20, 30))]
IMAGES = dict.fromkeys("abcdefghij", DRONE)


@pytest.mark.parametrize(
    ("lists", "asked", "chosen"),
    [
        ({"train": "ab", "val": "c", "trainval": "abc", "test": "d"}, (), ("trainval", "test")),
        ({"train": "ab", "val": "c", "trainval": "abc", "test": ""}, (), ("train", "val")),
        ({"train": "ab", "test": "c", "scarce": "a"}, (), ("train", "test")),
        ({"train": "ab", "test": "c", "scarce": "a"}, ("scarce",), ("scarce", "test")),
        ({"train": "ab", "val": "c", "trainval": "abc"}, (None, "val"), ("train", "val")),
        ({"val": "c", "trainval": "abc", "test": "d"}, ("trainval",), ("trainval", "test")),
        ({"Train": "ab", "Valid": "c"}, (), ("Train", "Valid")),
    ],
)
def test_default_splits(tmp_path, lists, asked, chosen):
    splits = choose_splits(read_dataset(make_voc(tmp_path, IMAGES, lists)), *asked)
    assert (splits.train.name, splits.eval.name) == chosen and not splits.made
    assert "".join(splits.train.ids) == lists[chosen[0]]


def test_splits_that_share_an_image_are_refused(tmp_path):
    dataset = read_dataset(make_voc(tmp_path, IMAGES, {"train": "abc", "val": "cd"}))
    with pytest.raises(SmallObjError, match=r"share 1 image \(c\)"):
        choose_splits(dataset)


def test_a_made_split_holds_out_a_fifth(tmp_path):
    splits = choose_splits(read_dataset(make_voc(tmp_path, IMAGES)))
    assert splits.made and len(splits.eval.ids) == 2
    assert sorted(splits.train.ids + splits.eval.ids) == list(IMAGES)


def test_a_made_split_keeps_identical_photos_together(tmp_path):
    make_voc(tmp_path, IMAGES | {f"{id_}2": DRONE for id_ in IMAGES})
    for id_ in IMAGES:
        shutil.copy(tmp_path / f"JPEGImages/{id_}.png", tmp_path / f"JPEGImages/{id_}2.png")
    splits = choose_splits(read_dataset(tmp_path))
    assert not {id_[0] for id_ in splits.train.ids} & {id_[0] for id_ in splits.eval.ids}
    assert len(splits.eval.ids) == 4


def test_without_a_training_list_every_held_out_image_stays_out(tmp_path):
    splits = choose_splits(read_dataset(make_voc(tmp_path, IMAGES, {"val": "abc", "test": "d"})))
    assert ("".join(splits.train.ids), "".join(splits.eval.ids)) == ("efghij", "abc")


@pytest.mark.parametrize(
    "folders",
    [("train", "valid"), ("Training", "testing"), ("train2017", "val2017", "test2017")],
)
def test_folders_named_as_splits_are_splits(tmp_path, folders):
    for folder in folders:
        put(tmp_path / folder / "a.xml", xml_text(DRONE))
        put(tmp_path / folder / "a.png", picture(DRONE, (100, 60)))
    splits = choose_splits(read_dataset(tmp_path))
    assert splits.train.ids + splits.eval.ids == (f"{folders[0]}/a", f"{folders[1]}/a")


@pytest.mark.parametrize("folder", [".", "splits"])
def test_lists_outside_imagesets_are_splits(tmp_path, folder):
    put(make_voc(tmp_path, IMAGES) / folder / "train.txt", "a\nb")
    put(tmp_path / folder / "val.txt", "JPEGImages/c.png")
    splits = choose_splits(read_dataset(tmp_path))
    assert (splits.train.ids, splits.eval.ids) == (("a", "b"), ("c",))


def test_splits_with_unknown_names_are_not_pooled(tmp_path):
    with pytest.raises(SmallObjError, match=r"day, night.*--train-split"):
        choose_splits(read_dataset(make_voc(tmp_path, IMAGES, {"day": "ab", "night": "c"})))


def test_a_made_split_can_be_named_but_a_missing_one_cannot(tmp_path):
    dataset = read_dataset(make_voc(tmp_path, IMAGES, {"train": "abcde"}))
    assert choose_splits(dataset, "train", "val") == choose_splits(dataset)
    with pytest.raises(SmallObjError, match="No split called 'test'"):
        choose_splits(dataset, "train", "test")


def test_both_years_train_together_and_2007_tests(tmp_path):
    for year in ("VOC2007", "VOC2012"):
        make_voc(tmp_path / year, dict.fromkeys("ab", DRONE), {"trainval": "a", "test": "b"})
    splits = choose_splits(read_dataset(tmp_path))
    assert (splits.train.ids, splits.eval.ids) == (("VOC2007/a", "VOC2012/a"), ("VOC2007/b",))
