"""The difference between two arms, with an interval over both the images and the seeds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from smallobj.boxes import Floats, Ints
from smallobj.evaluation.ap import Metric, Ranking, weighted_ap
from smallobj.evaluation.matching import Truth
from smallobj.evaluation.scores import Scorer
from smallobj.seeds import stream

SAMPLES = 1000
HELPS, HURTS, UNSURE = "helps", "hurts", "cannot tell yet"
_BLOCK = 1 << 22
"""The most weights that are held at once."""


@dataclass(frozen=True, eq=False)
class Resampled:
    """One run's scores for one size. The arrays by class hold those with objects to find."""

    ap: Floats
    class_images: Floats
    """By class, the effective number of images that have such objects."""
    images: float
    """The same for all classes together."""
    means: Floats
    """The mean AP on each resampled set of images."""


@dataclass(frozen=True)
class Difference:
    """An arm's mean AP less the baseline's, as fractions, with its 95% interval."""

    mean: float
    low: float
    high: float
    verdict: str
    covers_seeds: bool
    """Whether both arms have more than one run."""
    seed_share: float
    """How much of the interval's squared width comes from the seeds, and not from the images."""


def _weights(truth: Truth, samples: int) -> Iterator[Floats]:
    """How often each image is drawn, as `(images, n)` blocks. Every run gets the same draws."""
    rng, images = stream(0, "bootstrap"), len(truth.samples)
    width = max(_BLOCK // int(np.bincount(truth.objects.labels).max(initial=images)), 1)
    for start in range(0, samples, width):
        n = min(width, samples - start)
        draws = rng.integers(images, size=(n, images)) + images * np.arange(n)[:, None]
        counts = np.bincount(draws.ravel(), minlength=n * images).reshape(n, images)
        yield counts.T.astype(np.float32, order="C")


def resampled_ap(ranking: Ranking, weights: Floats, metric: Metric) -> Floats:
    """AP for each column of image weights. Where no object is drawn, it stays as it was."""
    from scipy.sparse import csr_array

    hits, wanted = ranking.hits, ranking.wanted
    false = np.delete(ranking.images[: hits.max(initial=-1) + 1], hits)
    # A row sums the weights of the false detections between two right ones. The last row sums
    # those of the objects.
    ends = np.concatenate([[0], hits - np.arange(len(hits)), [len(false) + len(wanted)]])
    rows = np.ones(ends[-1], weights.dtype), np.concatenate([false, wanted]), ends
    sums = csr_array(rows, shape=(len(hits) + 1, len(weights))) @ weights
    ap = weighted_ap(weights[ranking.images[hits]], sums[:-1], np.maximum(sums[-1], 1), metric)
    return np.where(sums[-1] > 0, ap, ranking.ap(metric))


def _effective(images: Ints) -> float:
    """Kish's count of the images that objects lie in. One crowded image outweighs sparse ones."""
    return len(images) ** 2 / float(np.square(np.bincount(images)).sum())


def resample(scorer: Scorer, samples: int = SAMPLES) -> dict[str, Resampled]:
    """Score a run on bootstrap samples of the images, for each size that has objects."""
    columns = {column: rankings for column, rankings in scorer.columns.items() if rankings}
    means: dict[str, list[Floats]] = {column: [] for column in columns}
    for weights in _weights(scorer.truth, samples):
        for column, rankings in columns.items():
            every = (ranking for own in rankings.values() for ranking in own)
            aps = [resampled_ap(ranking, weights, scorer.metric) for ranking in every]
            means[column].append(np.mean(aps, axis=0, dtype=np.float64))
    return {
        column: Resampled(
            ap=np.array([scorer.ap(own) for own in rankings.values()]),
            class_images=np.array([_effective(own[0].wanted) for own in rankings.values()]),
            images=_effective(np.concatenate([own[0].wanted for own in rankings.values()])),
            means=np.concatenate(means[column]),
        )
        for column, rankings in columns.items()
    }


def _margin(variance: float, freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(max(freedom, 1), 0.975)) * math.sqrt(variance)


def _seed_margin(sides: Sequence[Floats]) -> float:
    """The wider of Student's and Welch's margins, of those that the numbers of runs allow."""
    counts = np.array([len(side) for side in sides])
    squares = np.array([side.var() for side in sides]) * counts
    if not squares.any():
        return 0.0
    freedom = int(counts.sum()) - 2
    margin = _margin(squares.sum() / freedom * (1 / counts).sum(), freedom)
    if counts.min() == 1:
        return margin
    parts = squares / (counts - 1) / counts
    return max(margin, _margin(parts.sum(), parts.sum() ** 2 / (parts**2 / (counts - 1)).sum()))


def difference(arm: Sequence[Resampled], baseline: Sequence[Resampled]) -> Difference:
    """Compare two arms for one size. Each has one entry per seed. See docs/comparing.md."""
    sides, first = (arm, baseline), arm[0]
    by_class = np.subtract(*(np.mean([run.ap for run in side], axis=0) for side in sides))
    by_sample = np.subtract(*(np.mean([run.means for run in side], axis=0) for side in sides))
    # Resampling misses one part in n of the variance of a class that is in n images, so all of
    # it for a class in one. Between equal arms, the squared difference estimates that variance.
    unseen = (by_class**2 / first.class_images).sum() / len(by_class) ** 2
    of_images = _margin(by_sample.var(ddof=1) + unseen, first.images - 1)
    of_seeds = _seed_margin([np.array([run.ap.mean() for run in side]) for side in sides])
    # Each part keeps its own quantile. One shared quantile is too narrow for few seeds.
    gain, margin = round(float(by_class.mean()), 12), math.hypot(of_images, of_seeds)
    low, high = max(gain - margin, -1.0), min(gain + margin, 1.0)
    verdict = HELPS if low > 0 else HURTS if high < 0 else UNSURE
    return Difference(
        gain, low, high, verdict, min(map(len, sides)) > 1, (of_seeds / (margin or 1)) ** 2
    )
