"""Mistakes that the user can mend, as opposed to faults in smallobj."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path


class SmallObjError(Exception):
    """A problem with the input or the settings. The message names the cause."""


class BadFilesError(SmallObjError):
    """Files that cannot be read without guessing, each with its cause."""

    def __init__(self, problems: Sequence[str], can_skip: bool = False) -> None:
        self.problems, self._can_skip = tuple(problems), can_skip
        heading = [f"{len(problems)} files cannot be read:"] if len(problems) > 1 else []
        advice = "\nNothing was written. --skip-bad goes on without them." * can_skip
        super().__init__("\n  ".join([*heading, *problems]) + advice)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.problems, self._can_skip)


def some(names: Iterable[object], limit: int = 5) -> str:
    """List the first few names, and count the rest."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 image", "2,500 images"."""
    plural = "es" if noun.endswith(("x", "s", "ch")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def _near(name: str, choices: Iterable[str]) -> list[str]:
    folded = {choice.casefold(): choice for choice in choices}
    return [folded[match] for match in get_close_matches(name.casefold(), folded)]


def unknown(kind: str, name: str, choices: Iterable[str]) -> SmallObjError:
    """The error for a name that is not among the choices, with the near matches."""
    known = sorted(choices)
    if near := _near(name, known):
        hint = f"Did you mean {' or '.join(map(repr, near))}?"
    else:
        hint = f"Choose from: {some(known, 30)}." if known else "There are none."
    return SmallObjError(f"No {kind} called {name!r}. {hint}")


def existing(path: Path) -> Path:
    """Return the path if it exists. Otherwise raise, with near matches for its wrong part."""
    if path.exists():
        return path
    wrong = next((part for part in (path, *path.parents) if part.parent.is_dir()), path)
    siblings = [p.name for p in wrong.parent.glob("*")]
    near = [str(wrong.parent / n / path.relative_to(wrong)) for n in _near(wrong.name, siblings)]
    hint = f" Did you mean {' or '.join(near)}?" if near else ""
    raise SmallObjError(f"{path} does not exist.{hint}")


def existing_folder(path: Path) -> Path:
    """Return the path if it is a folder."""
    if not existing(path).is_dir():
        raise SmallObjError(f"{path} is a file, but a folder is needed.")
    return path
