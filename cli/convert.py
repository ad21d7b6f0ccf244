"""`smallobj convert`."""

from typing import Any

import click

from smallobj.cli.options import LINK, workflow
from smallobj.data.formats import TITLES
from smallobj.errors import counted
from smallobj.files import shown
from smallobj.workflows.conversion import ConversionResult, convert


def _show(result: ConversionResult) -> None:
    counts = f"{counted(result.objects, 'object')} in {counted(result.images, 'image')}"
    click.echo(f"Wrote {counts} as {TITLES[result.format]}: {shown(result.dataset)}")


@click.command("convert")
@click.option("--to", required=True, type=click.Choice([*TITLES], case_sensitive=False))
@LINK
@workflow(_show, only=("skip_bad", "out", "overwrite", "workers"))
def command(**arguments: Any) -> ConversionResult:
    """Write DATASET anew, with clean labels in the usual layout of a format.

    Without --out it goes into a folder named after DATASET and the format.
    """
    return convert(**arguments)
