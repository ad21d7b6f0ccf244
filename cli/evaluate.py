"""`smallobj evaluate`."""

from typing import Any

import click

from smallobj.cli.options import workflow
from smallobj.cli.terminal import points, print_table
from smallobj.detectors.recipes import DETECTORS, RECIPES
from smallobj.errors import counted
from smallobj.evaluation.ap import COLUMNS, METRICS, PROTOCOLS
from smallobj.files import shown
from smallobj.workflows.evaluation import EvaluationResult, evaluate


def _show(result: EvaluationResult) -> None:
    def row(name: str, ap: dict[str, float | None], objects: dict[str, int]) -> list[str]:
        return [name, *(cell for c in COLUMNS for cell in (points(ap[c]), f"({objects[c]:,})"))]

    totals = {c: sum(objects[c] for objects in result.objects.values()) for c in COLUMNS}
    click.echo(
        f"\nAP in points (and objects to find) on {counted(result.images, 'image')} of "
        f"{result.eval_split}, by metric {result.scoring.metric} and protocol "
        f"{result.scoring.protocol}:"
    )
    print_table(
        ["class", *(cell for column in COLUMNS for cell in (column, ""))],
        (row(name, ap, result.objects[name]) for name, ap in result.ap.items()),
        row("mAP", result.map, totals),
    )
    click.echo(f"\nRun: {shown(result.run)}, trained on {shown(result.dataset)}")


@click.command("evaluate")
@click.option("--detector", default="cpssd", show_default=True, metavar="|".join(DETECTORS))
@click.option(
    "--recipe",
    default="quick",
    show_default=True,
    metavar="|".join(RECIPES),
    help="quick downloads a pretrained backbone once. scratch needs none, and is far weaker.",
)
@click.option("--steps", type=int, help="Training steps.  [default: by the dataset's size]")
@click.option("--flip/--no-flip", default=True, help="Mirror half the training crops (default).")
@click.option("--metric", type=click.Choice(METRICS), default="voc", show_default=True)
@click.option("--protocol", type=click.Choice(PROTOCOLS), default="ignore", show_default=True)
@click.option("--count-difficult", is_flag=True, help="Also score objects flagged difficult.")
@workflow(_show)
def command(**arguments: Any) -> EvaluationResult:
    """Train a detector on DATASET, and score it per size and class on the evaluation split.

    Without DATASET, it takes the newest copy, and prints the command for the score to compare
    with. Both get the same number of steps. A finished run is reused.
    """
    return evaluate(**arguments)
