"""How often `compare` claims a difference between simulated arms.

python benchmarks/honest_intervals.py
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smallobj.evaluation.intervals import SAMPLES, UNSURE, difference, resample
from smallobj.evaluation.matching import Truth
from smallobj.evaluation.scores import Scorer, Scoring
from smallobj.structures import Detections, Objects, Sample


@dataclass(frozen=True)
class World:
    """Each trial draws new images, and two arms that have their own strengths and weaknesses."""

    images: int
    classes: int
    seeds: int
    seed_noise: float
    """The spread of a run's skill. 0.15 moves AP by about 6 points, and 0.5 by about 17."""
    gain: float = 0.0
    """The arm's extra skill."""
    calm_seeds: int = 0
    """If given, the baseline has this many runs instead, with a quarter of the seed noise."""

    def _truth(self, rng: np.random.Generator) -> Truth:
        shares = 1 / np.arange(1, self.classes + 1) ** 1.5
        samples = []
        for count in rng.geometric(0.4, self.images):
            boxes = [(30 * n, 0, 30 * n + 20, 20) for n in range(count)]
            labels = [rng.choice(self.classes, p=shares / shares.sum())] * count
            samples.append(Sample("", 0, 0, Objects.plain(boxes, labels), Path()))
        return Truth.of(samples, [str(label) for label in range(self.classes)])

    def _run(
        self, truth: Truth, ease: np.ndarray, noise: float, rng: np.random.Generator
    ) -> Scorer:
        objects = truth.objects
        scores = ease + rng.normal(0, noise) + rng.normal(0, 0.5, len(ease))
        right = Detections(objects.boxes, objects.labels, scores, truth.images)[scores > -0.7]
        guesses = rng.normal(-0.3, 0.7, len(ease))
        false = Detections(objects.boxes + 100, objects.labels, guesses, truth.images)
        return Scorer(Detections.join([right, false]), truth, Scoring())

    def verdict(self, rng: np.random.Generator, samples: int) -> str:
        truth = self._truth(rng)

        def spread() -> np.ndarray:
            """Objects of one image are alike, so they are not independent evidence."""
            return rng.normal(size=self.images)[truth.images] + rng.normal(size=len(truth.images))

        shared, arms = 0.6 * spread(), []
        usual = self.seeds, self.seed_noise
        calm = (self.calm_seeds, self.seed_noise / 4) if self.calm_seeds else usual
        for skill, (seeds, noise) in ((self.gain, usual), (0.0, calm)):
            ease = shared + 0.4 * spread() + skill
            runs = (self._run(truth, ease, noise, rng) for _ in range(seeds))
            arms.append([resample(run, samples)["small"] for run in runs])
        return difference(*arms).verdict

    def verdicts(self, trials: int, samples: int = SAMPLES) -> Counter[str]:
        rng = np.random.default_rng(0)
        return Counter(self.verdict(rng, samples) for _ in range(trials))


def main(trials: int = 1000) -> None:
    print("images classes seeds seed-noise gain calm-seeds claims")
    for world in (
        World(300, 2, 1, 0),
        World(60, 1, 1, 0),
        World(8, 1, 1, 0),
        World(60, 20, 1, 0),
        World(300, 2, 2, 0.15),
        World(300, 2, 3, 0.15),
        World(300, 2, 3, 0.5),
        World(300, 2, 3, 0.5, calm_seeds=5),
        World(300, 2, 1, 0.15),
        World(300, 2, 3, 0.15, gain=0.5),
    ):
        claims = 1 - world.verdicts(trials)[UNSURE] / trials
        print(*(f"{value:7}" for value in vars(world).values()), f"{claims:7.1%}", flush=True)


if __name__ == "__main__":
    main()
