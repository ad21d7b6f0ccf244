import numpy as np
import pytest

from smallobj import boxes
from smallobj.sizes import BUCKETS, PAPER


def painted(box):
    mask = np.zeros((40, 40), bool)
    mask[boxes.region(tuple(box))] = True
    return mask


def test_overlaps_equal_counted_pixels():
    rng = np.random.default_rng(0)
    corners = rng.integers(20, size=(40, 2))
    rects = np.hstack([corners, corners + rng.integers(1, 20, size=(40, 2))])
    overlaps = boxes.iou(rects[:, None], rects)
    for i, a in enumerate(map(painted, rects)):
        assert boxes.bounds(a) == tuple(rects[i])
        for j, b in enumerate(map(painted, rects)):
            assert overlaps[i, j] == pytest.approx((a & b).sum() / (a | b).sum())


@pytest.mark.parametrize(
    ("box", "bucket"),
    [
        ((0, 0, 32, 32), "small"),
        ((0, 0, 33, 2), "medium"),
        ((5, 0, 7, 64), "medium"),
        ((5, 0, 7, 65), "big"),
        ((0.2, 0, 32.2, 1), "small"),
        ((100.1, 0, 132.2, 1), "medium"),
    ],
)
def test_size_is_the_longer_side(box, bucket):
    assert BUCKETS[PAPER.bucket_of(PAPER.measure(np.array([box], float), []))[0]] == bucket


def test_a_rounded_box_is_not_empty_and_stays_small_and_in_its_image():
    rng = np.random.default_rng(1)
    for _ in range(500):
        corner = rng.uniform(0, 39.9, 2)
        box = boxes.clip(np.hstack([corner, corner + rng.uniform(0.05, 32, 2)]), 40, 40)
        x0, y0, x1, y1 = boxes.as_rect(box)
        assert 0 <= x0 < x1 <= min(40, x0 + 32) and 0 <= y0 < y1 <= min(40, y0 + 32)
