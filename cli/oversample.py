"""`smallobj oversample`."""

from typing import Any

import click

from smallobj.augment.placing import SKIP_REASONS
from smallobj.augment.settings import DEFAULT_STRATEGY, STRATEGIES
from smallobj.cli.options import EPSILON, LINK, PASTING, group, workflow
from smallobj.cli.terminal import print_table
from smallobj.files import shown
from smallobj.workflows.copies import CopyResult, oversample

_COUNTS = ("before", "real", "shrunk", "generated", "after")


def _show_pastes(result: CopyResult) -> None:
    rows = {name: row for name, row in result.classes.items() if row.after}
    generates = any(row.generator for row in rows.values())
    counts = [name for name in _COUNTS if generates or name != "generated"]
    click.echo("\nSmall objects in the training split, and where the new ones came from:")
    print_table(
        ["class", *counts, *["generator"] * generates],
        (
            [
                name,
                *(f"{getattr(row, n):,}" for n in counts),
                *[row.generator or "none: real crops"] * generates,
            ]
            for name, row in rows.items()
        ),
        [
            "total",
            *(f"{sum(getattr(row, n) for row in rows.values()):,}" for n in counts),
            *[""] * generates,
        ],
    )
    skipped = f" Skipped {sum(result.skipped.values()):,}." if result.skipped else ""
    click.echo(f"\n{result.paste_words}{skipped}")
    for reason, count in result.skipped.items():
        click.echo(f"  {count:,}: {SKIP_REASONS[reason]}")


def _show(result: CopyResult) -> None:
    if result.decision:
        click.echo("\n".join(["", *result.decision]))
    if result.pasted:
        _show_pastes(result)
    if result.fgsm:
        click.echo(f"\n{result.fgsm.words}")
    if not result.written:
        click.echo(f"That was a dry run. The copy would take about {result.megabytes:,.1f} MB.")
        return
    click.echo(f"Copy: {shown(result.copy)}\nLook at the new images: {shown(result.contact_sheet)}")


@click.command("oversample")
@click.option(
    "--strategy",
    type=click.Choice(STRATEGIES),
    help=f"[default: {DEFAULT_STRATEGY}; paste with its rules; none with --fgsm]",
)
@click.option("--flip", is_flag=True, help="Mirror half of what is placed. Not for signs or text.")
@group(*PASTING)
@click.option(
    "--fgsm",
    metavar="CLASS",
    help="Add images with this class, or the weakest, perturbed against a detector.",
)
@click.option("--run", metavar="RUN", help="That detector.  [default: one trained on DATASET]")
@EPSILON
@LINK
@click.option("--dry-run", is_flag=True, help="Say what would be made, and write nothing.")
@workflow(_show)
def command(**arguments: Any) -> CopyResult:
    """Write a copy of DATASET whose training split has many more small objects.

    \b
    Strategies:
      auto    shrunk scenes, in an amount and mix that suit the dataset
      mosaic  plain 2x2 and 3x3 grids of whole images
      paste   pastes by your own rules: --weights, --cutouts and so on
      1       pastes of each image's own small objects
      2       pastes of the same class, from any training image
      3       as 2, with the class chosen at random
      4       as 2, with generated objects too
      5       as 4, evenly over the classes, until there are ten times as many
    """
    return oversample(**arguments)
