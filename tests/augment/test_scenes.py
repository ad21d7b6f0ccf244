"""`auto` and `mosaic`, whose new images are tiled with whole scenes."""

from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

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
from smallobj import Options, SmallObjError, oversample
from smallobj.augment.settings import STRATEGIES, Pasting
from smallobj.augment.strategies import plan_copy
from smallobj.boxes import region
from smallobj.data.images import read_file, write_image
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Objects, Sample

both = pytest.mark.parametrize("strategy", ["auto", "mosaic"])


def alike(root, objects, count=10, size=(240, 180)):
    """A dataset whose training images all have these objects."""
    ids = [f"im{n}" for n in range(count)]
    return make_voc(
        root, {**dict.fromkeys(ids, objects), "z": []}, {"train": ids, "val": "z"}, size
    )


def by_image(copy):
    lines = defaultdict(list)
    for paste in manifest(copy):
        lines[paste["image"]].append(paste)
    return lines


def shared_area(a, b):
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)


@both
@pytest.mark.parametrize("seed", range(2))
def test_every_object_in_the_pixels_has_its_label_and_no_other(tmp_path, strategy, seed):
    source = random_voc(tmp_path / "d", seed)
    options = Options(seed=seed, classes=["kite"])
    result = oversample(source, options, strategy=strategy, amount=1, flip=True)
    images, train = by_image(result.copy), listed(source, "train")
    assert list(images) == listed(result.copy, "train")[len(train) :]
    assert (len(images), sum(map(len, images.values()))) == (result.new_images, result.pasted)
    assert {paste["flipped"] for paste in manifest(result.copy)} == {False, True}
    for id_, lines in images.items():
        written = read_objects(result.copy / f"Annotations/{id_}.xml")
        assert written == [(p["class"], tuple(p["box"]), p["difficult"]) for p in lines]
        pixels = read_rgb(result.copy / lines[0]["file"]).astype(int)
        vivid = np.ptp(pixels, axis=2) > 70
        for name, box, _ in written:
            x0, y0, x1, y1 = map(int, box)
            colour = pixels[y0:y1, x0:x1].mean(axis=(0, 1))
            assert colour.argmax() == np.argmax(COLOURS[name]) and np.ptp(colour) > 40
            vivid[max(y0 - 1, 0) : y1 + 1, max(x0 - 1, 0) : x1 + 1] = False
        assert not vivid.any(), "an object has no label"
        for paste in lines:
            origin = paste["source"]
            was = read_objects(source / f"Annotations/{origin['image']}.xml")[origin["object"]]
            assert origin["image"] in train and was[0] == paste["class"]
            assert paste["difficult"] >= was[2]
    small = [p for p in manifest(result.copy) if (p["class"], p["size"]) == ("kite", "small")]
    assert result.classes["kite"].after - result.classes["kite"].before == len(small) > 0


def crowds(seed):
    """Photos of many shapes, down to a few pixels, with overlapping and fractional boxes."""
    rng, samples = np.random.default_rng(seed), []
    for number in range(12):
        frame = np.exp(rng.uniform(1, 7.5) + rng.uniform(0, 1, 2)).astype(int)
        count = int(rng.choice([0, 1, 3, 40])) if number else 2
        sides = np.maximum(frame * np.exp(rng.uniform(-4, 0, (count, 2))), 1)
        corners = rng.random((count, 2)) * (frame - sides)
        boxes, flags = np.hstack([corners, corners + sides]), rng.random((2, count)) < 0.2
        objects = Objects(boxes, rng.integers(3, size=count), *flags, np.zeros(count, bool))
        samples.append(Sample(str(number), *frame.tolist(), objects, Path(f"{number}.xml")))
    return Dataset(Path(), tuple("abc"), {s.id: s for s in samples}, {}), samples


