"""Measures of generated squares against real ones. See docs/generators.md."""

import math

import torch
from torch import Tensor

from smallobj.data.images import Pixels

NEIGHBOURS = 3
_UNSEEN = 2
"""Squares that differ by less than this many grey levels are the same."""
_LEAST_SPREAD = 16
"""Among crops that differ by fewer grey levels, a collapse could not be seen."""
_COPY = 0.5
_AT_ONCE = 4096


def among(rows: Tensor, others: Tensor) -> Tensor:
    """Which rows are as near to one of the others as its third neighbour is (Kynkäänniemi 2019)."""
    reach = torch.cdist(others, others).kthvalue(min(NEIGHBOURS + 1, len(others))).values
    return (torch.cdist(rows, others) <= reach).any(dim=1)


def _flat(squares: Pixels) -> Tensor:
    """Rows whose distance is the root mean square difference of the pixels."""
    rows = torch.from_numpy(squares).flatten(1)
    return (rows.float() - 128) / math.sqrt(rows.shape[1])


def diversity(patches: Pixels, crops: Pixels) -> float:
    """The mean distance between patches, over that between crops."""
    made, real = (
        torch.cdist(rows, rows).mean().item() for rows in map(_flat, (patches, crops[:_AT_ONCE]))
    )
    return made / max(real, _LEAST_SPREAD)


def copies(patches: Pixels, crops: Pixels, mirrored: bool) -> Tensor:
    """Which patches are twice as near to a crop as the nearest other crop is."""

    def distances(rows: Tensor) -> Tensor:
        parts = (_flat(crops[n : n + _AT_ONCE]) for n in range(0, len(crops), _AT_ONCE))
        return torch.cat([torch.cdist(rows, part) for part in parts], dim=1)

    def copied(squares: Pixels) -> Tensor:
        gaps, nearest = distances(_flat(squares)).min(dim=1)
        apart = distances(_flat(crops[nearest.numpy()]))
        apart = apart.masked_fill_(apart < _UNSEEN, math.inf).amin(dim=1)
        return gaps < _COPY * apart.nan_to_num(posinf=2 * _UNSEEN)

    return copied(patches) | (mirrored and copied(patches[:, :, ::-1].copy()))
