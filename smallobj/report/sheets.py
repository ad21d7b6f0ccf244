"""Objects in their surroundings, contact sheets of pastes, and grids of generated samples."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from smallobj.boxes import Floats, longer_side
from smallobj.data.images import Pixels, convert, read_file
from smallobj.seeds import stable_hash

Paste = Mapping[str, Any]
"""A line of a copy's manifest."""

_VIEW = 48
_TILE = 144
_CAPTION = 20
_MARGIN = 4
_PAPER = (24, 24, 27)
_COLOURS = {"real": (80, 230, 120), "shrunk": (255, 205, 60), "generated": (255, 110, 220)}


def as_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(np.ascontiguousarray(convert(pixels)[..., ::-1]))


def grid(tiles: Sequence[Image.Image], columns: int) -> Image.Image:
    columns = min(columns, len(tiles))
    width, height = (side + _MARGIN for side in tiles[0].size)
    rows = -(-len(tiles) // columns)
    sheet = Image.new("RGB", (columns * width + _MARGIN, rows * height + _MARGIN), _PAPER)
    for number, tile in enumerate(tiles):
        row, column = divmod(number, columns)
        sheet.paste(tile, (column * width + _MARGIN, row * height + _MARGIN))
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
    factor = -(-side // _TILE)
    image = as_image(pixels[top : top + side, left : left + side]).reduce(factor)
    inside = (box - (left, top, left, top)) / factor
    return View(image, -(-side // factor), tuple(inside.round(2).tolist()))


def paste_views(folder: Path, pastes: Sequence[Paste], count: int) -> list[tuple[Paste, View]]:
    """Pastes of every class and kind in turn, read back from the copy as they were saved."""
    groups = defaultdict(list)
    for paste in sorted(pastes, key=lambda paste: stable_hash(paste["image"], paste["box"])):
        groups[paste["class"], paste["kind"]].append(paste)
    chosen = [paste for turn in zip_longest(*groups.values()) for paste in turn if paste][:count]
    views = []
    for file in dict.fromkeys(paste["file"] for paste in chosen):
        pixels = read_file(folder / file)
        views += [(p, view_of(pixels, np.array(p["box"]))) for p in chosen if p["file"] == file]
    return sorted(views, key=lambda pair: (pair[0]["class"], pair[0]["kind"]))


def _paste_tile(paste: Paste, view: View) -> Image.Image:
    zoom = _TILE / view.side
    size = round(view.image.width * zoom), round(view.image.height * zoom)
    tile = Image.new("RGB", (_TILE, _TILE + _CAPTION), _PAPER)
    tile.paste(view.image.resize(size, Image.Resampling.NEAREST))
    draw, colour = ImageDraw.Draw(tile), _COLOURS[paste["kind"]]
    # The outline lies just outside the box, so that it hides none of the object.
    x0, y0, x1, y1 = (round(value * zoom) for value in view.box)
    draw.rectangle((x0 - 1, y0 - 1, x1, y1), outline=colour)
    caption = f"{' '.join(paste['class'].split())[:13]}, {paste['kind']}"
    draw.text((2, _TILE + 3), caption, colour, ImageFont.load_default(12))
    return tile


def paste_sheet(folder: Path, pastes: Sequence[Paste], rows: int = 6) -> Image.Image:
    """Magnified pastes, eight to a row."""
    return grid([_paste_tile(*pair) for pair in paste_views(folder, pastes, 8 * rows)], 8)


def sample_sheet(patches: Pixels) -> Image.Image:
    """Patches at twice their size, eight to a row."""
    return grid([as_image(patch.repeat(2, axis=0).repeat(2, axis=1)) for patch in patches], 8)
