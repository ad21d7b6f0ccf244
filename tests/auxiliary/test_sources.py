import hashlib
import pickle
import shutil
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pytest
from scipy.io import savemat
from torchvision import datasets

from builders import make_voc, picture, put
from smallobj import Options, SmallObjError
from smallobj.auxiliary.names import Wanted
from smallobj.files import file_digest, write_record
from smallobj.workflows.auxiliary import auxiliary_examples, squares
from smallobj.workflows.source import open_source

RGB = (200, 90, 10)
BOX = (16, 8, 48, 32)
CIFAR10 = ["airplane", "automobile", "bird", "horse", "ship"]
CIFAR100 = ["cattle", "chair", "poppy", "rose", "television"]


@pytest.fixture
def take():
    root = make_voc(Path("own"), {"a": [("bird", BOX)], "b": []}, {"train": "a", "val": "b"})
    source = open_source(root, Options())

    def call(name, *auxiliary, classes=None):
        return auxiliary_examples(source, name, auxiliary, classes)

    call.notes = source.notes
    return call


@pytest.fixture(autouse=True)
def no_download(monkeypatch, tmp_path):
    def offline(*_arguments, **_options):
        raise URLError("no network")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("urllib.request.urlopen", offline)


def photo(path, box=None, seed=0, colour=RGB):
    """Lossless whatever its name, so that a box that is a pixel off shows."""
    pixels = picture([], (64, 60), seed)
    x0, y0, x1, y1 = box or (0, 0, 64, 60)
    pixels[y0:y1, x0:x1] = colour
    pixels[-20:] = pixels[-20:] if box is None else 255
    put(path.with_suffix(".png"), pixels).rename(path)


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def planes(*colours):
    return np.repeat(np.array(colours, np.uint8), 1024, axis=1)


def python_cifar(home, patch, reader, names, labels_key):
    def dump(name, content):
        return md5(put(home / name, pickle.dumps(content, 2)))

    batch = {"data": planes(RGB, (1, 1, 1)), labels_key: [4, 0]}
    patch.setattr(reader, "train_list", [[n, dump(n, batch)] for n, _ in reader.train_list])
    batch = {"data": planes((2, 2, 2)), labels_key: [4]}
    patch.setattr(reader, "test_list", [[n, dump(n, batch)] for n, _ in reader.test_list])
    patch.setitem(reader.meta, "md5", dump(reader.meta["filename"], {reader.meta["key"]: names}))


def cifar10(home, patch):
    python_cifar(home, patch, datasets.CIFAR10, CIFAR10, "labels")


def cifar100(home, patch):
    python_cifar(home, patch, datasets.CIFAR100, CIFAR100, "fine_labels")


def binary10(home, _patch):
    put(home / "batches.meta.txt", "\n".join(CIFAR10) + "\n\n")
    for number in range(1, 6):
        rows = b"\4" + planes(RGB).tobytes() + b"\0" + bytes(3072)
        put(home / f"data_batch_{number}.bin", rows)
    put(home / "test_batch.bin", b"\4" + bytes(3072))


def binary100(home, _patch):
    put(home / "fine_label_names.txt", "\n".join(CIFAR100) + "\n")
    put(home / "train.bin", b"\0\4" + planes(RGB).tobytes() + b"\4\0" + bytes(3072))
    put(home / "test.bin", b"\0\4" + bytes(3072))


def class_folders(home, _patch):
    photo(home / "train/ship/a.png")
    for number, other in enumerate(("train/bird", "valid/ship", "test/ship")):
        photo(home / other / "a.png", colour=(number, 0, 0))


