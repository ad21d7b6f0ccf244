import numpy as np
import pytest
import torch

from smallobj.dcgan import networks
from smallobj.dcgan.quality import measure
from smallobj.dcgan.sampling import draw_patches
from smallobj.dcgan.training import Trainer
from smallobj.training.compute import choose_compute


def noise(count, seed):
    return np.random.default_rng(seed).integers(256, size=(count, 32, 32, 3), dtype=np.uint8)


def test_the_networks_are_the_papers():
    generator, discriminator = networks.generator(), networks.discriminator()
    images = generator(torch.randn(5, 100, 1, 1))
    assert images.shape == (5, 3, 32, 32) and discriminator(images).shape == (5,)
    assert [m.p for m in generator if isinstance(m, torch.nn.Dropout)] == [0.25] * 3
    for network in (generator, discriminator):
        weights = torch.cat([p.flatten() for p in network.parameters() if p.ndim == 4])
        assert weights.std().item() == pytest.approx(0.02, rel=0.02)


def test_dropout_drops_a_quarter_of_every_channel_and_keeps_the_mean():
    dropout = next(m for m in networks.generator() if isinstance(m, torch.nn.Dropout))
    dropped = dropout(torch.ones(64, 64, 16, 16))
    assert ((dropped == 0).float().mean(dim=(0, 2, 3)) - 0.25).abs().max() < 0.02
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


def test_it_learns_where_the_colours_go_and_sampling_leaves_it_unchanged():
    crops = noise(20, 0) // 8
    crops[:, :16, :, 2] += 200
    compute = choose_compute("cpu")
    with compute.session(0):
        trainer = Trainer(crops, compute, 0)
        for _ in range(500):
            trainer.step()
    state = {name: value.clone() for name, value in trainer.generator.state_dict().items()}
    patches = draw_patches(trainer.generator, 16, 0, compute)
    top, bottom = patches[:, :12].mean(axis=(0, 1, 2)), patches[:, 20:].mean(axis=(0, 1, 2))
    assert top[2] > top[0] + 50 and top[2] > bottom[2] + 30
    assert np.array_equal(draw_patches(trainer.generator, 16, 0, compute), patches)
    assert all(torch.equal(v, state[n]) for n, v in trainer.generator.state_dict().items())


def test_quality_tells_fresh_samples_from_collapse_and_copying():
    crops = noise(50, 0)
    assert measure(noise(50, 1), crops) == pytest.approx({"diversity": 1, "novelty": 1}, abs=0.02)
    assert measure(noise(1, 1).repeat(50, axis=0), crops)["diversity"] < 0.1
    assert measure(crops, crops) == pytest.approx({"diversity": 1, "novelty": 0}, abs=0.1)
    assert measure(crops, crops[:1])["novelty"] > 10
