"""The small squares that a generator learns from, and those that it makes."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smallobj.boxes import as_rect, region
from smallobj.data import images
from smallobj.data.images import Pixels
from smallobj.data.voc_layout import walk
from smallobj.errors import SmallObjError, existing_folder
from smallobj.files import shown
from smallobj.structures import Sample

SIDE = 32
PATCHES = "patches.npy"


def _square(pixels: Pixels) -> Pixels:
    return images.convert(images.resize(pixels, SIDE, SIDE))


def object_crops(sample: Sample, label: int) -> list[Pixels]:
    """Each object of a class, stretched to a square that it fills from edge to edge."""
    pixels = images.read_pixels(sample)
    boxes = sample.objects.boxes[sample.objects.labels == label]
    return [_square(pixels[region(as_rect(box))]) for box in boxes]


def auxiliary_files(folder: Path, class_name: str, photos: Container[Path]) -> list[Path]:
    """The images in a folder and below it. `photos` are the dataset's, which are whole scenes."""
    root = existing_folder(folder).resolve()
    found = [parent / name for parent, names in walk(root) for name in names]
    if any(file.suffix.lower() == ".xml" or file in photos for file in found):
        raise SmallObjError(
            f"{shown(folder)} holds labelled scenes. --auxiliary takes folders of images that "
            "each show one object."
        )
    files = [file for file in found if file.suffix.lower() in images.SUFFIXES]
    if not files:
        raise SmallObjError(f"{shown(folder)} holds no images.")
    homes = {file.parent.name.casefold(): file.parent for file in files}
    if len(homes) > 1 and (own := homes.get(class_name.casefold())) and own != root:
        raise SmallObjError(f"{shown(folder)} holds several classes. Did you mean {shown(own)}?")
    return files


def auxiliary_crop(file: Path) -> Pixels:
    """A whole image, upright and stretched to a square."""
    return _square(images.read_file(file, images.read_header(file).orientation))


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
