"""The options that commands share, and the way from a result to the output."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict, fields
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

from smallobj.augment.settings import PER_IMAGE, PasteRules, Pasting
from smallobj.cli.terminal import TerminalProgress
from smallobj.detectors.recipes import ANCHORS, AUGMENTS, BACKBONES, DETECTORS, MODES, RECIPES
from smallobj.errors import SmallObjError
from smallobj.evaluation.ap import METRICS
from smallobj.evaluation.scores import PROTOCOLS
from smallobj.training.team import Team
from smallobj.workflows import generators
from smallobj.workflows.options import Options


def class_names(
    _context: click.Context, _option: click.Parameter, given: str | tuple[str, ...] | None
) -> list[str] | None:
    """Of an option that takes names with commas between them, once or several times."""
    texts = [given] if isinstance(given, str) else given or ()
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    if texts and not names:
        raise click.BadParameter("name at least one class.")
    return names or None


def _weights(text: str) -> dict[str, float]:
    pairs = (part.rpartition("=") for part in text.split(","))
    return {name.strip(): float(weight) for name, _, weight in pairs}


def _lengths(text: str) -> list[int]:
    return [*map(int, text.split(","))]


def _shares(text: str) -> list[float]:
    return [*map(float, text.split(","))]


CLASSES = click.option("--classes", metavar="A,B", callback=class_names, help="Work on only these.")
LINK = click.option("--link", is_flag=True, help="Hard-link the original photos, to save space.")
_DATASET = {
    "train_split": click.option("--train-split", metavar="NAME", help="The split to learn from."),
    "eval_split": click.option("--eval-split", metavar="NAME", help="The split to score on."),
    "group_by": click.option(
        "--group-by",
        metavar="RULE",
        help="What stays on one side of a split that smallobj makes: folder, prefix (a name up to "
        "its last number) or prefix:TEXT (up to that text).",
    ),
    "skip_bad": click.option("--skip-bad", is_flag=True, help="Go on without unreadable files."),
    "classes": CLASSES,
    "sizes": click.option(
        "--sizes",
        metavar="RULE",
        help="The largest small and medium object: 16,48 or 2%,8% by longer side, area:400,4000, "
        "area:0.1%,1%, paper or coco. Later commands keep it.  [default: 32,64]",
    ),
}
_SHARED = {
    "out": click.option(
        "--out", type=click.Path(path_type=Path), help="A new folder for the result."
    ),
    "overwrite": click.option(
        "--overwrite", is_flag=True, help="Let --out replace an earlier result."
    ),
    "seed": click.option(
        "--seed", default=0, show_default=True, help="The seed of every random choice."
    ),
    "workers": click.option(
        "--workers", type=click.IntRange(0, 256), help="Workers that read images."
    ),
    "device": click.option(
        "--device", metavar="NAME", help="cpu, cuda, cuda:N or mps.  [default: a GPU]"
    ),
}
_ARGUMENT = click.argument("dataset", required=False, type=click.Path(path_type=Path))
_JSON = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON document."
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
    click.option("--per-image", type=int, help=f"For paste: objects.  [default: {PER_IMAGE}]"),
    click.option("--weights", metavar="A=3,B=1", type=_weights, help="For paste: odds by class."),
    click.option(
        "--size-range", metavar="8,24", type=_lengths, help="A paste's longer side, in pixels."
    ),
    click.option(
        "--region",
        "regions",
        metavar="X0,Y0,X1,Y1",
        type=_shares,
        multiple=True,
        help="Where pastes may lie, as shares of the image. May be repeated.",
    ),
    click.option("--cutouts", metavar="DIR", help="For paste: your objects, as DIR/CLASS/*.png."),
    click.option("--backgrounds", metavar="DIR", help="For paste: photos without any object."),
    click.option(
        "--amount",
        type=float,
        help="New images per training image, such as 0.5.  [default: the strategy's own]",
    ),
    click.option(
        "--per-object",
        default=Pasting.per_object,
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


def workflow(
    show: Callable[[Any], None],
    dataset: bool = True,
    only: Collection[str] | None = None,
    notes: bool = True,
    failure: Callable[[Any, Options], str | None] = lambda *_: None,
) -> Callable[[Command], Command]:
    """Give a command the shared options as one `options` argument, and print what it returns.

    `only` names those that it has, if not all. Any rules for pasting become `rules`. `notes` are
    printed last, and then `failure` can end it with an error.
    """

    def decorate(function: Command) -> Command:
        @wraps(function)
        def command(as_json: bool, **given: Any) -> None:
            shared = {f.name: given.pop(f.name) for f in fields(Options) if f.name in given}
            if "regions" in given:
                given["rules"] = PasteRules(
                    **{f.name: given.pop(f.name) for f in fields(PasteRules)}
                )
            progress = TerminalProgress()
            if not Team.launched().leads:
                function(options=Options(**shared), **given)
                return
            result = function(options=Options(**shared, progress=progress), **given)
            if as_json:
                click.echo(json.dumps(asdict(result), indent=1, default=str))
            else:
                show(result)
            for note in result.notes if notes else ():
                if note not in progress.said:
                    progress.say(f"Note: {note}")
            if message := failure(result, Options(**shared)):
                raise SmallObjError(message)

        every = _DATASET | _SHARED if dataset else _SHARED
        return group(*[_ARGUMENT] * dataset, *(every[name] for name in only or every), _JSON)(
            command
        )

    return decorate
