import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from builders import (
    listed,
    make_voc,
    manifest,
    random_any,
    random_voc,
    read_objects,
    read_rgb,
    target,
    tree,
)
from smallobj import Options, SmallObjError, compare, evaluate, oversample, read_dataset, train
from smallobj.augment.perturbed import stepped
from smallobj.detectors.build import load_detector
from smallobj.detectors.fgsm import Attacker
from smallobj.structures import Objects, Sample
from smallobj.training.compute import Compute, choose_compute
from smallobj.training.contract import Detector
from smallobj.training.views import Pyramid, ShorterSide, Square

BRIEF = {"recipe": "scratch", "steps": 2, "batch": 2}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fgsm")
    source = random_voc(folder / "voc", suffix=".jpg")
    return source, train(
        source, Options(workspace=folder / "w"), recipe="scratch", steps=60, batch=4
    )


def test_saved_images_differ_inside_the_boxes_alone_and_raise_the_loss(trained, smallobj_cli):
    (source, result), before = trained, tree(trained[0])
    words = "--fgsm", "bird", "--run", result.run, "--epsilon", 6, "--json"
    made = smallobj_cli("oversample", source, *words).json
    copy, classes = Path(made["copy"]), result.classes
    model = load_detector(
        result.recipe, 3, result.run / "weights.safetensors", choose_compute("cpu")
    )
    lines, losses = manifest(copy), []
    hosts = {line["image"]: line["host"] for line in lines}
    for id_, host in hosts.items():
        objects = read_objects(source / f"Annotations/{host}.xml")
        assert read_objects(copy / f"Annotations/{id_}.xml") == objects
        old, new = (read_rgb(copy / f"JPEGImages/{name}.jpg").astype(int) for name in (host, id_))
        inside = np.zeros(old.shape, bool)
        birds = [list(box) for name, box, _ in objects if name == "bird"]
        assert [line["box"] for line in lines if line["image"] == id_] == birds
        for x0, y0, x1, y1 in np.array(birds, int):
            inside[y0:y1, x0:x1] = True
        assert (old == new)[~inside].all()
        assert (abs(new - old)[inside & (old > 6) & (old < 249)] == 6).mean() > 0.99
        lesson = target([box for _, box, _ in objects])
        lesson["labels"] = torch.tensor([classes.index(name) for name, *_ in objects])
        pictures = (torch.tensor(p).permute(2, 0, 1)[None] / 255 for p in (old, new))
        losses.append([sum(model.eval().losses(p, [lesson]).values()).item() for p in pictures])
    assert all(after > first for first, after in losses)
    assert made["fgsm"]["loss_after"] > made["fgsm"]["loss_before"]
    assert (made["pasted"], made["new_images"], made["fgsm"]["objects"]) == (
        0,
        len(hosts),
        len(lines),
    )
    assert {(line["kind"], line["fgsm"]["step"]) for line in lines} == {("perturbed", 6)}
    assert set(listed(copy, "train")) == {*listed(source, "train"), *hosts}
    assert set(hosts.values()) <= set(listed(source, "train")) and tree(source) == before
    assert "Reusing" in smallobj_cli("oversample", source, *words).err


def test_the_weakest_class_is_chosen_without_the_evaluation_split(trained, tmp_path, smallobj_cli):
    source = shutil.copytree(trained[0], tmp_path / "d")
    for id_ in listed(source, "train"):
        file = source / f"Annotations/{id_}.xml"
        kite = "<object><name>kite</name><bndbox><xmin>150</xmin><ymin>1</ymin><xmax>160</xmax>"
        unseen = f"{kite}<ymax>9</ymax></bndbox></object>" * 3
        file.write_text(file.read_text().replace("</annotation>", f"{unseen}</annotation>"))
    for id_ in listed(source, "val"):
        file = source / f"Annotations/{id_}.xml"
        bird = unseen.replace("kite", "bird") * 100
        file.write_text(file.read_text().replace("</annotation>", f"{bird}</annotation>"))
    words = "--fgsm", "weakest", "--run", trained[1].run, "--amount", 0.2
    out = smallobj_cli("oversample", source, *words).out
    assert "The weakest class is kite" in out and "of kite in 3 new images" in out


def test_it_raises_the_loss_of_a_hardly_trained_detector_too(voc):
    run = train(voc, recipe="scratch", steps=20, batch=2).run
    result = oversample(voc, fgsm="bird", run=run).fgsm
    assert result.loss_after > result.loss_before


def test_a_grey_photo_with_three_channels_stays_grey():
    rng = np.random.default_rng(0)
    photo = rng.integers(50, 200, (9, 9, 1), np.uint8).repeat(3, axis=2)
    pixels, step = stepped(photo, (2, 2, 7, 7), rng.normal(size=(5, 5, 3)), 4)
    assert step == 4 and (pixels == pixels[..., :1]).all()


