from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from builders import (
    COLOURS,
    DARK,
    listed,
    make_voc,
    manifest,
    picture,
    put,
    random_voc,
    read_objects,
    read_rgb,
)
from smallobj import Options, SmallObjError, oversample, read_dataset
from smallobj.augment.pastes import plan_pastes
from smallobj.augment.plan import GAP, FreeSpace
from smallobj.augment.settings import Pasting
from smallobj.data.splits import choose_splits
from smallobj.sizes import PAPER

SPLITS = {"train": "a", "val": "z"}


def one_host(tmp_path, objects, size=(100, 60)):
    return make_voc(tmp_path / "d", {"a": objects, "z": []}, SPLITS, size)


def small(objects):
    return [o for o in objects if max(o[1][2] - o[1][0], o[1][3] - o[1][1]) <= 32]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("strategy", [1, 2, 3])
def test_labels_describe_the_pixels_exactly(tmp_path, strategy, seed):
    source = random_voc(tmp_path / "d", seed)
    result = oversample(source, Options(seed=seed), strategy=strategy, flip=True)
    pastes, train = manifest(result.copy), listed(source, "train")
    new = listed(result.copy, "train")[len(train) :]
    assert len(pastes) == result.pasted > 0 and len(new) == result.new_images
    for id_ in new:
        lines = [paste for paste in pastes if paste["image"] == id_]
        host = read_objects(source / f"Annotations/{lines[0]['host']}.xml")
        added = [(paste["class"], tuple(paste["box"]), False) for paste in lines]
        assert read_objects(result.copy / f"Annotations/{id_}.xml") == host + added
        assert small(added) == added
        expected = read_rgb(source / f"JPEGImages/{lines[0]['host']}.png")
        for name, (x0, y0, x1, y1), _ in added:
            assert expected[y0:y1, x0:x1].max() < DARK, "the paste covers an object"
            expected[y0:y1, x0:x1] = COLOURS[name]
        assert np.array_equal(read_rgb(result.copy / lines[0]["file"]), expected)
        assert {paste["source"]["image"] for paste in lines} <= set(train)
    wanted = 3 * sum(len(small(read_objects(source / f"Annotations/{i}.xml"))) for i in train)
    assert result.pasted + sum(result.skipped.values()) == wanted


def test_each_strategy_takes_the_donors_that_it_says(voc):
    def classes_and_donors(strategy):
        pastes = manifest(oversample(voc, strategy=strategy).copy)
        own = [
            {o[0] for o in small(read_objects(voc / f"Annotations/{p['host']}.xml"))}
            for p in pastes
        ]
        same_class = all(paste["class"] in names for paste, names in zip(pastes, own, strict=True))
        return same_class, all(paste["source"]["image"] == paste["host"] for paste in pastes)

    assert [classes_and_donors(s) for s in (1, 2, 3)] == [
        (True, True),
        (True, False),
        (False, False),
    ]


@pytest.mark.parametrize("flip", [False, True])
def test_a_real_paste_is_its_donor_and_is_mirrored_only_on_request(tmp_path, flip):
    source = one_host(tmp_path, [("drone", (10, 20, 22, 28))])
    donor = read_rgb(source / "JPEGImages/a.png")
    donor[20:28, 10:22] = np.random.default_rng(0).integers(256, size=(8, 12, 3))
    put(source / "JPEGImages/a.png", donor)
    copy = oversample(source, strategy=2, per_object=12, flip=flip).copy
    pastes = manifest(copy)
    assert {paste["flipped"] for paste in pastes} == {False, flip}
    for paste in pastes:
        x0, y0, x1, y1 = paste["box"]
        pixels = read_rgb(copy / paste["file"])[y0:y1, x0:x1]
        assert np.array_equal(pixels[:, :: -1 if paste["flipped"] else 1], donor[20:28, 10:22])


