"""The folder that remembers the dataset and holds the results, so that commands can follow on."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from smallobj.errors import SmallObjError
from smallobj.files import (
    Draft,
    Record,
    Stored,
    check_free,
    enclosing_copy,
    fingerprint,
    read_record,
    safe_name,
    shown,
    staged,
    write_record,
)
from smallobj.workflows.options import Options

_SHELVES = {
    "sizes": "sizes",
    "copy": "copies",
    "tiles": "tiles",
    "generator": "generators",
    "run": "runs",
    "predictions": "predictions",
    "report": "reports",
    "demo": "demos",
}


def key_of(*inputs: object) -> str:
    """What a result is found again by: its inputs and settings, and the program's version."""
    from importlib.metadata import version

    return fingerprint([version("smallobj"), *inputs])


class Workspace:
    """Its record has the dataset, its splits, the sizes, and the results from oldest to newest."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).resolve()

    def record(self) -> Record:
        return read_record(self.folder, "workspace") or {"dataset": None, "results": []}

    def _update(self, **changes: object) -> None:
        write_record(self.folder, "workspace", {**self.record(), **changes})

    def record_dataset(
        self, root: Path, train_split: str | None, eval_split: str | None, options: Options
    ) -> None:
        """Make this the dataset that commands take when they are given none."""
        splits = {"train_split": train_split, "eval_split": eval_split}
        name, groups = self.name_of(root), self.record().get("group_by", {})
        groups |= {name: options.group_by} if options.group_by else {}
        self._update(dataset=name, **splits, group_by=groups, skip_bad=options.skip_bad)

    def group_by(self, root: Path) -> str | None:
        """The rule that was last given for a dataset."""
        rules: dict[str, str] = self.record().get("group_by", {})
        return rules.get(self.name_of(root))

    def record_sizes(self, rule: str) -> None:
        """Make this what small means to the commands that are given no rule."""
        self._update(sizes=rule)

    def name_of(self, path: Path) -> str:
        """A path as it is stored: relative where it would move along with the workspace."""
        home = self.folder.parent
        return (path.relative_to(home) if path.is_relative_to(home) else path).as_posix()

    def path_of(self, name: str) -> Path:
        return self.folder.parent / name

    def results(self, kind: str) -> list[Stored]:
        """The results of a kind that still exist, newest first."""
        folders = map(self.path_of, reversed(self.record()["results"]))
        return [Stored(f, record) for f in folders if (record := read_record(f, kind))]

    def newest_copy(self, source: str, train_split: str, eval_split: str) -> Stored | None:
        """The newest copy of a dataset that was made with these splits."""
        wanted = {"source": source, "train_split": train_split, "eval_split": eval_split}
        return next((c for c in self.results("copy") if wanted.items() <= c.record.items()), None)

    def is_newer(self, one: Path, other: Path) -> bool:
        """Whether both are results of this workspace, and the first is the later."""
        order = {self.path_of(name): n for n, name in enumerate(self.record()["results"])}
        return one in order and other in order and order[one] > order[other]

    def remember(self, folder: Path) -> None:
        """Make a result the newest."""
        name = self.name_of(folder)
        self._update(results=[*(old for old in self.record()["results"] if old != name), name])

    def find(self, kind: str, key: str) -> Stored | None:
        """The newest result that was made from the same inputs and settings."""
        return next((s for s in self.results(kind) if s.record["key"] == key), None)

    def unfinished(self, key: str) -> Path:
        """The checkpoint of the training with this key."""
        return self.folder / "unfinished" / f"{key}.safetensors"

    def check_out(
        self, kind: str, options: Options, inputs: Iterable[Path] = (), dataset: Path | None = None
    ) -> None:
        """Refuse an `--out` that would harm a dataset, an input, the workspace or a result."""
        if options.out is None:
            return
        out, recorded = Path(options.out).resolve(), self.record()["dataset"]
        datasets = [*filter(None, (dataset, recorded and self.path_of(recorded)))]
        if any(root.is_relative_to(out) for root in datasets):
            raise SmallObjError(f"--out {shown(out)} holds the dataset, which is never changed.")
        for path in (path for path in inputs if path.resolve().is_relative_to(out)):
            raise SmallObjError(f"--out {options.out} holds {shown(path)}. Choose a new folder.")
        datasets += [copy.folder for copy in [enclosing_copy(out.parent)] if copy]
        for root in filter(out.is_relative_to, datasets):
            # A workspace in the dataset's folder is not part of the dataset.
            if not (root in self.folder.parents and out.is_relative_to(self.folder)):
                raise SmallObjError(
                    f"--out {shown(out)} lies in a dataset, which is never changed."
                )
        if self.folder.is_relative_to(out):
            raise SmallObjError(f"--out {shown(out)} holds the workspace. Choose a new folder.")
        check_free(out, kind, options.overwrite)

    def place(self, kind: str, name: str, options: Options, home: Path | None = None) -> Path:
        """Where a new result would go."""
        self.check_out(kind, options)
        if options.out is not None:
            return Path(options.out).resolve()
        shelf = (home or self.folder) / _SHELVES[kind]
        numbers = [int(m[0]) for p in shelf.glob("*") if (m := re.match(r"\d+", p.name))]
        return shelf / f"{max(numbers, default=0) + 1:03d}-{safe_name(name)}"

    @contextmanager
    def creating(
        self, kind: str, name: str, options: Options, home: Path | None = None
    ) -> Iterator[Draft]:
        """Yield a result to fill. It gets its place, and is remembered, only when it is whole.

        Without `--out`, that place is a new numbered folder under `home` or the workspace.
        """

        with staged(lambda: self.place(kind, name, options, home)) as draft:
            yield draft
        self.remember(draft.folder)
