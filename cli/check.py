"""`smallobj check`."""

from typing import Any

import click

from smallobj.cli.options import workflow
from smallobj.data.formats import TITLES
from smallobj.errors import counted, some
from smallobj.files import shown
from smallobj.workflows.checks import INPUT_SIZE, AtInputSize, CheckResult, check
from smallobj.workflows.options import Options

_CASES = 10


def _show_sizes(own: AtInputSize) -> None:
    click.echo(
        f"\nSmall objects: {own.small_now:,} as they are, and {own.small:,} at an input size of "
        f"{own.size:,}. There {own.become_small:,} become small, and {own.tiny:,} are "
        "under 4 pixels long."
    )
    if own.tiny or own.become_small > own.small_now:
        click.echo("`smallobj tile` keeps them at their full size.")


def _show(result: CheckResult) -> None:
    if result.format:
        splits = some((f"{name} {count:,}" for name, count in result.splits.items()), 20)
        counts = (
            (result.images, "image"),
            (result.objects, "object"),
            (len(result.classes), "class"),
        )
        click.echo(
            f"{shown(result.dataset)}: {TITLES[result.format]}, "
            f"{', '.join(counted(*own) for own in counts)}. Splits: {splits or 'none'}."
        )
    for kind, finding in result.findings.items():
        cases = [*dict.fromkeys(finding.cases)]
        shown_cases = cases if kind == "bad_files" else cases[:_CASES]
        click.echo("\n  ".join([f"\n{finding.words}:", *shown_cases]))
        if rest := len(cases) - len(shown_cases):
            click.echo(f"  and {rest:,} more, which --json lists")
    if not result.findings:
        click.echo("Nothing is wrong with it.")
    if result.at_input_size:
        _show_sizes(result.at_input_size)


def _failure(result: CheckResult, options: Options) -> str | None:
    bad = result.findings.get("bad_files")
    return f"{bad.words}." if bad and not options.skip_bad else None


@click.command("check")
@click.option(
    "--input-size",
    default=INPUT_SIZE,
    show_default=True,
    help="The longer side that your trainer scales images to.",
)
@workflow(_show, only=("skip_bad", "classes", "sizes", "workers"), failure=_failure, notes=False)
def command(**arguments: Any) -> CheckResult:
    """List what is bad, repaired, left out or doubtful in DATASET. Nothing is written.

    It also finds duplicate boxes, images that two splits share, and class names that are nearly
    the same. The exit status is 1 if a file cannot be read.
    """
    return check(**arguments)
