"""What a new image is made of, before any pixel is read."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from smallobj import boxes
from smallobj.boxes import Bools, Ints, Rect
from smallobj.data.crops import PatchBank
from smallobj.structures import Objects, Sample

GAP = 1
"""Free pixels between a paste and any other box."""
_QUICK_TRIES = 16


@dataclass(frozen=True, eq=False)
class Piece:
    """A window of a photo or of a generated patch. A mask, if there is one, fills the window."""

    source: Sample | PatchBank
    index: int
    """The object in the photo, or the patch in the bank."""
    window: Rect
    mask: Bools | None = None


@dataclass(frozen=True, eq=False)
class Placement:
    """A piece scaled to a target rectangle, with the labels that it brings to the canvas."""

    piece: Piece
    target: Rect
    flip: bool
    objects: Objects

    @property
    def kind(self) -> str:
        """`real`, `shrunk` or `generated`."""
        if isinstance(self.piece.source, PatchBank):
            return "generated"
        return "real" if boxes.extent(self.target) == boxes.extent(self.piece.window) else "shrunk"


@dataclass(frozen=True, eq=False)
class Canvas:
    """A new image: its host with placements on top. It is named as the host, plus `tag`."""

    host: Sample
    tag: str
    placements: tuple[Placement, ...]

    @property
    def id(self) -> str:
        return self.host.id + self.tag

    @property
    def added(self) -> Objects:
        """The objects that the host does not have."""
        return Objects.join(placement.objects for placement in self.placements)


@dataclass
class Plan:
    """The new images of a copy, and the pastes that were wanted but could not be made."""

    canvases: list[Canvas] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


class FreeSpace:
    """The part of an image that no box takes."""

    def __init__(self, host: Sample) -> None:
        self._size = np.array((host.width, host.height))
        self._taken: Ints = boxes.covered_pixels(host.objects.boxes)

    def take(self, width: int, height: int, rng: np.random.Generator) -> Rect | None:
        """Claim a rectangle, uniformly among the free ones. `None` means that there is none."""
        choices = self._size - (width, height) + 1
        if choices.min() < 1:
            return None
        # The top-left corners that each taken box rules out.
        barred = self._taken + np.array((1 - width - GAP, 1 - height - GAP, GAP, GAP))
        tries = rng.integers(choices, size=(_QUICK_TRIES, 1, 2))
        hits = ((tries >= barred[:, :2]) & (tries < barred[:, 2:])).all(axis=2).any(axis=1)
        if not hits.all():
            x, y = tries[hits.argmin(), 0].tolist()
        else:
            free = np.ones(choices[::-1], dtype=bool)
            for x0, y0, x1, y1 in np.maximum(barred, 0).tolist():
                free[y0:y1, x0:x1] = False
            corners = np.flatnonzero(free)
            if not len(corners):
                return None
            y, x = divmod(int(rng.choice(corners)), free.shape[1])
        rect = (x, y, x + width, y + height)
        self._taken = np.vstack([self._taken, rect])
        return rect
