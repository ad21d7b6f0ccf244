from pathlib import Path

import pytest

from builders import guesses, make_voc, manifest, picture, put, read_objects, save_coco, xml_text
from smallobj import Options, SmallObjError, evaluate, oversample, split_sizes, train_dcgan
from smallobj.sizes import Sizes

RULES = {
    "12,40": lambda w, h, size: max(w, h) <= 12,
    "50,100": lambda w, h, size: max(w, h) <= 50,
    "10%,30%": lambda w, h, size: max(w, h) <= 0.1 * max(size),
    "area:150,2000": lambda w, h, size: w * h <= 150,
    "area:1%,10%": lambda w, h, size: w * h <= 0.01 * size[0] * size[1],
}
FRAMES = [(100, 80), (300, 200), (140, 420)]


@pytest.fixture
def mixed(tmp_path):
    """The same objects in images of three sizes."""
    objects = [("bird", (2, 2, 12, 9)), ("kite", (20, 2, 48, 13)), ("bird", (5, 20, 50, 60))]
    for number in range(6):
        size = FRAMES[number % 3]
        put(tmp_path / f"d/train/{number}.xml", xml_text(objects, size))
        put(tmp_path / f"d/train/{number}.png", picture(objects, size, number))
    put(tmp_path / "d/val/x.xml", xml_text(objects, FRAMES[0]))
    return tmp_path / "d", [(box[2] - box[0], box[3] - box[1]) for _, box in objects]


@pytest.mark.usefixtures("any_patches_will_do")
@pytest.mark.parametrize("rule", RULES)
def test_counts_and_pastes_follow_the_rule(mixed, rule):
    (root, shapes), is_small = mixed, RULES[rule]
    small = 2 * sum(is_small(*shape, size) for shape in shapes for size in FRAMES)
    sizes = split_sizes(root, Options(sizes=rule))
    assert sizes.splits["train"]["small"].objects == small
    assert sum(len(read_objects(f)) for f in sizes.annotations.glob("small/train/*.xml")) == small
    train_dcgan(class_name="bird", steps=1)
    for strategy in (1, 3, 5):
        copy = oversample(strategy=strategy)
        assert sum(row.before for row in copy.classes.values()) == small
        for paste in manifest(copy.copy):
            x0, y0, x1, y1 = paste["box"]
            assert is_small(x1 - x0, y1 - y0, FRAMES[int(paste["host"][-1]) % 3])
        alone = split_sizes(copy.copy, Options(workspace=f"other{strategy}"))
        assert alone.splits["train"]["small"].objects == sum(r.after for r in copy.classes.values())


def test_the_rule_holds_for_later_commands_until_it_is_changed(voc, smallobj_cli):
    results = save_coco(Path("r.json"), guesses(voc))

    def small(*more):
        done = smallobj_cli("evaluate", voc, "--predictions", results, "--json", *more)
        return sum(row["small"] for row in done.json["objects"].values()), done.err

    assert smallobj_cli("split-sizes", voc, "--sizes", "1,2", "--classes", "brid").status
    usual, _ = small()
    assert usual
    smallobj_cli("split-sizes", voc, "--sizes", "60,100")
    wider, said = small()
    assert wider > usual and "small up to 60" in said
    assert small("--metric", "coco")[0] == wider
    assert small("--sizes", "paper")[0] == small()[0] == usual


def test_cocos_metric_takes_cocos_sizes_unless_others_were_chosen():
    root = make_voc(Path("d"), {"a": [("bird", (0, 0, 90, 5))]}, {"test": "a"})
    results = save_coco(Path("r.json"), [("a", "bird", (0, 0, 90, 5), 1)])
    assert evaluate(root, predictions=results, metric="coco").map["small"] == 1
    assert evaluate(root, predictions=results).map["big"] == 1
    assert (
        evaluate(root, Options(sizes="paper"), predictions=results, metric="coco").map["big"] == 1
    )
    assert evaluate(root, predictions=results, metric="coco").map["small"] == 1


def test_a_share_of_an_unknown_size_is_refused():
    put(Path("d/a.xml"), xml_text([("bird", (0, 0, 9, 9))], size=None))
    with pytest.raises(SmallObjError, match=r"a\.xml.*<size>"):
        split_sizes("d", Options(sizes="2%,8%"))


@pytest.mark.parametrize("rule", [*RULES, "coco", "1,2", "area:0.001%,100%", " Side: 8px, 9.5px"])
def test_a_rule_survives_its_text_and_its_ranges_end_at_its_limits(rule):
    sizes = Sizes.parse(rule)
    assert Sizes.parse(str(sizes)) == sizes
    assert {sizes.small, sizes.medium} < set(sizes.steps) and list(sizes.steps) == sorted(
        {*sizes.steps}
    )
