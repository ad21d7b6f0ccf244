import json
import subprocess
import sys
from pathlib import Path

import pytest

from builders import (
    guesses,
    make_voc,
    put,
    random_voc,
    save_coco,
    save_devkit,
    save_yolo,
    tree,
    xml_text,
)
from smallobj import Options, SmallObjError, evaluate, oversample

FROM_0 = {"bird": 0, "drone": 1, "kite": 2}
FROM_1 = {"bird": 1, "drone": 2, "kite": 3}
OWN_ORDER = {"kite": 0, "bird": 1, "drone": 2}
BOX = (10, 10, 20, 22)


@pytest.fixture
def scenes(tmp_path):
    root = random_voc(tmp_path / "scenes", count=60)
    found = guesses(root)
    expected = evaluate(root, predictions=save_coco(Path("plain.json"), found)).ap
    assert 0.3 < expected["bird"]["all"] < 1
    return root, found, expected


def test_all_formats_score_alike(scenes):
    root, found, expected = scenes
    before = tree(root)
    for path in (
        save_devkit(Path("devkit/results/VOC2007/Main"), found).parents[2],
        save_devkit(Path("bare"), found, prefix=""),
        save_coco(Path("one.json"), found, FROM_1),
        save_coco(Path("folder/zero.json"), found, FROM_0).parent,
        save_coco(Path("files.json"), [(f"C:\\x\\{id_}.PNG", *rest) for id_, *rest in found]),
        save_yolo(Path("predict/labels"), found, FROM_0).parent,
    ):
        assert evaluate(root, predictions=path, metric="voc").ap == expected, path
    assert tree(root) == before


def test_boxes_arrive_to_the_pixel():
    root = make_voc(Path("d"), {"a": [("bird", (3, 5, 7, 8))]}, {"test": "a"})
    found = [("a", "bird", (3, 5, 7, 8), 0.5)]
    for path in (
        save_devkit(Path("devkit"), found),
        save_coco(Path("coco.json"), found),
        save_yolo(Path("yolo"), found, FROM_0, (100, 60)),
    ):
        assert evaluate(root, predictions=path, metric="coco").map["small"] == 1


def test_text_as_windows_saves_it(scenes):
    root, found, expected = scenes
    for folder in (save_devkit(Path("devkit"), found), save_yolo(Path("yolo"), found, FROM_0)):
        for file in folder.iterdir():
            text = file.read_text().replace(" ", "\t").replace("\n", " \r\n\r\n")
            file.write_bytes(text.encode("utf-8-sig"))
        put(folder / "README.txt", "Results of my model")
        assert evaluate(root, predictions=folder).ap == expected


def test_names_with_spaces_and_underscores():
    images = {"site 1": [("hard hat", BOX), ("hat", (40, 10, 50, 20)), ("red_hat", (60, 0, 70, 9))]}
    root = make_voc(Path("d"), images, {"test": images})
    found = [("site 1", name.replace(" ", "_"), box, 1) for name, box in images["site 1"]]
    assert evaluate(root, predictions=save_devkit(Path("r"), found)).map["all"] == 1


def test_numbers_stand_for_images_with_numbers_as_names():
    images = {"000012": [("bird", BOX)], "2008_000003": [("bird", (0, 0, 9, 9))]}
    root = make_voc(Path("d"), images, {"test": images})
    found = [(12, "bird", BOX, 1), (2008000003, "bird", (0, 0, 9, 9), 1)]
    assert evaluate(root, predictions=save_coco(Path("r.json"), found)).map["all"] == 1


def test_another_order_of_classes_is_refused_until_it_is_named(scenes):
    root, found, expected = scenes
    yolo = save_yolo(Path("yolo"), found, OWN_ORDER)
    results = save_coco(Path("r.json"), found, {name: n + 1 for name, n in OWN_ORDER.items()})
    for path in (yolo, results):
        with pytest.raises(
            SmallObjError, match=r"taken for bird, but lies mostly on kite.*--names"
        ):
            evaluate(root, predictions=path)
        for names in (
            put(Path("data.yaml"), "names: [kite, bird, drone]"),
            put(Path("map.yml"), "names:\n  2: drone\n  0: kite\n  1: bird\n"),
            put(Path("obj.names"), "kite\r\nbird\r\ndrone\r\n"),
        ):
            assert evaluate(root, predictions=path, names=names).ap == expected
    put(yolo / "classes.txt", "kite\nbird\ndrone\n")
    assert evaluate(root, predictions=yolo).ap == expected


