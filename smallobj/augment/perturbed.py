"""New images that differ from their host only by a small step inside some boxes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from smallobj.boxes import Floats, Rect, region
from smallobj.data.images import Pixels
from smallobj.structures import Sample

_RIM = 2
_SHARE_OF_CONTRAST = 1 / 4


@dataclass(frozen=True)
class Perturbed:
    """A new image with its host's labels. It is named as the host, plus `tag`."""

    host: Sample
    tag: str
    pixels: Pixels
    steps: Mapping[int, int]
    """For each changed object of the host, the step in the photo's own tones."""
    run: str

    @property
    def namesake(self) -> Sample:
        return self.host


def inner_pixels(box: Floats) -> Rect | None:
    """The pixels that lie wholly in a box, if any do."""
    x0, y0, x1, y1 = (int(value) for value in (*np.ceil(box[:2]), *np.floor(box[2:])))
    return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None


def stepped(photo: Pixels, rect: Rect, slopes: Pixels, epsilon: int) -> tuple[Pixels, int]:
    """A rectangle's pixels after a step up these BGR slopes, and the step.

    A faint object gets a shorter step, which leaves it visible. Grey stays grey, and alpha stays.
    """
    colours, top = min(photo.shape[2], 3), np.iinfo(photo.dtype).max
    around = max(rect[0] - _RIM, 0), max(rect[1] - _RIM, 0), rect[2] + _RIM, rect[3] + _RIM
    near = photo[region(around)][..., :colours]
    contrast, grey = np.ptp(near, axis=(0, 1)).max(), (near == near[..., :1]).all()
    step = min(epsilon * (top // 255), int(contrast * _SHARE_OF_CONTRAST))
    signs = np.sign(slopes.sum(axis=2, keepdims=True) if grey else slopes)
    pixels = photo[region(rect)].copy()
    pixels[..., :colours] = (pixels[..., :colours] + step * signs).clip(0, top)
    return pixels, step * bool(signs.any())
