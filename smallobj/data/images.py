"""Pixels. Arrays are `(height, width, channels)` in OpenCV's order: grey, BGR or BGRA."""

import os
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import (
    BmpImagePlugin,
    ExifTags,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from smallobj.data import limits
from smallobj.errors import SmallObjError
from smallobj.files import check_bytes, shown
from smallobj.structures import Sample

Pixels = NDArray[Any]
"""8-bit or 16-bit."""

PADDING = 114
"""The 8-bit grey of those parts of a picture that show no photo."""
PHOTOS_WORTH_A_PROCESS = 32
"""Decoding or encoding so many is worth a process."""
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})
JPEG = (".jpg", ".jpeg")
_READERS = {
    plugin.__name__
    for plugin in (
        BmpImagePlugin,
        JpegImagePlugin,
        PngImagePlugin,
        TiffImagePlugin,
        WebPImagePlugin,
    )
}
_ENDS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND"}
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
    channels: int

    def size(self, orientation: int) -> tuple[int, int]:
        """Width and height once an orientation has been applied."""
        return (self.height, self.width) if orientation >= 5 else (self.width, self.height)


def open_image(file: BinaryIO) -> Image.Image:
    """As `Image.open`, whose limit on pixels is too low for aerial photos."""
    start = file.read(16)
    for reader, accepts in Image.OPEN.values():
        if reader.__module__ in _READERS and accepts and accepts(start) is True:
            file.seek(0)
            return reader(file, "")
    raise ValueError("no image")


def _ends_well(file: BinaryIO, size: int, form: str | None) -> bool:
    """Whether a file has the last bytes of its format, where that has any."""
    file.seek(max(size - 12, 0))
    return _ENDS.get(form or "", b"") in file.read()


def read_header(path: Path, whole: bool = False) -> Header:
    """Read the size and orientation without decoding the pixels.

    `whole` also refuses a JPEG or PNG that is cut short.
    """
    try:
        with path.open("rb") as file:
            check_bytes(path, size := os.fstat(file.fileno()).st_size, limits.FILE_BYTES)
            image = open_image(file)
            # Asking a PNG for EXIF that it lacks would decode it.
            tiff, tags = image.format == "TIFF", ExifTags.Base
            exif = image.getexif() if tiff or "exif" in image.info else Image.Exif()
            width, height = (exif[tags.ImageWidth], exif[tags.ImageLength]) if tiff else image.size
            orientation = exif.get(tags.Orientation, 1)
            doubtful = whole and not _ends_well(file, size, image.format)
    except (OSError, ValueError, SyntaxError, LookupError, TypeError, struct.error) as error:
        raise SmallObjError(f"{shown(path)}: not a readable image.") from error
    if width * height > limits.PIXELS:
        raise SmallObjError(f"{shown(path)}: over the limit of {limits.PIXELS:,} pixels.")
    if doubtful:
        read_file(path)
    channels = {"1": 1, "L": 1, "I": 1, "I;16": 1, "RGBA": 4, "LA": 4}.get(image.mode, 3)
    return Header(width, height, orientation if orientation in range(1, 9) else 1, channels)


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


def encoded_bytes(sample: Sample) -> int:
    """About the size of a new image of a sample's size and type."""
    return int(sample.width * sample.height * (0.5 if sample.photo.suffix.lower() in JPEG else 1.5))


def write_image(path: Path, pixels: Pixels, lossless: bool = False) -> None:
    """Encode by the path's suffix, without EXIF. The file must be new, and so no link to a photo.

    A `lossless` JPEG holds PNG data: VOC trainers look for `.jpg`, and decode by content.
    """
    suffix = ".png" if lossless and path.suffix.lower() in JPEG else path.suffix.lower()
    encoded, data = cv2.imencode(suffix, pixels, _JPEG_SETTINGS if suffix in JPEG else ())
    if not encoded:
        raise SmallObjError(f"{shown(path)}: the image cannot be saved in this format.")
    with path.open("xb") as file:
        file.write(data.data)
