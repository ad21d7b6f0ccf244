from pathlib import Path

import numpy as np
import pytest
import torch

from builders import COLOURS, make_voc
from smallobj import SmallObjError, read_dataset
from smallobj.progress import SILENT
from smallobj.training.batches import Batches, as_input
from smallobj.training.compute import choose_compute
from smallobj.training.inference import detect
from smallobj.training.loop import Schedule, fit
from smallobj.training.pyramid import Pyramid

SCENE = [
    ("drone", (8, 12, 20, 28), True),
    ("bird", (100, 40, 300, 200)),
    ("kite", (20, 120, 80, 160)),
]
PYRAMID = Pyramid(reach=64, octaves=3)


@pytest.fixture
def scene(tmp_path):
    return read_dataset(make_voc(tmp_path, {"a": SCENE, "empty": []}, size=(320, 240)))


@pytest.mark.parametrize("counts_as_large", [1000, 10**6])
def test_crops_keep_their_boxes_on_their_objects(scene, monkeypatch, counts_as_large):
    monkeypatch.setattr("smallobj.training.batches._PIXELS_PER_CROP", counts_as_large)
    batches = Batches(list(scene.samples.values()), PYRAMID, 80, 8, flip=True, seed=0)
    sizes = set()
    for step in range(20):
        pictures, targets = batches(step)
        for image, target in zip(as_input(pictures, torch.device("cpu")), targets, strict=True):
            for box, label, ignore in zip(*(target[k].tolist() for k in target), strict=True):
                name = scene.classes[label]
                shown = (image * 255 - torch.tensor(COLOURS[name]).view(3, 1, 1)).abs().amax(0) < 1
                rows, columns = shown.nonzero(as_tuple=True)
                if not ignore:
                    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == box
                    sizes.add((name, box[2] - box[0], box[3] - box[1]))
    assert {("drone", 12, 16), ("kite", 60, 40), ("bird", 50, 40)} <= sizes


class FindsBrightBlocks(torch.nn.Module):
    def forward(self, images):
        found = [(channel > 0.9).nonzero().flip(1) for channel in images[0]]
        boxes = torch.stack([torch.cat([p.amin(0), p.amax(0) + 1]) for p in found]).float()
        return [{"boxes": boxes, "labels": torch.arange(3), "scores": torch.ones(3)}]


def test_each_object_is_found_once_in_original_pixels_over_all_octaves(scene):
    found = detect(
        FindsBrightBlocks(), [scene.samples["a"]], PYRAMID, choose_compute("cpu"), 1, SILENT
    )
    assert found.boxes[np.argsort(found.labels)].tolist() == [list(box) for _, box, *_ in SCENE]


def test_a_loss_that_is_not_finite_stops_the_training(scene):
    class Diverges(torch.nn.Linear):
        def forward(self, images, targets):
            return {"loss": self.weight.sum() / 0}

    batches = Batches(list(scene.samples.values()), PYRAMID, 80, 2, flip=True, seed=0)
    with pytest.raises(SmallObjError, match="not finite at step 1"):
        fit(
            Diverges(1, 1),
            batches,
            Schedule(5, 0.1, 0.1),
            choose_compute("cpu"),
            1,
            SILENT,
            Path("unfinished"),
        )


@pytest.mark.parametrize("native", [False, True])
def test_bfloat16_is_used_only_where_the_processor_has_it(monkeypatch, native):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    assert choose_compute("cpu").dtype == (torch.bfloat16 if native else torch.float32)
