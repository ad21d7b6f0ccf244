"""The options that all commands share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from smallobj.errors import SmallObjError
from smallobj.files import WORKSPACE
from smallobj.progress import SILENT, Progress
from smallobj.sizes import PAPER, Sizes


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the command-line option of the same name, apart from the last two."""

    out: str | Path | None = None
    """The folder for the result. By default, a new one in the workspace."""
    overwrite: bool = False
    """Whether `out` may replace an earlier result of the same kind."""
    train_split: str | None = None
    eval_split: str | None = None
    classes: Sequence[str] | None = None
    """Work on and score only these."""
    sizes: str | None = None
    """What small and medium mean, such as `16,48` or `area:0.1%,1%`. The workspace keeps it."""
    group_by: str | None = None
    """`folder`, `prefix` or `prefix:TEXT`: what stays together in a split that smallobj makes."""
    skip_bad: bool = False
    """Whether to go on without the files that cannot be read."""
    seed: int = 0
    workers: int | None = None
    """Threads or processes that read images. They never change a result."""
    device: str | None = None
    workspace: str | Path = WORKSPACE
    progress: Progress = SILENT

    def __post_init__(self) -> None:
        if isinstance(self.classes, str):
            raise SmallObjError(f"classes takes a list of names, such as [{self.classes!r}].")
        if self.sizes is not None:
            Sizes.parse(self.sizes)
        if self.group_by is not None and not re.fullmatch(
            "none|folder|prefix(:.+)?", self.group_by
        ):
            raise SmallObjError(
                "--group-by is none, folder, prefix, or prefix:TEXT as in prefix:_."
            )
        if not 0 <= self.seed < 2**63:
            raise SmallObjError("--seed must be from 0 to 2**63 - 1.")

    @property
    def size_rule(self) -> Sizes:
        return PAPER if self.sizes is None else Sizes.parse(self.sizes)


DEFAULTS = Options()
