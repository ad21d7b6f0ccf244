import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from builders import picture, put, random_voc, read_rgb, tree
from smallobj import Options, SmallObjError, boxes, evaluate, predict, train


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("trained")
    source, options = random_voc(home / "d", count=60), Options(workspace=home / "work")
    return source, train(
        source, options, detector="faster-rcnn", recipe="scratch", steps=220, batch=8
    ).run


def sure(result):
    entries = [e for e in json.loads(Path(result).read_text()) if e["score"] > 0.5]
    return [
        (e["category_name"], (x, y, x + w, y + h)) for e in entries for x, y, w, h in [e["bbox"]]
    ]


def assert_found(found, scene):
    assert len(found) == len(scene)
    for name, box in scene:
        assert boxes.iou(np.array([b for n, b in found if n == name]), np.array(box)).max() > 0.5


def test_its_file_scores_as_the_run_does(trained, smallobj_cli):
    source, run = trained
    before = tree(source)
    result = smallobj_cli("predict", source / "JPEGImages", "--run", run, "--json").json
    assert result["images"] == len([*Path(result["pictures"]).iterdir()]) == 60
    own, read = (
        evaluate(source, run=run).map,
        evaluate(source, predictions=result["predictions"]).map,
    )
    assert read == pytest.approx(own, abs=0.01) and own["all"] > 0.8 and tree(source) == before


@pytest.mark.parametrize("tile", [None, 200])
def test_objects_on_seams_are_found_once(trained, tile):
    scene = [("bird", (n * 70 + 9, n % 5 * 70 + 9, n * 70 + 49, n % 5 * 70 + 54)) for n in range(9)]
    result = predict(put(Path("big.png"), picture(scene, (700, 400))), run=trained[1], tile=tile)
    assert_found(sure(result.predictions), scene)
    assert result.found["bird"] >= 9


def test_photos_as_people_save_them(trained):
    scene = [("kite", (100, 10, 140, 55))]
    pixels = picture(scene, (160, 120))
    put(Path("in/one/ä b.png"), np.dstack([pixels, np.full((120, 160), 255, np.uint8)]))
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save("in/ä b.JPG", exif=exif, quality=98)
    put(Path("in/notes.txt"), "no image")
    result = predict(["in", "in/one/ä b.png"], run=trained[1])
    assert result.images == 2 and "ä b.JPG" in result.notes[0]
    assert [name for name, _ in sure(result.predictions)] == ["kite", "kite"]
    assert all(
        boxes.iou(np.array(b), np.array(scene[0][1])) > 0.7 for _, b in sure(result.predictions)
    )
    assert set(tree(result.pictures)) == {"one/ä b.png", "ä b.JPG"}
    drawn = read_rgb(result.pictures / "one/ä b.png")
    assert (drawn != pixels).any() and (drawn[16:49, 106:134] == pixels[16:49, 106:134]).all()


def test_classes_can_be_chosen_and_nothing_found_is_an_empty_list(trained):
    photo = put(Path("a.png"), picture([("kite", (100, 10, 140, 55))], (160, 120)))
    result = predict(photo, Options(classes=["bird"]), run=trained[1], pictures=False)
    assert result.found == {"bird": 0} and result.pictures is None and not sure(result.predictions)
    assert not sure(predict(put(Path("dot.png"), picture([], (1, 1))), run=trained[1]).predictions)


def test_mistakes_are_named_and_no_input_is_replaced(trained):
    run, photo = (
        Path(shutil.copytree(trained[1], "run")),
        put(Path("in/a.png"), picture([], (9, 9))),
    )
    pictures = predict(photo, Options(out="out"), run=run).pictures
    with pytest.raises(SmallObjError, match="holds"):
        predict(pictures, Options(out="out", overwrite=True), run=run)
    with pytest.raises(SmallObjError, match="holds no image"):
        predict(run, run=run)
    with pytest.raises(SmallObjError, match=r"b\.png: not a readable image"):
        predict(put(Path("in/b.png"), "text").parent, run=run)
    (run / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(SmallObjError, match=r"weights\.safetensors is missing or damaged"):
        predict(photo, run=run)
    record = run / "smallobj.json"
    record.write_text(record.read_text().replace('"plain"', '"hf-hub:someone/code"'))
    with pytest.raises(SmallObjError, match=r"smallobj\.json is damaged"):
        predict(photo, run=run)
