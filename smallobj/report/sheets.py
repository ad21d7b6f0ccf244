"""Objects in their surroundings, and grids of generated samples."""

import math
from bisect import insort
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from smallobj.boxes import Floats, longer_side
from smallobj.data.images import Pixels, convert, read_file
from smallobj.parallel import ordered_map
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


def _varied(pastes: Iterable[Paste], count: int) -> list[Paste]:
    """A random few, of every class and kind in turn. Bigger ones serve only if none is small."""
    groups: dict[tuple[str, str], list[tuple[int, int, Paste]]] = {}
    any_small = False
    for number, paste in enumerate(pastes):
        if (small := paste["size"] == "small") and not any_small:
            groups, any_small = {}, True
        if small == any_small:
            own = groups.setdefault((paste["class"], paste["kind"]), [])
            insort(own, (stable_hash(paste["image"], paste["box"]), number, paste))
            # No group can have more turns than this.
            del own[max(count - len(groups) + 1, 1) :]
    turns = zip_longest(*sorted(groups.values()))
    return [entry[2] for turn in turns for entry in turn if entry][:count]


def paste_views(
    folder: Path, pastes: Iterable[Paste], count: int, workers: int | None = None
) -> list[tuple[Paste, View]]:
    """Some of the objects, read back from the copy as they were saved."""
    chosen = _varied(pastes, count)

    def views(file: str) -> list[tuple[Paste, View]]:
        pixels = read_file(folder / file)
        return [(p, view_of(pixels, np.array(p["box"]))) for p in chosen if p["file"] == file]

    found = ordered_map(views, dict.fromkeys(paste["file"] for paste in chosen), workers)
    return sorted(chain.from_iterable(found), key=lambda pair: (pair[0]["class"], pair[0]["kind"]))


def sample_sheet(patches: Pixels) -> Image.Image:
    """Patches at twice their size, eight to a row."""
    return grid([as_image(patch.repeat(2, axis=0).repeat(2, axis=1)) for patch in patches], 8)
