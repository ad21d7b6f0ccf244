"""Make a shrunk scene look distant: shrinking alone leaves it sharper than any real one."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from smallobj.data.images import Pixels

MOST_BLUR = 0.9
"""The standard deviation in pixels, for a scene that is shrunk by half or more."""
_NO_BLUR = 0.3


@dataclass(frozen=True)
class Look:
    """A blur, and factors on the tones. Hue stays, since it can tell classes apart."""

    blur: float
    brightness: float
    contrast: float
    saturation: float

    @classmethod
    def drawn(cls, scale: float, rng: np.random.Generator) -> Self:
        """A random look. What is hardly shrunk has its own blur already."""
        blur = rng.random() * MOST_BLUR * min(2 * (1 - scale), 1)
        return cls(blur, *np.exp(rng.uniform((-0.2, -0.25, -0.3), (0.1, 0.1, 0.15))).tolist())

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
        return np.atleast_3d(cv2.transform(pixels, matrix))
