"""Named training settings. This module needs no torch, so a finished run is found without it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypedDict

from smallobj.errors import SmallObjError, counted, unknown
from smallobj.training.schedule import Schedule
from smallobj.training.views import Pyramid, ShorterSide, Square, View

RCNN, GAN = "faster-rcnn", "perceptual-gan"
DETECTORS = ("cpssd", "ssd", RCNN, GAN)
MODES = ("conditional", "ensemble")
ANCHORS = ("small", "paper")
RECIPES = ("quick", "paper", "scratch")
AUGMENTS = ("flip", "ssd", "yolo")
PLAIN = "plain"
COARSE = (8, 16, 32, 64)
FINE = (4, 8, 16, 32)
FULL = (4, 8, 16, 32, 64)
"""The strides that a light pyramid can have."""
ONE_MAP = (16,)
PAPER_RATIOS = (0.5, 1, 2)
REACH_IN_STRIDES = 4
LIMITS = {
    "steps": (1, 10_000_000),
    "gan_steps": (2, 10_000_000),
    "batch": (1, 4096),
    "input_size": (96, 4096),
}


class Trunk(NamedTuple):
    """A backbone's weights, and roughly what a pixel of training costs in a light detector."""

    weights: str
    microseconds: float
    """On two cores with bfloat16."""
    memory: int
    """At least this many bytes."""


BACKBONES = {
    "resnet18": Trunk("resnet18.a1_in1k", 0.28, 150),
    "resnet50": Trunk("resnet50.tv_in1k", 0.65, 330),
    "mobilenetv3": Trunk("mobilenetv3_large_100.ra_in1k", 0.32, 280),
    "vgg16": Trunk("vgg16.tv_in1k", 1.8, 400),
    PLAIN: Trunk(PLAIN, 0.1, 150),
}
_BY_WEIGHTS = {trunk.weights: trunk for trunk in BACKBONES.values()}
_UNFROZEN_VGG = BACKBONES["vgg16"]._replace(microseconds=2.6, memory=1300)


class Choices(TypedDict, total=False):
    """A detector, a named recipe, and the settings to change in it. `None` changes nothing."""

    detector: str | None
    recipe: str | None
    steps: int | None
    input_size: int | None
    batch: int | None
    backbone: str | None
    learning_rate: float | None
    augment: str | None
    flip: bool | None
    context: bool | None
    activation: bool | None
    anchors: str | None
    gan_steps: int | None
    pairs: bool | None


_GOES_WITH = {
    "context": ("cpssd",),
    "activation": ("cpssd",),
    "anchors": (RCNN, GAN),
    "gan_steps": (GAN,),
    "pairs": (GAN,),
}


