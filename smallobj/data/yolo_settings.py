"""A YOLO dataset's data.yaml, or its file of class names."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from smallobj.data import limits
from smallobj.data.inventory import Inventory, folded
from smallobj.data.split_names import role_of
from smallobj.errors import SmallObjError, some
from smallobj.files import read_bytes, read_text, shown

DATA_YAML = "data.yaml"
_USUAL = ("data", "dataset")
_NO_SPLITS = ("path", "download", "names")


def read_yaml(path: Path) -> Any:
    """Every value stays text, so that a class called "no" or "010" keeps its name."""
    import yaml

    try:
        return yaml.load(read_bytes(path, limits.LABEL_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise SmallObjError(f"{shown(path)}: not valid YAML ({cause}).") from error


def read_names(path: Path) -> dict[int, str]:
    """Class names by number, from a YAML file or from one with a name to a line."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        if not (lines := read_text(path, limits.LABEL_BYTES).strip().splitlines()):
            raise SmallObjError(f"{shown(path)} is empty. It needs one class to a line.")
        return dict(enumerate(map(str.strip, lines)))
    try:
        keys = read_yaml(path)
        names = keys.get("names") or [*map(str, range(min(int(keys["nc"]), limits.CLASSES + 1)))]
        numbered = enumerate(names) if isinstance(names, list) else names.items()
        found = {int(number): name.strip() for number, name in numbered}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise SmallObjError(f"{shown(path)}: it needs a list or mapping called `names`.") from error
    if not all(0 <= number < limits.CLASSES for number in found):
        raise SmallObjError(f"{shown(path)}: class numbers go from 0 to {limits.CLASSES - 1:,}.")
    return found


def _is_data(path: Path) -> bool:
    """Whether a YAML file is meant to describe a dataset, even if it is broken."""
    starts = {line.partition(b":")[0] for line in path.read_bytes()[: 1 << 20].splitlines()}
    return path.stem.lower() in _USUAL or not starts.isdisjoint((b"names", b"\xef\xbb\xbfnames"))


def data_yaml(files: Inventory) -> Path | None:
    """The topmost one, and of several the one with the usual name."""

    def rank(path: Path) -> tuple[int, bool]:
        return len(path.parts), path.stem.lower() not in _USUAL

    if not (found := sorted(filter(_is_data, files.yaml), key=rank)):
        return None
    if len(rivals := [path for path in found if rank(path) == rank(found[0])]) > 1 and any(
        read_yaml(path) != read_yaml(rivals[0]) for path in rivals
    ):
        raise SmallObjError(
            f"{some(map(shown, rivals))}: each describes a dataset. Rename the one to use to "
            f"{DATA_YAML}, or give the folder of one dataset."
        )
    return found[0]


def _under(folder: Path, parts: tuple[str, ...]) -> Path | None:
    """The path that these parts mean, whatever their letter case."""
    for part in parts:
        if part == "..":
            folder = folder.parent
        elif (folder / part).exists():
            folder /= part
        elif same := [p for p in folder.glob("*") if folded(p.name) == folded(part)]:
            folder = same[0]
        else:
            return None
    return folder


@dataclass(frozen=True)
class DataYaml:
    """The keys of a data.yaml. Its `download` is never run."""

    file: Path
    keys: Mapping[str, Any]

    @property
    def splits(self) -> dict[str, list[str]]:
        """Each split's folders and lists, as they are written."""
        listed = {k: v if isinstance(v, list) else [v] for k, v in self.keys.items()}
        texts = {
            key: [text for text in own if isinstance(text, str) and text not in ("", "null", "~")]
            for key, own in listed.items()
            if key not in _NO_SPLITS
        }
        return {
            key: own
            for key, own in texts.items()
            if own and (role_of(key) or own[0].startswith("images/") or own[0].endswith(".txt"))
        }

    @property
    def keypoints(self) -> tuple[int, int] | None:
        """How many each object has, and the numbers for each."""
        match self.keys.get("kpt_shape"):
            case None:
                return None
            case [str(count), "2" | "3" as numbers] if count.isdecimal():
                return int(count), int(numbers)
        raise SmallObjError(f"{shown(self.file)}: kpt_shape must be like [17, 3].")

    def _found(self, text: str, root: Path) -> tuple[Path, tuple[str, ...]] | None:
        """The longest end of a path that lies under `root`, and the parts before that end."""
        whole = PureWindowsPath(str(self.keys.get("path") or ""), text)
        parts = whole.parts[bool(whole.anchor) :]
        named = any(map(role_of, PureWindowsPath(text).parts))
        for start in range(len(parts) or 1):
            for home in (self.file.parent, root):
                found = _under(home, parts[start:])
                if (
                    found
                    and found.is_relative_to(root)
                    and (not named or any(map(role_of, parts[start:])))
                ):
                    return found, parts[:start]
        return None

    def find(self, text: str, root: Path) -> Path | None:
        """A split's folder or list under `root`.

        Datasets are moved and copied, so a path may lead to where all of this one used to be.
        """
        found, written = self._found(text, root), (self.file.parent / text).resolve()
        first = self._found(next(iter(self.splits.values()))[0], root)
        moved = Path(text).is_absolute() and found and first and found[1] == first[1]
        is_own = found and found[0].resolve() == written
        if written.exists() and not (written.is_relative_to(root) or moved or is_own):
            raise SmallObjError(
                f"{shown(self.file)}: {text} lies outside {shown(root)}. Give the folder that "
                "holds both that and this file."
            )
        return found[0] if found else None
