"""Boxes drawn on a picture."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from smallobj.boxes import Floats, Ints, area, covered_pixels, intersection
from smallobj.data.images import Pixels
from smallobj.report.sheets import as_image

_COLOURS = ("#22ffee", "#ff5ce1", "#b6ff3c", "#ffb020", "#6fa8ff", "#ff6b5e", "#fff75e", "#c79bff")
IGNORED = "#9ca3af"


def colour_of(label: int) -> str:
    return _COLOURS[label % len(_COLOURS)]


@lru_cache(maxsize=4096)
def _tag(caption: str, colour: str, size: int) -> Image.Image:
    font, text = ImageFont.load_default(size), " ".join(caption.split())
    tag = Image.new("RGB", (round(font.getlength(text)) + 2, size + 3), colour)
    ImageDraw.Draw(tag).text((1, 0), text, "black", font)
    return tag


def _caption(image: Image.Image, rects: Ints, tags: Iterable[Image.Image]) -> None:
    """Put each tag above, below or in its box, wherever it hides no other tag and no small box."""
    placed, areas = rects[:0], area(rects)
    for (x0, y0, _, y1), tag in zip(rects.tolist(), tags, strict=False):
        x = max(min(x0, image.width - tag.width), 0)
        taken = np.concatenate([rects[areas < 8 * tag.width * tag.height], placed])
        for y in (y0 - tag.height, y1, max(y0, 0)):
            spot = np.array([[x, y, x + tag.width, y + tag.height]])
            if 0 <= y <= image.height - tag.height and not intersection(taken, spot).any():
                image.paste(tag, (x, y))
                placed = np.concatenate([placed, spot])
                break


def outlined(
    pixels: Pixels, boxes: Floats, colours: Sequence[str], captions: Sequence[str] = ()
) -> Image.Image:
    """A picture with an outline just outside each box, and the captions that there is room for."""
    image = as_image(pixels)
    draw, line = ImageDraw.Draw(image), 1 + max(image.size) // 1500
    rects = covered_pixels(boxes) + np.array([-line, -line, line, line])
    for (x0, y0, x1, y1), colour in zip(rects.tolist(), colours, strict=True):
        draw.rectangle((x0, y0, x1 - 1, y1 - 1), outline=colour, width=line)
    _caption(image, rects, map(partial(_tag, size=8 + 3 * line), captions, colours))
    return image
