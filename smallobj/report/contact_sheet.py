"""A copy's contact sheet: some new images whole, and some new objects magnified."""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from smallobj.boxes import Floats
from smallobj.data.images import read_file, resize
from smallobj.report.drawing import outlined
from smallobj.report.sheets import MARGIN, PAPER, TILE, Paste, View, grid, paste_views

_COLUMNS = 8
_SCENES = 3
_CAPTION = 20
_COLOURS = {"real": "#50e678", "shrunk": "#ffcd3c", "generated": "#ff6edc", "perturbed": "#64c8ff"}


def _scene(file: Path, boxes: Floats, colours: Sequence[str]) -> Image.Image:
    side = _COLUMNS * (TILE + MARGIN) // _SCENES - MARGIN
    pixels = read_file(file)
    zoom = side / max(pixels.shape[:2])
    pixels = resize(pixels, *(max(round(length * zoom), 1) for length in pixels.shape[1::-1]))
    tile = Image.new("RGB", (side, side), PAPER)
    tile.paste(outlined(pixels, boxes * zoom, colours))
    return tile


def labelled_sheet(images: Sequence[tuple[Path, Floats]]) -> Image.Image:
    """Saved images with their boxes."""
    return grid([_scene(f, own, [_COLOURS["real"]] * len(own)) for f, own in images], _SCENES)


def _close_up(paste: Paste, view: View) -> Image.Image:
    zoom = TILE / view.side
    size = max(round(view.image.width * zoom), 1), max(round(view.image.height * zoom), 1)
    tile = Image.new("RGB", (TILE, TILE + _CAPTION), PAPER)
    tile.paste(view.image.resize(size, Image.Resampling.NEAREST))
    draw, colour = ImageDraw.Draw(tile), _COLOURS[paste["kind"]]
    # The outline lies just outside the box, so that it hides none of the object.
    x0, y0, x1, y1 = (round(value * zoom) for value in view.box)
    draw.rectangle((x0 - 1, y0 - 1, x1, y1), outline=colour)
    caption = f"{' '.join(paste['class'].split())[:13]}, {paste['kind']}"
    draw.text((2, TILE + 3), caption, colour, ImageFont.load_default(12))
    return tile


def contact_sheet(
    folder: Path,
    pastes: Iterable[Paste],
    classes: Sequence[str],
    rows: int = 6,
    workers: int | None = None,
) -> Image.Image:
    """Read back from the copy as it was saved. Close-ups are of `classes`, in up to `rows`."""
    images = ([*own] for _, own in groupby(pastes, itemgetter("file")))
    firsts, wanted, scenes = [*islice(images, _SCENES)], {*classes}, []
    for own in firsts:
        colours = [_COLOURS[paste["kind"]] for paste in own]
        scenes.append(_scene(folder / own[0]["file"], np.array([p["box"] for p in own]), colours))
    chosen = (p for own in chain(firsts, images) for p in own if p["class"] in wanted)
    close_ups = [_close_up(*pair) for pair in paste_views(folder, chosen, _COLUMNS * rows, workers)]
    top, rest = grid(scenes, _SCENES), grid(close_ups, _COLUMNS)
    sheet = Image.new("RGB", (max(top.width, rest.width), top.height + rest.height), PAPER)
    sheet.paste(top)
    sheet.paste(rest, (0, top.height))
    return sheet