def test_coco_labels_say_what_both_kinds_of_id_mean(scenes):
    root, found, expected = scenes
    ids = {id_: 500 - n for n, id_ in enumerate(sorted({row[0] for row in found}))}
    classes = {"kite": 7, "drone": 3, "bird": 90}
    results = save_coco(Path("r.json"), [(ids[id_], *rest) for id_, *rest in found], classes)
    with pytest.raises(
        SmallObjError, match=r"15 images that the dataset lacks: number 500.*--names"
    ):
        evaluate(root, predictions=results)
    labels = {
        "images": [{"id": n, "file_name": f"{id_}.png"} for id_, n in ids.items()],
        "categories": [{"id": n, "name": name} for name, n in classes.items()],
    }
    names = put(Path("labels.json"), json.dumps(labels))
    assert evaluate(root, predictions=results, names=names).ap == expected
    whole = put(
        Path("w.json"), json.dumps({**labels, "annotations": json.loads(results.read_text())})
    )
    assert evaluate(root, predictions=whole).ap == expected


def test_ids_from_zero_are_seen_even_if_the_first_class_is_never_detected(scenes):
    root, found, expected = scenes
    results = save_coco(Path("r.json"), [row for row in found if row[1] != "bird"], FROM_0)
    result = evaluate(root, predictions=results)
    assert result.ap["kite"] == expected["kite"] and result.ap["bird"]["all"] == 0
    assert any("no detections of bird" in note for note in result.notes)


def test_a_weak_detector_is_not_taken_for_a_wrong_order(scenes):
    root, found, _ = scenes
    birds = [row for row in found if row[1] == "bird"]
    confused = birds + [(id_, "kite", box, score) for id_, _, box, score in birds]
    assert evaluate(root, predictions=save_yolo(Path("y"), confused, FROM_0)).ap["kite"]["all"] == 0


@pytest.mark.parametrize("stray", [("nowhere", "bird"), ("im59", "zebra")])
@pytest.mark.parametrize("save", [save_devkit, save_coco, save_yolo])
def test_what_the_dataset_lacks_is_named(scenes, save, stray):
    root, found, expected = scenes
    more = [{**FROM_0, "zebra": 77}] if save is save_yolo else []
    path = save(Path("r.json" if save is save_coco else "r"), [*found, (*stray, BOX, 0.1)], *more)
    word = "nowhere" if "nowhere" in stray else "77" if more else "zebra"
    with pytest.raises(SmallObjError, match=f"lacks: ('|number ){word}"):
        evaluate(root, predictions=path)
    result = evaluate(root, predictions=path, skip_unknown=True)
    assert result.ap == expected and any(word in note for note in result.notes)


def test_training_images_are_never_scored(scenes):
    root, found, expected = scenes
    trained = guesses(root, "train", recall=1)
    result = evaluate(root, predictions=save_coco(Path("both.json"), found + trained))
    assert result.ap == expected and "45 images outside" in result.notes[0]
    with pytest.raises(SmallObjError, match=r"outside the evaluation split.*--eval-split"):
        evaluate(root, predictions=save_coco(Path("train.json"), trained))


def test_a_folder_without_splits_is_scored_whole_unless_a_copy_divided_it():
    images = {f"i{n}": [("bird", BOX)] for n in range(10)}
    root = make_voc(Path("d"), images)
    results = save_coco(Path("r.json"), [(id_, "bird", BOX, 1) for id_ in images])
    assert evaluate(root, predictions=results).images == 10
    assert evaluate(root, Options(eval_split="val"), predictions=results).images == 2
    oversample(root)
    assert evaluate(root, predictions=results).images == 2


