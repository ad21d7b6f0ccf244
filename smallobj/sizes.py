"""What small, medium and big mean."""

import numpy as np

from smallobj.boxes import Bools, Floats, Ints, longer_side

BUCKETS = ("small", "medium", "big")
SMALL_LIMIT = 32
MEDIUM_LIMIT = 64


def bucket_of(boxes: Floats) -> Ints:
    """Each box's index into `BUCKETS`, by its longer side in pixels of the original image."""
    # Rounding keeps a box from 0.2 to 32.2 small, whichever way its subtraction errs.
    return np.searchsorted((SMALL_LIMIT, MEDIUM_LIMIT), longer_side(boxes).round(6))


def is_small(boxes: Floats) -> Bools:
    """Which boxes are small."""
    return np.equal(bucket_of(boxes), 0)
