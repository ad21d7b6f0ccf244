import itertools
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from builders import (
    COLOURS,
    listed,
    make_voc,
    manifest,
    picture,
    put,
    random_voc,
    read_objects,
    read_rgb,
    tree,
    xml_text,
)
from smallobj import Options, Progress, SmallObjError, oversample, train_dcgan
from smallobj.dcgan import export


def count(voc, name, split="train"):
    files = (voc / f"Annotations/{id_}.xml" for id_ in listed(voc, split))
    return sum(found == name for file in files for found, *_ in read_objects(file))


@pytest.mark.usefixtures("any_patches_will_do")
def test_it_learns_from_the_training_split_and_auxiliary_folders(voc):
    for n in range(3):
        put(Path(f"extra/more/{n}.png"), picture([], (40, 25), n))
    shutil.copy(voc / "JPEGImages/im19.png", "extra/leak.png")
    shutil.copy(voc / "JPEGImages/im00.png", "extra/own.png")
    result = train_dcgan(voc, class_name="bird", auxiliary=["extra"], steps=3)
    assert (result.crops, result.auxiliary) == (count(voc, "bird"), 3)
    assert "leak.png" in result.notes[0] and "own.png" in result.notes[1]
    assert "held out" in result.notes[2] and "guessed" in result.notes[3]
    assert np.load(result.generator / "patches.npy").shape == (64, 32, 32, 3)
    assert len(list((result.generator / "samples").glob("*.png"))) == 3
    assert (result.generator / "weights.safetensors").is_file()
    assert train_dcgan(voc, class_name="bird", auxiliary=["extra"], steps=3) == result


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("voc", "scenes"), ("voc/JPEGImages", "scenes"), ("zoo", "several classes.*Bird")],
)
def test_a_folder_of_other_things_is_not_auxiliary_data(voc, folder, cause):
    for name in ("Bird", "horse"):
        put(Path(f"zoo/{name}/a.png"), picture([], (32, 32)))
    with pytest.raises(SmallObjError, match=cause):
        train_dcgan(voc, class_name="bird", auxiliary=folder, steps=1)


@pytest.mark.usefixtures("any_patches_will_do")
def test_another_datasets_boxes_are_inputs_and_its_photos_are_remembered(voc, smallobj_cli):
    def trained(box):
        put(other / "Annotations/a.xml", xml_text([("gull", box), ("tern", box)], (160, 120)))
        options = "--class bird --auxiliary other --auxiliary-classes gull --steps 1 --json"
        return smallobj_cli("train-dcgan", voc, *options.split()).json

    other = make_voc(Path("other"), {"a": []}, size=(160, 120))
    first = trained((0, 0, 9, 9))
    assert first["auxiliary"] == 1 and trained((0, 0, 9, 9)) == first
    assert trained((0, 0, 20, 9))["generator"] != first["generator"]
    shutil.copy(other / "JPEGImages/a.png", voc / "JPEGImages/im19.png")
    with pytest.raises(SmallObjError, match="not in this training split"):
        oversample(voc, strategy=5)


@pytest.mark.parametrize("strategy", [4, 5])
def test_without_enough_crops_the_error_points_to_auxiliary_data(voc, strategy):
    with pytest.raises(SmallObjError, match=r"train-dcgan .*--auxiliary"):
        oversample(voc, strategy=strategy)


@pytest.mark.usefixtures("any_patches_will_do")
@pytest.mark.parametrize("strategy", [4, 5])
def test_a_generators_patches_are_pasted_under_its_class(voc, strategy):
    folder = train_dcgan(voc, class_name="drone", steps=1).generator
    np.save(folder / "patches.npy", np.full((4, 32, 32, 3), (200, 10, 90), np.uint8))
    np.save(folder / "aspects.npy", [0.5, 2, 0.5, 2])
    result = oversample(strategy=strategy)
    used = {name: row.generator for name, row in result.classes.items()}
    assert used == {"bird": None, "drone": folder.name, "kite": None}
    assert result.classes["drone"].generated > 0 < result.classes["drone"].real
    for paste in manifest(result.copy):
        x0, y0, x1, y1 = paste["box"]
        generated = paste["kind"] == "generated"
        pixels = read_rgb(result.copy / paste["file"])[y0:y1, x0:x1]
        if generated:
            assert np.abs(pixels / pixels[..., :1] * 200 - (200, 10, 90)).max() < 2
            assert 160 <= pixels[0, 0, 0] < 200
            aspect = (0.5, 2)[paste["source"]["patch"] % 2]
            assert (x1 - x0) / (y1 - y0) == pytest.approx(aspect, rel=0.1)
        else:
            assert (pixels == COLOURS[paste["class"]]).all()
        assert paste["class"] == "drone" or not generated


@pytest.mark.usefixtures("any_patches_will_do")
def test_only_classes_with_enough_crops_get_a_generator_unasked(voc):
    crops = {name: count(voc, name) for name in COLOURS}
    result = oversample(voc, strategy=5, min_crops=max(crops.values()), generator_steps=1)
    trained = {name for name, row in result.classes.items() if row.generator}
    assert trained == {n for n in crops if crops[n] == max(crops.values())} != set(crops)


