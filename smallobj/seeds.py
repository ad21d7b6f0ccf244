"""Random streams that depend on what they are for, not on the order of the work."""

import hashlib

import numpy as np


def stable_hash(*parts: object) -> int:
    """A 64-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8])


def stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """The random stream for one purpose, such as one image or one step."""
    return np.random.default_rng(stable_hash(seed, *purpose))
