"""`smallobj demo`."""

from typing import Any

import click

from smallobj.cli.options import workflow
from smallobj.cli.terminal import print_table
from smallobj.files import shown
from smallobj.report.tables import points
from smallobj.sizes import COLUMNS
from smallobj.workflows.tour import DemoResult, demo


def _show(result: DemoResult) -> None:
    click.echo(
        f"\nResults: {shown(result.folder)}\nLook at the pastes: {shown(result.contact_sheet)}\n"
    )
    arms = {"before": result.before, "after": result.after}
    print_table(
        ["AP in points", "small training objects", *COLUMNS],
        (
            [name, f"{result.small_objects[name]:,}", *(points(ap[column]) for column in COLUMNS)]
            for name, ap in arms.items()
        ),
    )
    click.echo(
        f"\nSmall AP on this synthetic data: {points(result.before['small'])} before, "
        f"{points(result.after['small'])} after."
    )


@click.command("demo")
@workflow(_show, dataset=False)
def command(**arguments: Any) -> DemoResult:
    """Run the whole loop on a dataset of drawn shapes, with no download.

    It counts sizes, trains a generator, writes a copy, and trains a detector with and without it.
    """
    return demo(**arguments)