@both
@pytest.mark.parametrize("seed", range(8))
def test_scenes_never_overlap_and_never_cut_an_object(strategy, seed):
    dataset, samples = crowds(seed)
    sizes = Sizes.parse(["paper", "coco", "2%,8%", "area:0.1%,1%"][seed % 4])
    plan = plan_copy(dataset, samples, Pasting(strategy, 0.5, flip=True, seed=seed), sizes, {})
    plan.canvases = [*plan.canvases]
    assert len({canvas.host.id + canvas.tag for canvas in plan.canvases}) == 6
    for canvas in plan.canvases:
        assert len(canvas.added) and canvas.host in [p.piece.source for p in canvas.placements]
        targets = [placement.target for placement in canvas.placements]
        assert not any(shared_area(a, b) for a, b in combinations(targets, 2))
        for placement in canvas.placements:
            photo, window, target = placement.piece.source, placement.piece.window, placement.target
            for (x0, y0, x1, y1), frame in ((window, photo), (target, canvas.host)):
                assert 0 <= x0 < x1 <= frame.width and 0 <= y0 < y1 <= frame.height
            shown = np.array([shared_area(box, window) > 0 for box in photo.objects.boxes], bool)
            was, now = photo.objects[shown], placement.objects
            assert was.labels.tolist() == now.labels.tolist()
            assert (now.difficult >= was.difficult).all() and (now.truncated == was.truncated).all()
            shares = (was.boxes.reshape(-1, 2, 2) - window[:2]) / np.subtract(
                window[2:], window[:2]
            )
            assert ((shares >= 0) & (shares <= 1)).all(), "an object is cut"
            if placement.flip:
                shares[:, :, 0] = 1 - shares[:, ::-1, 0]
            exact = (shares * np.subtract(target[2:], target[:2]) + target[:2]).reshape(-1, 4)
            assert (now.boxes[:, 2:] > now.boxes[:, :2]).all() and not (now.boxes % 1).any()
            roomy = (exact[:, 2:] - exact[:, :2]).min(axis=1) >= 1
            assert (abs(now.boxes - exact) <= np.where(roomy, 0.5001, 1)[:, None]).all()


def test_mosaics_are_plain_grids_of_whole_images(tmp_path):
    source = alike(tmp_path / "d", [("drone", (60, 60, 120, 120))])
    result = oversample(source, strategy="mosaic")
    images = by_image(result.copy)
    assert Counter(map(len, images.values())) == {4: 5, 9: 5} and result.decision == []
    for lines in images.values():
        side, pixels = round(len(lines) ** 0.5), read_rgb(result.copy / lines[0]["file"])
        for paste in lines:
            x0, y0, x1, y1 = paste["target"]
            with Image.open(source / f"JPEGImages/{paste['source']['image']}.png") as photo:
                assert abs(pixels[y0:y1, x0:x1] - np.array(photo.reduce(side), int)).max() <= 1
            assert not paste["flipped"]


def test_a_speck_is_flagged_by_mosaic_and_avoided_by_auto(tmp_path):
    source = alike(tmp_path / "d", [("drone", (60, 60, 120, 120)), ("bird", (130, 90, 139, 99))])

    def birds(strategy):
        pastes = manifest(oversample(source, strategy=strategy).copy)
        return {(p["box"][2] - p["box"][0], p["difficult"]) for p in pastes if p["class"] == "bird"}

    assert {(3, True), (5, False)} <= birds("mosaic") and (3, False) not in birds("mosaic")
    assert all(side >= 7 and not difficult for side, difficult in birds("auto"))


@pytest.mark.usefixtures("any_patches_will_do")
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_amount_sets_the_number_of_new_images(voc, strategy):
    for amount, images in ((0.001, 1), (1.4, 21)):
        result = oversample(voc, strategy=strategy, amount=amount, min_crops=1, generator_steps=1)
        assert len(listed(result.copy, "train")) - 15 == result.new_images == images


def test_auto_gives_less_where_less_is_needed_and_always_something(tmp_path):
    def made(name, *sides):
        objects = [("drone", (5 + 80 * n, 9, 5 + 80 * n + s, 9 + s)) for n, s in enumerate(sides)]
        result = oversample(alike(tmp_path / name, objects))
        assert result.classes["drone"].after > result.classes["drone"].before
        return result.new_images, {paste["size"] for paste in manifest(result.copy)}

    scarce, mixed, tiny, huge = made("a", 50, 60), made("b", 20, 60), made("c", 6), made("d", 160)
    assert scarce[0] > mixed[0] > tiny[0] >= 1 and tiny[1] == {"small"}
    assert {"small", "big"} <= huge[1] and "big" not in scarce[1]


