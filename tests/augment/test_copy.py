import shutil
from pathlib import Path

import pytest
from PIL import Image

from builders import (
    listed,
    make_voc,
    manifest,
    picture,
    put,
    random_voc,
    read_objects,
    tree,
    xml_text,
)
from smallobj import Options, SmallObjError, oversample, read_dataset
from smallobj.data.splits import choose_splits
from smallobj.workflows.source import open_source

DRONE = [("drone", (10, 20, 20, 30))]


def test_a_copy_has_the_originals_and_leaves_out_overlapping_splits(voc):
    put(voc / "ImageSets/Main/val.txt", "\r\n".join(listed(voc, "val")))
    put(voc / "ImageSets/Main/few.txt", "im19\n")
    put(voc / "ImageSets/Main/bird_val.txt", "im18  1\nim19 -1\n")
    put(voc / "ImageSets/Main/bird_train.txt", "im00  1\n")
    before = tree(voc)
    copy = oversample(voc, Options(out="copy")).copy
    assert tree(voc) == before
    after = tree(copy)
    changed = {Path(name).name for name, digest in before.items() if after.get(name) != digest}
    assert changed == {"train.txt", "trainval.txt", "bird_train.txt"}
    assert set(read_dataset(copy).splits) == {"train", "val", "few"}
    new = list(dict.fromkeys(paste["image"] for paste in manifest(copy)))
    assert listed(copy, "train") == listed(voc, "train") + new
    assert read_dataset(copy).notes == ()


def test_a_copy_remembers_its_splits(voc):
    put(voc / "ImageSets/Main/scarce.txt", "\n".join(listed(voc, "train")[:9]))
    put(voc / "ImageSets/Main/night.txt", "im19")
    copy = oversample(voc, Options(train_split="scarce", eval_split="night")).copy
    splits = choose_splits(read_dataset(shutil.move(copy, "elsewhere")))
    assert (splits.train.name, splits.eval.ids) == ("scarce", ("im19",))


def test_torchvision_reads_the_copy(tmp_path):
    from torchvision.datasets import VOCDetection

    random_voc(tmp_path / "VOCdevkit/VOC2007", suffix=".jpg")
    result = oversample("VOCdevkit", Options(out="new/VOCdevkit"))
    train = list(VOCDetection("new", "2007", "train"))
    assert len(train) == 15 + result.new_images and len(VOCDetection("new", "2007", "val")) == 5
    image, target = train[-1]
    last, paste = target["annotation"]["object"][-1], manifest(result.copy)[-1]
    assert image.size == (160, 120) and target["annotation"]["filename"] == f"{paste['image']}.jpg"
    assert (last["name"], int(last["bndbox"]["xmin"])) == (paste["class"], paste["box"][0] + 1)


def test_the_seed_decides_the_bytes_and_the_workers_do_not(voc):
    def made(name, **options):
        return tree(oversample(voc, Options(out=name, **options), strategy=3).copy)

    first = made("a", workers=1)
    assert made("b", workers=5) == first
    assert made("c", seed=1)["pastes.jsonl"] != first["pastes.jsonl"]


