import sys
import unicodedata

import numpy as np
import pytest
from PIL import Image, ImageOps

from builders import make_voc, picture, put, read_objects, xml_text
from smallobj import SmallObjError, read_dataset, split_sizes
from smallobj.data.images import convert, read_pixels

BOX = (10, 20, 20, 30)
DRONE = [("drone", BOX)]
CLEAN = xml_text(DRONE)
TURNED = "<attributes><attribute><name>rotation</name><value>30.0</value></attribute></attributes>"


def only_sample(root):
    [sample] = read_dataset(root).samples.values()
    return sample


def assert_square_is_under_box(sample):
    bright = convert(read_pixels(sample)).max(axis=2) > 60
    assert bright[21:29, 11:19].all() and bright.sum() < 200


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        '\r\n <?xml version="1.0"?>\r\n' + CLEAN.replace("><", ">\r\n<"),
        CLEAN.replace(">drone<", ">\n  drone <"),
        CLEAN.replace(">drone<", "><![CDATA[drone]]><"),
        CLEAN.replace("<name>", "<!-- a remark --><name>"),
        CLEAN.replace("<annotation>", '<annotation xmlns="http://example.org/voc">'),
        CLEAN.replace(">11<", ">11.0<"),
        CLEAN.replace("<difficult>0</difficult>", ""),
        CLEAN.replace("<difficult>0", "<difficult>Unspecified"),
        CLEAN.replace("<name>", "<part><name>rotor</name></part><name>"),
        xml_text(DRONE, size=None),
        xml_text(DRONE, size=(0, 0)),
        xml_text(DRONE, filename="another.jpg"),
    ],
)
def test_a_label_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    put(make_voc(tmp_path, {"a": DRONE}) / "Annotations/a.xml", text)
    dataset = read_dataset(tmp_path)
    sample = dataset.samples["a"]
    assert (dataset.classes, dataset.notes) == (("drone",), ())
    assert (sample.width, sample.height) == (100, 60)
    assert sample.objects.boxes.tolist() == [list(BOX)] and not sample.objects.difficult.any()


@pytest.mark.parametrize(
    ("text", "box", "word"),
    [
        (xml_text([("drone", (19, 29, 11, 21))]), BOX, "swapped"),
        (xml_text([("drone", (94, -5, 110, 10))]), (94, 0, 100, 10), "edge"),
        (CLEAN.replace("<object>", "<object><name>x</name></object><object>"), BOX, "without"),
    ],
)
def test_safe_repairs_are_made_and_reported(tmp_path, text, box, word):
    put(make_voc(tmp_path, {"a": DRONE}) / "Annotations/a.xml", text)
    dataset = read_dataset(tmp_path)
    assert dataset.samples["a"].objects.boxes.tolist() == [list(box)]
    assert word in dataset.notes[0] and "a.xml" in dataset.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "XML"),
        (CLEAN[:-20], "XML"),
        (xml_text([("缺口", BOX)]).encode("gbk"), "encoding"),
        (CLEAN.replace(">11<", ">nan<"), "nan"),
        (CLEAN.replace(">11<", ">11,5<"), "11,5"),
        (CLEAN.replace("<xmin>11</xmin>", ""), "xmin"),
        (CLEAN.replace(">drone<", "><"), "name"),
        (CLEAN.replace("<difficult>0", "<difficult>maybe"), "maybe"),
        (CLEAN.replace("bndbox", "robndbox"), "rotated"),
        (CLEAN.replace("bndbox", "rotated_bndbox"), "rotated"),
        (CLEAN.replace("<bndbox>", f"{TURNED}<bndbox>"), "rotated"),
        (CLEAN.replace("object>", "Object>"), "outside an"),
        (
            CLEAN.replace("<object>", "<all><object>").replace("</object>", "</object></all>"),
            "outside an",
        ),
        (xml_text(DRONE, size=(200, 120)), "200x120"),
        (xml_text([("drone", (150, 10, 160, 20))]), "outside"),
        (xml_text([("drone", (-0.9, -0.8, 0.3, 0.4))]), "fractions"),
        ('<!DOCTYPE a [<!ENTITY e "x">]>' + CLEAN.replace("drone", "&e;"), "entities"),
    ],
)
def test_every_doubtful_file_is_refused_with_its_cause(tmp_path, text, cause):
    make_voc(tmp_path, {"a": DRONE, "b": DRONE, "fine": DRONE})
    put(tmp_path / "Annotations/a.xml", text)
    put(tmp_path / "Annotations/b.xml", text)
    with pytest.raises(SmallObjError, match=f"(?s)a.xml.*{cause}.*b.xml"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("label", "image"),
    [
        ("a.xml", "a.png"),
        ("annotations/a.XML", "images/a.PNG"),
        ("Annotations/drone/a.xml", "images/drone/a.png"),
        ("boxes/a.xml", "frames/A.png"),
        ("VOC2007/Annotations/site 1.rf.7.xml", "VOC2007/JPEGImages/site 1.rf.7.png"),
        ("Annotations/é.xml", unicodedata.normalize("NFD", "JPEGImages/é.png")),
    ],
)
def test_labels_find_their_photos(tmp_path, label, image):
    put(tmp_path / label, CLEAN)
    put(tmp_path / image, picture(DRONE, (100, 60)))
    put((tmp_path / label).with_name("._a.xml"), b"\0\5")
    assert_square_is_under_box(only_sample(tmp_path))


def test_a_label_never_takes_the_photo_of_its_namesake(tmp_path):
    for folder in ("day", "night"):
        put(tmp_path / f"Annotations/{folder}/a.xml", CLEAN)
    put(tmp_path / "images/night/a.png", picture(DRONE, (100, 60)))
    samples = read_dataset(tmp_path).samples
    assert samples["day/a"].image_file is None and samples["night/a"].image_file


