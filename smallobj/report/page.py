"""One HTML file with its own pictures and no scripts, and its tables as CSV beside it."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from PIL import Image

from smallobj.report.charts import Chart
from smallobj.report.sheets import View
from smallobj.report.tables import Table, cell_text

PAGE = "report.html"


@dataclass(frozen=True)
class Charts:
    """Charts side by side, under one legend of names and colours."""

    charts: Sequence[Chart]
    legend: Mapping[str, str]
    folded: str = ""
    """If given, the charts are hidden under this heading until it is clicked."""


@dataclass(frozen=True)
class Gallery:
    """Magnified objects, each with the lines of its caption."""

    title: str
    views: Sequence[tuple[View, Sequence[str]]]


@dataclass(frozen=True)
class Picture:
    """A whole image."""

    title: str
    image: Image.Image


@dataclass(frozen=True)
class Statement:
    """A sentence that stands out, with a stripe of a colour."""

    text: str
    colour: str


Block = str | Statement | Table | Charts | Gallery | Picture


@dataclass(frozen=True)
class Section:
    """A part of the page. It is left out if it has no blocks."""

    title: str
    blocks: Sequence[Block]


def _data_url(image: Image.Image) -> str:
    image.save(buffer := io.BytesIO(), "png", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_page(
    folder: Path, title: str, facts: Mapping[str, str], sections: Sequence[Section]
) -> None:
    """Write the page and its tables into a folder."""
    import jinja2

    engine = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    engine.filters |= {"data_url": _data_url, "cell": cell_text, "kind": lambda b: type(b).__name__}
    template = engine.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(title=title, facts=facts, sections=[s for s in sections if s.blocks])
    (folder / PAGE).write_bytes(page.encode(errors="replace"))
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Table):
            block.write_csv(folder)