def test_a_donor_that_holds_part_of_a_neighbour_is_not_taken(tmp_path):
    objects = [("drone", (10, 10, 20, 20)), ("bird", (19, 19, 60, 55)), ("drone", (70, 5, 78, 12))]
    for strategy in (1, 2):
        pastes = manifest(oversample(one_host(tmp_path, objects), strategy=strategy).copy)
        assert [paste["source"]["object"] for paste in pastes] == [2] * 6


def test_difficult_donors_give_way_to_shrunk_ones_and_keep_their_flag(tmp_path):
    objects = [("drone", (5, 5, 21, 21), True), ("drone", (40, 5, 90, 30))]
    result = oversample(one_host(tmp_path, objects), strategy=2)
    written = read_objects(result.copy / "Annotations/a_paste1.xml")
    assert [difficult for *_, difficult in written] == [True] + [False] * 4
    assert {(b[2] - b[0], b[3] - b[1]) for _, b, _ in written[2:]} == {(16, 8)}
    assert result.classes["drone"].shrunk == 3 and "Shrank" in " ".join(result.notes)


def test_classes_limits_the_pastes_but_not_the_labels_or_the_obstacles(tmp_path):
    objects = [("drone", (0, 0, 8, 8)), ("bird", (0, 20, 100, 60)), ("kite", (20, 0, 28, 8))]
    result = oversample(one_host(tmp_path, objects), Options(classes=["drone"]), strategy=3)
    written = read_objects(result.copy / "Annotations/a_paste1.xml")
    assert [name for name, *_ in written] == ["drone", "bird", "kite", "drone", "drone", "drone"]
    assert all(box[3] < 20 for _, box, _ in written[3:])


@pytest.mark.parametrize("coloured", [False, True])
@pytest.mark.parametrize("side", [21, 95])
def test_a_mask_cuts_the_object_out_and_its_thin_parts_reach_the_box(tmp_path, side, coloured):
    objects = [("kite", (0, 0, 10, 10)), ("drone", (5, 5, 5 + side, 5 + side))]
    source = one_host(tmp_path, [*objects, ("drone", (150, 5, 165, 20), True)], (200, 160))
    cross = np.zeros((160, 200), bool)
    cross[5 + side // 2, 5 : 5 + side] = cross[5 : 5 + side, 5 + side // 2] = True
    pixels = picture([("bird", objects[1][1])], (200, 160))
    pixels[cross] = COLOURS["drone"]
    put(source / "JPEGImages/a.png", pixels)
    mask = cross.astype(np.uint8) * 7
    put(source / "SegmentationObject/a.png", np.dstack([mask] * 3) if coloured else mask)
    copy = oversample(source, Options(classes=["drone"]), strategy=2).copy
    for paste in manifest(copy):
        x0, y0, x1, y1 = paste["box"]
        pasted = read_rgb(copy / paste["file"])[y0:y1, x0:x1]
        assert paste["masked"] and pasted[..., 1].max() <= 40, "the donor's background came along"
        seen = pasted[..., 0] > 200
        assert seen.any(axis=0).all() and seen.any(axis=1).all() and seen.mean() < 1 / 3


@pytest.mark.parametrize("mode", ["L", "RGBA", "I;16"])
def test_a_new_image_keeps_its_hosts_depth_and_channels(tmp_path, mode):
    objects = [("white", (10, 20, 20, 30))]
    source = make_voc(
        tmp_path / "d", {"a": objects, "b": objects, "z": []}, {**SPLITS, "train": "ab"}
    )
    pixels = picture(objects, (100, 60))
    host = Image.fromarray(pixels[..., 0].astype(np.uint16) * 257 if mode == "I;16" else pixels)
    host.convert(mode).save(source / "JPEGImages/a.png")
    copy = oversample(source, strategy=2, per_object=8).copy
    pastes = [paste for paste in manifest(copy) if paste["host"] == "a"]
    assert {paste["source"]["image"] for paste in pastes} == {"a", "b"}
    with Image.open(copy / "JPEGImages/a_paste1.png") as image:
        assert image.mode == mode
        assert {image.getpixel(tuple(p["box"][:2])) for p in pastes} == {image.getpixel((10, 20))}


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([("drone", (0, 0, 50, 50))], "no small objects"),
        (
            [("drone", (0, 0, 20, 20)), ("bird", (20, 0, 100, 60)), ("bird", (0, 20, 20, 60))],
            "space",
        ),
        ([("drone", (5, 5, 15, 15)), ("bird", (0, 0, 50, 50))], "neighbour"),
    ],
)
@pytest.mark.parametrize("strategy", [1, 2, 3])
def test_nothing_pasted_is_an_error_that_names_the_cause(tmp_path, objects, cause, strategy):
    with pytest.raises(SmallObjError, match=cause):
        oversample(one_host(tmp_path, objects), Options(out="copy"), strategy=strategy)
    assert not Path("copy").exists()