def save_cars(file, fields, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    savemat(file, {"annotations": np.array([rows], [(field, object) for field in fields])})


CORNERS = ("bbox_x1", "bbox_y1", "bbox_x2", "bbox_y2")


def cars(home, _patch, photos="cars_train"):
    rows = [(*np.uint8([17, 9, 48, 32]), 14, "00001.jpg")]
    save_cars(home / "devkit/cars_train_annos.mat", (*CORNERS, "class", "fname"), rows)
    photo(home / photos / "00001.jpg", BOX)
    photo(home / "cars_test/00001.jpg", BOX, 1)


def nested_cars(home, patch):
    cars(home, patch, "cars_train/cars_train")
    put(home / "cars_annos.mat", "of the other release")


def joined_cars(home, _patch):
    rows = [(f"car_ims/00000{test}.jpg", 17, 9, 48, 32, 1, test) for test in (0, 1)]
    save_cars(home / "cars_annos.mat", ("relative_im_path", *CORNERS, "class", "test"), rows)
    for test, (name, *_) in enumerate(rows):
        photo(home / name, BOX, test)


def aircraft(home, _patch):
    put(home / "data/variants.txt", "707-320\nCessna 172\n")
    put(home / "data/images_box.txt", "0034309 17 9 48 55\n0034958 17 9 48 32\n")
    for seed, (split, id_) in enumerate({"trainval": "0034309", "test": "0034958"}.items()):
        put(home / f"data/images_variant_{split}.txt", f"{id_} Cessna 172\n")
        photo(home / f"data/images/{id_}.jpg", (16, 8, 48, 40), seed)


def flowers(home, patch):
    for number in range(1, 7):
        photo(home / f"jpg/image_{number:05d}.jpg", colour=RGB if number < 3 else (number, 0, 0))
    savemat(home / "setid.mat", {"trnid": [1, 2], "valid": [3, 4], "tstid": [5, 6]})
    savemat(home / "imagelabels.mat", {"labels": [77] * 6})
    for key, name in {"label": "imagelabels.mat", "setid": "setid.mat"}.items():
        patch.setitem(datasets.Flowers102._file_dict, key, (name, md5(home / name)))


def cub(home, _patch):
    names = [f"001.Black_footed_Albatross/Albatross_{number}.jpg" for number in (1, 2)]
    put(home / "images.txt", f"1 {names[0]}\n2 {names[1]}\n")
    put(home / "train_test_split.txt", "1 0\n2 1\n")
    put(home / "bounding_boxes.txt", "1 0.0 0.0 9.0 9.0\n2 16.0 8.0 32.0 24.0\n")
    for seed, name in enumerate(names):
        photo(home / "images" / name, BOX, seed)


LAYOUTS = [
    ("cifar10", "cifar-10-batches-py", cifar10, "boat", False),
    ("cifar10", "cifar-10-batches-bin", binary10, "boat", False),
    ("cifar10", "cifar10", class_folders, "boat", False),
    ("cifar100", "cifar-100-python", cifar100, "tvmonitor", False),
    ("cifar100", "cifar-100-binary", binary100, "tvmonitor", False),
    ("cinic10", "CINIC-10", class_folders, "boat", False),
    ("stanford-cars", "stanford_cars", cars, "car", True),
    ("stanford-cars", "stanford_cars", nested_cars, "car", True),
    ("stanford-cars", "cars196", joined_cars, "car", True),
    ("fgvc-aircraft", "fgvc-aircraft-2013b", aircraft, "aeroplane", True),
    ("flowers102", "flowers-102", flowers, "pottedplant", False),
    ("cub200", "CUB_200_2011", cub, "bird", True),
]


@pytest.mark.parametrize(("name", "folder", "build", "class_name", "tight"), LAYOUTS)
def test_a_set_gives_its_training_objects(
    take, monkeypatch, name, folder, build, class_name, tight
):
    build(home := Path("data", folder), monkeypatch)
    photo(Path("data/cifar1000/train/ship/a.png"), colour=(9, 9, 9))
    shutil.copytree(home, "renamed")
    for given in (home, "data", "renamed"):
        [example] = take(class_name, f"{name}={given}")
        assert example.tight == tight
        for side in (32, 64):
            [(pixels, _)] = squares([example], side, 1)
            assert (pixels.shape, pixels.dtype) == ((side, side, 3), np.uint8)
            assert (pixels == RGB[::-1]).all()
    with pytest.raises(SmallObjError, match=r"no kite to learn from\. It has: \w.*--auxiliary-cl"):
        take("kite", f"{name}=data")
    with pytest.raises(SmallObjError, match=f"does not hold {name}, whose folder has"):
        take(class_name, f"{name}=own/ImageSets")


@pytest.mark.parametrize(
    ("name", "build", "class_name", "file", "cause"),
    [
        ("cifar10", binary10, "boat", "data_batch_3.bin", "batch_3.bin: .*cut short"),
        ("stanford-cars", cars, "car", "devkit/cars_train_annos.mat", "annos.mat is incomplete"),
        ("fgvc-aircraft", aircraft, "aeroplane", "data/images_box.txt", "box.txt is incomplete"),
        ("flowers102", flowers, "pottedplant", "setid.mat", "setid.mat is incomplete"),
        ("cub200", cub, "bird", "train_test_split.txt", "split.txt is incomplete"),
    ],
)
def test_a_damaged_list_is_named(take, monkeypatch, name, build, class_name, file, cause):
    build(Path("set"), monkeypatch)
    put(Path("set", file), "1")
    with pytest.raises(SmallObjError, match=cause):
        take(class_name, f"{name}=set")


def test_photos_are_decoded_late_and_missed_early(take):
    cub(Path("cub"), None)
    file = put(next(Path("cub").rglob("*_2.jpg")), "not a photo")
    [example] = take("bird", "cub200=cub")
    with pytest.raises(SmallObjError, match=r"_2\.jpg: the image is damaged"):
        [*squares([example], 32, 1)]
    file.unlink()
    with pytest.raises(SmallObjError, match=r"not found: .*_2\.jpg"):
        take("bird", "cub200=cub")


@pytest.mark.parametrize("file", ["data_batch_2", "batches.meta"])
def test_a_pickle_without_the_official_checksum_is_not_opened(take, monkeypatch, file):
    class Marker:
        def __reduce__(self):
            return Path.touch, (Path("opened"),)

    cifar10(Path("set"), monkeypatch)
    put(Path("set", file), pickle.dumps(Marker()))
    with pytest.raises(SmallObjError, match="official checksum"):
        take("boat", "cifar10=set")
    assert not Path("opened").exists()


@pytest.mark.parametrize("layout", [LAYOUTS[n] for n in (0, 3, 9, 10)], ids=lambda row: row[0])
def test_a_bare_name_is_downloaded_once(take, monkeypatch, layout):
    name, folder, build, class_name, _ = layout
    with pytest.raises(SmallObjError, match=f"no network.*{name}=FOLDER"):
        take(class_name, name)
    assert not list(Path("cache/smallobj").iterdir())
    build(Path("served", folder), monkeypatch)
    calls = []

    def download(_url, root, **_options):
        calls.append(root)
        shutil.copytree(
            Path("served", folder if build is flowers else ""), root, dirs_exist_ok=True
        )

    for module in (datasets.cifar, datasets.fgvc_aircraft, datasets.flowers102):
        monkeypatch.setattr(module, "download_and_extract_archive", download)
    assert len(take(class_name, name)) == len(take(class_name, name.upper())) == len(calls) == 1


@pytest.mark.parametrize(
    ("class_name", "given", "cause"),
    [
        ("car", "stanford-cars", "mirror.*stanford-cars=FOLDER"),
        ("bird", "cub200", "caltech.*cub200=FOLDER"),
        ("bird", "cinic10", "datashare.*cinic10=FOLDER"),
        ("bird", "fgvc-aircraft", "no bird .* It has: aircraft"),
        ("bird", "cifar1", "Did you mean 'cifar10'"),
        ("bird", "imagenet=own", "Choose from: cifar10"),
        ("bird", "cifar10=", "names no folder"),
        ("bird", "cifar10=nowhere", "nowhere does not exist"),
        ("boat", "cifar10=pngs/test", "not the training part"),
        ("boat", "pngs", "several classes.*ship"),
    ],
)
def test_mistakes_are_explained(take, class_name, given, cause):
    class_folders(Path("pngs"), None)
    with pytest.raises(SmallObjError, match=cause):
        take(class_name, given)


def test_a_folder_with_a_sets_name_is_that_set(take):
    class_folders(Path("cifar10"), None)
    assert len(take("boat", "cifar10")) == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("aeroplane", ["airplane"]),
        ("bird", ["bird"]),
        ("boat", ["ship"]),
        ("car", ["automobile"]),
        ("Chair", ["chair"]),
        ("cow", ["cattle"]),
        ("horse", ["horse"]),
        ("potted plant", ["poppy", "rose"]),
        ("tvmonitor", ["television"]),
        ("tulip", []),
    ],
)
def test_the_papers_classes_are_mapped(name, expected):
    assert Wanted(name).among(CIFAR10 + CIFAR100) == expected


