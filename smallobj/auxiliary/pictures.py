"""Where one object's pixels are. They stay there until they are asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from smallobj.boxes import Rect, region
from smallobj.data import images
from smallobj.data.crops import square
from smallobj.data.images import Pixels
from smallobj.errors import SmallObjError
from smallobj.files import shown


@dataclass(frozen=True, slots=True, eq=False)
class Picture:
    """A whole image that shows one object, or an object's box in a photo."""

    file: Path
    box: Rect | None = None
    orientation: int | None = None
    """The EXIF orientation of the box's frame. `None` is the file's own."""
    banner: int = 0
    """The rows at the bottom that are no part of the photo."""
    packed: Pixels | None = None
    """The pixels, where the file holds many images."""

    def whole(self) -> Pixels:
        """The image that the object is in."""
        if self.packed is not None:
            return self.packed
        orientation = self.orientation or images.read_header(self.file).orientation
        pixels = images.read_file(self.file, orientation)
        return pixels[: -self.banner or None]

    def cut(self, whole: Pixels, side: int) -> tuple[Pixels, float]:
        """The object, stretched to an 8-bit BGR square, and its width over its height before."""
        pixels = whole[region(self.box)] if self.box else whole
        if not pixels.size:
            raise SmallObjError(f"{shown(self.file)}: its box lies outside the photo.")
        return square(pixels, side).copy(), pixels.shape[1] / pixels.shape[0]


Classes = Mapping[str, Sequence[Picture]]
"""A source's training pictures, under its own names for their classes."""
