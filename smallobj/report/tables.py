"""Tables, for the page and for spreadsheets."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path


class Fraction(float):
    """An AP or a recall. People see it in points, and spreadsheets get it as it is."""


class Change(Fraction):
    """A difference between two, which is shown with its sign."""


Cell = str | int | float | None


def fraction(value: float | None) -> Fraction | None:
    return None if value is None else Fraction(value)


def points(value: float | None, signed: bool = False) -> str:
    """A fraction in points, or a dash where there was nothing to find."""
    return "-" if value is None else f"{100 * value:{'+' * signed}.1f}"


def cell_text(cell: Cell) -> str:
    """A cell as people read it."""
    if cell is None or isinstance(cell, Fraction):
        return points(cell, isinstance(cell, Change))
    if isinstance(cell, str):
        return cell
    return f"{cell:,}" if isinstance(cell, int) else f"{round(cell, 1):,.10g}"


def _for_spreadsheets(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return round(cell, 6)
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its CSV file. The first `labels` columns are text."""

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1
    shown: bool = True
    """Otherwise the page only links to the file."""

    @property
    def on_page(self) -> "Table":
        """The table without a column of arms that has only one."""
        if self.header[0] != "arm" or len({row[0] for row in self.rows}) > 1:
            return self
        rows = [row[1:] for row in self.rows]
        return replace(self, header=self.header[1:], rows=rows, labels=self.labels - 1)

    def write_csv(self, folder: Path) -> None:
        # Excel reads UTF-8 only after a byte-order mark.
        path = folder / f"{self.name}.csv"
        with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            csv.writer(file).writerows(map(_for_spreadsheets, r) for r in (self.header, *self.rows))