def test_auto_favours_a_rare_class_and_says_so(tmp_path, smallobj_cli):
    images = {f"im{n}": [("kite" if n < 2 else "drone", (90, 60, 150, 120))] for n in range(21)}
    make_voc(tmp_path / "d", images, {"train": [*images][:-1], "val": ["im20"]}, (240, 180))
    result = smallobj_cli("oversample", "d", "--json").json
    kites, drones = (result["classes"][name]["after"] for name in ("kite", "drone"))
    assert result["strategy"] == "auto" and 0.14 < kites / (kites + drones) < 0.4
    assert result["decision"][0].startswith("Of 20 training objects, 0% are small")
    assert f"makes {result['new_images']} images" in result["decision"][1]
    assert result["decision"][-1].endswith(": kite.")
    assert "\n".join(result["decision"]) in smallobj_cli("oversample").out


@both
def test_workers_and_the_bound_on_memory_change_no_byte(voc, strategy, monkeypatch):
    def made(name, **options):
        return tree(oversample(voc, Options(out=name, **options), strategy=strategy).copy)

    first = made("a", workers=1)
    monkeypatch.setattr("smallobj.augment.render._HELD_PIXELS", [50_000])
    assert made("b", workers=5) == first
    assert made("c", seed=1)["pastes.jsonl"] != first["pastes.jsonl"]


