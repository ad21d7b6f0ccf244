"""Charts as lists of SVG shapes. A plotting library takes longer to import than scoring does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, cycle

import numpy as np

from smallobj.boxes import Floats

GREY = "#6b7280"
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933")
"""Colours that people with colour blindness can tell apart."""
_TOP, _BOTTOM, _RIGHT, _ROW = 14, 40, 14, 28


def colours(names: Sequence[str]) -> dict[str, str]:
    """A colour per series. The first of several is what the others are set against, and grey."""
    return dict(zip(names, chain([GREY] * (len(names) > 1), cycle(PALETTE)), strict=False))


@dataclass
class Chart:
    """Shapes in pixels, each a tag, its attributes and its text or tooltip."""

    title: str
    width: int
    height: int
    left: int = 46
    shapes: list[tuple[str, dict[str, object], str]] = field(default_factory=list)

    def x(self, share: float) -> float:
        return round(self.left + share * (self.width - self.left - _RIGHT), 1)

    def y(self, share: float) -> float:
        return round(self.height - _BOTTOM - share * (self.height - _TOP - _BOTTOM), 1)

    def add(self, tag: str, words: str = "", **attributes: object) -> None:
        named = {name.strip("_").replace("_", "-"): value for name, value in attributes.items()}
        self.shapes.append((tag, named, words))

    def rule(self, x: float, kind: str = "grid") -> None:
        self.add("path", d=f"M{self.x(x)} {self.y(0)}V{self.y(1)}", class_=kind)

    def x_axis(self, ticks: Mapping[float, str], title: str) -> None:
        for share, label in ticks.items():
            self.add("text", label, x=self.x(share), y=self.y(0) + 15)
        self.add("text", title, x=self.x(0.5), y=self.height - 6)

    def y_axis(self, ticks: Mapping[float, str]) -> None:
        for share, label in ticks.items():
            self.add("path", d=f"M{self.x(0)} {self.y(share)}H{self.x(1)}", class_="grid")
            self.add("text", label, x=self.left - 6, y=self.y(share) + 4, class_="end")

    def line(self, xs: Floats, ys: Floats, colour: str, kind: str = "line") -> None:
        (left, right), (low, high) = map(self.x, (0, 1)), map(self.y, (0, 1))
        corners = np.stack([left + xs * (right - left), low + ys * (high - low)], axis=1).round(1)
        self.add("polyline", points=str(corners.ravel().tolist())[1:-1], stroke=colour, class_=kind)

    def bar(self, xs: Sequence[float], ys: Sequence[float], colour: str, words: str) -> None:
        (x0, x1), (y1, y0) = map(self.x, xs), map(self.y, ys)
        size = {"width": round(x1 - x0, 1), "height": round(y1 - y0, 1)}
        self.add("rect", words, x=x0, y=y0, fill=colour, **size)


_PERCENT = {share: f"{100 * share:.0f}" for share in (0, 0.25, 0.5, 0.75, 1)}


def _ticks(low: float, high: float, least: float) -> list[float]:
    """A few round values that span a range, at least `least` apart."""
    rough = max((high - low) / 5, least)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


@dataclass(frozen=True)
class SizeAxis:
    """Ranges of size side by side. `ends` label their upper ends, which the last one lacks."""

    title: str
    ends: Sequence[str]
    limits: tuple[int, int]
    """The ranges that small and medium end with."""

    @property
    def ranges(self) -> int:
        return len(self.ends) + 1

    def chart(self, title: str, width: int) -> Chart:
        chart = Chart(title, width, 250)
        every = math.ceil(7.5 * max(map(len, self.ends)) * self.ranges / (width - 60))
        ticks = {
            (n + 1) / self.ranges: end
            for n, end in enumerate(self.ends)
            if (n - self.limits[0]) % every == 0
        }
        chart.x_axis(ticks, self.title)
        small, medium = ((limit + 1) / self.ranges for limit in self.limits)
        chart.bar((0, small), (0, 1), "#fef6e4", "small")
        chart.rule(small, "limit")
        chart.rule(medium, "limit")
        for name, middle in (("small", small), ("medium", small + medium), ("big", medium + 1)):
            chart.add("text", name, x=chart.x(middle / 2), y=_TOP - 4)
        return chart


def histogram(title: str, axis: SizeAxis, series: Mapping[str, Sequence[int]]) -> Chart:
    """Bars side by side in each range of size."""
    chart = axis.chart(title, 940)
    ticks = _ticks(0, max(max(counts) for counts in series.values()), least=1)
    chart.y_axis({tick / ticks[-1]: f"{tick:,.0f}" for tick in ticks})
    width = 0.84 / len(series) / axis.ranges
    for place, (name, colour) in enumerate(colours(list(series)).items()):
        for n, count in enumerate(series[name]):
            start = (n + 0.08) / axis.ranges + place * width
            chart.bar((start, start + width), (0, count / ticks[-1]), colour, f"{name}: {count:,}")
    return chart


def against_size(title: str, axis: SizeAxis, series: Mapping[str, Sequence[float | None]]) -> Chart:
    """A line of fractions per series, through the ranges of size that have a value."""
    chart = axis.chart(title, 460)
    chart.y_axis(_PERCENT)
    for name, colour in colours(list(series)).items():
        known = [((n + 0.5) / axis.ranges, v) for n, v in enumerate(series[name]) if v is not None]
        xs, ys = np.array(known).reshape(-1, 2).T
        chart.line(xs, ys, colour)
        for x, y in known:
            words = f"{name}: {100 * y:.1f}"
            chart.add("circle", words, cx=chart.x(x), cy=chart.y(y), r=3, fill=colour)
    return chart


def precision_recall(title: str, series: Mapping[str, Floats]) -> Chart:
    """Precision at evenly spaced recalls from 0 to 1."""
    chart = Chart(title, 226, 226, left=32)
    chart.x_axis(_PERCENT, "recall")
    chart.y_axis(_PERCENT)
    for name, colour in colours(list(series)).items():
        chart.line(np.linspace(0, 1, len(series[name])), series[name], colour)
    return chart


def against_steps(title: str, series: Mapping[str, Sequence[float]]) -> Chart:
    """A line per series of one value for each step, as means over up to 200 runs of steps."""
    chart, count = Chart(title, 940, 320), len(next(iter(series.values())))
    starts = np.arange(0, count, math.ceil(count / 200))
    lengths = np.diff(starts, append=count)
    means = {name: np.add.reduceat(values, starts) / lengths for name, values in series.items()}
    # The first steps' losses can be so high that they would flatten the rest.
    highest = max(min(line.max(), 4 * np.median(line)) for line in means.values())
    across, up = _ticks(0, count, least=1), _ticks(0, highest, least=1e-3)
    chart.x_axis({tick / count: f"{tick:,.0f}" for tick in across if tick <= count * 0.98}, "step")
    chart.y_axis({tick / up[-1]: f"{tick:.3g}" for tick in up})
    for name, colour in colours(list(series)).items():
        chart.line((starts + (lengths + 1) / 2) / count, (means[name] / up[-1]).clip(max=1), colour)
    return chart


def _rows(title: str, names: Sequence[str]) -> tuple[Chart, list[float]]:
    """A chart with one named row each, and the heights of their middles."""
    labels = [name if len(name) <= 24 else f"{name[:11]}…{name[-12:]}" for name in names]
    left = 20 + 7 * max(map(len, labels))
    chart = Chart(title, 460, _TOP + _BOTTOM + _ROW * len(names), left)
    middles = [1 - (n + 0.5) / len(names) for n in range(len(names))]
    for label, middle in zip(labels, middles, strict=True):
        chart.add("text", label, x=left - 8, y=chart.y(middle) + 4, class_="end")
    return chart, middles


def intervals(
    title: str, rows: Mapping[str, tuple[float, float, float, str]], span: tuple[float, float]
) -> Chart:
    """Each row's low end, middle, high end and colour, in points, beside a line at zero."""
    chart, middles = _rows(title, list(rows))
    ticks = _ticks(min(span[0], 0), max(span[1], 0), least=0.1)

    def across(value: float) -> float:
        return (value - ticks[0]) / (ticks[-1] - ticks[0])

    chart.x_axis({across(t): f"{t:+.3g}" if t else "0" for t in ticks}, "difference in AP points")
    for tick in ticks:
        chart.rule(across(tick), "grid" if tick else "zero")
    for (name, (low, mean, high, colour)), y in zip(rows.items(), middles, strict=True):
        chart.line(np.array([across(low), across(high)]), np.array([y, y]), colour, "line wide")
        words = f"{name}: {mean:+.1f} ({low:+.1f} to {high:+.1f})"
        chart.add("circle", words, cx=chart.x(across(mean)), cy=chart.y(y), r=5.5, fill=colour)
    return chart


def shares(title: str, rows: Mapping[str, Mapping[str, float]], paints: Mapping[str, str]) -> Chart:
    """Each row's parts as a bar of full length."""
    chart, middles = _rows(title, list(rows))
    chart.x_axis(_PERCENT, "percent")
    half = 0.36 / len(rows)
    for parts, y in zip(rows.values(), middles, strict=True):
        start, total = 0.0, sum(parts.values())
        for name, count in parts.items():
            if count:
                span = start, (start := start + count / total)
                chart.bar(span, (y - half, y + half), paints[name], f"{name}: {count:,.6g}")
    return chart
