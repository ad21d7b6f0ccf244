"""Draw patches from a generator."""

import numpy as np
import torch
from torch import Tensor, nn

from smallobj.data.images import Pixels
from smallobj.dcgan.networks import LATENT
from smallobj.seeds import stream
from smallobj.training.compute import Compute

_BATCH = 256


def latents(count: int, seed: int, compute: Compute) -> tuple[Tensor, ...]:
    """In batches. A seed always gives the same ones, in the same order."""
    noise = stream(seed, "latents").standard_normal((count, LATENT, 1, 1), np.float32)
    return tuple(torch.from_numpy(noise).to(compute.device).split(_BATCH))


@torch.no_grad()
def draw_patches(generator: nn.Module, count: int, seed: int, compute: Compute) -> Pixels:
    """BGR patches, without dropout."""
    images = torch.cat([generator.eval()(batch) for batch in latents(count, seed, compute)])
    generator.train()
    return (
        ((images + 1) * 127.5).round().byte().flip(1).permute(0, 2, 3, 1).contiguous().cpu().numpy()
    )