def test_chosen_classes_replace_the_mapping(take):
    class_folders(Path("pngs"), None)
    cars(Path("cars"), None)
    found = take("boat", "cinic10=pngs", "stanford-cars=cars", classes=["Bird", "car"])
    assert [e.picture.file.parent.name for e in found] == ["bird", "cars_train"]
    assert len(take("bird", "pngs", classes="ship")) == 1
    with pytest.raises(SmallObjError, match="names shp, which no --auxiliary has"):
        take("boat", "cinic10=pngs", classes=["bird", "shp"])


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ({}, "aabc"),
        ({"test": "c"}, "aab"),
        ({"train": "a", "val": "b"}, "aa"),
        ({"train": "a", "val": "b", "trainval": "ab", "test": "c"}, "aab"),
    ],
)
def test_another_dataset_gives_its_plain_training_objects(take, splits, expected):
    ship, others = ("ship", BOX), [("ship", (60, 0, 70, 9), True), ("kite", (80, 0, 90, 9))]
    images = {"a": [ship, ("ship", (0, 40, 9, 50)), *others], "b": [ship], "c": [ship]}
    make_voc(Path("other"), images, splits)
    found = take("boat", "other", Path("other"))
    assert "".join(e.picture.file.stem for e in found) == expected
    assert found[0].digest == found[1].digest == file_digest(Path("other/JPEGImages/a.png"))
    assert found[0].identity != found[1].identity and all(e.tight for e in found)
    assert np.array_equal(
        [pixels for pixels, _ in squares(found, 64, 2)], np.full((len(found), 64, 64, 3), 250)
    )


