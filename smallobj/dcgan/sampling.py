"""Draw patches from a generator."""

from copy import deepcopy

import torch
from torch import nn

from smallobj.data.images import Pixels
from smallobj.dcgan.networks import LATENT
from smallobj.seeds import stream
from smallobj.training.compute import Compute

_CALIBRATION = 256


@torch.no_grad()
def draw_patches(generator: nn.Sequential, count: int, seed: int, compute: Compute) -> Pixels:
    """BGR patches without dropout. A seed always gives the same latents, in the same order.

    Batch norm learnt its statistics behind dropout. Sampled with those but without dropout, the
    patches lose contrast, so a copy of the generator first measures them again.
    """
    noise = stream(seed, "latents").standard_normal((_CALIBRATION + count, LATENT, 1, 1))
    latents = torch.from_numpy(noise).float().to(compute.device)
    sampler = deepcopy(generator).eval()
    for layer in sampler:
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1.0
    sampler(latents[:_CALIBRATION])
    images = sampler.eval()(latents[_CALIBRATION:])
    patches: Pixels = (
        ((images + 1) * 127.5).round().byte().flip(1).permute(0, 2, 3, 1).cpu().numpy()
    )
    return patches
