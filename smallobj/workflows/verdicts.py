"""From scored runs to the result of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from smallobj.errors import counted, some
from smallobj.evaluation.diagnosis import Diagnosis, diagnose
from smallobj.evaluation.intervals import UNSURE, Difference, Resampled, difference, resample
from smallobj.evaluation.scores import Scorer, Scoring, mean_scores
from smallobj.report.tables import points
from smallobj.report.verdict_parts import ap_name, verdict_section, verdict_text
from smallobj.sizes import COLUMNS
from smallobj.workflows.exam import Exam
from smallobj.workflows.options import Options
from smallobj.workflows.reports import write_scores
from smallobj.workflows.source import Source

BASELINE = "none"
_STILL_RISING = 0.01
_HARDLY_TRAINED = 0.05
_UNEVEN = " But the files may not have been saved alike."


@dataclass(frozen=True)
class RunResult:
    """One seed of one arm. `run` and `seed` are `None` for another program's detections."""

    map: dict[str, float | None]
    predictions: Path
    run: Path | None
    seed: int | None


@dataclass(frozen=True)
class ArmResult:
    """AP as a mean over the runs. The baseline has no `difference` and no `verdict`."""

    map: dict[str, float | None]
    ap: dict[str, dict[str, float | None]]
    difference: dict[str, Difference | None] | None
    verdict: str | None
    runs: list[RunResult]
    copy: Path | None


@dataclass(frozen=True)
class Convergence:
    """Whether the baseline was still improving, from a run of half the steps."""

    still_improving: bool
    half_steps: int
    half_map: dict[str, float | None]


@dataclass(frozen=True)
class ComparisonResult:
    """Every arm against the first. `steps` and `convergence` are `None` for prediction files."""

    arms: dict[str, ArmResult]
    baseline: str
    objects: dict[str, int]
    steps: int | None
    gan_steps: int | None
    mode: str | None
    convergence: Convergence | None
    scoring: Scoring
    dataset: Path
    eval_split: str
    images: int
    report: Path
    notes: list[str]


@dataclass(frozen=True)
class Scored:
    """What a comparison keeps of a run, so that its detections can be let go."""

    result: RunResult
    diagnosis: Diagnosis
    resampled: dict[str, Resampled]

    @classmethod
    def of(
        cls, scorer: Scorer, predictions: Path, run: Path | None = None, seed: int | None = None
    ) -> Self:
        result = RunResult(scorer.scores.map, predictions, run, seed)
        return cls(result, diagnose(scorer), resample(scorer))

    def scores_as(self, other: "Scored") -> bool:
        """Whether no set of images tells the two apart."""
        pairs = zip(self.resampled.values(), other.resampled.values(), strict=True)
        return all(np.array_equal(one.means, two.means) for one, two in pairs)


@dataclass(frozen=True)
class Trained:
    """What only a comparison of smallobj's own runs has."""

    steps: int
    gan_steps: int | None
    mode: str | None
    words: str
    half_steps: int
    half_map: dict[str, float | None]
    copies: Mapping[str, Source]


def _convergence(trained: Trained, full: Mapping[str, float | None]) -> tuple[Convergence, str]:
    half = trained.half_map
    sizes = [size for size in ("small", "all") if full[size] is not None]
    rose = any((full[size] or 0) - (half[size] or 0) > _STILL_RISING for size in sizes)
    weak = (full["all"] or 0) < _HARDLY_TRAINED
    moves = " and ".join(
        f"{ap_name(size)} from {points(half[size])} to {points(full[size])}" for size in sizes
    )
    state = (
        "was still improving" if rose else "has hardly learnt" if weak else "showed no clear rise"
    )
    note = (
        f"The baseline {state}: from {trained.half_steps:,} to {counted(trained.steps, 'step')}, "
        f"it took {moves}."
    )
    if rose or weak:
        note += (
            " Short training flatters augmentation, so a gain may shrink with more. Check with "
            f"--steps {3 * trained.steps}."
        )
    else:
        note += " One shorter run is only a rough sign that it has levelled off."
    return Convergence(rose or weak, trained.half_steps, half), note


