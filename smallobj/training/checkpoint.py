"""The state of an unfinished training, so that it can go on where it stopped."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save_file
from torch import nn

from smallobj.errors import SmallObjError
from smallobj.files import shown, writing
from smallobj.training.team import Team

SECONDS = 30
"""The time between saves, and so the most work that `kill -9` loses."""

History = dict[str, list[float]]
"""Each named loss at every step so far."""


def steps_in(history: History) -> int:
    return len(next(iter(history.values()), ()))


@dataclass
class Checkpoint:
    """Batches, learning rates and random numbers follow from the step, so they need no saving."""

    path: Path
    model: nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.GradScaler
    team: Team
    step: int = 0
    """The steps that the file holds."""

    def __post_init__(self) -> None:
        self._due = time.monotonic() + SECONDS

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    @property
    def words(self) -> str:
        """What is left after a failure."""
        kept = f"The checkpoint of step {self.step:,} is kept: {shown(self.path)}."
        return kept if self.step else "No checkpoint had been saved yet."

    def restore(self) -> History:
        """Load the saved state, if there is one, and return the losses so far."""
        data = self.path.read_bytes() if self.team.leads and self.path.exists() else b""
        if not (data := self.team.share(data)):
            return {}
        state = self.optimiser.state_dict()
        try:
            tensors = load(data)
            names, scale = json.loads(tensors.pop("notes").numpy().tobytes())
            history = dict(zip(names, tensors.pop("losses").tolist(), strict=True))
            for name in [name for name in tensors if name.startswith("optimiser/")]:
                _, number, key = name.split("/")
                state["state"].setdefault(int(number), {})[key] = tensors.pop(name)
            self.model.load_state_dict(tensors)
        except (KeyError, ValueError, RuntimeError, SafetensorError) as error:
            raise SmallObjError(f"{shown(self.path)} is damaged. Delete it.") from error
        # A fused optimiser needs its moments in the memory layout of their parameter.
        parameters = [p for group in self.optimiser.param_groups for p in group["params"]]
        for number, moments in state["state"].items():
            for key, value in moments.items():
                if value.ndim:
                    moments[key] = torch.empty_like(parameters[number]).copy_(value)
        self.optimiser.load_state_dict(state)
        if scale:
            self.scaler.load_state_dict(scale)
        self.step = steps_in(history)
        return history

    def save(self, history: History) -> None:
        start, self.step = time.monotonic(), steps_in(history)
        if self.team.leads:
            notes = json.dumps([list(history), self.scaler.state_dict()]).encode()
            tensors = self.model.state_dict() | {
                "notes": torch.tensor(list(notes), dtype=torch.uint8),
                "losses": torch.tensor(list(history.values())),
            }
            for number, moments in self.optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{number}/{key}": value for key, value in moments.items()}
            with writing(self.path) as partial:
                save_file({name: v.cpu().contiguous() for name, v in tensors.items()}, partial)
        # Saves that take over a second are that much further apart.
        self._due = time.monotonic() + SECONDS * max(1, time.monotonic() - start)
