"""`smallobj train`."""

from typing import Any

import click

from smallobj.cli.options import FROM_RUN, TRAINING, group, workflow
from smallobj.files import command_line, shown
from smallobj.workflows.run_making import gap_words
from smallobj.workflows.trainings import TrainingResult, train


def _show(result: TrainingResult) -> None:
    click.echo(f"\nTrained {result.recipe.words}, to a loss of {result.loss:.3f}.")
    if result.recipe.has_gan:
        click.echo(f"Generator: {gap_words(result.feature_gap)}")
    click.echo(f"Run: {shown(result.run)}\nLoss curve: {shown(result.report)}")
    click.echo(f"To score it: {command_line('evaluate', '--run', shown(result.run))}")


@click.command("train")
@group(*TRAINING, FROM_RUN)
@workflow(_show)
def command(**arguments: Any) -> TrainingResult:
    """Train a detector on the training split of DATASET, or else of the newest copy.

    After an interruption, the same command goes on where it stopped. For several GPUs or machines:

    torchrun --nproc-per-node N -m smallobj train DATASET
    """
    return train(**arguments)
