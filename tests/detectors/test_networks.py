from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import timm
import torch
from torch import nn
from torch.nn import functional

from builders import target
from smallobj.detectors.backbones import PlainBackbone, RectifiedPool, TimmBackbone, conv_block
from smallobj.detectors.cpssd import ContextModule, SemanticActivation
from smallobj.detectors.networks import build_detector
from smallobj.detectors.recipes import BACKBONES, COARSE, DETECTORS, recipe_for
from smallobj.detectors.ssd300 import Ssd300, levels_for
from smallobj.detectors.vgg import Vgg16
from smallobj.training.batches import Lesson
from smallobj.training.compute import choose_compute
from smallobj.training.contract import as_input
from smallobj.training.learner import Learner
from smallobj.training.schedule import Schedule

PLAIN = DETECTORS[:3]
random_vgg = cache(lambda: timm.create_model("vgg16.tv_in1k"))


@pytest.fixture(autouse=True)
def one_vgg(monkeypatch):
    """Drawing its 138 million weights takes a second."""
    monkeypatch.setattr("smallobj.detectors.networks.timm_model", lambda *_: random_vgg())
    torch.manual_seed(0)


def network(classes=2, strides=None, **choices):
    recipe = recipe_for(choices)
    recipe = replace(recipe, strides=strides or recipe.strides or COARSE, ratios=(0.5, 1, 2))
    return build_detector(recipe, classes, pretrained=False)


def count(model, kind):
    return sum(isinstance(module, kind) for module in model.modules())


def test_the_context_module_has_the_papers_widths_and_dilations():
    module = network(recipe="paper").features.context
    assert module(torch.zeros(1, 512, 9, 9)).shape == (1, 1024, 9, 9)
    branches = [(branch[0].dilation[0], branch[0].out_channels) for branch in module.branches]
    assert branches == [(1, 256), (2, 256), (4, 128), (6, 128)]


def test_semantic_activation_gives_each_channel_one_weight():
    features = torch.rand(2, 8, 5, 5) + 0.1
    weights = SemanticActivation(8)(features) / features
    assert weights.min() > 0 and weights.max() < 1 and weights.std(dim=1).min() > 0
    assert torch.allclose(weights, weights[:, :, :1, :1])


@pytest.mark.parametrize(("recipe", "later"), [("paper", 5), ("scratch", 3)])
@pytest.mark.parametrize("context", [False, True])
@pytest.mark.parametrize("activation", [False, True])
def test_each_module_can_be_switched_off(recipe, later, context, activation):
    model = network(recipe=recipe, context=context, activation=activation)
    assert count(model, ContextModule) == context
    assert count(model, SemanticActivation) == later * activation


@pytest.mark.parametrize(("detector", "low"), [("ssd", 512), ("cpssd", 1024)])
def test_ssd300_has_the_papers_maps_and_8732_anchors(detector, low):
    model = network(20, detector=detector, recipe="paper")
    with torch.no_grad():
        maps = model.features(torch.rand(1, 3, 300, 300))
    shapes = [(low, 38), (1024, 19), (512, 10), (256, 5), (256, 3), (256, 1)]
    assert [tuple(level.shape[1:3]) for level in maps] == shapes
    levels = levels_for(300)
    assert [level.cells[0] for level in levels] == [side for _, side in shapes]
    assert sum(level.count for level in levels) == 8732
    assert [level.shapes[0][0] for level in levels] == [30, 60, 111, 162, 213, 264]
    assert [level.stride for level in levels] == [8, 16, 32, 64, 100, 300]
    assert levels[0].shapes[-1] == pytest.approx((1800**0.5,) * 2)
    if detector == "ssd":
        assert sum(p.numel() for p in model.parameters()) == 26_285_486


def test_fc6_and_fc7_start_from_vggs_own_weights():
    taught = random_vgg().pre_logits
    _, (fc6, _), (fc7, _) = network(recipe="paper").features.later[0]
    assert fc6.dilation == (6, 6) and fc6.weight[2, 5, 1, 2] == taught.fc1.weight[8, 5, 3, 6]
    assert fc7.weight[3, 1] == taught.fc2.weight[12, 4]


