"""`smallobj tile`."""

from dataclasses import astuple
from typing import Any

import click

from smallobj.cli.options import workflow
from smallobj.cli.terminal import print_table
from smallobj.files import command_line, shown
from smallobj.workflows.tiles import EMPTY, OVERLAP, SIZE, TilesResult, tile

_SHARED = (
    "train_split",
    "eval_split",
    "group_by",
    "skip_bad",
    "out",
    "overwrite",
    "seed",
    "workers",
)


def _show(result: TilesResult) -> None:
    click.echo()
    print_table(
        ["split", "images", "tiles", "empty tiles", "objects"],
        ([name, *(f"{count:,}" for count in astuple(own))] for name, own in result.splits.items()),
    )
    folder = shown(result.dataset)
    click.echo(f"\nTiles: {folder}\nLook at some: {shown(result.contact_sheet)}")
    click.echo(f"To go on with them: {command_line('oversample', folder)}")


@click.command("tile")
@click.option("--size", default=SIZE, show_default=True, help="A tile's side, in pixels.")
@click.option(
    "--overlap",
    default=OVERLAP,
    show_default=True,
    help="The share that neighbours have in common.",
)
@click.option(
    "--empty",
    default=EMPTY,
    show_default=True,
    help="The share of empty training tiles to keep. Other splits keep all.",
)
@click.option(
    "--min-visible",
    type=float,
    help="Give no label to a part of an object that is less than this share of it.  "
    "[default: 0, or 0.25 in YOLO]",
)
@workflow(_show, only=_SHARED)
def command(**arguments: Any) -> TilesResult:
    """Cut DATASET's images into overlapping tiles, in the same format and layout.

    All tiles of an image stay in its split.
    """
    return tile(**arguments)
