import shlex
import shutil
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
    read_objects,
    read_rgb,
    xml_text,
)
from smallobj import Options, SmallObjError, oversample, train_dcgan


def count(voc, name, split="train"):
    files = (voc / f"Annotations/{id_}.xml" for id_ in listed(voc, split))
    return sum(found == name for file in files for found, *_ in read_objects(file))


def test_it_learns_from_the_training_split_and_auxiliary_folders(voc):
    for n in range(3):
        put(Path(f"extra/more/{n}.png"), picture([], (40, 25), n))
    shutil.copy(voc / "JPEGImages/im19.png", "extra/leak.png")
    result = train_dcgan(voc, class_name="bird", auxiliary=["extra"], steps=3)
    assert (result.crops, result.auxiliary) == (count(voc, "bird"), 3)
    assert "leak.png" in result.notes[0] and "--auxiliary" in result.notes[1]
    assert np.load(result.generator / "patches.npy").shape == (1024, 32, 32, 3)
    assert len(list((result.generator / "samples").glob("*.png"))) == 3
    assert (result.generator / "checkpoint.safetensors").is_file()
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
    result = oversample(strategy=strategy)
    used = {name: row.generator for name, row in result.classes.items()}
    assert used == {"bird": None, "drone": folder.name, "kite": None}
    assert result.classes["drone"].generated > 0 < result.classes["drone"].real
    for paste in manifest(result.copy):
        x0, y0, x1, y1 = paste["box"]
        generated = paste["kind"] == "generated"
        colour = (200, 10, 90) if generated else COLOURS[paste["class"]]
        assert (read_rgb(result.copy / paste["file"])[y0:y1, x0:x1] == colour).all()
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


@pytest.mark.parametrize(("auxiliary", "cause"), [(["extra"], "hardly vary"), ([], "unlike")])
def test_an_untrained_generator_labels_nothing(voc, auxiliary, cause):
    for n in range(9):
        put(Path(f"extra/{n}.png"), picture([], (32, 32), n) * 8)
    grey = train_dcgan(voc, class_name="bird", auxiliary=auxiliary, steps=1)
    assert "will not use" in grey.notes[-1]
    with pytest.raises(SmallObjError, match=cause):
        oversample(strategy=5)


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
