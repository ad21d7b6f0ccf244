"""A generator's named settings. This module needs no torch."""

from dataclasses import dataclass

from smallobj.errors import SmallObjError, unknown

SIDES = (32, 64)
FEATURES = ("resnet18", "random")
REAL_LABELS = (0.8, 1.0)
FAKE_LABELS = (0.0, 0.2)


@dataclass(frozen=True)
class Recipe:
    """How a DCGAN is built and trained. See docs/generators.md."""

    steps: int
    batch: int
    width: int
    """The channels of the maps of 16 by 16."""
    learning_rate: float
    betas: tuple[float, float]
    seconds: float
    """Per step at 32 pixels, on two cores with bfloat16."""
    dropout: float = 0
    """After each of the generator's hidden layers."""
    shuffles: bool = False
    """Whether its last layer is a convolution and a pixel shuffle, and not a transposed one."""
    judges_batches: bool = False
    """Whether the discriminator has batch norm, and so sees real and generated images apart."""
    compares: bool = False
    """Whether it sees how much the images of a batch differ."""
    starts_smooth: bool = False
    augments: bool = False
    averaging: float = 0
    """The share of the steps so far over which the generator's weights are averaged."""


RECIPES = {
    "quick": Recipe(
        steps=6000,
        batch=16,
        width=48,
        learning_rate=1e-3,
        betas=(0.5, 0.99),
        seconds=0.015,
        shuffles=True,
        compares=True,
        starts_smooth=True,
        augments=True,
        averaging=0.05,
    ),
    "paper": Recipe(5000, 64, 32, 2e-4, (0.5, 0.999), 0.023, dropout=0.25, judges_batches=True),
}


@dataclass(frozen=True)
class Settings:
    """Everything that decides a generator, apart from its data and its seed."""

    name: str
    steps: int
    side: int
    flip: bool
    features: str

    def __post_init__(self) -> None:
        if self.steps < 1:
            raise SmallObjError("--steps must be at least 1.")
        if self.side not in SIDES:
            raise SmallObjError("--side must be 32 or 64.")
        if self.features not in FEATURES:
            raise unknown("features", self.features, FEATURES)

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.name]

    @property
    def seconds(self) -> float:
        return self.steps * self.recipe.seconds * (3 if self.side > SIDES[0] else 1)


def settings_for(
    name: str, steps: int | None, side: int, flip: bool = False, features: str | None = None
) -> Settings:
    """A named recipe, with its own steps unless others are given."""
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    steps = RECIPES[name].steps if steps is None else steps
    return Settings(name, steps, side, flip, features or FEATURES[0])