@pytest.mark.parametrize(
    ("label", "image"),
    [
        ("{n}.xml", "{n}.png"),
        ("Annotations/{n}.xml", "JPEGImages/{n}.png"),
        ("boxes/{n}.xml", "frames/{n}.png"),
        ("Annotations/{half}/{twice}.xml", "images/{half}/{twice}.png"),
        ("{half}/{twice}.xml", "{half}/{twice}.png"),
        ("VOC{year}/Annotations/{twice}.xml", "VOC{year}/JPEGImages/{twice}.png"),
        ("{split}/{twice}.xml", "{split}/{twice}.png"),
    ],
)
def test_a_copy_of_any_layout_without_lists_reads_back_with_its_splits(tmp_path, label, image):
    for n in range(10):
        names = {"n": f"a {n}", "twice": n // 2, "half": "xy"[n % 2], "year": 2007 + n % 2}
        names["split"] = ("train", "test")[n % 2]
        put(tmp_path / "d" / label.format(**names), xml_text(DRONE))
        put(tmp_path / "d" / image.format(**names), picture(DRONE, (100, 60), n))
    source = open_source("d", Options()).splits
    copy = read_dataset(oversample("d", strategy="mosaic").copy)
    splits = choose_splits(copy)
    assert copy.notes == () and not splits.made and set(splits.eval.ids) == set(source.eval.ids)
    assert set(splits.train.ids) == {i + tag for i in source.train.ids for tag in ("", "_mosaic1")}
    assert all(sample.image_file for sample in copy.samples.values())


def test_new_lines_follow_the_style_of_their_list(tmp_path):
    source = make_voc(
        tmp_path / "d", dict.fromkeys("gz", DRONE), {"train": ["g.png 1"], "val": "z"}
    )
    assert listed(oversample(source).copy, "train") == ["g.png 1", "g_auto1.png 1"]


def test_a_copy_of_a_copy_replaces_no_image(voc):
    first = oversample(voc)
    second = oversample(first.copy)
    ids = listed(second.copy, "train")
    assert len(set(ids)) == len(ids) == 15 + first.new_images + second.new_images
    assert tree(first.copy / "JPEGImages").items() <= tree(second.copy / "JPEGImages").items()


@pytest.mark.parametrize("strategy", ["3", "auto"])
def test_a_turned_host_gives_an_upright_image_without_exif(tmp_path, strategy):
    source = make_voc(
        tmp_path / "d", dict.fromkeys("az", DRONE), {"train": "a", "val": "z"}, suffix=".jpg"
    )
    exif = Image.Exif()
    exif[0x112] = 6
    stored = Image.fromarray(picture(DRONE, (100, 60))).transpose(Image.Transpose.ROTATE_90)
    stored.save(source / "JPEGImages/a.jpg", exif=exif)
    copy = oversample(source, strategy=strategy).copy
    new = listed(copy, "train")[-1]
    with Image.open(copy / f"JPEGImages/{new}.jpg") as image:
        assert image.size == (100, 60) and not image.getexif()
        for _, box, _ in read_objects(copy / f"Annotations/{new}.xml"):
            assert image.getpixel((box[0] + 5, box[1] + 5))[0] > 130


def test_labels_without_photos_are_left_out_of_training_and_named(voc):
    (voc / "JPEGImages/im03.png").unlink()
    result = oversample(voc)
    assert "im03" not in listed(result.copy, "train") and "im03.xml" in " ".join(result.notes)
    shutil.rmtree(voc / "JPEGImages")
    with pytest.raises(SmallObjError, match="No photo"):
        oversample(voc)


def test_the_voc_sample_grows_tenfold_without_an_overlap(shared):
    from smallobj.augment.pastes import plan_pastes
    from smallobj.augment.settings import Pasting
    from smallobj.sizes import PAPER

    dataset = read_dataset(shared / "data/voc2007/VOCdevkit")
    train = choose_splits(dataset).train.samples
    canvases = [*plan_pastes(dataset, train, Pasting("5"), PAPER, {}).canvases]
    placements = [placement for canvas in canvases for placement in canvas.placements]
    assert 448 + len(placements) >= 4480 and {p.piece.source for p in placements} <= set(train)
    assert any(placement.piece.mask is not None for placement in placements)
    for canvas in canvases:
        taken = canvas.host.objects.boxes.tolist()
        for x0, y0, x1, y1 in canvas.added.boxes.tolist():
            assert all(x1 <= a or c <= x0 or y1 <= b or d <= y0 for a, b, c, d in taken)
            assert min(x0, y0, canvas.host.width - x1, canvas.host.height - y1) >= 0
            taken.append([x0, y0, x1, y1])


def test_evaluation_photos_without_labels_are_copied_with_their_list(voc):
    (voc / "Annotations/im19.xml").unlink()
    copy = oversample(voc).copy
    assert "im19" in listed(copy, "val") and (copy / "JPEGImages/im19.png").is_file()


def test_pasted_images_are_never_an_evaluation_split(tmp_path):
    random_voc(tmp_path / "d/VOC2007")
    copy = oversample("d", Options(train_split="val", eval_split="train")).copy
    assert choose_splits(read_dataset(copy / "VOC2007")).train.name == "val"
    with pytest.raises(SmallObjError, match="has pasted images"):
        choose_splits(read_dataset(copy), "train", "val")
    with pytest.raises(SmallObjError, match="only a part"):
        choose_splits(read_dataset(copy / "VOC2007/Annotations"))
