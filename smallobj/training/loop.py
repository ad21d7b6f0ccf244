"""The one loop that trains every detector."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import fmean

import torch

from smallobj.errors import SmallObjError
from smallobj.progress import SILENT, Progress
from smallobj.seeds import stable_hash
from smallobj.training.batches import Batches
from smallobj.training.checkpoint import Checkpoint, History, steps_in
from smallobj.training.compute import Compute, tuned_for
from smallobj.training.contract import Detector, Losses
from smallobj.training.interrupts import deferred_interrupts
from smallobj.training.learner import Learner
from smallobj.training.loader import load_batches
from smallobj.training.schedule import Schedule
from smallobj.training.team import Team
from smallobj.training.views import ShorterSide

_STEPS_AHEAD = 10
"""Reading a loss makes the program wait for a GPU, so it reads this many at a time."""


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


def fit(model: Detector, batches: Batches, schedule: Schedule, place: Workplace) -> History:
    """Train the detector, or go on from its checkpoint. Call it inside `Compute.session`."""
    compute, progress, team = place.compute, place.progress, place.compute.team
    steady = not isinstance(batches.view, ShorterSide)
    learner = Learner(model, schedule, compute, steady)
    checkpoint = Checkpoint(place.checkpoint, model, learner.optimiser, learner.scaler, team)
    if history := checkpoint.restore():
        progress.say(f"Going on from step {checkpoint.step:,}, where this run was interrupted.")
    steps, unread = range(checkpoint.step, schedule.steps), list[Losses]()
    own = replace(batches, share=team.part_of(batches.batch))
    ahead = 1 if compute.device.type == "cpu" else _STEPS_AHEAD
    with (
        deferred_interrupts() as interrupted,
        tuned_for(steady),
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
