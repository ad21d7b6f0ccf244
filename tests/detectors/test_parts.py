"""The batched parts of the detectors, against torchvision's and against plain loops."""

from dataclasses import replace

import pytest
import torch
from torchvision.models.detection._utils import BoxCoder
from torchvision.ops import batched_nms, box_iou, roi_align

from builders import target
from smallobj.detectors import suppression
from smallobj.detectors.anchors import Coding, per_anchor, shapes_of
from smallobj.detectors.matching import Truth, overlaps, sample, with_favourites
from smallobj.detectors.networks import build_detector
from smallobj.detectors.proposals import ProposalNetwork, ProposalRules
from smallobj.detectors.recipes import recipe_for
from smallobj.detectors.regions import Align, Cells


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_boxes(*shape, size=(200, 120)):
    corners = (torch.rand(*shape, 2, 2) * torch.tensor(size)).sort(dim=-2).values
    return corners.flatten(-2) + torch.tensor([0, 0, 1, 1])


def random_cells():
    maps = [torch.randn(3, 5, -(-121 // s), -(-201 // s), requires_grad=True) for s in (4, 8, 16)]
    return Cells(maps, (4, 8, 16))


def test_offsets_are_torchvisions_and_decode_to_the_box():
    boxes, anchors = random_boxes(200) + torch.tensor([0, 0, 4, 4]), random_boxes(200)
    anchors[:, 2:] += 4
    offsets = Coding().encode(boxes, anchors)
    assert torch.allclose(
        offsets, BoxCoder((10, 10, 5, 5)).encode_single(boxes, anchors), atol=1e-4
    )
    assert torch.allclose(Coding().decode(offsets, anchors), boxes, atol=1e-3)


@pytest.mark.parametrize("at_once", [False, True])
def test_a_batch_is_suppressed_as_each_image_alone_would_be(monkeypatch, at_once):
    monkeypatch.setattr(suppression, "at_once", lambda *_: at_once)
    boxes = random_boxes(4, 900, 3, size=(199, 119))
    scores = torch.rand(4, 900, 3) ** torch.tensor([1, 30, 1e9, 900])[:, None, None]
    results = suppression.suppress(scores, boxes, (200, 120))
    for found, own, corners in zip(results, scores.flatten(1), boxes.flatten(1, 2), strict=True):
        rows = own.topk(min(int((own > 0.02).sum()), 2000)).indices
        rows = rows[batched_nms(corners[rows].double(), own[rows].double(), rows % 3, 0.5)]
        assert found["boxes"].equal(corners[rows]) and found["labels"].equal(rows % 3)
        assert found["scores"].equal(own[rows])
    assert [len(found["scores"]) > 0 for found in results] == [True, True, False, True]
    assert not len(suppression.suppress(scores[2:3], boxes[2:3], (200, 120))[0]["boxes"])


def test_suppressing_at_once_follows_a_long_chain_to_its_end(monkeypatch):
    monkeypatch.setattr(suppression, "at_once", lambda *_: True)
    chain = torch.tensor([0.0, 0, 10, 10]) + torch.arange(99)[:, None] * torch.tensor([3, 0, 3, 0])
    assert suppression.survivors(chain[None], 0.5)[0].equal(torch.arange(99) % 2 == 0)


@pytest.mark.parametrize("pairs", [0, 10**6], ids=["crowded", "at once"])
def test_each_anchor_is_matched_within_its_own_image(monkeypatch, pairs):
    monkeypatch.setattr("smallobj.detectors.matching._MOST_PAIRS", pairs)
    targets, anchors = [target(random_boxes(n).tolist()) for n in (3, 0, 7, 1)], random_boxes(500)
    truth = Truth.of(targets, torch.device("cpu"))
    best, rows = truth.best(lambda own: overlaps(truth.boxes[own], anchors), 500)
    assert not best[1].any() and (truth.images[rows] == torch.arange(4)[:, None]).all()
    for image in (0, 2, 3):
        fit, owner = box_iou(targets[image]["boxes"], anchors).max(dim=0)
        assert torch.allclose(best[image], fit, atol=1e-6)
        assert truth.boxes[rows[image]][fit > 0].equal(targets[image]["boxes"][owner][fit > 0])


def test_a_tiny_object_keeps_its_best_anchor_against_a_big_one():
    truth = Truth.of([target([[0, 0, 30, 30], [4, 4, 6, 6]])], torch.device("cpu"))
    anchors = torch.tensor([[0.0, 0, 30, 30], [0, 0, 25, 25], [50, 50, 80, 80]])
    best, rows = truth.best(lambda own: with_favourites(overlaps(truth.boxes[own], anchors)), 3)
    assert rows[0, :2].tolist() == [1, 2] and (best[0] >= 1).tolist() == [True, True, False]


def test_a_tiny_object_gets_every_proposal_anchor_that_holds_it():
    network = ProposalNetwork(1, {16: shapes_of([128, 256], (0.5, 1, 2))}, ProposalRules())
    boxes = torch.tensor([[0.0, 0, 0, 0], [301, 203, 321, 223]])
    anchors, trained = network.anchors((800, 600), boxes.device)
    overlap = overlaps(boxes, anchors) * trained
    holds = (anchors[:, :2] <= boxes[1, :2]).all(1) & (anchors[:, 2:] >= boxes[1, 2:]).all(1)
    smallest = (anchors[:, 2:] - anchors[:, :2]).prod(1) < 129**2
    empty, tiny = with_favourites(overlap, ties=True) > 1
    assert tiny.equal(holds & smallest) and not empty.any()


def test_sampling_keeps_the_share_and_takes_nothing_ignored():
    kinds = torch.multinomial(torch.tensor([[1, 1, 1], [1, 40, 0], [9, 1, 60.0]]), 120, True)
    positive, negative = kinds == 0, kinds == 1
    chosen, real = sample(positive, negative, 32, 1 / 4)
    positives, negatives = ((mask.gather(1, chosen) & real).sum(1) for mask in (positive, negative))
    assert positives.equal(positive.sum(1).clamp(max=8))
    assert negatives.equal(negative.sum(1).minimum(32 - positives))
    assert real.sum(1).equal(positives + negatives) and not real.all()
    assert sample(positive[:, :3], negative[:, :3], 32, 1 / 4)[0].shape == (3, 3)


@pytest.mark.parametrize("samples", [1, 2])
def test_region_features_and_their_gradients_are_roi_aligns(samples):
    cells, boxes = random_cells(), random_boxes(3, 40)
    ours = Align(levels=3, span=4, samples=samples)(cells, boxes).view(3, 40, 7, 7, 5)
    sides = (boxes[..., 2:] - boxes[..., :2]).prod(2).sqrt()
    levels = (sides >= 32).long() + (sides >= 64)
    theirs = sum(
        roi_align(level, list(boxes), 7, 1 / stride, samples, aligned=True).view(3, 40, 5, 7, 7)
        * (levels == number)[..., None, None, None]
        for number, (level, stride) in enumerate(zip(cells.maps, cells.strides, strict=True))
    ).permute(0, 1, 3, 4, 2)
    assert len(levels.unique()) == 3 and torch.allclose(ours, theirs, atol=1e-4)
    weights = torch.randn_like(ours)
    gradients = (torch.autograd.grad(output, cells.maps, weights) for output in (ours, theirs))
    assert all(torch.allclose(a, b, atol=1e-3) for a, b in zip(*gradients, strict=True))


def test_proposal_outputs_at_chosen_anchors_are_the_dense_ones():
    cells = random_cells()
    network = ProposalNetwork(
        5, {s: shapes_of([s], (1, 2)) for s in cells.strides}, ProposalRules()
    )
    dense = torch.cat(
        [per_anchor(network.output(network.conv(m).relu()), 5) for m in cells.maps], 1
    )
    chosen = torch.stack([torch.randperm(dense.shape[1]) for _ in range(3)])
    wanted = dense.take_along_dim(chosen[..., None], dim=1)
    assert torch.allclose(network.at(cells, chosen), wanted, atol=1e-6)


@pytest.mark.parametrize("detector", ["ssd", "faster-rcnn"])
def test_a_box_of_any_size_and_place_is_learnt(detector):
    recipe = recipe_for({"detector": detector, "recipe": "scratch"})
    model = build_detector(replace(recipe, strides=(8, 16, 32, 64), ratios=(1,)), 1, False)
    for _ in range(40):
        sides = 2 ** (torch.rand(2) * 6.5)
        corner = torch.rand(2) * (96 - sides)
        box = torch.cat([corner, corner + sides]).tolist()
        losses = model(torch.rand(1, 3, 96, 96), [target([box])])
        assert losses.get("proposal box", losses["box"]) > 0 and sum(losses.values()).isfinite()
