"""`smallobj train-dcgan`."""

from typing import Any

import click

from smallobj.auxiliary.sets import SETS
from smallobj.cli.options import workflow
from smallobj.errors import counted
from smallobj.files import shown
from smallobj.workflows.generators import STEPS, GeneratorResult, train_dcgan


def _show(result: GeneratorResult) -> None:
    quality = (f"{name} {value:.2f}" for name, value in result.quality.items())
    click.echo(
        f"The generator for {result.class_name} learnt from {counted(result.crops, 'crop')} and "
        f"{counted(result.auxiliary, 'auxiliary image')}, in {counted(result.steps, 'step')}.\n"
        f"Patches: {', '.join(quality)} (real crops have 1; neither measures realism).\n"
        f"Generator: {shown(result.generator)}\nLook at its samples: {shown(result.samples)}"
    )


def _names(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    if texts and not names:
        raise click.BadParameter("name at least one class.")
    return names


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
    callback=_names,
    help="The classes to take from those.  [default: the same name, or ship for boat and the like]",
)
@click.option("--steps", default=STEPS, show_default=True, help="Training steps, of 64 crops each.")
@workflow(_show)
def command(**arguments: Any) -> GeneratorResult:
    """Train a DCGAN on one class's crops from the training split of DATASET.

    Strategies 4 and 5 of `oversample` then paste its patches.
    """
    return train_dcgan(**arguments)
