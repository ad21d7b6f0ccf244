"""Pixels. Arrays are `(height, width, channels)` in OpenCV's order: grey, BGR or BGRA."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from smallobj.errors import SmallObjError
from smallobj.files import shown
from smallobj.structures import Sample

Pixels = NDArray[Any]
"""8-bit or 16-bit."""

PADDING = 114
"""The 8-bit grey of those parts of a picture that show no photo."""
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})
JPEG = (".jpg", ".jpeg")
# Halved colour resolution would smear a small object's colour past its box.
_JPEG_SETTINGS = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


class Header(NamedTuple):
    """An image's size as stored, and its EXIF orientation."""

    width: int
    height: int
    orientation: int

    def size(self, orientation: int) -> tuple[int, int]:
        """Width and height once an orientation has been applied."""
        return (self.height, self.width) if orientation >= 5 else (self.width, self.height)


def read_header(path: Path) -> Header:
    """Read the size and orientation without decoding the pixels."""
    try:
        with Image.open(path) as image:
            # Asking a PNG for EXIF that it lacks would decode it.
            tiff, tags = image.format == "TIFF", ExifTags.Base
            exif = image.getexif() if tiff or "exif" in image.info else Image.Exif()
            width, height = (exif[tags.ImageWidth], exif[tags.ImageLength]) if tiff else image.size
            orientation = exif.get(tags.Orientation, 1)
            return Header(width, height, orientation if orientation in range(1, 9) else 1)
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise SmallObjError(f"{shown(path)}: over the limit of {limit:,} pixels.") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise SmallObjError(f"{shown(path)}: not a readable image.") from error


def orient(pixels: Pixels, orientation: int) -> Pixels:
    """Apply an EXIF orientation."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def read_file(path: Path, orientation: int = 1) -> Pixels:
    """Decode an image with its own depth and channels."""
    data = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None
    if pixels is None:
        raise SmallObjError(f"{shown(path)}: the image is damaged or cut short.")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise SmallObjError(f"{shown(path)}: {pixels.dtype} pixels; only 8 and 16 bits are read.")
    if data[:2].tobytes() in (b"II", b"MM"):
        # OpenCV turns a TIFF upright whatever it is asked, so turn it back.
        applied = read_header(path).orientation
        pixels = orient(pixels, {6: 8, 8: 6}.get(applied, applied))
    return orient(np.atleast_3d(pixels), orientation)


def read_pixels(sample: Sample) -> Pixels:
    """A sample's image, in the frame of its labels."""
    pixels = read_file(sample.photo, sample.orientation)
    if pixels.shape[:2] != (sample.height, sample.width):
        raise SmallObjError(f"{shown(sample.photo)}: its pixels and its header differ in size.")
    return pixels


def convert(pixels: Pixels, channels: int = 3, dtype: type | np.dtype[Any] = np.uint8) -> Pixels:
    """Bring pixels to a depth and a number of channels. The default is 8-bit BGR."""
    if pixels.dtype != dtype:
        wide = pixels.astype(np.uint32)
        pixels = (wide * 257 if pixels.dtype == np.uint8 else (wide + 128) // 257).astype(dtype)
    if pixels.shape[2] != channels:
        names = {1: "GRAY", 3: "BGR", 4: "BGRA"}
        code = getattr(cv2, f"COLOR_{names[pixels.shape[2]]}2{names[channels]}")
        pixels = np.atleast_3d(cv2.cvtColor(pixels, code))
    return pixels


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Resize without aliasing."""
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinks = width <= pixels.shape[1] and height <= pixels.shape[0]
    if not shrinks and (width < pixels.shape[1] or height < pixels.shape[0]):
        pixels = resize(pixels, min(width, pixels.shape[1]), min(height, pixels.shape[0]))
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=method))


def suffix_for(pixels: Pixels, wanted: str) -> str:
    """The wanted suffix if its format can hold these pixels, else `.png`."""
    plain = pixels.dtype == np.uint8 and pixels.shape[2] != 4
    return wanted if plain or wanted.lower() in (".png", ".tif", ".tiff") else ".png"


def write_image(path: Path, pixels: Pixels, lossless: bool = False) -> None:
    """Encode by the path's suffix, without EXIF.

    A `lossless` JPEG holds PNG data: VOC trainers look for `.jpg`, and decode by content.
    """
    suffix = ".png" if lossless and path.suffix.lower() in JPEG else path.suffix.lower()
    encoded, data = cv2.imencode(suffix, pixels, _JPEG_SETTINGS if suffix in JPEG else ())
    if not encoded:
        raise SmallObjError(f"{shown(path)}: the image cannot be saved in this format.")
    path.write_bytes(data.data)
