"""Networks that were trained elsewhere."""

from typing import Any

import torch
from torch import Tensor, nn

from smallobj.errors import SmallObjError


def timm_model(
    name: str, pretrained: bool, instead: str = "--recipe scratch", **settings: Any
) -> Any:
    """A network from timm. Its weights are never random unless that is asked for."""
    import timm
    from huggingface_hub import constants

    # Some mirrors advise a timeout of years, on which the hub's HTTP client overflows.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    try:
        return timm.create_model(name, pretrained, **settings)
    except (OSError, RuntimeError) as error:
        raise SmallObjError(
            f"Cannot get the pretrained weights timm/{name} from huggingface.co "
            f"({type(error).__name__}). Connect once to cache them, or use {instead}."
        ) from error


class Normalise(nn.Module):
    """The input statistics that a timm network was trained with. They are saved with it."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: Any) -> None:
        super().__init__()
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(network.pretrained_cfg[key]).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std
