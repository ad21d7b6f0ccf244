import shutil
import unicodedata

import pytest
from PIL import Image

from builders import make_yolo, picture, put, xml_text, yolo_text
from smallobj import SmallObjError, read_dataset

BOX = (10, 20, 20, 30)
BIRD = [("bird", BOX)]
ROW = yolo_text(BIRD).strip()
PHOTO = picture(BIRD, (100, 60))
NAMES = "names: [drone, bird, kite]\n"


@pytest.fixture
def root(tmp_path):
    return make_yolo(tmp_path / "d", {"train": {"a": BIRD}, "val": {"b": BIRD}})


def objects(dataset):
    return [
        (dataset.classes[label], tuple(box))
        for sample in dataset.samples.values()
        for label, box in zip(sample.objects.labels, sample.objects.boxes.tolist(), strict=True)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + ROW,
        f"\r\n{ROW.replace(' ', chr(9))} \r\n\r\n",
        f"  {ROW.replace(' ', '  ')}\r",
        "1.0" + ROW[1:],
        "1 1.5e-1 0.4166667 .1 0.1666667",
        yolo_text(BIRD, polygons=True),
    ],
)
def test_a_label_file_as_people_save_it_reads_like_a_clean_one(root, text):
    put(root / "labels/train/a.txt", text)
    dataset = read_dataset(root)
    assert (objects(dataset), dataset.notes, dataset.format) == (BIRD * 2, (), "yolo")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 15 25 10 10", "pixels"),
        (ROW + " 0.9", "score"),
        (ROW.replace(".", ","), "is not"),
        (ROW.replace("0.150000", "nan"), "is not"),
        ("1 0.5 0.5", "is not"),
        ("3" + ROW[1:], "class 3"),
        ("-1" + ROW[1:], "class -1"),
        ("bird" + ROW[1:], "is not"),
        ("1 1.3 0.5 0.1 0.1", "outside"),
        ("10 10 20 12 19 20 9 18 plane 0", "oriented"),
        (ROW.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_or_skipped(root, text, cause):
    put(root / "labels/train/a.txt", text)
    with pytest.raises(SmallObjError, match=rf"(?s)a\.txt.*{cause}.*--skip-bad"):
        read_dataset(root)
    dataset = read_dataset(root, skip_bad=True)
    assert [*dataset.samples] == ["val/b"] and "a.txt" in dataset.notes[0]


def test_oriented_boxes_are_refused_by_name(root):
    for file in root.glob("labels/*/*"):
        put(file, "1 0.2 0.2 0.26 0.3 0.2 0.4 0.14 0.3")
    with pytest.raises(SmallObjError, match="oriented boxes"):
        read_dataset(root)


@pytest.mark.parametrize(
    "text",
    [
        "path: /content/gone\ntrain: images/train\nval: images/val\n",
        "path: ../datasets/d\ntrain: ./images/train/\nval: [images/val]\ntest:\n",
        "train: ../images/train\nval: ../images/val\ndownload: touch ran\n",
        "train: C:\\sets\\d\\Images\\train\r\nval: /old/d/images/val\r\n",
        "\ufefftrain: lists/one.txt\nval: two.txt\n",
    ],
)
def test_a_data_yaml_finds_its_splits_wherever_the_folder_was(root, text):
    put(root / "data.yaml", text + "names:\n  0: no\n  1: bird\n  2: '010'\n")
    put(root / "lists/one.txt", "/old/place/images/train/a.png\n")
    put(root / "two.txt", ".\\images\\val\\b.png\r\n")
    dataset = read_dataset(root / "data.yaml")
    assert dataset.splits == {"train": ("train/a",), "val": ("val/b",)} and not dataset.notes
    assert dataset.classes == ("no", "bird", "010")


@pytest.mark.parametrize(
    ("label", "image", "names"),
    [
        ("a.txt", "a.png", "classes.txt"),
        ("obj_train_data/a.TXT", "obj_train_data/A.PNG", "obj.names"),
        (
            "train/labels/é 1.2.txt",
            unicodedata.normalize("NFD", "train/images/é 1.2.png"),
            "classes.txt",
        ),
        ("labels/test.txt", "JPEGImages/test.png", "labels/classes.txt"),
    ],
)
def test_layouts_without_a_data_yaml(tmp_path, label, image, names):
    for name, content in ((label, ROW), (image, PHOTO), (names, "\ufeffdrone\r\nbird \r\n\r\n")):
        put(tmp_path / name, content)
    put(tmp_path / "README.txt", "Made by us.")
    dataset = read_dataset(tmp_path)
    assert (objects(dataset), dataset.notes) == (BIRD, ())


def test_what_is_unpaired_or_repaired_is_counted(root):
    put(root / "images/train/sky.png", picture([], (100, 60)))
    put(root / "runs/detect/a.png", PHOTO)
    put(root / "labels/train/ghost.txt", ROW)
    put(root / "labels/val/b.txt", "1 0.99 0.5 0.1 0.1\n1 0.5 0.5 0 0\n")
    dataset = read_dataset(root)
    assert dataset.splits["train"] == ("train/a", "train/sky")
    assert {kind: len(cases) for kind, cases in dataset.findings.items()} == dict.fromkeys(
        (
            "backgrounds",
            "images_in_no_split",
            "labels_without_size",
            "past_the_edge",
            "objects_without_box",
        ),
        1,
    )


def test_a_path_is_never_taken_for_another_folder(root, tmp_path):
    put(root / "data.yaml", "train: images/train\ntest: test/images\nnc: 3")
    assert read_dataset(root).findings["missing_splits"] == ("test: test/images",)
    shutil.copytree(root, tmp_path / "real")
    for path in ("../real/images/val", tmp_path / "real/images/val"):
        put(root / "data.yaml", f"train: images/train\nval: {path}\n{NAMES}")
        with pytest.raises(SmallObjError, match="lies outside"):
            read_dataset(root)


def test_fractions_are_of_the_upright_photo(root):
    exif = Image.Exif()
    exif[0x112] = 3
    Image.fromarray(PHOTO[::-1, ::-1]).save(root / "images/train/a.png", exif=exif)
    assert read_dataset(root).samples["train/a"].orientation == 3


def test_a_val_that_is_the_train_is_not_scored_on(root):
    put(root / "data.yaml", f"train: images/train\nval: images/train\n{NAMES}")
    assert [*read_dataset(root).splits] == ["train"]


def test_the_format_that_labels_most_is_taken_and_the_other_is_named(root):
    put(root / "images/train/a.xml", xml_text([("kite", BOX)]))
    dataset = read_dataset(root)
    assert objects(dataset) == BIRD * 2 and "Pascal VOC" in dataset.notes[0]


def test_classes_without_names_are_numbers(root):
    (root / "data.yaml").unlink()
    shutil.move(root / "images/val", root / "images/valid")
    shutil.move(root / "labels/val", root / "labels/valid")
    dataset = read_dataset(root)
    assert (dataset.classes, [*dataset.splits]) == (("0", "1"), ["train", "val"])
