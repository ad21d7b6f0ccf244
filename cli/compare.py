"""`smallobj compare`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from smallobj.augment.settings import DEFAULT_STRATEGY
from smallobj.cli.options import EPSILON, FOREIGN, MODE, PASTING, SCORING, TRAINING, group, workflow
from smallobj.cli.terminal import print_table
from smallobj.errors import counted
from smallobj.files import shown
from smallobj.report.tables import points
from smallobj.report.verdict_parts import interval_text
from smallobj.sizes import COLUMNS
from smallobj.workflows.comparison import SEEDS, compare
from smallobj.workflows.verdicts import ComparisonResult, arm_title


def _arms(
    _context: click.Context, _option: click.Parameter, texts: Sequence[str]
) -> dict[str, list[Path]] | None:
    arms = defaultdict(list)
    for name, _, path in (text.partition("=") for text in texts):
        if not name.strip() or not path:
            raise click.BadParameter("write it as NAME=PATH, such as none=results.json.")
        arms[name.strip()].append(Path(path))
    return arms or None


def _show(result: ComparisonResult) -> None:
    arms = {arm_title(name, result.steps is not None): arm for name, arm in result.arms.items()}
    click.echo(
        f"\nAP in points on {counted(result.images, 'image')} of {result.eval_split}, by "
        f"{result.scoring.words}, sizes {result.scoring.sizes}:"
    )
    print_table(
        ["arm", "runs", *COLUMNS],
        ([name, str(len(arm.runs)), *map(points, arm.map.values())] for name, arm in arms.items()),
        ["objects", "", *(f"{count:,}" for count in result.objects.values())],
    )
    click.echo(f"\nDifference from {result.baseline}:")
    print_table(
        ["arm", "size", "difference", "95% interval", "verdict"],
        (
            [name, size, points(d.mean, True), interval_text(d), d.verdict]
            for name, arm in arms.items()
            for size, d in (arm.difference or {}).items()
            if d
        ),
    )
    verdicts = (f"{name}: {arm.verdict}" for name, arm in arms.items() if arm.verdict)
    click.echo("\n".join(["", *verdicts, "", f"Report: {shown(result.report)}"]))


@click.command("compare")
@click.option(
    "--strategies",
    metavar="A,B",
    help="The arms beside none: strategies of oversample, fgsm, or both as in 3+fgsm.  "
    f"[default: none,{DEFAULT_STRATEGY}]",
)
@click.option("--seeds", type=int, help=f"Runs per arm, from --seed on.  [default: {SEEDS}]")
@click.option(
    "--predictions",
    multiple=True,
    metavar="NAME=PATH",
    callback=_arms,
    help="Compare your own trainer's detections instead. Once per arm and seed.",
)
@group(*FOREIGN, *TRAINING, MODE, *PASTING)
@click.option(
    "--fgsm",
    metavar="CLASS",
    help="The class that the arm fgsm perturbs against the baseline.  [default: weakest]",
)
@EPSILON
@click.option("--flip-pastes", is_flag=True, help="Make the copies as `oversample --flip` does.")
@group(*SCORING)
@workflow(_show)
def command(**arguments: Any) -> ComparisonResult:
    """Say whether a copy of DATASET helps: per size, with a 95% interval and a verdict.

    Every arm gets the same detector, steps, seeds and evaluation images. Finished copies and runs
    are reused, and the same command goes on after an interruption.
    """
    return compare(**arguments)
