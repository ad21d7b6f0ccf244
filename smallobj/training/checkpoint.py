"""The state of an unfinished training, so that it can go on where it stopped."""

import json
import time
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from smallobj.errors import SmallObjError
from smallobj.files import shown, writing

SECONDS = 30
"""The time between saves, and so the most work that an interruption loses."""


class Checkpoint:
    """Batches and learning rates follow from the step, which is the number of losses."""

    def __init__(
        self,
        path: Path,
        model: nn.Module,
        optimiser: torch.optim.Optimizer,
        scaler: torch.GradScaler,
    ) -> None:
        self._path, self._model, self._optimiser, self._scaler = path, model, optimiser, scaler
        self._due = time.monotonic() + SECONDS

    def restore(self) -> list[float]:
        """Load the saved state, if there is one, and return the losses so far."""
        if not self._path.exists():
            return []
        state = self._optimiser.state_dict()
        try:
            with safe_open(self._path, "pt") as file:
                tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
                scale = json.loads(file.metadata()["scaler"])
            losses: list[float] = tensors.pop("losses").tolist()
            for name in [name for name in tensors if name.startswith("optimiser/")]:
                _, number, key = name.split("/")
                state["state"].setdefault(int(number), {})[key] = tensors.pop(name)
            self._model.load_state_dict(tensors)
        except (KeyError, OSError, RuntimeError, SafetensorError) as error:
            raise SmallObjError(f"{shown(self._path)} is damaged. Delete it.") from error
        # A fused optimiser needs its moments in the memory layout of their parameter.
        parameters = [p for group in self._optimiser.param_groups for p in group["params"]]
        for number, moments in state["state"].items():
            for key, value in moments.items():
                if value.ndim:
                    moments[key] = torch.empty_like(parameters[number]).copy_(value)
        self._optimiser.load_state_dict(state)
        if scale:
            self._scaler.load_state_dict(scale)
        return losses

    def save_if_due(self, losses: list[float]) -> None:
        if time.monotonic() < self._due:
            return
        tensors = {**self._model.state_dict(), "losses": torch.tensor(losses, dtype=torch.float64)}
        for number, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{number}/{key}": value for key, value in moments.items()}
        with writing(self._path) as partial:
            plain = {name: value.cpu().contiguous() for name, value in tensors.items()}
            save_file(plain, partial, {"scaler": json.dumps(self._scaler.state_dict())})
        self._due = time.monotonic() + SECONDS