def _cautions(arms: Mapping[str, ArmResult], own_runs: bool) -> list[str]:
    smallest = {
        name: next(filter(None, arm.difference.values()))
        for name, arm in arms.items()
        if arm.difference
    }
    more = "Use --seeds 3 or more." if own_runs else "Give each arm a file for each of three seeds."
    notes = []
    if single := [name for name, d in smallest.items() if not d.covers_seeds]:
        notes.append(
            f"With one seed in an arm, the interval of {some(single)} leaves out seed noise, which "
            f"can move small AP by several points. The verdict holds for these runs only. {more}"
        )
    elif unsure := [
        d.seed_share for d in smallest.values() if d.verdict == UNSURE and d.low < d.high
    ]:
        notes.append(
            "The seeds make most of the doubt, so more of them would narrow the intervals."
            if sum(unsure) > len(unsure) / 2
            else "The evaluation images make most of the doubt, so more seeds would help little. "
            "Label more images to score on."
        )
    if len(smallest) > 1:
        notes.append(
            f"Each interval holds by itself. Among {counted(len(smallest), 'arm')}, the best one's "
            "gain is partly luck: confirm it with other seeds."
        )
    return notes


def _arm(
    runs: Sequence[Scored], baseline: Sequence[Scored], copy: Source | None, uneven: bool
) -> ArmResult:
    scores = mean_scores([run.diagnosis.scores for run in runs])
    differences = None
    if runs is not baseline:
        differences = {
            size: difference(*([run.resampled[size] for run in side] for side in (runs, baseline)))
            if size in runs[0].resampled
            else None
            for size in COLUMNS
        }
    verdict = verdict_text(differences) + _UNEVEN * uneven if differences else None
    folder = copy.dataset.root if copy else None
    return ArmResult(scores.map, scores.ap, differences, verdict, [r.result for r in runs], folder)


def arm_title(name: str, own_runs: bool) -> str:
    """An arm as people read it. A bare number would pass for a figure."""
    return f"strategy {name}" if own_runs and name != BASELINE else name


def conclude(
    exam: Exam,
    runs: Mapping[str, Sequence[Scored]],
    trained: Trained | None,
    options: Options,
    doubts: Sequence[str] = (),
    uneven: bool = False,
) -> ComparisonResult:
    """Set each arm against the first, and write the report. `doubts` go beside the verdict."""
    source, baseline, own = exam.source, next(iter(runs)), trained is not None
    copies = trained.copies if trained else {}
    arms = {
        name: _arm(scored, runs[baseline], copies.get(name), uneven)
        for name, scored in runs.items()
    }
    titled = {arm_title(name, own): arm for name, arm in arms.items()}
    cautions, convergence = [*doubts, *_cautions(titled, own)], None
    if trained:
        convergence, note = _convergence(trained, arms[baseline].map)
        cautions.insert(0, note)
    else:
        cautions.append(
            "Prediction files do not show how long each arm trained. Give all the same number of "
            "steps, not epochs, and enough for the baseline to stop improving."
        )
    scores = runs[baseline][0].diagnosis.scores
    others = [n for n in dict.fromkeys(source.notes + exam.cautions(scores)) if n not in cautions]
    diagnoses = {arm_title(name, own): [r.diagnosis for r in rs] for name, rs in runs.items()}
    differences = {name: arm.difference for name, arm in titled.items() if arm.difference}
    verdicts = {name: arm.verdict for name, arm in titled.items() if arm.verdict}
    report = write_scores(
        exam,
        diagnoses,
        options,
        {"Each arm": trained.words} if trained else {},
        others,
        verdict_section(diagnoses, differences, verdicts, cautions),
        {arm_title(name, own): copy for name, copy in copies.items()},
    )
    return ComparisonResult(
        arms=arms,
        baseline=baseline,
        objects=scores.totals,
        steps=trained.steps if trained else None,
        gan_steps=trained.gan_steps if trained else None,
        mode=trained.mode if trained else None,
        convergence=convergence,
        scoring=exam.scoring,
        dataset=source.dataset.root,
        eval_split=exam.split.name,
        images=len(exam.split.samples),
        report=report,
        notes=others + cautions,
    )
