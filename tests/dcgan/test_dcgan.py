from dataclasses import replace

import numpy as np
import pytest
import torch

from smallobj.dcgan import networks
from smallobj.dcgan.augmentation import shifted
from smallobj.dcgan.recipes import RECIPES, settings_for
from smallobj.dcgan.sampling import draw_patches
from smallobj.dcgan.training import Trainer
from smallobj.training.compute import choose_compute

PAPER = settings_for("paper", None, 32)


def test_the_papers_networks_are_as_it_states():
    generator, discriminator = networks.generator(PAPER), networks.discriminator(PAPER)
    assert [m.p for m in generator if isinstance(m, torch.nn.Dropout)] == [0.25] * 3
    for network in (generator, discriminator):
        weights = torch.cat([p.flatten() for p in network.parameters() if p.ndim == 4])
        assert weights.std().item() == pytest.approx(0.02, rel=0.02)
    assert (PAPER.recipe.batch, PAPER.recipe.learning_rate, PAPER.recipe.betas[0]) == (
        64,
        2e-4,
        0.5,
    )


@pytest.mark.parametrize("side", [32, 64])
@pytest.mark.parametrize("recipe", ["quick", "paper"])
def test_the_networks_fit_each_other(recipe, side):
    settings = settings_for(recipe, None, side)
    images = networks.generator(settings)(torch.randn(8, 100, 1, 1))
    assert images.shape == (8, 3, side, side)
    assert networks.discriminator(settings)(images).shape == (8,)


@pytest.mark.parametrize(("recipe", "smooth"), [("quick", True), ("paper", False)])
def test_the_default_starts_without_a_checkerboard(recipe, smooth):
    first, *others = networks.generator(settings_for(recipe, None, 32)).eval()
    flat = torch.ones_like(first(torch.randn(1, 100, 1, 1)))
    middle = torch.nn.Sequential(*others)(flat)[..., 12:20, 12:20]
    assert (middle.std(dim=(2, 3)) < 1e-4 * middle.abs().max()).all() == smooth


def test_the_default_discriminator_learns_to_tell_a_collapsed_batch():
    torch.manual_seed(0)
    judge = networks.discriminator(settings_for("quick", None, 32))
    varied = torch.rand(4, 3, 32, 32)
    both = torch.cat([varied, varied.repeat_interleave(4, dim=0)])
    optimiser = torch.optim.SGD(judge[-1].parameters(), 1)
    logits = judge(both)
    (logits[4:].mean() - logits[:4].mean()).backward()
    optimiser.step()
    logits = judge(both)
    assert (logits[:4] > logits[4::4] + 1e-4).all()


def test_the_first_layer_is_a_transposed_convolution():
    layer, noise = networks.generator(PAPER)[0], torch.randn(3, 100, 1, 1)
    wanted = torch.nn.functional.conv_transpose2d(noise, layer.weight)
    assert torch.allclose(layer(noise), wanted, atol=1e-5)


def test_dropout_drops_a_quarter_of_every_channel_and_keeps_the_mean():
    dropout = next(m for m in networks.generator(PAPER) if isinstance(m, torch.nn.Dropout))
    dropped = dropout(torch.ones(64, 64, 16, 16))
    assert ((dropped == 0).float().mean(dim=(0, 2, 3)) - 0.25).abs().max() < 0.02
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


def test_augmentation_passes_gradients_and_never_mirrors():
    torch.manual_seed(0)
    images = torch.linspace(-1, 1, 32).expand(200, 3, 32, 32).clone().requires_grad_()
    changed = shifted(images)
    left, right = changed[..., :-1], changed[..., 1:]
    assert (right > left)[(left != 0) & (right != 0)].all()
    assert len(changed.flatten(1).unique(dim=0)) > 50
    changed.sum().backward()
    assert (images.grad.flatten(1) != 0).float().mean(dim=1).min() > 0.4


@pytest.mark.parametrize(("recipe", "steps"), [("quick", 80), ("paper", 150)])
def test_it_learns_where_the_colours_go_and_sampling_leaves_it_unchanged(
    monkeypatch, recipe, steps
):
    monkeypatch.setitem(RECIPES, recipe, replace(RECIPES[recipe], batch=16, learning_rate=1e-3))
    crops = np.random.default_rng(0).integers(32, size=(20, 32, 32, 3), dtype=np.uint8)
    crops[:, :, :16, 2] += 200
    compute = choose_compute("cpu")
    with compute.session(0):
        trainer = Trainer(crops, settings_for(recipe, steps, 32), compute, 0)
        for step in range(steps):
            trainer.learn(step)
    state = {name: value.clone() for name, value in trainer.generator.state_dict().items()}
    patches = draw_patches(trainer.finished(), 16, 0, compute)
    left, right = (half.mean(axis=(0, 1, 2)) for half in (patches[:, :, :12], patches[:, :, 20:]))
    assert left[2] > left[0] + 50 and left[2] > right[2] + 30
    assert np.array_equal(draw_patches(trainer.finished(), 16, 0, compute), patches)
    assert all(torch.equal(v, state[n]) for n, v in trainer.generator.state_dict().items())