@pytest.mark.usefixtures("any_patches_will_do")
@pytest.mark.parametrize("change", ["splits", "labels", "auxiliary"])
def test_a_generator_that_saw_anything_else_is_not_used(voc, change):
    extra = put(Path("extra/a.png"), picture([], (160, 120)))
    train_dcgan(voc, class_name="bird", auxiliary=["extra"], steps=1)
    options = Options(train_split="val", eval_split="train") if change == "splits" else Options()
    if change == "labels":
        for id_ in listed(voc, "train"):
            put(voc / f"Annotations/{id_}.xml", xml_text([("bird", (1, 1, 9, 9))], (160, 120)))
    if change == "auxiliary":
        shutil.copy(extra, voc / "JPEGImages/im19.png")
    with pytest.raises(SmallObjError, match="not in this training split"):
        oversample(voc, options, strategy=5)


@pytest.mark.usefixtures("few_patches")
@pytest.mark.parametrize("cause", ["hardly vary", "copies", "look like their class"])
def test_a_flawed_generator_labels_nothing_and_real_crops_step_in(voc, monkeypatch, cause):
    for id_ in listed(voc, "train"):
        path = voc / f"JPEGImages/{id_}.png"
        put(path, read_rgb(path) // 2 + picture([], (160, 120), int(id_[2:])) * 4)
    taught, rng = [], np.random.default_rng(0)
    made = {
        "hardly vary": lambda count: np.full((count, 32, 32, 3), 99, np.uint8),
        "copies": lambda count: rng.choice(taught[0], count),
        "look like their class": lambda count: rng.integers(
            256, size=(count, 32, 32, 3), dtype="B"
        ),
    }
    trainer = export.Trainer
    monkeypatch.setattr(export, "Trainer", lambda *given: taught.extend(given) or trainer(*given))
    monkeypatch.setattr(export, "draw_patches", lambda _, count, *rest: made[cause](count))
    assert cause in train_dcgan(voc, class_name="bird", steps=1).notes[-1]
    result = oversample(strategy=5)
    assert any(cause in note and "only real crops of bird" in note for note in result.notes)
    assert result.pasted > 0 == result.classes["bird"].generated


@pytest.mark.usefixtures("any_patches_will_do")
def test_the_stage_nearest_to_the_held_out_crops_is_kept_even_across_an_interruption(monkeypatch):
    class StopsOnce(Progress):
        @contextmanager
        def task(self, title, total):
            counted = itertools.count()

            def advance():
                if title.startswith("Training") and total == 16 and next(counted) == 10:
                    raise KeyboardInterrupt

            yield advance

    def trained(workspace, distances, progress=None):
        monkeypatch.setattr(export, "kid", lambda *_: next(distances))
        options = Options(workspace=workspace, device="cpu", progress=progress or Progress())
        return train_dcgan(source, options, class_name="bird", steps=16, side=64)

    source, curve = random_voc(Path("d"), count=240), [9, 8, 3, 4, 5, 6, 7, 8]
    monkeypatch.setattr("smallobj.training.checkpoint.SECONDS", 0)
    whole = trained("a", iter(curve))
    with pytest.raises(KeyboardInterrupt):
        trained("b", rest := iter(curve), StopsOnce())
    resumed = trained("b", rest)
    assert whole.best_step == 6 and whole.held_out >= 16 and whole.quality["kid"] > 0
    assert tree(resumed.generator) == tree(whole.generator)
    assert not list(Path("b/unfinished").iterdir())
    assert np.array_equal(
        read_rgb(whole.samples), read_rgb(whole.generator / "samples/step-000006.png")
    )


@pytest.mark.usefixtures("any_patches_will_do")
def test_boxed_auxiliary_objects_give_their_aspect_to_a_class_that_has_none(voc):
    put(voc / "Annotations/im19.xml", xml_text([("mast", (1, 1, 9, 9))], (160, 120)))
    boxes = {"a": [("mast", (10, 10, 20, 50)), ("mast", (40, 10, 60, 90))]}
    other = make_voc(Path("other"), boxes, size=(160, 120))
    put(other / "JPEGImages/a.png", picture([], (160, 120), 99))
    folder = train_dcgan(voc, class_name="mast", auxiliary=other, steps=1).generator
    assert np.load(folder / "aspects.npy") == pytest.approx(np.full(64, 0.25))


@pytest.mark.usefixtures("any_patches_will_do")
def test_larger_small_objects_get_larger_patches(voc):
    result = train_dcgan(voc, Options(sizes="50,90"), class_name="bird", steps=1)
    assert np.load(result.generator / "patches.npy").shape[1:] == (64, 64, 3)


@pytest.mark.usefixtures("any_patches_will_do")
def test_a_newer_generator_brings_a_command_that_works(voc, smallobj_cli):
    old = oversample(voc, Options(classes=["bird", "kite"], seed=3), strategy=2, per_object=2)
    trained = train_dcgan(class_name="bird", steps=1)
    scored = smallobj_cli("evaluate", "--recipe", "scratch", "--steps", "1", "--json")
    assert trained.notes[-1] in scored.json["notes"]
    command = trained.notes[-1].split("run: smallobj ")[1]
    assert command == "oversample --strategy 4 --per-object 2 --classes bird,kite --seed 3"
    new = smallobj_cli(*shlex.split(command), "--json").json
    assert new["copy"] != str(old.copy) and new["classes"]["bird"]["generated"] > 0
    assert "newer" not in " ".join(train_dcgan(class_name="bird", steps=1).notes)
