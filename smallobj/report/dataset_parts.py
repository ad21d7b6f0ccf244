"""The report's parts on the data: sizes, pastes and generated samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image

from smallobj.report import charts
from smallobj.report.counts import Census
from smallobj.report.page import Block, Charts, Gallery, Picture, Section
from smallobj.report.sheets import View
from smallobj.report.tables import Cell, Fraction, Table
from smallobj.sizes import BUCKETS, Sizes


@dataclass(frozen=True)
class CopyView:
    """What there is to see of a copy."""

    name: str
    pasted: int
    pastes: Sequence[tuple[Mapping[str, Any], View]]
    generators: Mapping[str, Image.Image]
    """Each generated class's sheet of samples."""


def size_axis(sizes: Sizes) -> charts.SizeAxis:
    limits = sizes.steps.index(sizes.small), sizes.steps.index(sizes.medium)
    return charts.SizeAxis(sizes.quantity, [sizes.label(end) for end in sizes.steps[:-1]], limits)


def sizes_section(splits: Mapping[str, Census], sizes: Sizes) -> Section:
    """The objects of each split by size. The first is what the others are set against."""
    totals: list[list[Cell]] = []
    for name, census in splits.items():
        counts = [bucket.objects for bucket in census.buckets.values()]
        share = Fraction(counts[0] / sum(counts)) if any(counts) else None
        totals.append([name, *counts, sum(counts), share])
    by_class: list[list[Cell]] = [
        [
            name,
            class_name,
            *(bucket.classes[class_name] for bucket in census.buckets.values()),
            *(bucket.difficult_classes[class_name] for bucket in census.buckets.values()),
        ]
        for name, census in splits.items()
        for class_name in census.buckets["small"].classes
    ]
    series = {name: census.histogram for name, census in splits.items()}
    ranges: list[list[Cell]] = [
        [name, sizes.label(end), count]
        for name, counts in series.items()
        for end, count in zip(sizes.steps, counts, strict=True)
    ]
    chart = charts.histogram("Objects by size", size_axis(sizes), series)
    difficult = [f"{bucket} difficult" for bucket in BUCKETS]
    blocks: list[Block] = [
        Charts([chart], charts.colours(list(series))),
        Table("sizes", "Objects", ["split", *BUCKETS, "all", "small share"], totals),
        Table("classes", "By class", ["split", "class", *BUCKETS, *difficult], by_class, labels=2),
        Table(
            "histogram", "The chart's counts", ["split", "up to", "objects"], ranges, shown=False
        ),
    ]
    return Section("Sizes", blocks)


def copy_sections(copies: Sequence[CopyView]) -> list[Section]:
    """Pastes as they were saved, and samples of the generators behind them."""
    pastes: list[Block] = [
        Gallery(
            f"{copy.name}: {len(copy.pastes)} of {copy.pasted:,} new objects, with their labels",
            [(view, (paste["class"], paste["kind"])) for paste, view in copy.pastes],
        )
        for copy in copies
    ]
    sheets = {name: sheet for copy in copies for name, sheet in copy.generators.items()}
    samples: list[Block] = [Picture(name, sheet) for name, sheet in sheets.items()]
    return [Section("Pastes", pastes), Section("Generator samples", samples)]
