"""The one loop that trains every detector."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, product
from pathlib import Path
from statistics import fmean

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from smallobj.errors import SmallObjError
from smallobj.progress import SILENT, Progress
from smallobj.seeds import stable_hash
from smallobj.training.batches import Batches
from smallobj.training.checkpoint import Checkpoint, History, steps_in
from smallobj.training.compute import Compute, tuned_for
from smallobj.training.contract import Losses, as_input, as_targets
from smallobj.training.interrupts import deferred_interrupts
from smallobj.training.loader import Batch, load_batches
from smallobj.training.schedule import Schedule
from smallobj.training.team import Team
from smallobj.training.views import ShorterSide

_STEPS_AHEAD = 10
"""Reading a loss makes the program wait for a GPU, so it reads this many at a time."""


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

    def __init__(self, model: nn.Module, schedule: Schedule, compute: Compute) -> None:
        if compute.team.size > 1 and compute.device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(model)
        compute.place(model.train())
        self.model, self.schedule, self.compute = model, schedule, compute
        self.optimiser, self.scaler = _optimiser(model, schedule), compute.scaler()
        self._rates = [group["lr"] for group in self.optimiser.param_groups]
        self._shared = DistributedDataParallel(model) if compute.team.size > 1 else model

    def learn(self, batch: Batch, step: int) -> Losses:
        """Take one step. On a GPU this returns before the work is done."""
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * self.schedule.factor(step)
        images, targets = as_input(batch[0], self.compute.device), as_targets(batch[1])
        with self.compute.autocast():
            losses: Losses = self._shared(images, targets)
        self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        if self.schedule.max_gradient:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.model.parameters(), self.schedule.max_gradient)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return {name: loss.detach() for name, loss in losses.items()}

    def is_finite(self) -> bool:
        return all(value.isfinite().all() for value in self.model.state_dict().values())


@dataclass(frozen=True)
class Workplace:
    """Where a training runs and keeps its checkpoint. None of this changes what it learns."""

    compute: Compute
    checkpoint: Path
    workers: int | None = None
    progress: Progress = SILENT
    tells_loss: bool = False


def _diverged(what: str, step: int, checkpoint: Checkpoint) -> SmallObjError:
    return SmallObjError(
        f"Training diverged: {what} is not finite at step {step:,}. {checkpoint.words} "
        "Try a lower --learning-rate."
    )


def _read_into(history: History, unread: list[Losses], stop: bool, team: Team) -> bool:
    """Move the team's mean losses into the history, and say whether any process wants to stop."""
    rows = torch.stack([torch.stack(list(losses.values())) for losses in unread])
    *steps, stops = team.mean(torch.cat([rows, torch.full_like(rows[:1], stop)])).tolist()
    for name, column in zip(unread[0], zip(*steps, strict=True), strict=True):
        history.setdefault(name, []).extend(column)
    unread.clear()
    return any(stops)


def _check_losses(history: History, steps: range, checkpoint: Checkpoint) -> None:
    for step, (name, values) in product(steps, history.items()):
        if not math.isfinite(values[step]):
            raise _diverged(f"the {name} loss", step + 1, checkpoint)


def recent_loss(history: History, steps: int) -> float:
    """The mean loss over the last tenth of a training of so many steps."""
    return sum(fmean(values[-math.ceil(steps / 10) :]) for values in history.values())


def fit(model: nn.Module, batches: Batches, schedule: Schedule, place: Workplace) -> History:
    """Train the detector, or go on from its checkpoint. Call it inside `Compute.session`."""
    compute, progress, team = place.compute, place.progress, place.compute.team
    learner = Learner(model, schedule, compute)
    checkpoint = Checkpoint(place.checkpoint, model, learner.optimiser, learner.scaler, team)
    if history := checkpoint.restore():
        progress.say(f"Going on from step {checkpoint.step:,}, where this run was interrupted.")
    steps, unread = range(checkpoint.step, schedule.steps), list[Losses]()
    own = replace(batches, share=team.part_of(batches.batch))
    ahead = 1 if compute.device.type == "cpu" else _STEPS_AHEAD
    with (
        deferred_interrupts() as interrupted,
        tuned_for(steady_shapes=not isinstance(batches.view, ShorterSide)),
        compute.minding_memory(lambda: f"{checkpoint.words} Try a lower --batch or --input-size."),
        closing(load_batches(own, steps, compute, place.workers)) as loaded,
    ):
        tracked = progress.track(loaded, "Training the detector", len(steps))
        for step, batch in enumerate(tracked, steps.start):
            compute.seed(stable_hash(batches.seed, "step", step, team.rank))
            unread.append(learner.learn(batch, step))
            done, last, read = step + 1, step + 1 == schedule.steps, steps_in(history)
            if done % ahead and not last:
                continue
            stop = _read_into(history, unread, interrupted.is_set(), team)
            _check_losses(history, range(read, done), checkpoint)
            if place.tells_loss and 10 * done // steps.stop > 10 * read // steps.stop:
                loss = recent_loss(history, steps.stop)
                progress.say(f"Step {done:,} of {steps.stop:,}: loss {loss:.3f}")
            if (saves := stop or checkpoint.due) or last:
                if not learner.is_finite():
                    raise _diverged("a weight", done, checkpoint)
                if saves:
                    checkpoint.save(history)
            if stop:
                raise KeyboardInterrupt
    return history
