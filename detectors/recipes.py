"""Named training settings. This module needs no torch, so a finished run is found without it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from smallobj.errors import SmallObjError, counted, unknown
from smallobj.structures import Sample, all_objects
from smallobj.training.pyramid import Pyramid

DETECTORS = ("cpssd",)
PASSES = 11
"""By default, training takes this many crops for each original training image."""
MIN_STEPS = 300
MAX_STEPS = 6000


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a run, apart from its data and its seed."""

    name: str
    backbone: str | None
    """A pretrained timm ResNet, or `None` for a small network with random weights."""
    width: int
    crop: int
    batch: int
    learning_rate: float
    backbone_rate: float
    detector: str = "cpssd"
    steps: int = 0
    """Zero until `fitted` has chosen."""
    octaves: int = 1
    flip: bool = True

    @property
    def pyramid(self) -> Pyramid:
        return Pyramid(self.crop * 13 // 16, self.octaves)

    @property
    def words(self) -> str:
        return f"{self.detector} ({self.name}) for {counted(self.steps, 'step')}"

    @property
    def seconds(self) -> float:
        """Roughly how long training takes on two cores with bfloat16."""
        pixels_per_second = 3.7e6 if self.backbone else 9e6
        return self.steps * self.batch * self.crop**2 / pixels_per_second

    def fitted(self, samples: Sequence[Sample], originals: int, flip: bool) -> "Recipe":
        """The recipe for a training split that had `originals` images before any were added."""
        steps = min(max(math.ceil(PASSES * originals / self.batch), MIN_STEPS), MAX_STEPS)
        octaves = self.pyramid.octave_of(all_objects(samples)[0].boxes).max(initial=0) + 1
        return replace(self, steps=self.steps or steps, octaves=int(octaves), flip=flip)


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("quick", "resnet18.a1_in1k", 96, 256, 16, learning_rate=2e-3, backbone_rate=3e-4),
        Recipe("scratch", None, 48, 128, 16, learning_rate=6e-3, backbone_rate=6e-3),
    )
}


def recipe_for(detector: str, name: str, steps: int | None) -> Recipe:
    """A named recipe, or an error with the near matches."""
    if detector not in DETECTORS:
        raise unknown("detector", detector, DETECTORS)
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    if steps is not None and steps < 1:
        raise SmallObjError("--steps must be at least 1.")
    return replace(RECIPES[name], detector=detector, steps=steps or 0)
