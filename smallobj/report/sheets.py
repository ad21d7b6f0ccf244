"""Contact sheets: pastes in their surroundings, and grids of generated samples."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from smallobj.data.images import Pixels, convert, read_file
from smallobj.seeds import stable_hash

_VIEW = 48
_ZOOM = 3
_CAPTION = 20
_MARGIN = 4
_PAPER = (24, 24, 27)
_COLOURS = {"real": (80, 230, 120), "shrunk": (255, 205, 60), "generated": (255, 110, 220)}


def _picture(pixels: Pixels) -> Image.Image:
    return Image.fromarray(np.ascontiguousarray(convert(pixels)[..., ::-1]))


def _grid(tiles: Sequence[Image.Image], columns: int) -> Image.Image:
    columns = min(columns, len(tiles))
    width, height = (side + _MARGIN for side in tiles[0].size)
    rows = -(-len(tiles) // columns)
    sheet = Image.new("RGB", (columns * width + _MARGIN, rows * height + _MARGIN), _PAPER)
    for number, tile in enumerate(tiles):
        row, column = divmod(number, columns)
        sheet.paste(tile, (column * width + _MARGIN, row * height + _MARGIN))
    return sheet


def _paste_tile(pixels: Pixels, paste: Mapping[str, Any]) -> Image.Image:
    x0, y0, x1, y1 = paste["box"]
    left, top = (
        max(min((low + high - _VIEW) // 2, length - _VIEW), 0)
        for low, high, length in ((x0, x1, pixels.shape[1]), (y0, y1, pixels.shape[0]))
    )
    view = _picture(pixels[top : top + _VIEW, left : left + _VIEW])
    tile = Image.new("RGB", (_VIEW * _ZOOM, _VIEW * _ZOOM + _CAPTION), _PAPER)
    tile.paste(view.resize((view.width * _ZOOM, view.height * _ZOOM), Image.Resampling.NEAREST))
    draw, colour = ImageDraw.Draw(tile), _COLOURS[paste["kind"]]
    # The outline lies just outside the box, so that it hides none of the object.
    corner = ((x0 - left) * _ZOOM - 1, (y0 - top) * _ZOOM - 1)
    draw.rectangle((*corner, (x1 - left) * _ZOOM, (y1 - top) * _ZOOM), outline=colour)
    caption = f"{' '.join(paste['class'].split())[:13]}, {paste['kind']}"
    draw.text((2, _VIEW * _ZOOM + 3), caption, colour, ImageFont.load_default(12))
    return tile


def paste_sheet(
    folder: Path, pastes: Sequence[Mapping[str, Any]], columns: int = 8, rows: int = 6
) -> Image.Image:
    """Pastes of every class and kind in turn, read back from the copy as they were saved."""
    groups = defaultdict(list)
    for paste in sorted(pastes, key=lambda paste: stable_hash(paste["image"], paste["box"])):
        groups[paste["class"], paste["kind"]].append(paste)
    chosen = [paste for turn in zip_longest(*groups.values()) for paste in turn if paste]
    chosen = chosen[: columns * rows]
    tiles = []
    for file in dict.fromkeys(paste["file"] for paste in chosen):
        pixels = read_file(folder / file)
        tiles += [
            (p["class"], p["kind"], _paste_tile(pixels, p)) for p in chosen if p["file"] == file
        ]
    return _grid([tile for *_, tile in sorted(tiles, key=lambda tile: tile[:2])], columns)


def sample_sheet(patches: Pixels) -> Image.Image:
    """Patches at twice their size, eight to a row."""
    return _grid([_picture(patch.repeat(2, axis=0).repeat(2, axis=1)) for patch in patches], 8)