@pytest.mark.parametrize("per_object", [1, 3, 7])
def test_strategy_5_grows_ten_to_twenty_times_and_evenly(tmp_path, per_object):
    dataset = read_dataset(random_voc(tmp_path / "d", count=40))
    samples = choose_splits(dataset).train.samples
    plan = plan_pastes(dataset, samples, Pasting("5", per_object=per_object), PAPER, {})
    plan.canvases = [*plan.canvases]

    def small_labels(groups):
        return [
            n
            for o in groups
            for n, b in zip(o.labels, o.boxes, strict=True)
            if max(b[2:] - b[:2]) <= 32
        ]

    before = small_labels(sample.objects for sample in samples)
    pasted = small_labels(canvas.added for canvas in plan.canvases)
    totals = Counter(before + pasted + small_labels(c.host.objects for c in plan.canvases))
    assert len(before + pasted) >= 10 * len(before) and totals.total() <= 20 * len(before)
    assert max(totals.values()) - min(totals.values()) <= 2
    assert len({canvas.host.id + canvas.tag for canvas in plan.canvases}) == len(plan.canvases)


def test_free_space_is_found_exactly_when_there_is_some():
    rng = np.random.default_rng(0)
    outcomes = Counter()
    for _ in range(150):
        corners = rng.uniform(0, 30, (5, 2))
        rects = np.hstack([corners, np.minimum(corners + rng.uniform(1, 16, (5, 2)), 36)])
        space = FreeSpace(36, 36, np.array(rects, float))
        barred = np.zeros((36, 36), bool)
        for x0, y0, x1, y1 in np.hstack([np.floor(rects[:, :2]), np.ceil(rects[:, 2:])]).astype(
            int
        ):
            barred[max(y0 - GAP, 0) : y1 + GAP, max(x0 - GAP, 0) : x1 + GAP] = True
        for width, height in rng.integers(2, 14, size=(20, 2)).tolist():
            windows = np.lib.stride_tricks.sliding_window_view(barred, (height, width))
            free = ~windows.any(axis=(2, 3))
            rect = space.take(width, height, rng)
            assert free[rect[1], rect[0]] if rect else not free.any()
            outcomes[rect is None] += 1
            if rect:
                x0, y0, x1, y1 = rect
                barred[max(y0 - GAP, 0) : y1 + GAP, max(x0 - GAP, 0) : x1 + GAP] = True
    assert min(outcomes[True], outcomes[False]) > 20


def test_objects_at_the_edge_are_donors_only_when_whole_ones_are_too_few(tmp_path):
    whole = [("drone", (5 + 10 * n, 20, 12 + 10 * n, 28)) for n in range(8)]
    source = one_host(tmp_path, [("drone", (0, 0, 9, 4)), *whole], (200, 160))
    assert all(paste["source"]["object"] for paste in manifest(oversample(source, strategy=3).copy))


def test_a_class_that_is_not_pasted_is_named_with_the_cause(tmp_path):
    objects = [("drone", (70, 5, 78, 12)), ("bird", (5, 5, 15, 15)), ("kite", (2, 2, 50, 50))]
    notes = " ".join(oversample(one_host(tmp_path, objects), strategy=3).notes)
    assert "no kite. Classes that are almost never small" in notes
    assert "no bird: the training split has none that can be cut out" in notes
