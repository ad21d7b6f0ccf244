from dataclasses import replace

import numpy as np
import pytest
import torch

from builders import target
from smallobj.detectors.backbones import PlainBackbone, TimmBackbone
from smallobj.detectors.faster_rcnn import Answer
from smallobj.detectors.gan_parts import GanRules, ResidualGenerator
from smallobj.detectors.networks import build_detector
from smallobj.detectors.perceptual_gan import PerceptualGan, longer_sides
from smallobj.detectors.recipes import COARSE, recipe_for
from smallobj.training.batches import Lesson
from smallobj.training.compute import Compute
from smallobj.training.learner import Learner
from smallobj.training.schedule import Schedule

CPU = Compute(torch.device("cpu"), torch.float32)
BOXES = np.array([[4.0, 4, 20, 22], [30, 4, 50, 20], [60, 5, 104, 50], [20, 54, 100, 124]])


def gan(joint=True, pairs=True):
    torch.manual_seed(0)
    recipe = recipe_for({"detector": "perceptual-gan", "recipe": "scratch", "pairs": pairs})
    recipe = replace(recipe, strides=COARSE, ratios=(0.5, 1, 2), limits=(32, 64), gan_steps=40)
    rules = GanRules(
        16, 1, (256, 256), regions=32, joint=joint, proposals=(90, 70) if joint else None
    )
    model = PerceptualGan(build_detector(recipe.plain, 2, False), recipe, rules)
    model.start_from_plain()
    return model


def batch(boxes=BOXES):
    lesson = Lesson(boxes, np.arange(len(boxes)) % 2, np.zeros(len(boxes), bool))
    return torch.randint(255, (2, 128, 128, 3), dtype=torch.uint8), [lesson] * 2


@pytest.mark.parametrize(
    ("joint", "later"),
    [(False, [{"generator"}, {"adversary"}]), (True, [{"generator", "adversary", "perception"}])],
)
def test_each_phase_moves_its_own_networks_and_never_the_plain_detector(joint, later):
    model, moved = gan(joint), []
    learner = Learner(model, Schedule(40, 1e-3, 1e-3, 0.1), CPU)
    for step in range(6):
        before = {name: value.clone() for name, value in model.state_dict().items()}
        learner.learn(batch(), step)
        changed = [n for n, value in model.state_dict().items() if not value.equal(before[n])]
        assert not [name for name in changed if name.startswith("plain")]
        moved.append({name.split(".")[0] for name in changed if name.endswith("weight")})
    always = {"proposals"} if joint else set()
    assert moved == [own | always for own in [{"perception"}] * 2 + (later * 4)[:4]]


def test_each_side_of_the_contest_has_its_own_gradient():
    model, (pictures, lessons) = gan(), batch()
    targets = [{k: torch.tensor(v) for k, v in lessons[0]._asdict().items()}] * 2
    targets[0]["boxes"] = targets[0]["boxes"].float()
    model.begin_step(9)
    losses = model(pictures.permute(0, 3, 1, 2) / 255, targets)
    weights = model.generator.exit.weight, model.adversary[0].weight
    for name, wanted in {"generator": [1, 0], "adversary": [0, 1], "pair": [1, 0]}.items():
        slopes = torch.autograd.grad(losses[name], weights, retain_graph=True, allow_unused=True)
        assert [slope is not None and bool(slope.any()) for slope in slopes] == wanted


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("boxes", [BOXES[:0], BOXES[:1], BOXES[3:]], ids=["none", "small", "big"])
def test_a_batch_may_lack_any_size(joint, boxes):
    model = gan(joint, pairs=joint)
    model.small = 32 if len(boxes) else 0.1
    learner = Learner(model, Schedule(40, 1e-3, 1e-3, 0), CPU)
    for step in (0, 2, 3):
        assert all(loss.isfinite() for loss in learner.learn(batch(boxes), step).values())
    assert all(value.isfinite().all() for value in model.state_dict().values())


