"""The options that commands share, and the way from a result to the output."""

import json
from collections.abc import Callable
from dataclasses import asdict, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from smallobj.cli.terminal import TerminalProgress
from smallobj.workflows.options import Options


def _names(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    names = [name.strip() for name in (text or "").split(",") if name.strip()]
    if text is not None and not names:
        raise click.BadParameter("name at least one class.")
    return names or None


_DATASET = (
    click.argument("dataset", required=False, type=click.Path(path_type=Path)),
    click.option("--train-split", metavar="NAME", help="The split to learn from."),
    click.option("--eval-split", metavar="NAME", help="The split to score on."),
    click.option("--classes", metavar="A,B", callback=_names, help="Work on and score only these."),
)
_SHARED = (
    click.option("--out", type=click.Path(path_type=Path), help="A new folder for the result."),
    click.option("--overwrite", is_flag=True, help="Let --out replace an earlier result."),
    click.option("--seed", default=0, show_default=True, help="The seed of every random choice."),
    click.option("--workers", type=click.IntRange(0, 256), help="Threads for image files."),
    click.option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps.  [default: a GPU]"),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document."),
)


def workflow(
    show: Callable[[Any], None], dataset: bool = True
) -> Callable[[Callable[..., Any]], Callable[..., None]]:
    """Give a command the shared options as one `options` argument, and print what it returns."""

    def decorate(function: Callable[..., Any]) -> Callable[..., None]:
        @wraps(function)
        def command(as_json: bool, **given: Any) -> None:
            shared = {f.name: given.pop(f.name) for f in fields(Options) if f.name in given}
            progress = TerminalProgress()
            result = function(options=Options(**shared, progress=progress), **given)
            if as_json:
                click.echo(json.dumps(asdict(result), indent=1, default=str))
            else:
                show(result)
            for note in result.notes:
                if note not in progress.said:
                    progress.say(f"Note: {note}")

        for option in reversed((*(_DATASET if dataset else ()), *_SHARED)):
            command = option(command)
        return command

    return decorate
