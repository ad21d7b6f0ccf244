"""One YOLO label file: a row for each object, in fractions of the upright image."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smallobj.data import limits, outlines
from smallobj.data.images import Header
from smallobj.data.layout import Annotation
from smallobj.files import read_text
from smallobj.structures import PLAIN, Detail, Labels

_MOST = 1.5
"""A box may reach past the edge, but a larger number is no fraction."""
_SHAPES = "`class x_centre y_centre width height`, or a class and a polygon"


def _snapped(value: float, length: int) -> float:
    """A fraction in pixels. Six decimals cannot say a whole pixel exactly."""
    pixels = value * length
    return (
        whole
        if abs(pixels - (whole := round(pixels))) <= 0.002 + length * 1e-6
        else round(pixels, 4)
    )


def _numbers(words: Sequence[str]) -> list[float]:
    try:
        numbers = list(map(float, words))
    except ValueError:
        if len(words) in (9, 10) and all(
            w.lstrip("-").replace(".", "").isdecimal() for w in words[:8]
        ):
            raise ValueError("has an oriented box as in DOTA, which smallobj cannot read") from None
        numbers = [math.nan]
    if not math.isfinite(sum(numbers)):
        raise ValueError(f"is not {_SHAPES}")
    return numbers


@dataclass(frozen=True)
class Rows:
    """How a dataset's label files are read."""

    names: Sequence[str] | None
    keypoints: tuple[int, int] | None
    sizes: Mapping[Path, tuple[int, int]]
    """By label file, for those that have no photo."""

    def _name(self, number: float) -> str:
        count = limits.CLASSES if self.names is None else len(self.names)
        if not (number.is_integer() and 0 <= number < count):
            raise ValueError(f"has the class {number:g}, but the classes are 0 to {count - 1:,}")
        return str(int(number)) if self.names is None else self.names[int(number)]

    def _add(self, words: Sequence[str], size: tuple[int, int], into: Annotation) -> None:
        (number, *values), detail = _numbers(words), PLAIN
        if self.keypoints:
            if len(values) != 4 + math.prod(self.keypoints):
                raise ValueError(f"does not have a box and {self.keypoints[0]} keypoints")
            points = np.reshape(values[4:], self.keypoints) * (*size, 1)[: self.keypoints[1]]
            values, detail = values[:4], Detail(keypoints=points)
        if len(values) < 4 or len(values) % 2:
            scored = " A sixth number, such as a score, is not read." * (len(values) == 5)
            raise ValueError(f"is not {_SHAPES}.{scored}".removesuffix("."))
        if max(map(abs, values)) > _MOST:
            raise ValueError("seems to be in pixels; YOLO needs fractions of the image")
        if len(values) == 4:
            x, y, across, down = values
            corners = [x - across / 2, y - down / 2, x + across / 2, y + down / 2]
        else:
            xs, ys = values[::2], values[1::2]
            corners = [min(xs), min(ys), max(xs), max(ys)]
            detail = Detail((np.reshape(values, (-1, 2)) * size,))
        into.add(self._name(number), map(_snapped, corners, size * 2), detail=detail)

    def read(self, path: Path, header: Header | None) -> Annotation:
        """An image without a label file shows nothing."""
        size = header.size(header.orientation) if header else self.sizes[path]
        annotation = Annotation(size)
        lines = read_text(path, limits.LABEL_BYTES).splitlines() if path.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                if words := line.split():
                    self._add(words, size, annotation)
            except ValueError as error:
                raise ValueError(f"line {number:,}, {line.strip()[:60]!r}, {error}") from error
        return annotation


def _text(values: Iterable[float]) -> str:
    return " ".join([f"{value:.8f}".rstrip("0").rstrip(".") for value in values])


def lines_of(labels: Labels, size: tuple[int, int], polygons: bool) -> list[bytes]:
    """A line for each object. Trainers cannot read a file that mixes boxes and polygons."""
    lines, (width, height) = [], size
    columns = labels.objects.boxes.tolist(), labels.objects.labels.tolist(), labels.details
    for (x0, y0, x1, y1), label, detail in zip(*columns, strict=True):
        if polygons:
            rings = detail.outline or outlines.rectangle(np.array((x0, y0, x1, y1)))
            shares = (outlines.one_ring(rings) / size).clip(0, 1).ravel().tolist()
        else:
            middle = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height
            shares = [*middle, (x1 - x0) / width, (y1 - y0) / height]
        if (points := detail.keypoints) is not None:
            shares += (points / (*size, 1)[: points.shape[1]]).ravel().tolist()
        lines.append(f"{label} {_text(shares)}\n".encode())
    return lines