@pytest.mark.parametrize("folders", [("train", "test"), ("day", "night")])
def test_a_label_never_takes_an_unlabelled_photo_from_another_set(tmp_path, folders):
    for name in ("a.xml", "b.xml"):
        put(tmp_path / folders[0] / name, CLEAN)
    for folder, name in zip(folders, ("a.png", "b.png"), strict=True):
        put(tmp_path / folder / name, picture(DRONE, (100, 60)))
    assert read_dataset(tmp_path).samples["b"].image_file is None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux stores such names")
def test_a_name_that_is_not_text_is_refused(tmp_path):
    put(tmp_path / "caf\udce9.xml", CLEAN)
    with pytest.raises(SmallObjError, match=r"caf.*UTF-8"):
        read_dataset(tmp_path)


def test_two_photos_for_one_label_are_refused(tmp_path):
    put(make_voc(tmp_path, {"a": DRONE}) / "JPEGImages/a.jpg", picture(DRONE, (100, 60)))
    with pytest.raises(SmallObjError, match=r"a\.jpg.*a\.png"):
        read_dataset(tmp_path)


def test_a_link_back_to_a_parent_is_not_followed(tmp_path):
    (make_voc(tmp_path / "d", {"a": DRONE}) / "Annotations/loop").symlink_to(tmp_path / "d")
    assert only_sample(tmp_path / "d").id == "a"


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "LA", "I;16", "CMYK"])
def test_every_kind_of_pixel_keeps_the_picture(tmp_path, mode):
    pixels = picture([("white", BOX)], (100, 60))
    image = Image.fromarray(pixels[..., 0].astype(np.uint16) * 257 if mode == "I;16" else pixels)
    image.convert(mode).save(tmp_path / ("a.jpg" if mode == "CMYK" else "a.png"))
    put(tmp_path / "a.xml", CLEAN)
    assert_square_is_under_box(only_sample(tmp_path))


def save_turned(path, orientation):
    """Save a photo that shows the square under BOX once its EXIF orientation is applied."""
    upright = Image.fromarray(picture([("white", BOX)], (100, 60)))
    upright.getexif()[0x112] = {6: 8, 8: 6}.get(orientation, orientation)
    exif = Image.Exif()
    exif[0x112] = orientation
    ImageOps.exif_transpose(upright).save(path, exif=exif)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_photos_labelled_upright_are_read_upright(tmp_path, orientation, suffix):
    for name, turn in (("a", orientation), ("witness", 6)):
        save_turned(tmp_path / (name + suffix), turn)
        put(tmp_path / f"{name}.xml", CLEAN)
    assert_square_is_under_box(read_dataset(tmp_path).samples["a"])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_photos_labelled_as_stored_are_not_turned(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(picture([("white", BOX)], (100, 60))).save(tmp_path / f"a{suffix}", exif=exif)
    put(tmp_path / "a.xml", CLEAN)
    assert_square_is_under_box(only_sample(tmp_path))


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_a_rotation_that_nothing_decides_is_refused(tmp_path, name):
    save_turned(tmp_path / name, 3)
    put(tmp_path / "a.xml", CLEAN)
    with pytest.raises(SmallObjError, match=r"a\.xml.*EXIF"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_photo_that_is_cut_short_is_refused(tmp_path, suffix):
    photo = make_voc(tmp_path, {"a": DRONE}, suffix=suffix) / f"JPEGImages/a{suffix}"
    photo.write_bytes(photo.read_bytes()[:-300])
    with pytest.raises(SmallObjError, match=f"a{suffix}.*cut short"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    "lines",
    [
        "a 1\nb\n",
        "\ufeffa 1\r\n\r\nb  \r\n",
        "a 1  1\nb -1",
        "a 1.png\nC:\\set\\JPEGImages\\b.png\nb",
    ],
)
def test_lists_as_people_save_them(tmp_path, lines):
    make_voc(tmp_path, {"a": DRONE, "a 1": DRONE, "b": DRONE})
    put(tmp_path / "ImageSets/Main/train.txt", lines)
    put(tmp_path / "ImageSets/Main/drone_train.txt", "a  1\nb -1\n")
    assert read_dataset(tmp_path).splits == {"train": ("a 1", "b")}


def test_unmatched_images_and_lines_are_reported(tmp_path):
    make_voc(tmp_path, {"a": DRONE}, {"train": ["a", "ghost"]})
    put(tmp_path / "JPEGImages/stray.png", picture([], (9, 9)))
    notes = " ".join(read_dataset(tmp_path).notes)
    assert "ghost" in notes and "stray.png" in notes


def test_boxes_and_text_survive_writing(tmp_path):
    rng = np.random.default_rng(2)
    corners = rng.uniform(0, 25, (30, 2)).round(3)
    rects = np.hstack([corners, corners + rng.uniform(2, 30, (30, 2)).round(3)]).tolist()
    objects = [("R&amp;D &lt;缺口&gt;", box, n % 2) for n, box in enumerate(rects)]
    text = xml_text(objects).replace("<name>", "<pose>Left</pose><name>")
    put(tmp_path / "d/a.xml", ('<?xml version="1.0" encoding="gbk"?>' + text).encode("gbk"))
    written = split_sizes(tmp_path / "d").annotations / "small/a.xml"
    names, written_boxes, flags = zip(*read_objects(written), strict=True)
    assert set(names) == {"R&D <缺口>"} and flags == (False, True) * 15
    assert np.allclose(written_boxes, rects, atol=1e-6)
    assert written.read_text("utf-8").count("<pose>Left</pose>") == 30
