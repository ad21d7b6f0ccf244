"""`smallobj evaluate`."""

from pathlib import Path
from typing import Any

import click

from smallobj.cli.options import FOREIGN, FROM_RUN, MODE, SCORING, TRAINING, group, workflow
from smallobj.cli.terminal import print_table
from smallobj.errors import counted
from smallobj.evaluation.diagnosis import FATES, FAULTS
from smallobj.evaluation.scores import Scores
from smallobj.files import shown
from smallobj.report.score_parts import spoken
from smallobj.report.tables import points
from smallobj.sizes import COLUMNS
from smallobj.workflows.evaluation import EvaluationResult, evaluate


def _show(result: EvaluationResult) -> None:
    def row(name: str, ap: dict[str, float | None], objects: dict[str, int]) -> list[str]:
        return [name, *(cell for c in COLUMNS for cell in (points(ap[c]), f"({objects[c]:,})"))]

    click.echo(
        f"\nAP in points (and objects to find) on {counted(result.images, 'image')} of "
        f"{result.eval_split}, by {result.scoring.words}, sizes {result.scoring.sizes}:"
    )
    print_table(
        ["class", *(cell for column in COLUMNS for cell in (column, ""))],
        (row(name, ap, result.objects[name]) for name, ap in result.ap.items()),
        row("mAP", result.map, Scores(result.ap, result.objects).totals),
    )
    click.echo(f"\nErrors among the detections with a score of {result.min_score:.3g} or more:")
    for part, kinds in (("objects", FATES), ("false_detections", FAULTS)):
        counts = [getattr(errors, part) for errors in result.errors.values()]
        print_table(
            [f"{spoken(part):16}", *COLUMNS],
            ([spoken(kind), *(f"{size[kind]:,}" for size in counts)] for kind in kinds),
        )
        click.echo()
    if result.run:
        click.echo(f"Run: {shown(result.run)}")
    click.echo(f"Report: {shown(result.report)}")


@click.command("evaluate")
@click.option("--run", metavar="RUN", help="Score this run, by folder or name, and train nothing.")
@click.option(
    "--predictions",
    type=click.Path(path_type=Path),
    help="Score these detections and train nothing: VOC devkit, COCO JSON or YOLO text.",
)
@group(*FOREIGN, *TRAINING, FROM_RUN, MODE, *SCORING)
@workflow(_show)
def command(**arguments: Any) -> EvaluationResult:
    """Score a detector per size and class on the evaluation split of DATASET.

    Without --run or --predictions, it trains one first, unless a finished run matches. Without
    DATASET, it takes the newest copy.
    """
    return evaluate(**arguments)
