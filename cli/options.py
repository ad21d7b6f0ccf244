"""The options that commands share, and the way from a result to the output."""

import json
from collections.abc import Callable
from dataclasses import asdict, fields
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

from smallobj.augment.settings import Pasting
from smallobj.cli.terminal import TerminalProgress
from smallobj.detectors.recipes import ANCHORS, AUGMENTS, BACKBONES, DETECTORS, MODES, RECIPES
from smallobj.evaluation.ap import METRICS
from smallobj.evaluation.scores import PROTOCOLS
from smallobj.training.team import Team
from smallobj.workflows import generators
from smallobj.workflows.options import Options


def _names(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    names = [name.strip() for name in (text or "").split(",") if name.strip()]
    if text is not None and not names:
        raise click.BadParameter("name at least one class.")
    return names or None


CLASSES = click.option("--classes", metavar="A,B", callback=_names, help="Work on only these.")
_DATASET = (
    click.argument("dataset", required=False, type=click.Path(path_type=Path)),
    click.option("--train-split", metavar="NAME", help="The split to learn from."),
    click.option("--eval-split", metavar="NAME", help="The split to score on."),
    CLASSES,
    click.option(
        "--sizes",
        metavar="RULE",
        help="The largest small and medium object: 16,48 or 2%,8% by longer side, area:400,4000, "
        "area:0.1%,1%, paper or coco. Later commands keep it.  [default: 32,64]",
    ),
)
_SHARED = (
    click.option("--out", type=click.Path(path_type=Path), help="A new folder for the result."),
    click.option("--overwrite", is_flag=True, help="Let --out replace an earlier result."),
    click.option("--seed", default=0, show_default=True, help="The seed of every random choice."),
    click.option("--workers", type=click.IntRange(0, 256), help="Workers that read images."),
    click.option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps.  [default: a GPU]"),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document."),
)

TRAINING = (
    click.option("--detector", metavar="|".join(DETECTORS), help=f"[default: {DETECTORS[0]}]"),
    click.option(
        "--recipe",
        metavar="|".join(RECIPES),
        help="quick (default) learns in minutes. paper is as published, and needs a GPU. Both "
        "download a backbone once. scratch needs none, and is far weaker.",
    ),
    click.option("--steps", type=int, help="Training steps.  [default: by the dataset's size]"),
    click.option("--input-size", type=int, help="The side of a training picture, in pixels."),
    click.option("--batch", type=int, help="Pictures per step, over all processes."),
    click.option("--backbone", metavar="NAME", help=f"For quick: {', '.join(BACKBONES)}."),
    click.option("--learning-rate", type=float, help="In place of the recipe's."),
    click.option(
        "--augment",
        metavar="|".join(AUGMENTS),
        help="The trainer's own: only flips, SSD's crops and colours, or YOLO's mosaic.",
    ),
    click.option("--flip/--no-flip", default=None, help="Mirror half the pictures (default)."),
    click.option("--context/--no-context", default=None, help="cpssd's context module."),
    click.option("--activation/--no-activation", default=None, help="cpssd's semantic activation."),
    click.option(
        "--anchors",
        metavar="|".join(ANCHORS),
        help="Faster R-CNN's: sized for small objects, or the paper's.  [default: the recipe's]",
    ),
    click.option("--gan-steps", type=int, help="perceptual-gan's own.  [default: half of --steps]"),
    click.option("--pairs/--no-pairs", default=None, help="Teach it with shrunk objects too."),
)
FROM_RUN = click.option(
    "--from-run", metavar="RUN", help="Add a Perceptual GAN to this finished faster-rcnn run."
)
MODE = click.option(
    "--mode",
    metavar="|".join(MODES),
    help="Use a Perceptual GAN for small proposals alone (default), or beside the plain detector.",
)
EPSILON = click.option(
    "--epsilon", type=int, help=f"FGSM's step, in grey levels of 255.  [default: {Pasting.epsilon}]"
)
PASTING = (
    click.option(
        "--amount",
        type=float,
        help="New images per training image, such as 0.5.  [default: the strategy's own]",
    ),
    click.option(
        "--per-object",
        default=3,
        show_default=True,
        help="Pastes per small host object, in strategies 1 to 5.",
    ),
    click.option(
        "--min-crops",
        default=generators.ENOUGH_CROPS,
        show_default=True,
        help="Strategies 4 and 5 train a generator for a class with this many objects.",
    ),
    click.option(
        "--generator-steps",
        default=generators.STEPS,
        show_default=True,
        help="Steps for each of those.",
    ),
)
SCORING = (
    click.option("--metric", type=click.Choice(METRICS), default="voc", show_default=True),
    click.option("--protocol", type=click.Choice(PROTOCOLS), default="ignore", show_default=True),
    click.option("--count-difficult", is_flag=True, help="Also score objects flagged difficult."),
    click.option(
        "--min-score",
        type=float,
        help="The cut-off for counting errors. AP has none.  [default: where precision is recall]",
    ),
)
FOREIGN = (
    click.option(
        "--names",
        type=click.Path(path_type=Path),
        help="What the numbers in --predictions mean: COCO labels, data.yaml or classes.txt.",
    ),
    click.option(
        "--skip-unknown",
        is_flag=True,
        help="Leave out detections of images and classes that DATASET lacks.",
    ),
)

Command = Callable[..., Any]


def group(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several options as one decorator."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def workflow(show: Callable[[Any], None], dataset: bool = True) -> Callable[[Command], Command]:
    """Give a command the shared options as one `options` argument, and print what it returns."""

    def decorate(function: Command) -> Command:
        @wraps(function)
        def command(as_json: bool, **given: Any) -> None:
            shared = {f.name: given.pop(f.name) for f in fields(Options) if f.name in given}
            progress = TerminalProgress()
            if not Team.launched().leads:
                function(options=Options(**shared), **given)
                return
            result = function(options=Options(**shared, progress=progress), **given)
            if as_json:
                click.echo(json.dumps(asdict(result), indent=1, default=str))
            else:
                show(result)
            for note in result.notes:
                if note not in progress.said:
                    progress.say(f"Note: {note}")

        return group(*(_DATASET if dataset else ()), *_SHARED)(command)

    return decorate
