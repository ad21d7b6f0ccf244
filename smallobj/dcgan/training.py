"""Train the paper's stabilised DCGAN."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from smallobj.data.images import Pixels
from smallobj.dcgan import networks
from smallobj.errors import SmallObjError
from smallobj.seeds import stream
from smallobj.training.compute import Compute
from smallobj.training.contract import as_input

BATCH = 64
LEARNING_RATE = 2e-4
BETAS = (0.5, 0.999)
REAL_LABELS = (0.8, 1.0)
FAKE_LABELS = (0.0, 0.2)


def _batches(count: int, seed: int) -> Iterator[np.ndarray]:
    """Full batches of indices, epoch after epoch, however few the crops."""
    rng, queue = stream(seed, "dcgan"), np.empty(0, np.int64)
    while True:
        while len(queue) < BATCH:
            queue = np.append(queue, rng.permutation(count))
        yield queue[:BATCH]
        queue = queue[BATCH:]


class Trainer:
    """The two networks and their optimisers. Make and use it inside `Compute.session`."""

    def __init__(self, crops: Pixels, compute: Compute, seed: int) -> None:
        self.generator, self.discriminator = networks.generator(), networks.discriminator()
        self.networks = nn.ModuleDict(
            {"generator": self.generator, "discriminator": self.discriminator}
        )
        compute.place(self.networks)
        self._optimisers = {
            network: torch.optim.Adam(network.parameters(), LEARNING_RATE, BETAS, fused=True)
            for network in (self.generator, self.discriminator)
        }
        self._crops, self._compute, self._scaler = crops, compute, compute.scaler()
        self._batches = _batches(len(crops), seed)

    def _loss(self, images: Tensor, labels: tuple[float, float]) -> Tensor:
        with self._compute.autocast():
            logits = self.discriminator(images).float()
        soft = torch.empty_like(logits).uniform_(*labels)
        return functional.binary_cross_entropy_with_logits(logits, soft)

    def _update(self, network: nn.Sequential, loss: Tensor) -> float:
        self._scaler.scale(loss).backward(inputs=list(network.parameters()))
        self._scaler.step(self._optimisers[network])
        network.zero_grad()
        return loss.item()

    def step(self) -> tuple[float, float]:
        """Update each network once. Return the discriminator's loss and the generator's."""
        device = self._compute.device
        real = as_input(torch.from_numpy(self._crops[next(self._batches)]), device) * 2 - 1
        with self._compute.autocast():
            fake = self.generator(torch.randn(BATCH, networks.LATENT, 1, 1, device=device))
        judged = self._loss(real, REAL_LABELS) + self._loss(fake.detach(), FAKE_LABELS)
        losses = (
            self._update(self.discriminator, judged),
            self._update(self.generator, self._loss(fake, REAL_LABELS)),
        )
        self._scaler.update()
        if not np.isfinite(losses).all():
            raise SmallObjError("The generator's loss is not finite. Try a new --seed.")
        return losses
