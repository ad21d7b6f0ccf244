"""From scored runs to the result of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from smallobj.errors import counted, some
from smallobj.evaluation.diagnosis import Diagnosis, diagnose
from smallobj.evaluation.intervals import UNSURE, Difference, Resampled, difference, resample
from smallobj.evaluation.scores import Scorer, Scoring, mean_scores
from smallobj.report.tables import points
from smallobj.report.verdict_parts import verdict_section, verdict_text
from smallobj.sizes import COLUMNS
from smallobj.workflows.exam import Exam
from smallobj.workflows.options import Options
from smallobj.workflows.reports import write_scores
from smallobj.workflows.source import Source

BASELINE = "none"
_STILL_RISING = 0.01
_HARDLY_TRAINED = 0.05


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


@dataclass(frozen=True)
class Trained:
    """What only a comparison of smallobj's own runs has."""

    steps: int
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
        f"{'overall' if size == 'all' else size} AP from "
        f"{points(half[size])} to {points(full[size])}"
        for size in sizes
    )
    state = "was still improving" if rose else "has hardly learnt" if weak else "had levelled off"
    note = (
        f"The baseline {state}: from {trained.half_steps:,} to {trained.steps:,} steps, it took "
        f"{moves}."
    )
    if rose or weak:
        note += (
            " Short training flatters augmentation, so a gain may shrink with more. Check with "
            f"--steps {3 * trained.steps}."
        )
    return Convergence(rose or weak, trained.half_steps, half), note


def _cautions(arms: Mapping[str, ArmResult], own_runs: bool) -> list[str]:
    small = {
        name: next(filter(None, arm.difference.values()))
        for name, arm in arms.items()
        if arm.difference
    }
    more = "Use --seeds 3 or more." if own_runs else "Give each arm a file for each of three seeds."
    notes = []
    if single := [name for name, d in small.items() if not d.covers_seeds]:
        notes.append(
            f"With one seed, the interval of {some(single)} leaves out seed noise, which can move "
            f"small AP by several points. The verdict holds for these very runs only. {more}"
        )
    elif unsure := [d.seed_share for d in small.values() if d.verdict == UNSURE and d.low < d.high]:
        notes.append(
            "The seeds make most of the doubt, so more of them would narrow the intervals."
            if sum(unsure) > len(unsure) / 2
            else "The evaluation images make most of the doubt, so more seeds would help little. "
            "Label more images with small objects."
        )
    if len(small) > 1:
        notes.append(
            f"Each interval holds by itself. Among {counted(len(small), 'arm')}, the best one's "
            "gain is partly luck: confirm it with other seeds."
        )
    return notes


def _arm(runs: Sequence[Scored], baseline: Sequence[Scored], copy: Source | None) -> ArmResult:
    scores = mean_scores([run.diagnosis.scores for run in runs])
    differences = None
    if runs is not baseline:
        differences = {
            size: difference(*([run.resampled[size] for run in side] for side in (runs, baseline)))
            if size in runs[0].resampled
            else None
            for size in COLUMNS
        }
    verdict = verdict_text(differences) if differences else None
    folder = copy.dataset.root if copy else None
    return ArmResult(scores.map, scores.ap, differences, verdict, [r.result for r in runs], folder)


def arm_title(name: str, own_runs: bool) -> str:
    """An arm as people read it. A bare number would pass for a figure."""
    return f"strategy {name}" if own_runs and name != BASELINE else name


def conclude(
    exam: Exam, runs: Mapping[str, Sequence[Scored]], trained: Trained | None, options: Options
) -> ComparisonResult:
    """Set each arm against the first, and write the report."""
    source, baseline, own = exam.source, next(iter(runs)), trained is not None
    copies = trained.copies if trained else {}
    arms = {name: _arm(scored, runs[baseline], copies.get(name)) for name, scored in runs.items()}
    titled = {arm_title(name, own): arm for name, arm in arms.items()}
    cautions, convergence = _cautions(titled, own), None
    if trained:
        convergence, note = _convergence(trained, arms[baseline].map)
        cautions.insert(0, note)
    else:
        cautions.append(
            "Prediction files do not show how long each arm trained. Give all the same number of "
            "steps, not epochs, and enough for the baseline to stop improving."
        )
    scores = runs[baseline][0].diagnosis.scores
    others = list(dict.fromkeys(source.notes + exam.cautions(scores)))
    diagnoses = {arm_title(name, own): [r.diagnosis for r in rs] for name, rs in runs.items()}
    differences = {name: arm.difference for name, arm in titled.items() if arm.difference}
    report = write_scores(
        exam,
        diagnoses,
        options,
        {"Each arm": trained.words} if trained else {},
        others,
        verdict_section(diagnoses, differences, cautions),
        {arm_title(name, own): copy for name, copy in copies.items()},
    )
    return ComparisonResult(
        arms=arms,
        baseline=baseline,
        objects=scores.totals,
        steps=trained.steps if trained else None,
        convergence=convergence,
        scoring=exam.scoring,
        dataset=source.dataset.root,
        eval_split=exam.split.name,
        images=len(exam.split.samples),
        report=report,
        notes=others + cautions,
    )
