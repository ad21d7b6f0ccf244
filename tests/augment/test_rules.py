import multiprocessing
import pickle
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from builders import (
    COLOURS,
    Skies,
    assert_labels_fit,
    listed,
    make_voc,
    manifest,
    picture,
    put,
    random_any,
    read_any,
    read_rgb,
)
from smallobj import Options, PasteRules, PasteSmallObjects, SmallObjError, evaluate, oversample

LABELS = {"drone": 5, "bird": 6}


def cutout(name, side=60):
    y, x = np.mgrid[:side, :side] - side / 2
    pixels = np.full((side, side, 4), (255, 255, 0, 0), np.uint8)
    pixels[np.hypot(x, y) < side / 3] = (*COLOURS[name], 255)
    return pixels


def test_weights_sizes_and_regions_hold(voc, smallobj_cli):
    words = "--weights drone=4,kite=0 --size-range 7,12 --region 0,0,0.5,0.5 --region 0.8,0,1,1"
    made = smallobj_cli("oversample", voc, *words.split(), "--per-image", 6, "--json").json
    lines = manifest(Path(made["copy"]))
    counts, found = (
        Counter(line["class"] for line in lines),
        np.array([line["box"] for line in lines]),
    )
    assert made["strategy"] == "paste" and len(lines) + sum(made["skipped"].values()) == 6 * 15
    assert counts["drone"] > 2 * counts["bird"] > 0 == counts["kite"]
    lengths = (found[:, 2:] - found[:, :2]).max(axis=1)
    assert lengths.min() >= 7 and lengths.max() <= 12 and not any(line["flipped"] for line in lines)
    left, right = (found[:, 2:] <= (80, 60)).all(axis=1), found[:, 0] >= 128
    assert (left | right).all() and left.any() and right.any()
    assert_labels_fit(read_any("voc", Path(made["copy"])))


def test_the_advice_repeats_the_rules(voc, smallobj_cli):
    rules = PasteRules(weights={"bird": 2}, size_range=(8, 9), regions=[(0, 0, 1, 0.5)])
    copy = oversample(voc, rules=rules).copy
    advice = next(note for note in evaluate(recipe="scratch", steps=1).notes if "compare" in note)
    words = shlex.split(advice.partition("smallobj ")[2])
    result = smallobj_cli(*words, "--recipe", "scratch", "--steps", 1, "--seeds", 1, "--json")
    assert result.json["arms"]["paste"]["copy"] == str(copy)


@pytest.mark.parametrize("form", ["voc", "yolo", "coco"])
def test_own_cutouts_on_own_backgrounds(tmp_path, form):
    source = random_any(form, tmp_path / "d", polygons=True)
    put(tmp_path / "mine/Bird/a.png", cutout("bird"))
    put(tmp_path / "skies/a.png", picture([], (90, 70)))
    shutil.copy(next(source.rglob("im19.png")), tmp_path / "skies/held-out.png")
    result = oversample(source, rules=PasteRules(cutouts="mine", backgrounds="skies"), amount=0.2)
    lines, found = manifest(result.copy), read_any(form, result.copy)
    assert_labels_fit(found)
    assert "held-out.png" in result.notes[0] and result.new_images == 3
    assert {(o["class"], o["source"]["cutout"], o["background"]) for o in lines} == {
        ("bird", "Bird/a.png", "a.png")
    }
    for file in {result.copy / line["file"] for line in lines}:
        assert read_rgb(file).shape == (70, 90, 3) and read_rgb(file)[..., 0].max() < 60
        assert len(found[file]) == sum(file.name in line["file"] for line in lines)
        assert all(len(ring) > 8 for *_, ring, _ in found[file] if form != "voc")


def test_a_cutout_that_moves_to_another_class_makes_a_new_copy(tmp_path, voc):
    put(tmp_path / "mine/drone/a.png", cutout("bird"))
    oversample(voc, rules=PasteRules(cutouts="mine"))
    (tmp_path / "mine/drone").rename(tmp_path / "mine/bird")
    copy = oversample(voc, rules=PasteRules(cutouts="mine")).copy
    assert {line["class"] for line in manifest(copy)} == {"bird"}


def test_a_dataset_without_small_objects_gets_some(tmp_path):
    images = {name: [("bird", (0, 0, 50, 50))] for name in "ab"}
    source = make_voc(tmp_path / "d", images, {"train": "a", "val": "b"})
    assert oversample(source, strategy="paste").classes["bird"].shrunk > 3