def test_faster_rcnn_has_the_papers_anchors_and_vggs_layers():
    model = network(20, detector="faster-rcnn", recipe="paper")
    [level] = model.proposals.levels((1000, 600))
    assert (level.cells, level.stride) == ((63, 38), 16)
    shapes = {(round((w * h) ** 0.5), round(h / w, 2)) for w, h in level.shapes}
    assert shapes == {(side, ratio) for side in (128, 256, 512) for ratio in (0.5, 1, 2)}
    features, taught = torch.rand(2, 512, 7, 7), random_vgg().pre_logits
    hidden = model.head.hidden.eval()(features.flatten(1))
    assert torch.allclose(hidden, taught(features).flatten(1), atol=1e-4)


@pytest.mark.parametrize(
    ("choices", "sides"),
    [
        ({"recipe": "scratch", "anchors": "paper"}, {128, 256, 512}),
        ({"recipe": "paper", "anchors": "small"}, {16, 32, 64, 128, 256, 512}),
    ],
)
def test_each_recipe_takes_the_others_anchors(choices, sides):
    [level] = network(detector="faster-rcnn", **choices).proposals.levels((320, 320))
    assert {round((w * h) ** 0.5) for w, h in level.shapes} == sides and level.stride == 16


def test_the_perceptual_gan_has_the_papers_layers():
    recipe = replace(recipe_for({"detector": "perceptual-gan", "recipe": "paper"}), limits=(51, 99))
    model = build_detector(recipe, 2, pretrained=False).eval()
    assert len(model.generator.blocks) == 6
    assert [part[0].kernel_size[0] for part in model.generator.entry] == [3, 1]
    for branch in (model.adversary, model.perception.hidden):
        assert [m.out_features for m in branch if isinstance(m, nn.Linear)][:2] == [4096, 1024]
    model.start_from_plain()
    assert model.perception.hidden[0].weight.equal(model.plain.head.hidden[0].weight)
    with torch.no_grad():
        regions, answer = model.answers(torch.rand(1, 3, 32, 48))
    assert answer.logits.shape == (*regions.shape[:2], 3) and answer.offsets.isfinite().all()


@pytest.mark.parametrize(
    "choices",
    [
        *({"detector": detector, "recipe": "scratch"} for detector in PLAIN),
        {"detector": "faster-rcnn", "recipe": "scratch", "anchors": "paper"},
        *({"detector": d, "recipe": "scratch", "strides": (4, 8, 16, 32, 64)} for d in PLAIN),
        *({"backbone": backbone} for backbone in BACKBONES),
        *({"backbone": backbone, "strides": (4, 8, 16, 32)} for backbone in BACKBONES),
        {"recipe": "paper"},
        {"recipe": "paper", "detector": "faster-rcnn"},
    ],
    ids=str,
)
def test_every_network_keeps_the_contract(choices):
    model, compute = network(**choices), choose_compute("cpu")
    compute.place(model)
    square, large = isinstance(model, Ssd300), choices.get("recipe") == "paper"
    images = torch.rand(1, 3, 300, 300) if square else torch.rand(2 - large, 3, 150, 197)
    with compute.autocast():
        losses = model(
            images, [target([[5, 5, 140, 120], [9, 9, 20, 20]]), target([])][: len(images)]
        )
    sum(losses.values()).backward()
    assert {loss.dtype for loss in losses.values()} == {torch.float32}
    # DistributedDataParallel waits for ever for a parameter that takes no part.
    learnt = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
    assert [
        name for name, grad in learnt.items() if grad is None or not grad.isfinite().all()
    ] == []
    for height, width in [(330, 330)] if square else [(1, 1), (37, 211)]:
        with torch.no_grad():
            [found] = model.eval()(torch.rand(1, 3, height, width))
        assert found["boxes"].shape == (len(found["scores"]), 4)
        assert set(found["labels"].tolist()) <= {0, 1}
    model.zero_grad()


class ThinFeatures(nn.Module):
    """Maps of SSD300's sizes from a small network, so that its loss can be learnt in seconds."""

    channels = (48, 64, 96, 96, 96, 96)

    def __init__(self):
        super().__init__()
        self.backbone = PlainBackbone()
        self.extra = conv_block(96, 96, stride=2)

    def forward(self, images):
        _, *maps = self.backbone(images).values()
        maps.append(self.extra(maps[-1]))
        return maps + [functional.adaptive_avg_pool2d(maps[-1], side) for side in (3, 1)]