def test_it_goes_with_a_strategy_and_the_advice_repeats_both(trained):
    source, result = trained
    copy = oversample(source, strategy=3, fgsm="kite", run=result.run)
    assert {"perturbed", "real"} <= {line["kind"] for line in manifest(copy.copy)}
    assert len(read_dataset(copy.copy).splits["train"]) == 15 + copy.new_images
    assert any("none,3+fgsm --fgsm kite" in note for note in evaluate(**BRIEF).notes)


def test_compare_perturbs_against_its_own_baseline(voc):
    arms = compare(voc, fgsm="bird", seeds=1, detector="faster-rcnn", **BRIEF).arms
    assert list(arms) == ["none", "fgsm"]
    assert Path(manifest(arms["fgsm"].copy)[0]["fgsm"]["run"]).resolve() == arms["none"].runs[0].run


def test_a_run_that_has_seen_the_evaluation_split_is_refused(trained):
    swapped = Options(train_split="val", eval_split="train")
    with pytest.raises(SmallObjError, match="learnt from 15 images of the evaluation split"):
        oversample(trained[0], swapped, fgsm="weakest", run=trained[1].run)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--fgsm brid", "bird"),
        ("--fgsm bird --epsilon 99", "from 1 to 32"),
        ("--epsilon 2", "--epsilon goes with --fgsm"),
        ("--run x", "--run goes with --fgsm"),
        ("--fgsm bird --per-object 5", "strategies 1 to 5"),
    ],
)
def test_mistakes_are_named(voc, smallobj_cli, words, message):
    result = smallobj_cli("oversample", voc, *words.split())
    assert result.status == 1 and message in result.err and "Training" not in result.err


def test_a_class_that_the_run_lacks_is_named(trained, tmp_path):
    scenes = {name: [("fox", (0, 0, 8, 8))] for name in "ab"}
    source = make_voc(tmp_path / "d", scenes, {"train": "a", "val": "b"})
    with pytest.raises(SmallObjError, match="did not learn fox"):
        oversample(source, fgsm="fox", run=trained[1].run)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    ("dtype", "contrast", "wanted"),
    [(np.uint8, 100, 4), (np.uint8, 9, 2), (np.uint16, 30_000, 1028), (np.uint16, 400, 100)],
)
def test_a_step_keeps_depth_and_alpha_and_never_hides_an_object(channels, dtype, contrast, wanted):
    photo = np.full((9, 9, channels), 50, dtype)
    photo[3:6, 3:6] += contrast
    pixels, step = stepped(photo, (3, 3, 6, 6), np.full((3, 3, 3), -0.1, np.float32), 4)
    assert step == wanted and pixels.dtype == dtype
    assert (photo[3:6, 3:6] - pixels == [wanted, wanted, wanted, 0][:channels]).all()


class LikesRedWaves(Detector):
    def losses(self, images, targets):
        """It rises as the left half of each box gets redder and the right half less so."""
        x = torch.arange(images.shape[3]) + 0.5
        x0, _, x1, _ = targets[0]["boxes"].T[..., None]
        near = (x - (x0 + x1) / 2).abs() < (x1 - x0)
        return {"loss": (images[0, 0] * (((x0 + x1) / 2 - x) * near).sum(dim=0)).sum()}


@pytest.mark.parametrize("view", [Pyramid(160, 64, 3), Square(300), ShorterSide(2000)], ids=str)
def test_the_gradient_lands_on_the_pixels_that_it_belongs_to(view):
    rects = [(40, 30, 60, 50), (1400, 900, 1460, 960), (600, 500, 800, 640)]
    sample = Sample("a", 1500, 1000, Objects.plain(rects, [0] * 3), Path())
    photo = cv2.randu(np.zeros((1000, 1500, 3), np.uint8), (50,) * 3, (200,) * 3)
    compute = Compute(torch.device("cpu"), torch.float32)
    with compute.session(0):
        outcome = Attacker.of(LikesRedWaves(), view, compute, 0).perturb(sample, photo, rects, 4)
    change = outcome.pixels.astype(int) - photo
    for x0, y0, x1, y1 in rects:
        left, right = np.split(change[y0:y1, x0:x1, 2], 2, axis=1)
        assert (left == 4).all() and (right == -4).all()
    assert not change[..., :2].any() and outcome.losses[1] > outcome.losses[0]


def test_a_crowd_is_neither_perturbed_nor_the_weakest(tmp_path, trained):
    file = next(random_any("coco", root := tmp_path / "d").rglob("*train*.json"))
    document = json.loads(file.read_text())
    [bird] = (own["id"] for own in document["categories"] if own["name"] == "bird")
    for own in document["annotations"]:
        own["iscrowd"] = int(own["category_id"] == bird)
    file.write_text(json.dumps(document))
    with pytest.raises(SmallObjError, match="no bird to perturb"):
        oversample(root, fgsm="bird", run=trained[1].run)
    assert oversample(root, fgsm="weakest", run=trained[1].run).fgsm.class_name != "bird"
