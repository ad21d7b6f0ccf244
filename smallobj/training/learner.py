"""One step of training: the passes through a detector, and its optimiser."""

from itertools import chain

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from smallobj.training.compute import Compute
from smallobj.training.contract import Detector, Losses, as_input, as_targets
from smallobj.training.loader import Batch
from smallobj.training.schedule import Schedule


def _optimiser(model: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            rate = schedule.backbone_rate if "backbone" in name else schedule.learning_rate
            decay = schedule.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((rate, decay), []).append(parameter)
    settings = [{"params": ps, "lr": lr, "weight_decay": wd} for (lr, wd), ps in groups.items()]
    if not schedule.drops:
        return torch.optim.AdamW(settings, fused=True)
    optimiser = torch.optim.SGD(settings, momentum=schedule.momentum, fused=True)
    # If loss scaling skips the first step, fused SGD goes on with momentum that it never filled.
    for parameter in chain.from_iterable(groups.values()):
        optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimiser


class Learner:
    """A detector with its optimiser."""

    def __init__(self, model: Detector, schedule: Schedule, compute: Compute) -> None:
        if compute.team.size > 1 and compute.device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(model)
        compute.place(model.train())
        self.model, self.schedule, self.compute = model, schedule, compute
        self.optimiser, self.scaler = _optimiser(model, schedule), compute.scaler()
        self._rates = [group["lr"] for group in self.optimiser.param_groups]
        self._shared: nn.Module = model
        if compute.team.size > 1:
            self._shared = DistributedDataParallel(model, find_unused_parameters=model.selects)

    def _gradients(self, batch: Batch) -> Losses:
        images = as_input(batch[0], self.compute.device)
        with self.compute.autocast():
            losses: Losses = self._shared(images, as_targets(batch[1]))
        self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        return {name: loss.detach() for name, loss in losses.items()}

    def learn(self, batch: Batch, step: int) -> Losses:
        """Take one step. On a GPU this returns before the work is done."""
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * self.schedule.factor(step)
        self.model.begin_step(step)
        losses = self._gradients(batch)
        if self.schedule.max_gradient:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.model.parameters(), self.schedule.max_gradient)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return losses