def light_detectors():
    yield from (network(detector=detector, recipe="scratch") for detector in PLAIN[1:])
    yield Ssd300(ThinFeatures(), 2)


def test_background_is_learnt_from():
    images, compute = torch.randint(255, (2, 300, 300, 3), dtype=torch.uint8), choose_compute("cpu")
    lesson = [value.numpy() for value in target([]).values()]
    for model in light_detectors():
        learner = Learner(model, Schedule(6, 3e-3, 3e-3, 0), compute)
        first, *_, last = (
            learner.learn((images, [Lesson(*lesson)] * 2), step) for step in range(6)
        )
        assert last["class"] < first["class"] and last["box"] == 0


def test_an_ignored_object_is_neither_found_nor_background():
    images, box = torch.rand(1, 3, 300, 300), [[20, 20, 180, 200]]
    for model in light_detectors():
        results = []
        for own in (target(box), target(box, ignore=True), target(box, ignore=True, label=1)):
            torch.manual_seed(0)
            results.append(model(images, [own]))
        assert results[0]["box"] > 0 == results[1]["box"] == results[2]["box"]
    single, *_ = light_detectors()
    assert single(images, [target([])])["class"] > single(images, [target(box, True)])["class"]


def test_ssd300s_loss_leads_to_the_right_boxes():
    model, compute = Ssd300(ThinFeatures(), 2), choose_compute("cpu")
    pictures, boxes = (
        torch.zeros(1, 300, 300, 3, dtype=torch.uint8),
        [[30, 200, 60, 250], [120, 20, 280, 130]],
    )
    for channel, (x0, y0, x1, y1) in enumerate(boxes):
        pictures[0, y0:y1, x0:x1, channel] = 255
    lesson = Lesson(np.array(boxes, float), np.array([1, 0]), np.zeros(2, bool))
    learner = Learner(model, Schedule(120, 3e-3, 3e-3, 0, 10), compute)
    for step in range(120):
        learner.learn((pictures, [lesson]), step)
    [found] = model.detections(as_input(pictures, compute.device))
    sure = found["scores"] > 0.5
    assert sorted(found["labels"][sure].tolist()) == [0, 1]
    assert (found["boxes"][sure] - torch.tensor(boxes)[1 - found["labels"][sure]]).abs().max() < 5


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv3_large_100"])
def test_folding_the_norms_keeps_the_backbones_output(monkeypatch, name):
    plain = timm.create_model(name, features_only=True, out_indices=(1, 2, 3, 4)).eval()
    for layer in plain.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                values.data.uniform_(0.5, 1.5)
    monkeypatch.setattr(timm, "create_model", lambda *arguments, **options: deepcopy(plain))
    folded, images = TimmBackbone(name, pretrained=False), torch.rand(1, 3, 66, 75)
    assert not count(folded, nn.BatchNorm2d)
    maps = folded(images)
    assert [level.requires_grad for level in maps.values()] == [False, True, True, True]
    for ours, theirs in zip(maps.values(), plain(folded.normalise(images)), strict=True):
        assert (ours - theirs).abs().max() < 1e-4 * theirs.abs().max()


@pytest.mark.parametrize("learns", [False, True])
def test_vgg_gives_timms_maps(learns):
    ours, images = Vgg16(random_vgg(), 0, top=32), torch.rand(3, 3, 32, 64)
    with torch.set_grad_enabled(learns):
        maps = ours(images)
    for stride, layers in {4: 16, 8: 23, 16: 30, 32: 31}.items():
        theirs = random_vgg().features[:layers](ours.normalise(images))
        assert torch.allclose(maps[stride], theirs, atol=1e-5) and theirs.any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_pooling_by_bits_is_pooling(dtype):
    for height, width in torch.randint(1, 12, (30, 2)).tolist():
        x = torch.randn(2, 3, height, width).to(dtype, memory_format=torch.channels_last)
        assert RectifiedPool(2)(x).equal(functional.max_pool2d(x.relu(), 2, ceil_mode=True))
        assert RectifiedPool(3)(x).equal(functional.max_pool2d(x.relu(), 3, 2, 1))
