from dataclasses import replace

import numpy as np
import pytest

from builders import COLOURS, make_voc
from smallobj import read_dataset
from smallobj.seeds import stream
from smallobj.training import augmentations
from smallobj.training.batches import Batches, Photos
from smallobj.training.views import Pyramid, ShorterSide, Square

SCENE = [
    ("drone", (8, 12, 20, 28), True),
    ("bird", (100, 40, 300, 200)),
    ("kite", (20, 120, 80, 160)),
]


@pytest.fixture
def scene(tmp_path):
    return read_dataset(make_voc(tmp_path, {"a": SCENE, "empty": []}, size=(320, 240)))


def lessons(scene, view, augment, steps):
    """Each picture's masks of every class's colour, and its lesson."""
    batches = Batches(list(scene.samples.values()), view, 8, augment, True, 0, photos=Photos(10**7))
    for pictures, own in map(batches, range(steps)):
        for picture, lesson in zip(pictures, own, strict=True):
            channels = [2 - np.argmax(COLOURS[name]) for name in scene.classes]
            yield [picture[..., c].astype(int) - picture.min(axis=2) for c in channels], lesson


@pytest.mark.parametrize("counts_as_large", [1000, 10**6])
def test_native_crops_keep_their_boxes_exactly(scene, monkeypatch, counts_as_large):
    monkeypatch.setattr("smallobj.training.batches._PIXELS_PER_CROP", counts_as_large)
    sizes = set()
    for strengths, lesson in lessons(scene, Pyramid(80, 65, 3), "flip", 20):
        for box, label in zip(
            lesson.boxes[~lesson.ignore], lesson.labels[~lesson.ignore], strict=True
        ):
            rows, columns = (strengths[label] == 210).nonzero()
            assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == box.tolist()
            sizes.add((scene.classes[label], box[2] - box[0], box[3] - box[1]))
    assert {("drone", 12, 16), ("kite", 60, 40), ("bird", 50, 40)} <= sizes


@pytest.mark.parametrize("view", [Pyramid(160, 130, 2), Square(200), ShorterSide(150)], ids=str)
@pytest.mark.parametrize("augment", ["flip", "ssd", "yolo"])
def test_boxes_stay_on_their_objects(scene, monkeypatch, view, augment):
    monkeypatch.setattr(augmentations, "ssd_colours", lambda picture, rng: picture)
    checked = 0
    for strengths, lesson in lessons(scene, view, augment, 12):
        for label, strength in enumerate(strengths):
            unlabelled = strength > 120
            for box in lesson.boxes[lesson.labels == label]:
                # Enlarging blurs an edge by a pixel or two.
                (x0, y0), (x1, y1) = np.ceil(box[:2] + 2).astype(int), (box[2:] - 2).astype(int)
                assert (strength[y0 : max(y1, 0), x0 : max(x1, 0)] > 120).all()
                unlabelled[max(y0 - 3, 0) : y1 + 3, max(x0 - 3, 0) : x1 + 3] = False
                checked += 1
            # SSD drops an object whose middle is outside the patch.
            assert augment == "ssd" or not unlabelled.any()
    assert checked > 30


def test_a_mosaic_has_up_to_four_photos_at_half_to_one_and_a_half_times(scene):
    rng, counts, scales = stream(0), set(), []
    for _ in range(200):
        pieces = augmentations.mosaic(Pyramid(240, 195), [scene.samples["empty"]] * 4, rng).pieces
        counts.add(len(pieces))
        widest = max(pieces, key=lambda piece: piece.target[2] - piece.target[0])
        scales.append(np.ptp(widest.target[::2]) / np.ptp(widest.source[::2]))
    assert max(counts) == 4 and 0.49 < min(scales) < 0.55 and 1.45 < max(scales) < 1.52


def test_ssds_crops_zoom_both_ways_and_change_colours(scene):
    drawn = list(lessons(scene, Square(320), "ssd", 30))
    kite = scene.label_of("kite")
    widths = [np.ptp(box[::2]) for _, own in drawn for box in own.boxes[own.labels == kite]]
    assert min(widths) < 25 and max(widths) > 100 and pytest.approx(60) in widths
    assert len({strengths[kite].max() for strengths, _ in drawn}) > 20


def test_processes_share_out_the_batch_of_one(scene):
    whole = Batches(list(scene.samples.values()), Pyramid(96, 78, 2), 6, "yolo", True, 3)
    halves = [replace(whole, share=share)(5)[0] for share in (slice(3), slice(3, 6))]
    assert np.array_equal(np.concatenate(halves), whole(5)[0])
