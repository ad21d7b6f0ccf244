"""The small squares that a generator learns from, and those that it makes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smallobj.boxes import Floats
from smallobj.data import images
from smallobj.data.images import Pixels
from smallobj.errors import SmallObjError
from smallobj.files import shown

PATCHES = "patches.npy"
ASPECTS = "aspects.npy"


def square(pixels: Pixels, side: int) -> Pixels:
    """An image stretched to an 8-bit BGR square."""
    return images.convert(images.resize(pixels, side, side))


@dataclass(frozen=True, eq=False)
class PatchBank:
    """A generator's `(n, side, side, 3)` BGR samples, which need no torch to use."""

    name: str
    patches: Pixels
    aspects: Floats
    """The width over the height that each patch is to be stretched to."""

    @classmethod
    def load(cls, folder: Path) -> "PatchBank":
        """Read the patches in a generator's folder."""

        def read(path: Path) -> Pixels:
            try:
                return np.asarray(np.load(path, allow_pickle=False))
            except (OSError, ValueError, EOFError) as error:
                message = f"{shown(path)} is missing or damaged. Delete its folder."
                raise SmallObjError(message) from error

        return cls(folder.name, read(folder / PATCHES)[..., ::-1], read(folder / ASPECTS))


def save_patches(folder: Path, patches: Pixels, aspects: Floats) -> None:
    """Store BGR patches as RGB, which is what other programs expect."""
    np.save(folder / PATCHES, patches[..., ::-1], allow_pickle=False)
    np.save(folder / ASPECTS, aspects, allow_pickle=False)
