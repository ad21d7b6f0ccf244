"""`smallobj predict`."""

from pathlib import Path
from typing import Any

import click

from smallobj.cli.options import CLASSES, MODE, workflow
from smallobj.cli.terminal import print_table
from smallobj.errors import counted
from smallobj.files import shown
from smallobj.workflows.prediction import OVERLAP, SHOWN_SCORE, PredictionResult, predict


def _show(result: PredictionResult) -> None:
    click.echo(
        f"\nIn {counted(result.images, 'image')}, with a score of {result.min_score:g} or more:"
    )
    rows = ([name, f"{count:,}"] for name, count in result.found.items() if count)
    print_table(["class", "found"], rows, ["all", f"{sum(result.found.values()):,}"])
    click.echo(f"\nDetections: {shown(result.predictions)}")
    if result.pictures:
        click.echo(f"Pictures: {shown(result.pictures)}")


@click.command("predict")
@click.argument("images", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--run", metavar="RUN", help="A run's folder or name.  [default: the newest]")
@click.option(
    "--tile", type=int, metavar="PIXELS", help="Look at larger images in tiles this large."
)
@click.option(
    "--overlap", type=float, help=f"The share that tiles have in common.  [default: {OVERLAP}]"
)
@click.option(
    "--min-score", default=SHOWN_SCORE, show_default=True, help="For pictures and counts."
)
@click.option("--pictures/--no-pictures", default=True, help="Draw the detections (default).")
@MODE
@CLASSES
@workflow(_show, dataset=False)
def command(**arguments: Any) -> PredictionResult:
    """Detect objects in IMAGES: files, or folders with their subfolders."""
    return predict(**arguments)
