"""Pixel measures of a generator's patches. They show collapse and copying, but not realism."""

import numpy as np

from smallobj.boxes import Floats
from smallobj.data.images import Pixels

_MOST_CROPS = 2048


def _distances(a: Pixels, b: Pixels) -> Floats:
    x, y = (patches.reshape(len(patches), -1).astype(np.float64) for patches in (a, b))
    squares = (x * x).sum(axis=1)[:, None] + (y * y).sum(axis=1) - 2 * x @ y.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def _ratio(made: float, real: float) -> float | None:
    return round(float(made / real), 3) if real > 0 else None


def measure(patches: Pixels, crops: Pixels) -> dict[str, float | None]:
    """Two ratios that are near 1 for real crops. They are `None` if all crops are the same.

    `diversity` compares the mean distance between patches with that between crops, and falls to
    0 when the generator collapses. `novelty` compares the distance from a patch to its nearest
    crop with that from a crop to its nearest other crop, and falls to 0 when it copies.
    """
    crops = crops[:: -(-len(crops) // _MOST_CROPS)]
    if len(crops) < 2:
        return {"diversity": None, "novelty": None}
    real, made = _distances(crops, crops), _distances(patches, patches)
    spread = [d.sum() / (len(d) * (len(d) - 1)) for d in (made, real)]
    np.fill_diagonal(real, np.inf)
    nearest = [np.median(d.min(axis=1)) for d in (_distances(patches, crops), real)]
    return {"diversity": _ratio(*spread), "novelty": _ratio(*nearest)}
