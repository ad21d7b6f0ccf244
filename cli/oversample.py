"""`smallobj oversample`."""

from typing import Any

import click

from smallobj.augment.strategies import DEFAULT_STRATEGY, SKIP_REASONS, STRATEGIES
from smallobj.cli.options import PASTING, group, workflow
from smallobj.cli.terminal import print_table
from smallobj.errors import counted
from smallobj.files import shown
from smallobj.workflows.copies import CopyResult, oversample

_COUNTS = ("before", "real", "shrunk", "generated", "after")


def _show(result: CopyResult) -> None:
    rows = {name: row for name, row in result.classes.items() if row.after}
    click.echo("\nSmall objects in the training split, and the three kinds of paste:")
    print_table(
        ["class", *_COUNTS, "generator"],
        (
            [name, *(f"{getattr(row, n):,}" for n in _COUNTS), row.generator or "none: real crops"]
            for name, row in rows.items()
        ),
        ["total", *(f"{sum(getattr(row, n) for row in rows.values()):,}" for n in _COUNTS), ""],
    )
    click.echo(
        f"\nPasted {counted(result.pasted, 'object')} into "
        f"{counted(result.new_images, 'new image')}. Skipped {sum(result.skipped.values()):,}."
    )
    for reason, count in result.skipped.items():
        click.echo(f"  {count:,}: {SKIP_REASONS[reason]}")
    click.echo(f"Copy: {shown(result.copy)}\nLook at the pastes: {shown(result.contact_sheet)}")


@click.command("oversample")
@click.option(
    "--strategy", type=click.Choice(STRATEGIES), default=DEFAULT_STRATEGY, show_default=True
)
@click.option("--flip", is_flag=True, help="Mirror half the pastes. Not for signs or text.")
@group(*PASTING)
@workflow(_show)
def command(**arguments: Any) -> CopyResult:
    """Write a copy of DATASET whose training split has many more small objects.

    \b
    Strategies paste:
      1  each image's own small objects
      2  small objects of the same class, from any training image
      3  as 2, with the class chosen at random
      4  as 2, with generated objects too
      5  as 4, evenly over the classes, until there are ten times as many
    """
    return oversample(**arguments)
