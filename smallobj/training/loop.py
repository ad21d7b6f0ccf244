"""The one loop that trains every detector and generator."""

import math
from collections.abc import Callable, Generator, Iterator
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


def _read_into(history: History, unread: list[Losses], stop: bool, team: Team) -> bool:
    """Move the team's mean losses into the history, and say whether any process wants to stop."""
    rows = torch.stack([torch.stack(list(losses.values())) for losses in unread])
    *steps, stops = team.mean(torch.cat([rows, torch.full_like(rows[:1], stop)])).tolist()
    for name, column in zip(unread[0], zip(*steps, strict=True), strict=True):
        history.setdefault(name, []).extend(column)
    unread.clear()
    return any(stops)


def _check(
    history: History, steps: range, weights: bool, checkpoint: Checkpoint, advice: str
) -> None:
    """Stop if a loss of these steps is not finite, or if asked, a weight."""

    def faults() -> Iterator[tuple[str, int]]:
        for step, (name, values) in product(steps, history.items()):
            if not math.isfinite(values[step]):
                yield f"the {name} loss", step + 1
        if weights and not all(v.isfinite().all() for v in checkpoint.model.state_dict().values()):
            yield "a weight", steps.stop

    for what, step in faults():
        raise SmallObjError(
            f"Training diverged: {what} is not finite at step {step:,}. {checkpoint.words} {advice}"
        )


def recent_loss(history: History, steps: int) -> float:
    """The mean loss over the last tenth of a training of so many steps."""
    return sum(fmean(values[-math.ceil(steps / 10) :]) for values in history.values())


def take_steps(
    learn: Callable[[range], Generator[Losses]],
    total: int,
    checkpoint: Checkpoint,
    place: Workplace,
    title: str,
    advice: str,
) -> History:
    """Train, or go on from the checkpoint. `learn` takes the steps, and yields after each.

    `advice` is for a training that diverges.
    """
    progress, team = place.progress, place.compute.team
    if history := checkpoint.restore():
        progress.say(f"Going on from step {checkpoint.step:,}, where this run was interrupted.")
    steps, unread = range(checkpoint.step, total), list[Losses]()
    ahead = 1 if place.compute.device.type == "cpu" else _STEPS_AHEAD
    with deferred_interrupts() as interrupted, closing(learn(steps)) as taken:
        for done, losses in enumerate(progress.track(taken, title, len(steps)), steps.start + 1):
            unread.append(losses)
            last, read = done == total, steps_in(history)
            if done % ahead and not last:
                continue
            stop = _read_into(history, unread, interrupted.is_set(), team)
            if place.tells_loss and 10 * done // total > 10 * read // total:
                progress.say(f"Step {done:,} of {total:,}: loss {recent_loss(history, total):.3f}")
            saves = stop or checkpoint.due
            _check(history, range(read, done), saves or last, checkpoint, advice)
            if saves:
                checkpoint.save(history)
            if stop:
                raise KeyboardInterrupt
    return history


def fit(model: Detector, batches: Batches, schedule: Schedule, place: Workplace) -> History:
    """Train the detector, or go on from its checkpoint. Call it inside `Compute.session`."""
    compute, team = place.compute, place.compute.team
    steady = not (model.selects or isinstance(batches.view, ShorterSide))
    learner = Learner(model, schedule, compute)
    checkpoint = Checkpoint(place.checkpoint, model, learner.optimiser, learner.scaler, team)
    own = replace(batches, share=team.part_of(batches.batch))

    def learn(steps: range) -> Generator[Losses]:
        with closing(load_batches(own, steps, compute, place.workers)) as loaded:
            for step, batch in zip(steps, loaded, strict=True):
                compute.seed(stable_hash(batches.seed, "step", step, team.rank))
                yield learner.learn(batch, step)

    with (
        tuned_for(steady),
        compute.minding_memory(lambda: f"{checkpoint.words} Try a lower --batch or --input-size."),
    ):
        words = "Training the detector", "Try a lower --learning-rate."
        return take_steps(learn, schedule.steps, checkpoint, place, *words)
