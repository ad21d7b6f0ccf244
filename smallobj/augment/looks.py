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
_LEAST_FACTOR = 0.8
"""No factor is above 1, since a tone that is clipped to white can take its object along."""
_COMPRESSED_BELOW = 0.7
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
        """A random look. What is hardly shrunk still has its own blur and compression."""
        blur = rng.random() * MOST_BLUR * min(2 * (1 - scale), 1)
        brightness, contrast, saturation = rng.uniform(_LEAST_FACTOR, 1, 3).tolist()
        compressed = (
            scale < _COMPRESSED_BELOW and photo.image_file and photo.photo.suffix.lower() in JPEG
        )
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
        # Dimming goes towards the darkest tone, since 16-bit photos may lie far above zero.
        mean, darkest = np.mean(cv2.mean(pixels)[:colours]), float(pixels.min())
        offset = self.brightness * (1 - self.contrast) * mean + (1 - self.brightness) * darkest
        matrix[:colours, -1] = offset
        pixels = cv2.transform(pixels, matrix)
        if self.quality and pixels.dtype == np.uint8 and channels < 4:
            data = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, self.quality))[1]
            pixels = np.asarray(cv2.imdecode(data, cv2.IMREAD_UNCHANGED))
        return np.atleast_3d(pixels)
