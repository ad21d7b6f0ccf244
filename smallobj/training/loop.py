"""The one loop that trains every detector.

A detector keeps torchvision's contract. In training mode, images and targets give named losses.
In evaluation mode, images give `boxes`, `labels` and `scores` for each. Labels start at 0.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from smallobj.errors import SmallObjError
from smallobj.parallel import ordered_map
from smallobj.progress import Progress
from smallobj.training.batches import Batches, as_input
from smallobj.training.checkpoint import Checkpoint
from smallobj.training.compute import Compute


@dataclass(frozen=True)
class Schedule:
    """AdamW with a linear warm-up and a cosine decay."""

    steps: int
    learning_rate: float
    backbone_rate: float
    weight_decay: float = 0.05

    def factor(self, step: int) -> float:
        """The share of the full learning rate at a step."""
        warm = min((step + 1) / max(self.steps / 20, 1), 1)
        return warm * (1 + math.cos(math.pi * step / self.steps)) / 2


def _optimiser(model: nn.Module, schedule: Schedule) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            rate = schedule.backbone_rate if "backbone" in name else schedule.learning_rate
            decay = schedule.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((rate, decay), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": ps, "lr": rate, "weight_decay": decay} for (rate, decay), ps in groups.items()],
        fused=True,
    )


def fit(
    model: nn.Module,
    batches: Batches,
    schedule: Schedule,
    compute: Compute,
    workers: int | None,
    progress: Progress,
    unfinished: Path,
) -> list[float]:
    """Train the detector, and return the loss of each step. `unfinished` keeps its checkpoint."""
    compute.place(model.train())
    optimiser, scaler = _optimiser(model, schedule), compute.scaler()
    rates = [group["lr"] for group in optimiser.param_groups]
    checkpoint = Checkpoint(unfinished, model, optimiser, scaler)
    if history := checkpoint.restore():
        progress.say(f"Going on from step {len(history):,}, where this run was interrupted.")
    steps = range(len(history), schedule.steps)
    loaded = ordered_map(batches, steps, compute.loaders(workers))
    for pictures, targets in progress.track(loaded, "Training the detector", len(steps)):
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * schedule.factor(len(history))
        with compute.autocast():
            losses = model(as_input(pictures, compute.device), targets)
        loss = torch.stack(list(losses.values())).sum()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()
        history.append(loss.item())
        if not math.isfinite(history[-1]):
            raise SmallObjError(f"The loss is not finite at step {len(history)}. Try a new --seed.")
        checkpoint.save_if_due(history)
    return history