@torch.no_grad()
def test_conditional_mode_changes_the_small_proposals_and_no_others():
    model, images = gan().eval(), torch.rand(3, 3, 96, 128)
    for parameter in (own for own in model.parameters() if own.requires_grad):
        parameter += 0.05 * torch.randn_like(parameter)
    regions, answer = model.answers(images)
    cells = model.plain.cells(images)
    count = (theirs := model.plain.proposals.propose(cells, (128, 96))).shape[1]
    assert regions[:, :count].equal(theirs) and 0 < longer_sides(regions[:, count:]).max() <= 32
    plain = model.plain.head.answer(model.plain.head.pooled(cells, theirs))
    sides, answer = longer_sides(theirs), Answer(*(own[:, :count] for own in answer))
    small, other = (sides > 0) & (sides <= 32), sides > 32
    assert small.any() and other.any()
    for ours, theirs in zip(answer, plain, strict=True):
        assert ours[other].equal(theirs[other]) and (ours[small] != theirs[small]).all()
    model.mode = "ensemble"
    mean = Answer(*(own[:, :count] for own in model.answers(images)[1]))
    chances = [one.logits[small].softmax(dim=1) for one in (mean, answer, plain)]
    assert torch.allclose(chances[0], (chances[1] + chances[2]) / 2, atol=1e-6)
    assert (mean.logits[other].softmax(dim=1) != plain.logits[other].softmax(dim=1)).any()


@torch.no_grad()
def test_an_untrained_gan_answers_as_its_plain_detector():
    model, images = gan().eval(), torch.rand(2, 3, 96, 128)
    (regions, answer), cells = model.answers(images), model.plain.cells(images)
    plain = model.plain.head.answer(model.plain.head.pooled(cells, regions))
    assert all(torch.allclose(*pair, atol=1e-6) for pair in zip(answer, plain, strict=True))
    model.proposals.rules = model.plain.proposals.rules
    assert torch.equal(*model.answers(images)[0].chunk(2, dim=1))


def test_its_proposal_network_learns_what_is_nearly_small_in_each_scale():
    model, taught = gan().train(), []
    losses = model.proposals.losses
    model.proposals.losses = lambda *own: taught.append(own[1].boxes) or losses(*own)
    model.begin_step(2)
    model(torch.rand(1, 3, 128, 128), [target([[0, 0, 40, 40], [8, 60, 88, 120], [0, 0, 99, 9]])])
    assert [boxes[boxes.any(dim=1)].tolist() for boxes in taught] == [
        [[0, 0, 40, 40]],
        [[0, 0, 20, 20], [4, 30, 44, 60]],
    ]


def test_a_shrunk_object_is_paired_with_itself():
    model, images, pooled = gan().train(), torch.rand(1, 3, 128, 128), []
    deep = model.deep
    model.deep = lambda *own: pooled.append((own[0].maps[0].shape[2], own[1][own[2]])) or deep(*own)
    model.begin_step(2)
    model(images, [target([[60, 8, 108, 56]])])
    (whole, _), (halved, regions), (source, wanted) = pooled[:3]
    assert source == whole == 2 * halved
    assert [60, 8, 108, 56] in wanted.tolist() and [30, 4, 54, 28] in regions.tolist()


@torch.no_grad()
def test_chosen_regions_get_their_own_features():
    model, images = gan().eval(), torch.rand(3, 3, 64, 64)
    starts = 30 * torch.rand(3, 9, 2)
    regions, cells = torch.cat([starts, starts + 20], dim=2), model.plain.cells(images)
    which = torch.rand(3, 9) < torch.tensor([[0.3], [0], [0.8]])
    every = torch.ones_like(which)
    assert model.deep(cells, regions, which).equal(model.plain.head.pooled(cells, regions)[which])
    assert model.first(images, regions, which).equal(
        model.first(images, regions, every)[which.flatten()]
    )


@pytest.mark.parametrize("channels_last", [False, True])
def test_the_residual_lies_in_the_order_of_the_pooled_features(channels_last):
    generator = ResidualGenerator(2, 3, channels_last, GanRules(4, 0)).eval()
    generator.exit.weight.data[1] = 1
    rows = generator(torch.rand(5, 2, 7, 7), torch.zeros(5, 3 * 49))
    by_channel = rows.view(5, 49, 3).mT if channels_last else rows.view(5, 3, 49)
    assert by_channel.any(dim=2).any(dim=0).tolist() == [False, True, False]


@pytest.mark.parametrize("name", ["plain", "resnet18", "mobilenetv3_large_100"])
def test_the_first_stage_has_a_stride_of_2(name):
    backbone = PlainBackbone() if name == "plain" else TimmBackbone(name, False)
    first = backbone.first_stage(torch.rand(1, 3, 40, 64))
    assert first.shape == (1, backbone.first_channels, 20, 32)
