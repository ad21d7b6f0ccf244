"""The pixels of pieces, cut out with as little decoding as may be."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable
from typing import IO, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from smallobj.augment.plan import Piece
from smallobj.boxes import Size, region
from smallobj.data.crops import PatchBank
from smallobj.data.images import Pixels, read_pixels, resize
from smallobj.parallel import ordered_map
from smallobj.structures import Sample

Cut = tuple[Piece, tuple[int, int]]
"""A piece at a width and height."""


class Sprite(NamedTuple):
    """A piece's pixels at their final size, and their opacity if it has a mask."""

    pixels: Pixels
    alpha: Pixels | None


def _sprite(source: Pixels, piece: Piece, size: tuple[int, int]) -> Sprite:
    pixels = source[region(piece.window)]
    if piece.mask is None:
        return Sprite(resize(pixels, *size).copy(), None)
    # Weighting by the mask keeps the donor's background out of the shrunk outline.
    weights = piece.mask[..., None].astype(np.float32)
    alpha = resize(weights, *size)
    colour = resize(pixels * weights, *size) / np.maximum(alpha, 1e-6)
    # Shrinking fades thin parts such as wing tips, which would leave the box larger than what
    # can be seen. So every row and column that the object reaches keeps one opaque pixel.
    strongest = np.minimum(alpha.max(axis=0, keepdims=True), alpha.max(axis=1, keepdims=True))
    return Sprite(colour.round().astype(pixels.dtype), alpha / np.maximum(strongest, 1e-6))


def cut_sprites(cuts: Iterable[Cut], workers: int | None) -> dict[Cut, Sprite]:
    """Cut out the pieces, decoding each source once."""
    wanted: dict[Sample | PatchBank, set[Cut]] = defaultdict(set)
    for piece, size in cuts:
        wanted[piece.source].add((piece, size))

    def cut(source: Sample | PatchBank) -> dict[Cut, Sprite]:
        if isinstance(source, PatchBank):
            return {c: _sprite(source.patches[c[0].index], *c) for c in wanted[source]}
        photo = read_pixels(source)
        if source.is_bare and photo.shape[2] == 4:
            # A cut-out's alpha has become its mask.
            photo = photo[..., :3]
        return {c: _sprite(photo, *c) for c in wanted[source]}

    done = ordered_map(cut, wanted, workers)
    return {key: sprite for sprites in done for key, sprite in sprites.items()}


def _is_an_object(piece: Piece) -> bool:
    """Of a photo. A scene or a generated patch is a new piece each time."""
    return piece.index is not None and isinstance(piece.source, Sample)


class _Shelved(NamedTuple):
    size: Size
    start: int
    channels: int
    dtype: np.dtype[Any]


class Cutter:
    """Cuts round after round. A piece that comes again at its first size is read from a file.

    So a pool of donors need not be decoded for each round, nor be held in memory.
    """

    def __init__(self, scratch: IO[bytes], workers: int | None) -> None:
        self._file, self._workers = scratch, workers
        self._shelf = WeakKeyDictionary[Piece, _Shelved]()
        self._fresh: dict[Cut, Sprite] = {}

    def _shelve(self) -> None:
        """Not before another round needs it, since most copies have only one."""
        self._file.seek(0, os.SEEK_END)
        while self._fresh:
            (piece, size), (pixels, alpha) = self._fresh.popitem()
            if piece not in self._shelf:
                self._shelf[piece] = _Shelved(
                    size, self._file.tell(), pixels.shape[2], pixels.dtype
                )
                self._file.writelines(own.tobytes() for own in (pixels, alpha) if own is not None)

    def _read(self, dtype: np.dtype[Any], *shape: int) -> Pixels:
        data = self._file.read(math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, bytearray(data))

    def _shelved(self, piece: Piece, size: Size) -> Sprite | None:
        if (own := self._shelf.get(piece)) is None or own.size != size:
            return None
        self._file.seek(own.start)
        pixels = self._read(own.dtype, *size[::-1], own.channels)
        masked = piece.mask is not None
        return Sprite(pixels, self._read(np.dtype(np.float32), *size[::-1], 1) if masked else None)

    def __call__(self, cuts: Iterable[Cut]) -> dict[Cut, Sprite]:
        self._shelve()
        known = {cut: self._shelved(*cut) for cut in dict.fromkeys(cuts)}
        new = cut_sprites((cut for cut in known if known[cut] is None), self._workers)
        self._fresh = {cut: sprite for cut, sprite in new.items() if _is_an_object(cut[0])}
        return {cut: sprite or new[cut] for cut, sprite in known.items()}
