"""Make a shrunk scene look distant: shrinking alone leaves it sharper than any real one."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from smallobj.data.images import JPEG, Pixels
from smallobj.structures import Sample

MOST_BLUR = 0.9
"""The standard deviation in pixels, for a scene that is shrunk by half or more."""
_NO_BLUR = 0.3
_LOG_FACTORS = (-0.2, -0.25, -0.3), (0.1, 0.1, 0.15)
_QUALITIES = (60, 95)


@dataclass(frozen=True)
class Look:
    """A blur, and factors on the tones. Hue stays, since it can tell classes apart."""

    blur: float
    brightness: float
    contrast: float
    saturation: float
    quality: int | None
    """Of the JPEG compression, which shrinking has averaged away."""

    @classmethod
    def drawn(cls, photo: Sample, scale: float, rng: np.random.Generator) -> Self:
        """A random look. What is hardly shrunk has its own blur already."""
        blur = rng.random() * MOST_BLUR * min(2 * (1 - scale), 1)
        brightness, contrast, saturation = np.exp(rng.uniform(*_LOG_FACTORS)).tolist()
        compressed = photo.image_file is not None and photo.photo.suffix.lower() in JPEG
        quality = int(rng.integers(*_QUALITIES))
        return cls(blur, brightness, contrast, saturation, quality if compressed else None)

    def on(self, pixels: Pixels) -> Pixels:
        """Changed pixels of any depth. An alpha channel is only blurred."""
        if self.blur > _NO_BLUR:
            pixels = cv2.GaussianBlur(pixels, (5, 5), self.blur)
        channels = np.atleast_3d(pixels).shape[2]
        colours, matrix = min(channels, 3), np.eye(channels, channels + 1)
        mix = self.saturation * np.eye(colours) + (1 - self.saturation) / colours
        matrix[:colours, :colours] = self.brightness * self.contrast * mix
        mean = np.mean(cv2.mean(pixels)[:colours])
        matrix[:colours, -1] = self.brightness * (1 - self.contrast) * mean
        pixels = cv2.transform(pixels, matrix)
        if self.quality and pixels.dtype == np.uint8 and channels < 4:
            data = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, self.quality))[1]
            pixels = np.asarray(cv2.imdecode(data, cv2.IMREAD_UNCHANGED))
        return np.atleast_3d(pixels)
