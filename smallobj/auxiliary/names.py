"""Which of a source's classes show a class of the user's."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from smallobj.errors import SmallObjError, some

SYNONYMS = (
    ("aeroplane", "airplane", "aircraft"),
    ("boat", "ship"),
    ("car", "automobile"),
    ("cow", "cattle"),
    ("diningtable", "table"),
    ("motorbike", "motorcycle"),
    ("sofa", "couch"),
    ("tvmonitor", "television", "tv"),
)
"""VOC's name, then those of other sets. Each stands for the others."""
_FLOWERS = ("flower", "orchid", "poppy", "rose", "sunflower", "tulip")
STAND_INS = {
    "flower": _FLOWERS,
    "person": ("boy", "girl", "man", "woman"),
    "pottedplant": _FLOWERS,
}
"""The classes that together stand for one, but not the other way round."""


def plain_name(name: str) -> str:
    """A name without its case and its separators."""
    return re.sub(r"[\s_-]+", "", name.casefold())


def _among(offered: Iterable[str], names: Iterable[str]) -> list[str]:
    wanted = set(map(plain_name, names))
    return sorted(name for name in offered if plain_name(name) in wanted)


@dataclass(frozen=True)
class Wanted:
    """The user's class, and the names that the user has put in place of the mapping."""

    class_name: str
    chosen: Sequence[str] = ()

    def among(self, offered: Collection[str]) -> list[str]:
        """The chosen classes. Without a choice, that of the same name, or else the mapped ones."""
        if self.chosen:
            return _among(offered, self.chosen)
        name = plain_name(self.class_name)
        mapped = next((group for group in SYNONYMS if name in group), STAND_INS.get(name, ()))
        return _among(offered, [name]) or _among(offered, mapped)

    def require(self, offered: Collection[str], source: str) -> list[str]:
        """As `among`, but an error if there are none."""
        if found := self.among(offered):
            return found
        raise SmallObjError(
            f"{source} has no {' or '.join(self.chosen or [self.class_name])} to learn from. "
            f"It has: {some(sorted(offered), 100)}. Choose with --auxiliary-classes."
        )
