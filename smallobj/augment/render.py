"""Turn a plan into pixels. No random choice is made here."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from smallobj.augment.blending import suited
from smallobj.augment.plan import Canvas, Placement
from smallobj.augment.sprites import Cut, Cutter, Sprite
from smallobj.boxes import extent, region
from smallobj.data.crops import PatchBank
from smallobj.data.images import (
    PADDING,
    PHOTOS_WORTH_A_PROCESS,
    Pixels,
    convert,
    read_pixels,
)
from smallobj.parallel import forked_map

_HELD_PIECES = 20_000
_HELD_PIXELS = (150_000_000, 12_000_000)
"""Pieces are cut out for many images at a time, so that few photos are decoded twice.

With more photos than pieces that saves little, and their labels need the memory.
"""


def _cut_of(placement: Placement) -> Cut:
    return placement.piece, extent(placement.target)


def _blank(canvas: Canvas, sprites: Mapping[Cut, Sprite]) -> Pixels:
    """A plain image. It has colour and 16 bits if any piece has, and alpha if all have."""
    parts = [sprites[_cut_of(placement)].pixels for placement in canvas.placements]
    channels, depth = {part.shape[2] for part in parts}, np.result_type(*{p.dtype for p in parts})
    # 16-bit photos often use a narrow band of tones, which a fixed grey would lie far outside.
    tone = PADDING if depth == np.uint8 else convert(parts[0], 1, depth).mean()
    grey = np.full((1, canvas.host.width, 1), tone, depth)
    row = convert(grey, channels.pop() if len(channels) == 1 else 3, depth)
    return row.repeat(canvas.host.height, axis=0)


def paint(image: Pixels, placements: Iterable[Placement], sprites: Mapping[Cut, Sprite]) -> Pixels:
    """Change an image in place. It keeps its depth, its channels and all but the targets."""
    for placement in placements:
        pixels, alpha = sprites[_cut_of(placement)]
        pixels = placement.look.on(pixels) if placement.look else pixels
        pixels = convert(pixels, image.shape[2], image.dtype)
        if isinstance(placement.piece.source, PatchBank):
            pixels = suited(pixels, image, placement.target)
        # Writing through a mirrored view flips the sprite.
        target = image[region(placement.target)][:, :: -1 if placement.flip else 1]
        target[:] = pixels if alpha is None else (alpha * pixels + (1 - alpha) * target).round()
    return image


def render(canvas: Canvas, sprites: Mapping[Cut, Sprite]) -> Pixels:
    """The new image."""
    image = _blank(canvas, sprites) if canvas.blank else read_pixels(canvas.host)
    return paint(image, canvas.placements, sprites)


def _rounds(canvases: Iterable[Canvas], most_pixels: int) -> Iterator[list[Canvas]]:
    group, pixels, pieces = list[Canvas](), 0, 0
    for canvas in canvases:
        group.append(canvas)
        pixels += sum(math.prod(extent(placement.target)) for placement in canvas.placements)
        pieces += len(canvas.placements)
        if pixels >= most_pixels or pieces >= _HELD_PIECES:
            yield group
            group, pixels, pieces = [], 0, 0
    if group:
        yield group


def render_all[T](
    canvases: Iterable[Canvas],
    use: Callable[[Canvas, Pixels], T],
    photos: int,
    folder: Path,
    workers: int | None,
) -> Iterator[tuple[Canvas, T]]:
    """What `use` makes of each new image, in order. They draw on about so many `photos`."""

    def made(group: Sequence[Canvas]) -> Iterator[tuple[Canvas, T]]:
        sprites = cut(_cut_of(p) for c in group for p in c.placements)
        done = forked_map(
            lambda c: use(c, render(c, sprites)),
            group,
            workers,
            PHOTOS_WORTH_A_PROCESS,
            threads=True,
            most_turns=1,
        )
        return zip(group, done, strict=True)

    held = _HELD_PIXELS[photos > _HELD_PIECES]
    with TemporaryFile(dir=folder) as scratch:
        cut = Cutter(scratch, workers)
        yield from chain.from_iterable(map(made, _rounds(canvases, held)))
