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

    def nearest(squares: Pixels, least: float) -> tuple[Tensor, Tensor]:
        """How far the nearest crop is that differs by at least so much, and which it is."""
        rows, found = _flat(squares), []
        for start in range(0, len(crops), _AT_ONCE):
            apart = torch.cdist(rows, _flat(crops[start : start + _AT_ONCE]))
            gaps, places = apart.masked_fill_(apart < least, math.inf).min(dim=1)
            found.append((gaps, places + start))
        gaps, places = map(torch.stack, zip(*found, strict=True))
        gaps, parts = gaps.min(dim=0)
        return gaps, places[parts, torch.arange(len(parts))]

    def copied(squares: Pixels) -> Tensor:
        gaps, places = nearest(squares, 0)
        apart = nearest(crops[places.numpy()], _UNSEEN)[0]
        return gaps < _COPY * apart.nan_to_num(posinf=2 * _UNSEEN)

    return copied(patches) | (mirrored and copied(patches[:, :, ::-1].copy()))
