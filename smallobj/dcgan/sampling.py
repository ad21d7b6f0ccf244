"""Draw patches from a generator."""

import torch
from torch import nn

from smallobj.data.images import Pixels
from smallobj.dcgan.networks import LATENT
from smallobj.seeds import stream
from smallobj.training.compute import Compute


@torch.no_grad()
def draw_patches(generator: nn.Sequential, count: int, seed: int, compute: Compute) -> Pixels:
    """BGR patches, without dropout. A seed always gives the same latents, in the same order."""
    latents = torch.from_numpy(stream(seed, "latents").standard_normal((count, LATENT, 1, 1)))
    images = generator.eval()(latents.float().to(compute.device))
    generator.train()
    patches: Pixels = ((images + 1) * 127.5).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    return patches[..., ::-1]
