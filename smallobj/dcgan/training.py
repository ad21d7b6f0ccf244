"""One step of a DCGAN with soft labels. It depends on the seed and the step alone."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from smallobj.data.images import Pixels
from smallobj.dcgan import networks
from smallobj.dcgan.augmentation import shifted
from smallobj.dcgan.recipes import FAKE_LABELS, REAL_LABELS, Settings
from smallobj.dcgan.sampling import latents
from smallobj.seeds import stable_hash
from smallobj.training.batches import epoch_order
from smallobj.training.compute import Compute
from smallobj.training.contract import Losses, as_input
from smallobj.training.replay import Replayed

_STEPS_PER_AVERAGE = 4
_NORM_LATENTS = 512


def _loss(logits: Tensor, labels: tuple[float, float]) -> Tensor:
    soft = torch.empty_like(logits).uniform_(*labels)
    return functional.binary_cross_entropy_with_logits(logits, soft)


class Trainer:
    """The networks and their optimiser. Make and use it inside `Compute.session`."""

    def __init__(self, crops: Pixels, settings: Settings, compute: Compute, seed: int) -> None:
        self.generator, self._judge = networks.generator(settings), networks.discriminator(settings)
        self._average, recipe = deepcopy(self.generator), settings.recipe
        self.networks = nn.ModuleList([self.generator, self._judge, self._average])
        compute.place(self.networks)
        # Only the network that has gradients moves.
        learnt = self.networks[:2].parameters()
        on_card = compute.device.type == "cuda"
        self.optimiser = torch.optim.Adam(
            learnt, recipe.learning_rate, recipe.betas, fused=True, capturable=on_card
        )
        self._replayed = Replayed()
        self._crops, self._compute, self.scaler = crops, compute, compute.scaler()
        self._recipe, self._flip, self._seed = recipe, settings.flip, seed

    def _real(self, step: int) -> Tensor:
        """Full batches, epoch after epoch, however few the crops."""
        count, batch = len(self._crops), self._recipe.batch
        places = (divmod(number, count) for number in range(step * batch, (step + 1) * batch))
        crops = self._crops[[epoch_order(self._seed, epoch, count)[n] for epoch, n in places]]
        if self._flip:
            crops[::2] = crops[::2, :, ::-1]
        return as_input(torch.from_numpy(crops), self._compute.device) * 2 - 1

    def _logits(self, *batches: Tensor) -> tuple[Tensor, ...]:
        with self._compute.autocast():
            if self._recipe.judges_batches:
                return tuple(self._judge(batch).float() for batch in batches)
            return tuple(self._judge(torch.cat(batches)).float().chunk(len(batches)))

    def _update(self, network: nn.Module, loss: Tensor) -> Tensor:
        self.scaler.scale(loss).backward(inputs=list(network.parameters()))
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return loss.detach()

    def _contest(self, real: Tensor) -> Losses:
        with self._compute.autocast():
            fake = self.generator(torch.randn(len(real), networks.LATENT, 1, 1, device=real.device))
        if self._recipe.augments:
            real, fake = shifted(real), shifted(fake.float())
        of_real, of_fake = self._logits(real, fake.detach())
        judged = self._update(
            self._judge, _loss(of_real, REAL_LABELS) + _loss(of_fake, FAKE_LABELS)
        )
        fooled = self._update(self.generator, _loss(self._logits(fake)[0], REAL_LABELS))
        return {"discriminator": judged, "generator": fooled}

    def learn(self, step: int) -> Losses:
        """Update each network once."""
        recipe = self._recipe
        self._compute.seed(stable_hash(self._seed, "step", step))
        losses = self._replayed(self._contest, self._real(step))
        if recipe.averaging and not step % _STEPS_PER_AVERAGE:
            share = min(_STEPS_PER_AVERAGE / (recipe.averaging * (step + 1)), 1)
            for mean, own in zip(
                self._average.parameters(), self.generator.parameters(), strict=True
            ):
                mean.data.lerp_(own.data, share)
        return losses

    def finished(self) -> nn.Module:
        """The generator to sample from. Averaged weights need batch statistics of their own."""
        if not self._recipe.averaging:
            return self.generator
        update_bn(latents(_NORM_LATENTS, self._seed + 1, self._compute), self._average)
        return self._average
