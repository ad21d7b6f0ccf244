"""`smallobj train-dcgan`."""

from typing import Any

import click

from smallobj.auxiliary.sets import SETS
from smallobj.cli.options import class_names, workflow
from smallobj.dcgan.recipes import FEATURES, RECIPES
from smallobj.errors import counted
from smallobj.files import shown
from smallobj.workflows.generators import RECIPE, GeneratorResult, train_dcgan


def _show(result: GeneratorResult) -> None:
    quality = result.quality
    click.echo(
        f"The generator for {result.class_name} had {counted(result.crops, 'crop')} and "
        f"{counted(result.auxiliary, 'auxiliary image')}. "
        f"It is that of step {result.best_step:,} of {result.steps:,}."
    )
    if result.held_out:
        click.echo(
            f"Against held-out crops: KID {quality['kid']:.0f}, precision "
            f"{quality['precision']:.2f}, recall {quality['recall']:.2f} "
            f"({result.features} features, not comparable with Inception's)."
        )
    if quality["extent"] is not None:
        click.echo(
            f"Boxes in loose pictures are estimated. On this dataset's own objects, that has "
            f"an IoU of {quality['extent']:.2f}."
        )
    click.echo(
        f"{quality['kept']:.0%} of its patches are kept. {quality['copies']:.0%} copy a crop, and "
        "the others do not look like their class.\n"
        f"Generator: {shown(result.generator)}\nLook at its samples: {shown(result.samples)}"
    )


@click.command("train-dcgan")
@click.option("--class", "class_name", required=True, metavar="NAME", help="The class to generate.")
@click.option(
    "--auxiliary",
    multiple=True,
    metavar="FOLDER|SET[=FOLDER]",
    help="More to learn from: a folder of images that each show one such object, another "
    f"detection dataset, or one of {', '.join(SETS)}. May be repeated.",
)
@click.option(
    "--auxiliary-classes",
    multiple=True,
    metavar="A,B",
    callback=class_names,
    help="The classes to take from those.  [default: the same name, or ship for boat and the like]",
)
@click.option("--recipe", type=click.Choice(RECIPES), default=RECIPE, show_default=True)
@click.option("--steps", type=int, help="Training steps.  [default: the recipe's]")
@click.option("--side", type=int, help="32 or 64 pixels.  [default: by the limit of small]")
@click.option("--flip", is_flag=True, help="Also learn mirror images. Not for signs or digits.")
@click.option(
    "--features",
    type=click.Choice(FEATURES),
    help="What judges the patches. `random` needs no download.  [default: resnet18]",
)
@workflow(_show)
def command(**arguments: Any) -> GeneratorResult:
    """Train a DCGAN on one class's crops from the training split of DATASET.

    Strategies 4 and 5 of `oversample` then paste its patches.
    """
    return train_dcgan(**arguments)