def test_the_same_name_in_two_splits_means_the_scored_one():
    for split, box in (("train", (50, 0, 60, 9)), ("valid", BOX)):
        put(Path("d", split, "a.xml"), xml_text([("bird", box)]))
    assert evaluate("d", predictions=save_coco(Path("r.json"), [("a", "bird", BOX, 1)])).map["all"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("im59.txt", "0 .5 .5 .1 .1\n", "im59.txt.*save_conf"),
        ("im59.txt", "0 .5 .5 .1 .1 .2 .2 .9\n", "im59.txt.*cannot read"),
        ("im59.txt", "0 0,5 0,5 0,1 0,1 0,9\n", "im59.txt.*line 1.*0,5"),
        ("im59.txt", "0 50 50 10 10 .9\n", "do not fit.*fractions"),
        ("im59.txt", "0 .5 .5 .1 .1 .9".encode("utf-16"), "im59.txt.*UTF-8"),
        ("im59.txt", "0 .5 .5 .1 .1 17\n", "not a score"),
        ("bird.txt", "im59 nan 1 1 9 9\n", "bird.txt.*nan"),
        ("bird.txt", "im59 .9 .1 .1 .2 .2\n", "do not fit.*pixels"),
        ("bird.txt", "im59 .9 50 50 9 9\n" * 3, "do not fit.*xmax"),
        ("results.txt", "im59 .9 1 1 9 9\n", "named as an image or a class.*results.txt"),
        ("r.json", '[{"image_id": "im59"', "r.json: not valid JSON"),
        ("r.json", '{"boxes": []}', "a list of"),
        ("r.json", '[{"image_id": "im59", "category_id": 1, "bbox": [1, 1, 5, 5]}]', "entry 1"),
        ("r.json", '[{"image_id": null, "category_id": 1, "bbox": [1,1,5,5], "score": 1}]', "null"),
        ("r.npz", "text", "r.npz is damaged"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(scenes, name, content, words):
    with pytest.raises(SmallObjError, match=words):
        evaluate(scenes[0], predictions=put(Path("bad", name), content))


def test_two_runs_in_one_folder_are_not_pooled(scenes):
    root, found, _ = scenes
    for run in ("val", "val2"):
        save_yolo(Path("runs", run, "labels"), found, FROM_0)
    with pytest.raises(SmallObjError, match=r"val/labels/im45.txt and val2/labels/im45.txt"):
        evaluate(root, predictions="runs")


def test_images_that_were_numbered_anew_are_not_taken_for_others():
    images = {f"{n:03d}": [("bird", (n * 9, 0, n * 9 + 9, 9))] for n in range(1, 9)}
    scored = list(images)[1::2]
    root = make_voc(Path("d"), images, {"train": list(images)[::2], "val": scored})
    found = [(n, *images[id_][0], 1) for n, id_ in enumerate(scored, 1)]
    with pytest.raises(SmallObjError, match=r"numbered anew.*--names"):
        evaluate(root, predictions=save_coco(Path("r.json"), found))
    labels = {
        "images": [{"id": n, "file_name": f"{id_}.png"} for n, id_ in enumerate(scored, 1)],
        "categories": [{"id": 5, "name": "bird"}],
    }
    names = put(Path("labels.json"), json.dumps(labels))
    quoted = save_coco(Path("q.json"), [(str(n), "5", *rest) for n, _, *rest in found])
    assert evaluate(root, predictions=quoted, names=names).map["all"] == 1
    with pytest.raises(SmallObjError, match="lacks: number 8"):
        evaluate(root, predictions=save_coco(Path("r.json"), [(8, "bird", BOX, 1)]), names=names)


def test_accents_as_macos_stores_them():
    root = make_voc(Path("d"), {"a": [("\u00e9t\u00e9", BOX)]}, {"test": "a"})
    results = save_devkit(Path("r"), [("a", "e\u0301te\u0301", BOX, 1)])
    assert evaluate(root, predictions=results).map["all"] == 1


def test_out_never_replaces_the_detections(scenes):
    root, found, _ = scenes
    evaluate(root, Options(out="o"), predictions="plain.json")
    with pytest.raises(SmallObjError, match="holds"):
        evaluate(
            root, Options(out="o", overwrite=True), predictions=save_coco(Path("o/r.json"), found)
        )
    assert Path("o/r.json").exists()


def test_a_zero_is_never_silent(scenes):
    root, found, _ = scenes
    shifted = [(id_, name, (70, 55, 79, 61), score) for id_, name, _, score in found]
    for rows, words in (([], "no detections of bird"), (shifted, "lie on any object")):
        result = evaluate(root, predictions=save_coco(Path("r.json"), rows))
        assert result.map["all"] == 0 and any(words in note for note in result.notes)


def test_chosen_classes_keep_the_numbers_of_all(scenes):
    root, found, expected = scenes
    result = evaluate(
        root, Options(classes=["kite"]), predictions=save_yolo(Path("y"), found, FROM_0)
    )
    assert result.ap == {"kite": expected["kite"]}


def test_nothing_to_find_is_null():
    root = make_voc(Path("d"), {"a": [("bird", BOX)], "b": []}, {"train": "a", "val": "b"})
    result = evaluate(root, predictions=save_coco(Path("r.json"), [("b", "bird", BOX, 1)]))
    assert set(result.map.values()) == {None}
    assert result.errors["small"].false_detections["background"] == 1


def test_scoring_files_imports_no_torch(scenes):
    code = (
        "import sys; from smallobj.cli.main import run;"
        "assert run('evaluate scenes --predictions plain.json'.split()) == 0;"
        "assert run('compare --predictions a=plain.json --predictions b=plain.json'.split()) == 0;"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_real_detections_score_as_an_independent_scorer_says(shared, smallobj_cli):
    data = shared / "data"
    expected = json.loads((data / "expected.json").read_text())["voc2007-detections"]

    def scored(*options):
        paths = data / "voc2007-labels/VOCdevkit", "--predictions", data / "voc2007-detections"
        return smallobj_cli("evaluate", *paths, *options, "--json").json

    for name, options in {
        "ignore": [],
        "filtered": ["--protocol", "filtered"],
        "ignore_count_difficult": ["--count-difficult"],
    }.items():
        assert scored(*options)["map"] == pytest.approx(expected["all_point"][name], abs=3e-4)
    eleven = scored("--metric", "voc07")
    per_class = {name: row["all"] for name, row in eleven["ap"].items()}
    assert per_class == pytest.approx(expected["voc07_11_point"]["ap"], abs=3e-4)
    assert eleven["map"]["all"] == pytest.approx(expected["voc07_11_point"]["map"], abs=3e-4)