@pytest.mark.parametrize("given", ["other", "cub200=cub", "cinic10=pngs", "pngs/train/bird"])
def test_no_kind_of_source_brings_in_the_evaluation_split(take, given):
    make_voc(Path("other"), {"a": [("bird", BOX)], "b": [("bird", BOX)]})
    cub(Path("cub"), None)
    class_folders(Path("pngs"), None)
    for file in ("other/JPEGImages/a.png", "pngs/train/bird/a.png", *Path("cub").rglob("*.jpg")):
        shutil.copy("own/JPEGImages/b.png", file)
    assert [e.picture.file.stem for e in take("bird", given)] == ["b"] * (given == "other")
    assert "Left out 1 auxiliary image that the evaluation split" in take.notes[-1]


@pytest.mark.parametrize("given", [".", "own", "own/Annotations", "twin", "copy/JPEGImages"])
def test_the_dataset_itself_is_no_source(take, given):
    shutil.copytree("own", "twin")
    write_record(shutil.copytree("own", Path("copy")), "copy", {})
    with pytest.raises(SmallObjError, match="oversample" if "copy" in given else "own scenes"):
        take("bird", given)


def test_the_real_cifar_birds_are_those_of_the_training_part(take, shared):
    found = take("bird", f"cifar10={shared / 'data/cifar10'}")
    assert len(found) == 5000 and {e.picture.file.parts[-3] for e in found} == {"train"}
