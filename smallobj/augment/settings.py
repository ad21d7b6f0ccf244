"""What a user can choose about a copy."""

from dataclasses import dataclass

from smallobj.errors import SmallObjError, unknown

PAPER_STRATEGIES = ("1", "2", "3", "4", "5")
STRATEGIES = ("auto", "mosaic", *PAPER_STRATEGIES)
DEFAULT_STRATEGY = "auto"
FGSM, WEAKEST = "fgsm", "weakest"
MAX_EPSILON = 32
MAX_PER_OBJECT = 100
MAX_AMOUNT = 20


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
