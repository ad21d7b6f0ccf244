"""The small squares that a generator learns from, and those that it makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smallobj.boxes import as_rect, region
from smallobj.data import images
from smallobj.data.images import Pixels
from smallobj.errors import SmallObjError
from smallobj.files import shown
from smallobj.structures import Sample

SIDE = 32
PATCHES = "patches.npy"


def square(pixels: Pixels, side: int = SIDE) -> Pixels:
    """An image stretched to an 8-bit BGR square."""
    return images.convert(images.resize(pixels, side, side))


def object_crops(sample: Sample, label: int, side: int = SIDE) -> list[Pixels]:
    """Each object of a class, stretched to a square that it fills from edge to edge."""
    pixels = images.read_pixels(sample)
    boxes = sample.objects.boxes[sample.objects.labels == label]
    return [square(pixels[region(as_rect(box))], side) for box in boxes]


@dataclass(frozen=True, eq=False)
class PatchBank:
    """A generator's `(n, side, side, 3)` BGR samples, which need no torch to use."""

    name: str
    patches: Pixels

    @classmethod
    def load(cls, folder: Path) -> "PatchBank":
        """Read the patches in a generator's folder."""
        try:
            return cls(folder.name, np.load(folder / PATCHES, allow_pickle=False)[..., ::-1])
        except (OSError, ValueError, EOFError) as error:
            message = f"{shown(folder / PATCHES)} is missing or damaged. Delete its folder."
            raise SmallObjError(message) from error


def save_patches(folder: Path, patches: Pixels | Sequence[Pixels]) -> None:
    """Store BGR patches as RGB, which is what other programs expect."""
    np.save(folder / PATCHES, np.asarray(patches)[..., ::-1], allow_pickle=False)
