"""`smallobj split-sizes`."""

from collections.abc import Sequence
from typing import Any

import click

from smallobj.cli.options import workflow
from smallobj.cli.terminal import print_table
from smallobj.files import shown
from smallobj.report.counts import BucketCounts
from smallobj.sizes import BUCKETS
from smallobj.workflows.sizes import SizesResult, split_sizes


def _row(name: str, counts: Sequence[tuple[int, int]]) -> list[str]:
    cells = [name]
    for objects, difficult in (*counts, map(sum, zip(*counts, strict=True))):
        cells += [f"{objects:,}", f"{difficult / objects:.0%}" if objects else "-"]
    return cells


def _show_split(title: str, sizes: dict[str, BucketCounts]) -> None:
    buckets = list(sizes.values())
    total = sum(bucket.objects for bucket in buckets)
    shares = (f"{counts.objects / max(total, 1):.1%} {name}" for name, counts in sizes.items())
    click.echo(f"\n{title}: {', '.join(shares)}")
    print_table(
        ["class", *(word for name in (*BUCKETS, "all") for word in (name, "difficult"))],
        (
            _row(name, [(b.classes[name], b.difficult_classes[name]) for b in buckets])
            for name in buckets[0].classes
        ),
        _row("total", [(bucket.objects, bucket.difficult) for bucket in buckets]),
    )


def _show(result: SizesResult) -> None:
    click.echo(f"Objects are {result.sizes.words}.")
    roles = {result.train_split: " (training)", result.eval_split: " (evaluation)"}
    for name, sizes in result.splits.items():
        _show_split(name + roles.get(name, ""), sizes)
    click.echo(f"\nAnnotations per size: {shown(result.annotations)}")
    click.echo(f"Report: {shown(result.report)}")


@click.command("split-sizes")
@workflow(_show)
def command(**arguments: Any) -> SizesResult:
    """Count objects per class and size, and write one annotation set per size.

    DATASET is a folder with VOC, YOLO or COCO labels. Later commands in this folder remember it.
    """
    return split_sizes(**arguments)