@both
@pytest.mark.parametrize("mode", ["I;16", "L", "RGBA", "mixed"])
def test_depth_and_channels_are_kept_and_colour_is_never_lost(tmp_path, strategy, mode):
    objects = [("drone", (60, 60, 120, 120))]
    source = alike(tmp_path / "d", objects, 4)
    for n in range(4):
        pixels, own = (
            picture(objects, (240, 180), n),
            ("I;16", "RGB")[n % 2] if mode == "mixed" else mode,
        )
        grey = pixels[..., 0].astype(np.uint16) * 257
        image = Image.fromarray(grey) if own == "I;16" else Image.fromarray(pixels).convert(own)
        image.save(source / f"JPEGImages/im{n}.png")
    copy = oversample(source, strategy=strategy).copy
    for paste in manifest(copy):
        x0, y0, x1, y1 = paste["box"]
        with Image.open(copy / paste["file"]) as image:
            assert image.mode in (("I;16", "RGB") if mode == "mixed" else (mode,))
            middle = np.atleast_1d(image.getpixel(((x0 + x1) // 2, (y0 + y1) // 2)))
            assert middle[0] > 70 * (257 if image.mode == "I;16" else 1)
        if mode == "RGBA":
            assert middle[3] == 255
        elif mode == "mixed" and paste["source"]["image"] in ("im1", "im3"):
            assert middle[0] > middle[1] + 60


def contrasts(copy):
    """How far each new object stands out from its scene."""
    for paste in manifest(copy):
        pixels = read_file(copy / paste["file"]).astype(float)
        inside, scene = (pixels[region(paste[key])] for key in ("box", "target"))
        middle = inside[len(inside) // 2, inside.shape[1] // 2]
        if scene.size > 3 * inside.size:
            yield abs(middle - np.median(scene, axis=(0, 1))).max()


@pytest.mark.parametrize(
    ("ground", "figure", "side", "suffix", "depth"),
    [
        (255, 235, 50, ".png", np.uint8),
        (235, 255, 50, ".jpg", np.uint8),
        (120, 134, 2, ".jpg", np.uint8),
        (7900, 7930, 50, ".png", np.uint16),
    ],
)
def test_a_faint_object_is_never_erased(tmp_path, ground, figure, side, suffix, depth):
    source = alike(tmp_path / "d", [("drone", (96, 64, 96 + side, 64 + side))], 4)
    pixels = np.full((180, 240, 1), ground, depth)
    pixels[64 : 64 + side, 96 : 96 + side] = figure
    for file in source.glob("JPEGImages/im*"):
        file.unlink()
        write_image(file.with_suffix(suffix), pixels)
    copy = oversample(source, amount=2).copy
    assert min(contrasts(copy)) > 0.45 * abs(figure - ground)
    if depth == np.uint16:
        tones = np.array([read_file(copy / paste["file"]) for paste in manifest(copy)])
        assert ground <= tones.min() and tones.max() <= figure


@both
def test_faint_16_bit_photos_keep_their_tones_among_8_bit_ones(tmp_path, strategy):
    source = alike(tmp_path / "d", [("drone", (60, 60, 120, 120))], 4)
    pixels = np.full((180, 240, 1), 400, np.uint16)
    pixels[60:120, 60:120] = 600
    (file := source / "JPEGImages/im0.png").unlink()
    write_image(file, pixels)
    assert min(contrasts(oversample(source, strategy=strategy).copy)) > 50


def test_auto_softens_shrunk_scenes_and_keeps_their_hue(tmp_path):
    copy = oversample(alike(tmp_path / "d", [("drone", (60, 60, 120, 120))], 4)).copy
    reds = set()
    for paste in manifest(copy):
        x0, y0, x1, y1 = paste["box"]
        red, green, blue = read_rgb(copy / paste["file"])[(y0 + y1) // 2, (x0 + x1) // 2].tolist()
        assert 130 < red <= 250 and abs(green - blue) <= 1
        reds.add(red)
    assert len(reds) > 20


def test_a_tiny_object_nearby_does_not_keep_another_from_shrinking(tmp_path):
    source = alike(tmp_path / "d", [("drone", (20, 20, 100, 100)), ("bird", (150, 90, 156, 96))], 4)
    result = oversample(source, Options(classes=["drone"]))
    assert result.classes["drone"].shrunk > 20
    assert all(p["box"][2] - p["box"][0] >= 5 for p in manifest(result.copy))


def test_what_cannot_be_made_small_or_is_difficult_is_noted(tmp_path):
    thin = oversample(alike(tmp_path / "a", [("kite", (50, 0, 53, 170))], 2))
    assert "no small kite" in thin.notes[-1] and thin.classes["kite"].after == 0
    hard = oversample(alike(tmp_path / "b", [("kite", (50, 50, 99, 99), True)], 2))
    assert "100% of the new small objects are flagged difficult" in hard.notes[-1]


def planned(strategy, frames, boxes, amount):
    objects = Objects.plain(boxes, [0] * len(boxes))
    samples = [Sample(str(n), *frame, objects, Path(f"{n}.xml")) for n, frame in enumerate(frames)]
    dataset = Dataset(Path(), ("a",), {sample.id: sample for sample in samples}, {})
    return [*plan_copy(dataset, samples, Pasting(strategy, amount), Sizes(), {}).canvases]


def test_small_objects_are_spread_over_a_large_image():
    canvases = planned("auto", [(1920, 1080)] * 4, [(500, 200, 1000, 800)], 15)
    boxes = Objects.join(canvas.added for canvas in canvases).boxes
    small = boxes[(boxes[:, 2:] - boxes[:, :2]).max(axis=1) <= 32]
    thirds = np.histogram2d(small[:, 0], small[:, 1], 3, ((0, 1920), (0, 1080)))[0]
    assert thirds.min() > 0.03 * len(small)


def test_a_crowd_is_not_multiplied_without_limit():
    crowd = [(x, y, x + 40, y + 40) for x in range(0, 950, 50) for y in range(0, 950, 50)]
    canvases = planned("auto", [(1000, 1000)], crowd, 3)
    assert max(len(canvas.added) for canvas in canvases) <= 200 + len(crowd)


def test_a_mosaic_never_squeezes_a_large_photo_into_a_small_ones_frame():
    for canvas in planned("mosaic", [(160, 120)] * 5 + [(2000, 1500)], [(9, 9, 39, 39)], 2):
        assert (canvas.added.boxes[:, 2] - canvas.added.boxes[:, 0]).min() >= 9


@both
def test_nothing_to_shrink_is_an_error(tmp_path, strategy):
    source = alike(tmp_path / "d", [("drone", (60, 60, 120, 120))], 2)
    put(source / "Annotations/z.xml", xml_text([("kite", (1, 1, 9, 9))], (240, 180)))
    with pytest.raises(SmallObjError, match="no objects of kite"):
        oversample(source, Options(classes=["kite"]), strategy=strategy)
