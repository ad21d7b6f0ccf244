"""Progress on standard error, and tables on standard output."""

__lazy_modules__ = ["rich.cells"]

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
from rich.cells import cell_len

from smallobj.progress import Progress, duration

_QUIET_SECONDS = 0.5
"""Work that ends sooner shows no bar."""
_FIRST_LINE_SECONDS = 3
_LINE_SECONDS = 20
_TELLING_STEPS = 20
"""Fewer say little of the time left, since the first waits for all that prepares the work."""


@contextmanager
def _bar(title: str, total: int) -> Iterator[Callable[[], None]]:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(compact=True),
        "left",
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
    )
    task, shows_at = bar.add_task(title, total=total), time.monotonic() + _QUIET_SECONDS

    def advance() -> None:
        bar.advance(task)
        if time.monotonic() > shows_at:
            bar.start()

    try:
        yield advance
    finally:
        bar.stop()


def _lines(title: str, total: int) -> Callable[[], None]:
    start, done = time.monotonic(), 0
    due = start + _FIRST_LINE_SECONDS

    def advance() -> None:
        nonlocal done, due
        done += 1
        if (now := time.monotonic()) > due and done < total:
            due, left = now + _LINE_SECONDS, duration((now - start) / done * (total - done))
            estimate = f", about {left} left" * (done >= min(_TELLING_STEPS, total // 20))
            click.echo(f"{title}: {done:,} of {total:,}{estimate}", err=True)

    return advance


class TerminalProgress(Progress):
    """A bar in a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self.said: set[str] = set()

    def say(self, message: str) -> None:
        self.said.add(message)
        click.echo(message, err=True)

    @contextmanager
    def task(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        if sys.stderr.isatty():
            with _bar(title, total) as advance:
                yield advance
        else:
            yield _lines(title, total)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], total: Sequence[str] | None = None
) -> None:
    """Print columns that are never cut short. The first is text, and the others are figures."""
    body = [[" ".join(row[0].split()), *row[1:]] for row in rows]
    widths = [
        max(map(cell_len, column)) for column in zip(header, *body, total or header, strict=True)
    ]
    rule = ["-" * width for width in widths]
    for row in (header, rule, *body, *([rule, total] if total else [])):
        gaps = [" " * (width - cell_len(cell)) for width, cell in zip(widths, row, strict=True)]
        figures = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        click.echo("  ".join((row[0] + gaps[0], *figures)).rstrip())
