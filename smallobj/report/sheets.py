"""Objects in their surroundings, and grids of generated samples."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from smallobj.boxes import Floats, longer_side
from smallobj.data.images import Pixels, convert, read_file
from smallobj.seeds import stable_hash

Paste = Mapping[str, Any]
"""A line of a copy's manifest."""

_VIEW = 48
TILE = 144
MARGIN = 4
PAPER = (24, 24, 27)


def as_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(np.ascontiguousarray(convert(pixels)[..., ::-1]))


def grid(tiles: Sequence[Image.Image], columns: int) -> Image.Image:
    columns = min(columns, len(tiles))
    width, height = (side + MARGIN for side in tiles[0].size)
    rows = -(-len(tiles) // columns)
    sheet = Image.new("RGB", (columns * width + MARGIN, rows * height + MARGIN), PAPER)
    for number, tile in enumerate(tiles):
        row, column = divmod(number, columns)
        sheet.paste(tile, (column * width + MARGIN, row * height + MARGIN))
    return sheet


@dataclass(frozen=True)
class View:
    """An object in its surroundings: a picture that fits a square of `side`, and its box there."""

    image: Image.Image
    side: int
    box: tuple[float, ...]


def view_of(pixels: Pixels, box: Floats) -> View:
    """The pixels around a box. They are shrunk only if they would not fit a tile."""
    side = max(_VIEW, math.ceil(1.5 * longer_side(box)))
    left, top = (
        max(min(int(low + high - side) // 2, length - side), 0)
        for low, high, length in zip(box[:2], box[2:], pixels.shape[1::-1], strict=True)
    )
    factor = -(-side // TILE)
    image = as_image(pixels[top : top + side, left : left + side]).reduce(factor)
    inside = (box - (left, top, left, top)) / factor
    return View(image, -(-side // factor), tuple(inside.round(2).tolist()))


def paste_views(folder: Path, pastes: Sequence[Paste], count: int) -> list[tuple[Paste, View]]:
    """Small objects of every class and kind in turn, read back from the copy as they were saved."""
    groups = defaultdict(list)
    small = [paste for paste in pastes if paste["size"] == "small"] or pastes
    for paste in sorted(small, key=lambda paste: stable_hash(paste["image"], paste["box"])):
        groups[paste["class"], paste["kind"]].append(paste)
    chosen = [paste for turn in zip_longest(*groups.values()) for paste in turn if paste][:count]
    views = []
    for file in dict.fromkeys(paste["file"] for paste in chosen):
        pixels = read_file(folder / file)
        views += [(p, view_of(pixels, np.array(p["box"]))) for p in chosen if p["file"] == file]
    return sorted(views, key=lambda pair: (pair[0]["class"], pair[0]["kind"]))


def sample_sheet(patches: Pixels) -> Image.Image:
    """Patches at twice their size, eight to a row."""
    return grid([as_image(patch.repeat(2, axis=0).repeat(2, axis=1)) for patch in patches], 8)
