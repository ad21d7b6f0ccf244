"""What a user can choose about a copy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from smallobj.errors import SmallObjError, unknown

PAPER_STRATEGIES = ("1", "2", "3", "4", "5")
PASTE = "paste"
STRATEGIES = ("auto", "mosaic", PASTE, *PAPER_STRATEGIES)
DEFAULT_STRATEGY = "auto"
FGSM, WEAKEST = "fgsm", "weakest"
MAX_EPSILON = 32
MAX_PER_OBJECT = 100
MAX_AMOUNT = 20
PER_IMAGE = 9
MAX_PER_IMAGE = 1000


@dataclass(frozen=True, kw_only=True)
class PasteRules:
    """The user's own rules for pasting. Each field is the option of the same name."""

    per_image: int | None = None
    weights: Mapping[str, float] | None = None
    """How often each class is drawn. One that is not named has 1."""
    size_range: Sequence[int] | None = None
    """The least and the most that a paste's longer side is, in pixels."""
    regions: Sequence[Sequence[float]] = ()
    """Where pastes may lie: `x0, y0, x1, y1` as shares of the image."""
    cutouts: str | Path | None = None
    """A folder with a subfolder of pictures for each class."""
    backgrounds: str | Path | None = None
    """A folder of photos that show none of the classes."""

    def __post_init__(self) -> None:
        if self.per_image is not None and not 1 <= self.per_image <= MAX_PER_IMAGE:
            raise SmallObjError(f"--per-image must be from 1 to {MAX_PER_IMAGE:,}.")
        if not all(0 <= weight < math.inf for weight in (self.weights or {}).values()):
            raise SmallObjError("--weights must be 0 or more, as in drone=3,bird=1.")
        match self.size_range:
            case None:
                pass
            case [int(least), int(most)] if 2 <= least <= most <= 4096:
                pass
            case _:
                raise SmallObjError("--size-range is two lengths from 2 to 4,096, as in 8,24.")
        for own in self.regions:
            if len(own) != 4 or not (0 <= own[0] < own[2] <= 1 and 0 <= own[1] < own[3] <= 1):
                raise SmallObjError("--region is x0,y0,x1,y1 as shares: 0,0,1,0.5 is the top half.")

    @property
    def given(self) -> dict[str, Any]:
        """Those that are set, as JSON has them."""
        plain: dict[str, Any] = {
            "weights": {name: float(own) for name, own in (self.weights or {}).items()},
            "size_range": self.size_range and [*self.size_range],
            "regions": [[*map(float, own)] for own in self.regions],
            "cutouts": self.cutouts and str(self.cutouts),
            "backgrounds": self.backgrounds and str(self.backgrounds),
        }
        every = {own.name: getattr(self, own.name) for own in fields(self)} | plain
        return {name: value for name, value in every.items() if value}

    def of(self, strategy: str | None) -> Self:
        """Those that a strategy follows."""
        if strategy in PAPER_STRATEGIES:
            return type(self)(size_range=self.size_range, regions=self.regions)
        return self if strategy == PASTE else type(self)()


NO_RULES = PasteRules()


@dataclass(frozen=True)
class Pasting:
    """The settings of a copy."""

    strategy: str | None
    """`None` goes with `fgsm`, and pastes nothing."""
    amount: float | None = None
    """New images per training image. `None` leaves it to the strategy."""
    per_object: int = 3
    flip: bool = False
    classes: tuple[str, ...] | None = None
    seed: int = 0
    fgsm: str | None = None
    """The class to perturb, or `WEAKEST`."""
    epsilon: int = 4
    rules: PasteRules = NO_RULES

    @classmethod
    def stored(cls, record: Mapping[str, Any]) -> Self:
        """The settings in a copy's record."""
        return replace(cls(**record), rules=PasteRules(**record.get("rules", {})))

    @property
    def record(self) -> dict[str, Any]:
        return vars(self) | {"rules": self.rules.given}

    def __post_init__(self) -> None:
        if self.strategy is not None and self.strategy not in STRATEGIES:
            raise unknown("strategy", self.strategy, STRATEGIES)
        if not (isinstance(self.epsilon, int) and 1 <= self.epsilon <= MAX_EPSILON):
            raise SmallObjError(f"--epsilon counts grey levels, from 1 to {MAX_EPSILON}.")
        if not 1 <= self.per_object <= MAX_PER_OBJECT:
            raise SmallObjError(f"--per-object must be from 1 to {MAX_PER_OBJECT}.")
        if self.amount is not None and not 0 < self.amount <= MAX_AMOUNT:
            raise SmallObjError(
                f"--amount must be above 0 and at most {MAX_AMOUNT}. It counts new images per "
                "training image, so 0.5 adds half as many as there are."
            )

    @property
    def name(self) -> str:
        """As an arm of `compare`, such as `3`, `fgsm` or `3+fgsm`."""
        return "+".join(filter(None, (self.strategy, self.fgsm and FGSM)))

    def images_for(self, originals: int) -> int | None:
        """The number of new images that is asked for, if any is."""
        return None if self.amount is None else max(round(self.amount * originals), 1)

    @property
    def generates(self) -> bool:
        return self.strategy in ("4", "5")

    @property
    def switches_class(self) -> bool:
        return self.strategy in ("3", "5")
