from copy import deepcopy

import pytest
import timm
import torch

from smallobj.detectors.anchors import anchors_for
from smallobj.detectors.backbones import ResNetBackbone
from smallobj.detectors.build import build_detector
from smallobj.detectors.cpssd import STRIDES, ContextModule, SemanticActivation
from smallobj.detectors.recipes import RECIPES
from smallobj.training.compute import choose_compute


def target(boxes, ignore=False):
    count = len(boxes)
    return {
        "boxes": torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
        "labels": torch.zeros(count, dtype=torch.int64),
        "ignore": torch.full((count,), ignore),
    }


def test_the_context_module_has_the_papers_widths_and_dilations():
    module = ContextModule(512, 256).eval()
    assert module(torch.zeros(1, 512, 38, 38)).shape == (1, 1024, 38, 38)
    branches = [(branch[0].dilation[0], branch[0].out_channels) for branch in module.branches]
    assert branches == [(1, 256), (2, 256), (4, 128), (6, 128)]


def test_semantic_activation_gives_each_channel_one_weight():
    features = torch.rand(2, 8, 5, 5) + 0.1
    weights = SemanticActivation(8)(features) / features
    assert weights.min() > 0 and weights.max() < 1 and weights.std(dim=1).min() > 0
    assert torch.allclose(weights, weights[:, :, :1, :1])


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_both_modules_take_part_and_the_losses_stay_float32(recipe):
    model, compute = build_detector(recipe, 2, pretrained=False), choose_compute("cpu")
    with compute.autocast():
        losses = model(torch.rand(2, 3, 96, 128), [target([[5, 5, 30, 20]]), target([])])
    sum(losses.values()).backward()
    assert {loss.dtype for loss in losses.values()} == {torch.float32}
    added = [m for m in model.modules() if isinstance(m, ContextModule | SemanticActivation)]
    assert len(added) == 4 and all(p.grad.any() for m in added for p in m.parameters())
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)
    for size in ((1, 1), (37, 211)):
        [found] = model.eval()(torch.rand(1, 3, *size))
        assert found["boxes"].shape == (len(found["scores"]), 4)


def test_background_is_learnt_from_but_an_ignored_object_is_not_background():
    model, images = (
        build_detector(RECIPES["scratch"], 1, pretrained=False),
        torch.rand(2, 3, 64, 64),
    )
    empty = model(images, [target([]), target([])])
    ignored = model(images, [target([[8, 8, 40, 40]], ignore=True), target([])])
    assert empty["class"] > ignored["class"] > 0 == ignored["box"]


def test_a_box_of_any_size_and_place_gets_an_anchor():
    shapes = tuple((256 // stride,) * 2 for stride in STRIDES)
    anchors, random = (
        anchors_for(shapes, STRIDES, torch.device("cpu")),
        torch.Generator().manual_seed(0),
    )
    for _ in range(300):
        sides = 2 ** (torch.rand(2, generator=random) * 8)
        corner = torch.rand(2, generator=random) * (256 - sides)
        assert (anchors.match(torch.cat([corner, corner + sides])[None]) == 0).any()


def test_folding_the_norms_keeps_the_backbones_output(monkeypatch):
    plain = timm.create_model("resnet18", features_only=True, out_indices=(2, 3, 4)).eval()
    for layer in plain.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                values.data.uniform_(0.5, 1.5)
    monkeypatch.setattr(timm, "create_model", lambda *arguments, **options: deepcopy(plain))
    folded, images = ResNetBackbone("resnet18", pretrained=False), torch.rand(1, 3, 64, 64)
    for ours, theirs in zip(
        folded(images), plain((images - folded.mean) / folded.std), strict=True
    ):
        assert (ours - theirs).abs().max() < 1e-4 * theirs.abs().max()