def test_a_dry_run_counts_what_the_copy_has_and_writes_nothing(voc, tmp_path, smallobj_cli):
    assert "dry run" in smallobj_cli("oversample", voc, "--strategy", 4, "--dry-run").out
    planned = oversample(voc, dry_run=True)
    assert [*tmp_path.iterdir()] == [voc]
    made = oversample(voc)
    assert (planned.classes, planned.copy, planned.written) == (made.classes, made.copy, False)
    assert len(listed(made.copy, "train")) == 15 + planned.new_images


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--strategy auto --size-range 8,20", "goes with the strategy paste or 1 to 5"),
        ("--strategy 3 --weights bird=2", "--weights goes with the strategy paste."),
        ("--weights brd=2", "Did you mean 'bird'"),
        ("--weights bird", "--weights"),
        ("--weights bird=0 --classes bird", "all weights are 0"),
        ("--size-range 20,8", "two lengths"),
        ("--size-range 500,600", "long enough"),
        ("--region 0,0,50,50", "as shares"),
        ("--cutouts voc/JPEGImages", "nothing says its class"),
        ("--backgrounds voc/JPEGImages", "needs other photos"),
        ("--fgsm bird --dry-run", "needs the pixels"),
    ],
)
def test_mistakes_are_named(voc, smallobj_cli, words, message):
    result = smallobj_cli("oversample", voc, *words.split())
    assert result.status and message in result.err


def test_the_transform_pastes_labelled_objects_beside_the_given_ones(voc, tmp_path):
    transform, given = (
        PasteSmallObjects(voc, LABELS, stock=50, flip=True),
        [("kite", (0, 0, 80, 90))],
    )
    image = picture(given, (160, 120))
    new, found, labels = transform.paste(image, [given[0][1]], [9])
    names = {9: "kite", 5: "drone", 6: "bird"}
    objects = [(names[n], box, None, False) for n, box in zip(labels, found, strict=True)]
    assert_labels_fit({put(tmp_path / "new.png", new): objects})
    assert len(labels) == 10 and (new[:90, :80] == image[:90, :80]).all()
    assert (image == picture(given, (160, 120))).all() and not Path("smallobj-work").exists()
    assert transform.paste(image[..., 0], [], []).image.shape == (120, 160)
    for mistake in (
        (image / 255, [], []),
        (image, np.full((4, 5), 9), range(4)),
        (image, [(0.5, 0.5, 0.1, 0.1)], [0]),
        (image, [given[0][1]], []),
    ):
        with pytest.raises(SmallObjError, match="The transform needs"):
            transform.paste(*mistake)
    with pytest.raises(SmallObjError, match="wrap_dataset"):
        transform(Image.fromarray(image), {"annotation": {}})


def test_the_transform_takes_no_object_from_val(tmp_path):
    images = {name: [("bird", (0, 0, 9, 9))] for name in "abc"}
    source = make_voc(
        tmp_path / "d", images, {"train": "a", "val": "b", "trainval": "ab", "test": "c"}
    )
    assert PasteSmallObjects(source, {"bird": 0}, stock=1).split == "train"


@pytest.mark.parametrize("first", [v2.ToImage(), v2.Identity()])
def test_it_works_in_a_torchvision_pipeline(voc, first):
    steps = [
        first,
        PasteSmallObjects(voc, LABELS, stock=50),
        v2.ToImage(),
        v2.SanitizeBoundingBoxes(),
    ]
    target = {
        "boxes": tv_tensors.BoundingBoxes(
            [[10, 10, 50, 40]], format="XYWH", canvas_size=(120, 160)
        ),
        "labels": torch.tensor([1]),
        "masks": tv_tensors.Mask(torch.ones(1, 120, 160, dtype=torch.uint8)),
        "image_id": 4,
    }
    image, new = v2.Compose(steps)(Image.fromarray(picture([], (160, 120))), target)
    assert (len(target["labels"]), len(new["labels"]), new["image_id"]) == (1, 10, 4)
    for (x, y, width, height), label, mask in [
        *zip(new["boxes"], new["labels"], new["masks"], strict=True)
    ][1:]:
        assert (
            image[:, y : y + height, x : x + width].float().mean(dim=(1, 2)).argmax() == label - 5
        )
        assert mask.sum() == mask[y : y + height, x : x + width].sum() == width * height
    assert len(v2.Compose(steps)(Image.new("RGB", (160, 120)), {})[1]["boxes"]) == 9


@pytest.mark.parametrize("workers", [0, 2])
def test_it_repeats_for_a_seed_and_differs_by_epoch_and_worker(voc, workers):
    # Otherwise each of the twelve workers would import torch anew.
    multiprocessing.set_forkserver_preload(["torchvision", "smallobj.online"])

    def epochs(seed):
        transform = pickle.loads(
            pickle.dumps(PasteSmallObjects(voc, LABELS, options=Options(seed=seed), stock=50))
        )
        generator = torch.Generator().manual_seed(0)
        loader = torch.utils.data.DataLoader(
            Skies(transform), num_workers=workers, generator=generator
        )
        return [batch.numpy().tobytes() for _ in range(2) for batch in loader]

    first = epochs(0)
    assert len(set(first)) == 8 and epochs(0) == first and set(epochs(1)).isdisjoint(first)
