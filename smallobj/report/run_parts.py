"""A run's own page: its settings, its loss curve and some of the pictures that it learnt from."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from smallobj.boxes import Bools, Floats, Ints
from smallobj.data.images import Pixels, resize
from smallobj.files import write_text
from smallobj.report import charts
from smallobj.report.drawing import IGNORED, colour_of, outlined
from smallobj.report.page import Charts, Picture, Section, write_page
from smallobj.report.sheets import grid

Example = tuple[Pixels, tuple[Floats, Ints, Bools]]
"""A picture with its boxes, their labels, and which of them are ignored."""
_WIDTH = 230


def _sheet(examples: Sequence[Example], classes: Sequence[str]) -> Picture:
    tiles = []
    for pixels, (boxes, labels, ignore) in examples:
        zoom = _WIDTH / pixels.shape[1]
        pairs = zip(labels, ignore, strict=True)
        colours = [IGNORED if ignored else colour_of(label) for label, ignored in pairs]
        shown = resize(pixels, _WIDTH, max(round(pixels.shape[0] * zoom), 1))
        tiles.append(outlined(shown, boxes * zoom, colours, [classes[label] for label in labels]))
    return Picture(
        "From the first batch. Grey boxes are cut too far, and count neither way.", grid(tiles, 4)
    )


def write_losses(folder: Path, series: Mapping[str, Sequence[float]]) -> None:
    """Write `losses.csv`, with a row for every step."""
    steps = enumerate(zip(*series.values(), strict=True), 1)
    rows = [("step", *series), *((str(n), *(f"{v:.4f}" for v in row)) for n, row in steps)]
    write_text(folder / "losses.csv", "".join(",".join(row) + "\n" for row in rows))


def write_run_report(
    folder: Path,
    facts: Mapping[str, str],
    losses: Mapping[str, Sequence[float]],
    examples: Sequence[Example],
    classes: Sequence[str],
) -> None:
    """Write the page and the losses."""
    series = {"loss": [sum(step) for step in zip(*losses.values(), strict=True)], **losses}
    write_losses(folder, series)
    curve = charts.against_steps("The training loss, and its parts", series)
    sections = [
        Section("Loss", [Charts([curve], charts.colours(list(series)))]),
        Section("Training pictures", [_sheet(examples, classes)]),
    ]
    write_page(folder, "A trained detector", facts, sections)
