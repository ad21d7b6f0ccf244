"""What a new image is made of, before any pixel is read."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from smallobj import boxes
from smallobj.augment.looks import Look
from smallobj.boxes import Bools, Floats, Ints, Rect, Size
from smallobj.data.crops import PatchBank
from smallobj.data.inventory import folded
from smallobj.structures import Dataset, Objects, Sample

GAP = 1
"""Free pixels between a paste and any other box."""
_QUICK_TRIES = 64
_MOST_CORNERS = 4_000_000


@dataclass(frozen=True, eq=False)
class Piece:
    """A window of a photo or of a generated patch. A mask, if there is one, fills the window."""

    source: Sample | PatchBank
    index: int | None
    """The object in the photo, or the patch in the bank. `None` is all that the window shows."""
    window: Rect
    mask: Bools | None = None


@dataclass(frozen=True, eq=False)
class Placement:
    """A piece scaled to a target rectangle, with the labels that it brings to the canvas."""

    piece: Piece
    target: Rect
    flip: bool
    objects: Objects
    origins: Ints | None = None
    """Each object's index in the photo, where the piece is not one object."""
    look: Look | None = None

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
    blank: bool = False
    """Whether it starts grey and empty, and takes only the host's size, folder and format."""
    beside: Sample | None = None
    """Where the host is from outside the dataset, the sample that lends its name and folder."""

    @property
    def namesake(self) -> Sample:
        return self.beside or self.host

    @property
    def added(self) -> Objects:
        """The objects that the host does not have."""
        return Objects.join(placement.objects for placement in self.placements)


def _stems(sample: Sample) -> set[str]:
    """Its id and its files are paired loosely, so their names may differ."""
    files = filter(None, (sample.label_file, sample.image_file))
    return {sample.id.rpartition("/")[2], *(file.stem for file in files)}


class Names:
    """Endings for the names of new images, which no image of the dataset has."""

    def __init__(self, dataset: Dataset, word: str) -> None:
        self._taken = {folded(stem) for own in dataset.samples.values() for stem in _stems(own)}
        self._taken |= {folded(file.stem) for own in dataset.lists for file in own.unlabelled}
        self._word, self._turns = word, Counter[Sample]()

    def tag_for(self, host: Sample) -> str:
        """The ending for a host's next new image."""
        self._turns[host] += 1
        tag = f"_{self._word}{self._turns[host]}"
        while any(folded(stem + tag) in self._taken for stem in _stems(host)):
            tag += "b"
        return tag


@dataclass
class Plan:
    """The new images of a copy, and the pastes that were wanted but could not be made.

    Each canvas is planned as it is taken, so `skipped` and `notes` are whole only after the last.
    """

    canvases: Iterable[Canvas] = ()
    expected: int = 0
    """About how many canvases there will be."""
    hosts: Sequence[Sample] = ()
    """The photos whose sizes they take, where that is not any of the training split."""
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    decision: list[str] = field(default_factory=list)
    """What a strategy chose by itself, and why."""
    aims: Sequence[int] = ()
    """The labels that should gain small objects, where nothing makes sure that they do."""


class FreeSpace:
    """The part of an image that no box takes, within any regions that are given as shares of it."""

    def __init__(
        self, width: int, height: int, taken: Floats, regions: Sequence[Sequence[float]] = ()
    ) -> None:
        self._taken = np.zeros((height, width), np.uint8)
        self._corners: dict[Size, Ints] = {}
        """Where a size was last seen to fit. Nothing as large fits anywhere else."""
        if regions:
            self._taken += 1
            for x0, y0, x1, y1 in (np.array(regions) * (width, height, width, height)).round(6):
                self._taken[math.ceil(y0) : int(y1), math.ceil(x0) : int(x1)] = 0
        for x0, y0, x1, y1 in boxes.covered_pixels(taken).tolist():
            self._claim((x0, y0, x1, y1))

    def _claim(self, rect: Rect) -> Rect:
        x0, y0, x1, y1 = rect
        self._taken[max(y0 - GAP, 0) : max(y1 + GAP, 0), max(x0 - GAP, 0) : max(x1 + GAP, 0)] = 1
        return rect

    def take(self, width: int, height: int, rng: np.random.Generator) -> Rect | None:
        """Claim a rectangle, uniformly among the free ones. `None` means that there is none."""
        bottom, right = self._taken.shape
        rows, columns = bottom - height + 1, right - width + 1
        smaller = (own for (w, h), own in self._corners.items() if w <= width and h <= height)
        known = min(smaller, key=len, default=None)
        if min(rows, columns) < 1 or (known is not None and not len(known)):
            return None
        for _ in range(_QUICK_TRIES):
            if known is None:
                y, x = divmod(int(rng.integers(rows * columns)), columns)
            else:
                y, x = divmod(int(known[rng.integers(len(known))]), right)
            window = self._taken[y : y + height, x : x + width]
            if y < rows and x < columns and not np.count_nonzero(window):
                return self._claim((x, y, x + width, y + height))
        barred = cv2.dilate(self._taken, np.ones((height, width), np.uint8), anchor=(0, 0))
        barred[rows:] = barred[:, columns:] = 1
        if sum(map(len, self._corners.values())) > _MOST_CORNERS:
            self._corners.clear()
        corners = self._corners[width, height] = np.flatnonzero(barred == 0)
        if not len(corners):
            return None
        y, x = divmod(int(rng.choice(corners)), right)
        return self._claim((x, y, x + width, y + height))
