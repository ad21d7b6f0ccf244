"""The entry point: it loads only the command that is asked for, and turns errors into one line."""

import gc
import signal
import sys
import warnings
from importlib import import_module

import click

from smallobj.errors import SmallObjError, unknown
from smallobj.training.team import Team

_COMMANDS = {
    "check": "List what is wrong or doubtful in a dataset's files, labels and splits.",
    "convert": "Write a dataset anew as VOC, YOLO or COCO.",
    "tile": "Cut large images into overlapping tiles, with their labels.",
    "split-sizes": "Count objects per class and size, and write one annotation set per size.",
    "oversample": "Write a copy of the dataset with many more small objects.",
    "train-dcgan": "Train a generator of small objects for one class.",
    "train": "Train a detector, or go on with one that was interrupted.",
    "predict": "Detect objects in images with a trained detector, in tiles if asked.",
    "evaluate": "Score a detector per size and class: your own, or one trained here.",
    "compare": "Say whether a copy helps, with intervals over images and seeds.",
    "demo": "Run the whole loop on a drawn dataset, with no download.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            raise unknown("command", cmd_name, _COMMANDS)
        if cmd_name != "train" and Team.launched().size > 1:
            raise SmallObjError(f"Only train works under torchrun. Run {cmd_name} without it.")
        command: click.Command = import_module(f"smallobj.cli.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(_COMMANDS.items())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="smallobj")
def smallobj() -> None:
    """Give a detection dataset many more small objects, and measure whether that helps.

    Results go into ./smallobj-work, which also remembers the dataset between commands.
    """


def run(arguments: list[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        smallobj.main(arguments, "smallobj", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        status, message = error.exit_code, f"Error: {' '.join(error.format_message().split())}"
    except SmallObjError as error:
        status, message = 1, f"Error: {error}"
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        status, message = 1, f"Error: {where}{error.strerror or error}."
    except MemoryError:
        status, message = 1, "Error: The machine ran out of memory. Fewer --workers need less."
    except (click.Abort, KeyboardInterrupt):
        status, message = 130, "Interrupted. Finished work is kept: run the same command to go on."
    else:
        return 0
    click.echo(message, err=True)
    return status


def main() -> None:
    """The `smallobj` program."""
    # A plain `kill` or a closed terminal then cleans up as Ctrl-C does. `nohup` is respected.
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    # Reading a dataset makes many objects that all stay, so frequent collection only costs time.
    gc.set_threshold(100_000)
    # Pillow warns of damaged EXIF that it can do without, and names no file.
    warnings.filterwarnings("ignore", module="PIL")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    # Python would otherwise look through every object for garbage, several times, as it ends.
    gc.freeze()
    sys.exit(status)