@dataclass(frozen=True)
class FeatureGap:
    """The kernel distance from small objects' features to big ones', and how many there were."""

    before: float
    after: float
    small: int
    big: int

    @property
    def words(self) -> str:
        return (
            f"The features of {self.small:,} small objects lie {self.before:,.0f} from those of "
            f"{self.big:,} big ones before the generator, and {self.after:,.0f} after it."
        )


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a run, apart from its data and its seed.

    What is zero or empty is chosen from the dataset, by `fitting.fitted`.
    """

    detector: str
    name: str
    backbone: str
    width: int
    """The channels of a light pyramid, or the units of the paper's fully connected layers."""
    batch: int
    learning_rate: float
    backbone_rate: float
    input_size: int = 0
    steps: int = 0
    strides: tuple[int, ...] = ()
    ratios: tuple[float, ...] = ()
    """Height over width of Faster R-CNN's anchors."""
    octaves: int = 1
    augment: str = "flip"
    flip: bool = True
    context: bool = False
    activation: bool = False
    anchors: str = ""
    gan_steps: int = 0
    """A Perceptual GAN's own, after the `steps` of its plain detector."""
    pairs: bool = False
    limits: tuple[float, ...] = ()
    """In the network's pixels, the longest region that the GAN takes for small, and for not big."""

    @classmethod
    def stored(cls, record: Mapping[str, Any]) -> Self:
        """The recipe in a run's record. Anything else raises `TypeError` or `LookupError`."""
        tuples = {key: (*value,) for key, value in record.items() if isinstance(value, list)}
        recipe = cls(**{**record, **tuples})
        strides_known = recipe.name == "paper" or recipe.strides in (FINE, COARSE, FULL, ONE_MAP)
        if recipe.backbone not in _BY_WEIGHTS or not strides_known:
            raise LookupError("no such network")
        return recipe

    @property
    def two_stage(self) -> bool:
        return self.detector in (RCNN, GAN)

    @property
    def has_gan(self) -> bool:
        return self.detector == GAN

    @property
    def plain(self) -> Self:
        """The Faster R-CNN that a Perceptual GAN starts from."""
        return replace(self, detector=RCNN, gan_steps=0, pairs=False, limits=())

    @property
    def pretraining_steps(self) -> int:
        """The first of the GAN's steps, in which its perception branch learns big objects."""
        return max(self.gan_steps // (5 if self.name == "paper" else 20), 1)

    @property
    def halved(self) -> Self:
        gan_steps = self.gan_steps and max(self.gan_steps // 2, 2)
        return replace(self, steps=max(self.steps // 2, 1), gan_steps=gan_steps)

    @property
    def view(self) -> View:
        if self.name != "paper":
            reach = self.input_size * 13 // 16
            if self.strides != ONE_MAP:
                reach = min(reach, REACH_IN_STRIDES * max(self.strides, default=0))
            return Pyramid(self.input_size, reach, self.octaves)
        return ShorterSide(self.input_size) if self.two_stage else Square(self.input_size)

    @property
    def schedule(self) -> Schedule:
        """With other steps than its own, a schedule keeps its proportions."""
        steps, rates = self.gan_steps or self.steps, (self.learning_rate, self.backbone_rate)
        if self.has_gan:
            rates = (self.learning_rate / (10 if self.name == "paper" else 1),) * 2
        if self.name != "paper":
            return Schedule(steps, *rates, weight_decay=0.05, warm_up=steps / 20)
        if self.two_stage:
            drop = math.ceil(steps * 5 / 7)
            return Schedule(steps, *rates, 5e-4, steps / 140, (drop,), max_gradient=10)
        drops = math.ceil(steps * 2 / 3), math.ceil(steps * 5 / 6)
        return Schedule(steps, *rates, 5e-4, drops=drops)

    @property
    def title(self) -> str:
        lacks = (
            "" if self.context == self.activation else "activation" if self.context else "context"
        )
        other = self.two_stage and (self.anchors == "paper") != (self.name == "paper")
        changes = f", no {lacks}" * bool(lacks) + f", {self.anchors} anchors" * other
        return f"{self.detector} ({self.name}{changes})"

    @property
    def words(self) -> str:
        more = f" and {self.gan_steps:,} of the GAN" * self.has_gan
        return f"{self.title} for {counted(self.steps, 'step')}{more}"

    @property
    def sight(self) -> str:
        """How the network sees a photo, as a sentence."""
        side = self.input_size
        seen = {
            Pyramid: f"{side}-pixel crops at native resolution",
            Square: f"photos stretched to {side} by {side}",
            ShorterSide: f"photos with a shorter side of {side}",
        }
        return f"It sees {seen[type(self.view)]}, from stride {self.strides[0]}."

    @property
    def _trunk(self) -> Trunk:
        return _UNFROZEN_VGG if isinstance(self.view, Square) else _BY_WEIGHTS[self.backbone]

    @property
    def _batch_pixels(self) -> float:
        usual_shape = 4 / 3 if isinstance(self.view, ShorterSide) else 1
        return self.batch * self.input_size**2 * usual_shape

    @property
    def seconds(self) -> float:
        """Roughly how long training takes on two cores with bfloat16. A GAN counts its own."""
        finest_map = {FINE: 0.05, FULL: 0.09}.get(self.strides, 0)
        microseconds = self._trunk.microseconds + finest_map
        return self.schedule.steps * self._batch_pixels * microseconds / 1e6

    @property
    def memory(self) -> float:
        """A step needs at least this many bytes."""
        return self._batch_pixels * self._trunk.memory


def _named(detector: str, name: str) -> Recipe:
    if name == "quick":
        return Recipe(detector, name, BACKBONES["resnet18"].weights, 96, 16, 2e-3, 3e-4)
    if name == "scratch":
        return Recipe(detector, name, PLAIN, 48, 16, 6e-3, 6e-3, input_size=128, strides=COARSE)
    vgg = BACKBONES["vgg16"].weights
    if detector in (RCNN, GAN):
        return Recipe(detector, name, vgg, 4096, 8, 0.01, 0.01, 600, 70_000, ONE_MAP, PAPER_RATIOS)
    strides = 8, 16, 32, 64, 100, 300
    return Recipe(detector, name, vgg, 1024, 32, 1e-3, 1e-3, 300, 120_000, strides, augment="ssd")


def _one_of(kind: str, name: str, choices: tuple[str, ...]) -> str:
    if name not in choices:
        raise unknown(kind, name, choices)
    return name


def _weights(name: str) -> str:
    trunk = BACKBONES.get(name) or _BY_WEIGHTS.get(name.removeprefix("timm/"))
    if trunk is None:
        raise unknown("backbone", name, BACKBONES)
    return trunk.weights


def given(choices: Choices) -> dict[str, Any]:
    """The choices that were made."""
    for name in choices.keys() - Choices.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    return {name: value for name, value in choices.items() if value is not None}


def recipe_for(choices: Choices) -> Recipe:
    """The chosen recipe, or an error that names the option at fault."""
    changes = given(choices)
    detector = _one_of("detector", changes.pop("detector", DETECTORS[0]), DETECTORS)
    recipe = _named(detector, _one_of("recipe", changes.pop("recipe", RECIPES[0]), RECIPES))
    _one_of("augmentation", changes.get("augment", recipe.augment), AUGMENTS)
    for name, detectors in _GOES_WITH.items():
        if changes.get(name, False) is not False and detector not in detectors:
            option = name.replace("_", "-")
            raise SmallObjError(f"--{option} goes with --detector {' or '.join(detectors)}.")
    for name, (low, high) in LIMITS.items():
        low = recipe.input_size if name == "input_size" and isinstance(recipe.view, Square) else low
        if not isinstance(value := changes.get(name, low), int) or not low <= value <= high:
            raise SmallObjError(f"--{name.replace('_', '-')} must be from {low} to {high:,}.")
    if "backbone" in changes:
        changes["backbone"] = _weights(changes["backbone"])
        if recipe.name != "quick" and changes["backbone"] != recipe.backbone:
            raise SmallObjError(
                f"The {recipe.name} recipe has its own backbone. Use --recipe quick."
            )
    rate = changes.get("learning_rate", recipe.learning_rate)
    if not 0 < rate < math.inf:
        raise SmallObjError("--learning-rate must be above 0.")
    slower = changes.get("backbone", recipe.backbone) != PLAIN
    changes["backbone_rate"] = (
        recipe.backbone_rate * (rate / recipe.learning_rate) if slower else rate
    )
    for module in ("context", "activation"):
        changes.setdefault(module, detector == "cpssd")
    changes.setdefault("pairs", recipe.has_gan and recipe.name != "paper")
    if recipe.two_stage:
        anchors = changes.setdefault("anchors", ANCHORS[recipe.name == "paper"])
        if _one_of("anchor set", anchors, ANCHORS) == "paper":
            changes |= {"strides": ONE_MAP, "ratios": PAPER_RATIOS}
    if detector == "cpssd" and not (changes["context"] or changes["activation"]):
        changes["detector"] = "ssd"
    return replace(recipe, **changes)
