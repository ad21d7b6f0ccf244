"""Random streams that depend on what they are for, not on the order of the work."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np


def stable_hash(*parts: object) -> int:
    """A 64-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8])


def stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """The random stream for one purpose, such as one image or one step."""
    return np.random.default_rng(stable_hash(seed, *purpose))


def in_turn[T](items: Sequence[T], seed: int, purpose: str) -> Iterator[T]:
    """Every item once in a random order, again and again."""
    for turn in count():
        yield from (items[n] for n in stream(seed, purpose, turn).permutation(len(items)).tolist())
