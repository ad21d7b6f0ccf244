import cv2
import numpy as np
import pytest
import torch

from builders import COLOURS, make_voc
from smallobj import boxes, read_dataset
from smallobj.progress import SILENT
from smallobj.tiling import Tiling
from smallobj.training.compute import choose_compute
from smallobj.training.inference import Finder
from smallobj.training.views import Pyramid, ShorterSide, Square


class FindsBlocks(torch.nn.Module):
    """A perfect detector, which also reports what it sees of a cut object."""

    def __init__(self):
        super().__init__()
        self.largest = 0

    def forward(self, images):
        self.largest = max(self.largest, *images.shape[2:])
        return [self.one(image) for image in images]

    def one(self, image):
        rows = [
            (x, y, x + width, y + height, label)
            for label, channel in enumerate((image > 0.55).to(torch.uint8).contiguous().numpy())
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(channel)[2][1:]
        ]
        found = torch.tensor(rows, dtype=torch.int64).view(-1, 5)
        return {
            "boxes": found[:, :4].float(),
            "labels": found[:, 4],
            "scores": torch.ones(len(rows)),
        }


def scattered(seed, size, shortest, longest):
    rng, placed = np.random.default_rng(seed), np.zeros((0, 4), int)
    for sides in sorted(
        np.geomspace(shortest, longest, 40)[:, None] * rng.uniform(1, 1.5, (40, 2)),
        key=sum,
        reverse=True,
    ):
        corner = rng.integers(np.array(size) - sides)
        box = np.array([*corner, *(corner + sides)], int)
        if not boxes.intersection(placed, box + np.array([-12, -12, 12, 12])).any():
            placed = np.vstack([placed, box])
    return [(list(COLOURS)[rng.integers(3)], tuple(box)) for box in placed.tolist()]


@pytest.mark.parametrize(
    ("view", "tiling", "shortest", "error"),
    [
        (Pyramid(80, 65, 3), None, 3, 4),
        (Pyramid(80, 65, 3), Tiling(128, 32), 3, 4),
        (Pyramid(512, 416), Tiling(100, 10), 2, 0),
        (Pyramid(512, 416), Tiling(256, 128), 2, 0),
        (Square(300), None, 16, 3),
        (Square(300), Tiling(150, 40), 16, 3),
        (ShorterSide(400), Tiling(200, 50), 16, 3),
    ],
    ids=str,
)
def test_each_object_is_found_once_in_original_pixels(tmp_path, view, tiling, shortest, error):
    scenes = {str(seed): scattered(seed, (701, 533), shortest, 170) for seed in range(6)}
    samples = list(read_dataset(make_voc(tmp_path, scenes, size=(701, 533))).samples.values())
    found = Finder(FindsBlocks(), view, choose_compute("cpu"), tiling).detect(samples, 1, SILENT)
    for number, sample in enumerate(samples):
        own = found[found.images == number]
        assert len(own) == len(scenes[sample.id]) > 5
        for name, box in scenes[sample.id]:
            same = own.boxes[own.labels == list(COLOURS).index(name)]
            assert abs(same - box).max(axis=1).min() <= error


def test_a_part_whose_other_half_was_missed_is_no_second_object(tmp_path):
    class MissesPartsOnTheLeft(FindsBlocks):
        def one(self, image):
            found = super().one(image)
            return {key: column[found["boxes"][:, 0] > 0] for key, column in found.items()}

    scene = {"a": [("drone", (200, 50, 520, 150))]}
    samples = read_dataset(make_voc(tmp_path, scene, size=(600, 300))).samples.values()
    finder = Finder(MissesPartsOnTheLeft(), Square(300), choose_compute("cpu"), Tiling(300, 75))
    assert finder.detect([*samples], 1, SILENT).boxes.tolist() == [[200, 50, 520, 150]]


def test_a_huge_photo_is_tiled_unasked(tmp_path):
    scene = [("drone", (2040, 5, 2056, 20))]
    samples = read_dataset(make_voc(tmp_path, {"a": scene}, size=(4096, 40))).samples.values()
    model = FindsBlocks()
    found = Finder(model, Pyramid(256, 208), choose_compute("cpu")).detect([*samples], 1, SILENT)
    assert model.largest <= 2048 and found.boxes.tolist() == [[2040, 5, 2056, 20]]


@pytest.mark.parametrize("snug", [False, True])
def test_tiles_cover_the_image_with_their_overlap(snug):
    rng = np.random.default_rng(0)
    for _ in range(300):
        tiling = Tiling.chosen(int(rng.integers(64, 700)), rng.uniform(0.1, 0.5))
        width = int(rng.integers(1, 3000))
        windows = np.array([tile.window for tile in tiling.tiles((width, 30), snug)])
        starts, ends = windows[:, 0], windows[:, 2]
        assert (starts[0], ends[-1]) == (0, width) and (ends - starts <= tiling.side).all()
        assert (ends[:-1] - starts[1:] >= tiling.overlap).all()
