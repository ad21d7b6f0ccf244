"""Weight files. They are safetensors, so opening one runs no code."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from smallobj.errors import SmallObjError
from smallobj.files import shown


def save_weights(module: nn.Module, path: Path) -> None:
    """Write a network's parameters and buffers."""
    state = {name: value.cpu().contiguous() for name, value in module.state_dict().items()}
    path.write_bytes(save(state))


def load_weights(module: nn.Module, path: Path) -> None:
    """Fill a network from a file that `save_weights` wrote."""
    try:
        module.load_state_dict(load_file(path))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise SmallObjError(f"{shown(path)} is missing or damaged. Delete its folder.") from error
