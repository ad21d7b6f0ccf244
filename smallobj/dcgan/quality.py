"""Pixel measures of a generator's patches. They show collapse and copying, but not realism."""

import numpy as np

from smallobj.boxes import Floats
from smallobj.data.images import Pixels

_MOST_CROPS = 2048
_UNSEEN = 8
"""Grey levels added to both sides of a ratio, so that it also holds for crops that are alike."""


def _distances(a: Pixels, b: Pixels) -> Floats:
    """The root mean square difference of each pair."""
    x, y = (patches.reshape(len(patches), -1).astype(np.float64) for patches in (a, b))
    squares = (x * x).sum(axis=1)[:, None] + (y * y).sum(axis=1) - 2 * x @ y.T
    return np.asarray(np.sqrt(np.maximum(squares, 0) / x.shape[1]))


def _ratio(made: float, real: float) -> float:
    return round(float((made + _UNSEEN) / (real + _UNSEEN)), 3)


def measure(patches: Pixels, crops: Pixels) -> dict[str, float]:
    """Two ratios that are near 1 for real crops.

    `diversity` compares the mean distance between patches with that between crops, and falls
    when the generator collapses. `novelty` compares the distance from a patch to its nearest crop
    with that from a crop to its nearest other crop. It falls when the generator copies, and rises
    when the patches are unlike the crops.
    """
    crops = crops[:: -(-len(crops) // _MOST_CROPS)]
    real, made = _distances(crops, crops), _distances(patches, patches)
    spread = [d.sum() / max(len(d) * (len(d) - 1), 1) for d in (made, real)]
    np.fill_diagonal(real, real.max())
    nearest = [np.median(d.min(axis=1)) for d in (_distances(patches, crops), real)]
    return {"diversity": _ratio(*spread), "novelty": _ratio(*nearest)}
