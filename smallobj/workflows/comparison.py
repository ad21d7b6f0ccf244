"""`compare`: train and score every arm alike, or score another trainer's arms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from smallobj.augment.settings import (
    DEFAULT_STRATEGY,
    FGSM,
    NO_RULES,
    STRATEGIES,
    PasteRules,
    Pasting,
)
from smallobj.detectors.recipes import Choices, Recipe, recipe_for
from smallobj.errors import SmallObjError, counted, unknown
from smallobj.evaluation.coverage import Coverage, unevenness
from smallobj.evaluation.predictions import Foreign
from smallobj.evaluation.scores import Scoring
from smallobj.files import shown
from smallobj.progress import duration
from smallobj.workflows import generators
from smallobj.workflows.attacks import check_class
from smallobj.workflows.copies import default_strategy, make_copy, pastings_for
from smallobj.workflows.exam import Exam, check_mode, exam_for_files, exam_for_runs
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.run_making import Training, fitted_to
from smallobj.workflows.runs import check_gan_mode
from smallobj.workflows.source import Source, open_source
from smallobj.workflows.verdicts import (
    BASELINE,
    ComparisonResult,
    Scored,
    Trained,
    arm_title,
    conclude,
)

SEEDS = 3
MAX_SEEDS = 100
Paths = str | Path | Sequence[str | Path]


def _of_files(
    dataset: str | Path | None,
    options: Options,
    scoring: Scoring,
    files: Mapping[str, list[Foreign]],
) -> ComparisonResult:
    named = [(name, file) for name, own in files.items() for file in own]
    exam, readings = exam_for_files(dataset, options, scoring, [file for _, file in named])
    exam.require_objects()
    runs: dict[str, list[Scored]] = {name: [] for name in files}
    coverage: dict[str, list[Coverage]] = {name: [] for name in files}
    cautions: list[str] = []
    for name, file in options.progress.track(named, "Scoring", len(named)):
        scorer = exam.of_reading(reading := readings.pop(0))
        run, cautions = Scored.of(scorer, file.path), cautions + reading.notes
        coverage[name].append(Coverage.of(scorer.detections, exam.truth))
        # Equal runs would pass for a trainer without seed noise.
        if any(map(run.scores_as, runs[name])):
            cautions.append(
                f"{shown(file.path)} scores exactly as an earlier file of {name}, so the two count "
                "as one run. Did the trainer get the same seed twice?"
            )
        else:
            runs[name].append(run)
    uneven = unevenness(coverage)
    return conclude(exam, runs, None, options, [*filter(None, [uneven]), *cautions], bool(uneven))


def _copies(
    baseline: Training, pastings: Sequence[Pasting], unasked: generators.Unasked
) -> dict[str, Source]:
    """Each arm's copy. FGSM perturbs against the baseline's first run."""
    source, copies = baseline.source, {}
    for pasting in pastings:
        own = replace(source, notes=[])
        copy = make_copy(own, pasting, unasked, baseline.run() if pasting.fgsm else None)
        source.notes += [f"Strategy {pasting.name}: {note}" for note in copy.notes]
        done = [copy.paste_words] * bool(copy.pasted) + ([copy.fgsm.words] if copy.fgsm else [])
        made = f"Strategy {pasting.name}: {' '.join(done)} Copy: {shown(copy.copy)}"
        source.options.progress.say("\n".join([*copy.decision, made]))
        copies[pasting.name] = source.of_copy(copy.copy)
    return copies


def _train_all(
    exam: Exam, copies: Mapping[str, Source], recipe: Recipe, seeds: range, mode: str | None
) -> tuple[dict[str, list[Scored]], Trained]:
    source, say = exam.source, exam.source.options.progress.say
    arms = {BASELINE: source, **copies}
    plan = [(n, Training(arms[n], source.classes, recipe, seed)) for seed in seeds for n in arms]
    half = Training(source, source.classes, recipe.halved, seeds[0])
    missing = [*filter(None, (t.seconds_left for t in (*(t for _, t in plan), half)))]
    say(
        f"{counted(len(arms), 'arm')} with {counted(len(seeds), 'seed')}, and the baseline at half "
        f"the steps, are {len(plan) + 1} runs. "
        + (
            f"{len(missing)} must be trained: about {duration(sum(missing))} on two cores."
            if missing
            else "All are finished."
        )
    )
    runs: dict[str, list[Scored]] = {name: [] for name in arms}
    for number, (name, training) in enumerate(plan, 1):
        say(f"Run {number} of {len(plan) + 1}: {arm_title(name, True)}, seed {training.seed}.")
        run = training.run().in_mode(mode)
        runs[name].append(Scored.of(*exam.of_run(run), run.folder, training.seed))
    say(f"Run {len(plan) + 1} of {len(plan) + 1}: {BASELINE} at half the steps.")
    half_map = exam.of_run(half.run().in_mode(mode))[0].scores.map
    how = f", {run.mode}" * recipe.has_gan
    words = f"{recipe.words}{how}, with the seeds {', '.join(map(str, seeds))}"
    gan = recipe.gan_steps or None, run.gan_mode
    return runs, Trained(recipe.steps, *gan, words, half.recipe.steps, half_map, copies)


def _strategies(
    given: str | Sequence[int | str] | None, fgsm: str | None, rules: PasteRules
) -> list[str]:
    """The strategies to set against the baseline, which is always an arm."""
    listed = given.split(",") if isinstance(given, str) else given
    if listed is None:
        listed = [] if fgsm else [default_strategy(rules)]
    names = [str(name).strip() for name in listed]
    if fgsm and not any(name.endswith(FGSM) for name in names):
        names.append(FGSM)
    known = {*STRATEGIES, FGSM, *(f"{name}+{FGSM}" for name in STRATEGIES)}
    for name in set(names) - {*known, BASELINE, ""}:
        raise unknown("strategy", name, (BASELINE, *STRATEGIES, FGSM))
    if not (others := [name for name in dict.fromkeys(names) if name in known]):
        raise SmallObjError(
            f"--strategies needs one to set against none, such as {DEFAULT_STRATEGY}."
        )
    return others


def _files(
    predictions: Mapping[str, Paths], names: str | Path | None, skip_unknown: bool
) -> dict[str, list[Foreign]]:
    """Each arm's files, with `none` first if an arm has that name."""
    files = {
        arm: [
            Foreign.at(path, names, skip_unknown)
            for path in ([paths] if isinstance(paths, str | Path) else paths)
        ]
        for arm, paths in sorted(predictions.items(), key=lambda item: item[0] != BASELINE)
    }
    if len(files) < 2 or not all(files.values()):
        raise SmallObjError(
            "A comparison needs files for two arms or more, as in "
            "--predictions none=before.json --predictions copy=after.json."
        )
    return files


def compare(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    strategies: str | Sequence[int | str] | None = None,
    seeds: int | None = None,
    predictions: Mapping[str, Paths] | None = None,
    names: str | Path | None = None,
    skip_unknown: bool = False,
    amount: float | None = None,
    per_object: int = Pasting.per_object,
    flip_pastes: bool = False,
    min_crops: int = generators.ENOUGH_CROPS,
    generator_steps: int = generators.STEPS,
    fgsm: str | None = None,
    epsilon: int | None = None,
    rules: PasteRules = NO_RULES,
    mode: str | None = None,
    metric: str = "voc",
    protocol: str = "ignore",
    count_difficult: bool = False,
    min_score: float | None = None,
    **choices: Unpack[Choices],
) -> ComparisonResult:
    """Say whether each strategy's copy helps, against no copy, with equal steps and seeds.

    With `predictions`, which has each arm's files, one for each seed, nothing is trained. The
    baseline is then the arm called `none`, or else the first.
    """
    scoring = Scoring(metric, protocol, count_difficult, min_score=min_score)
    recipe = recipe_for(choices)
    unasked = generators.Unasked(min_crops, generator_steps)
    check_mode(
        None if predictions is None else "--predictions",
        names=names,
        skip_unknown=skip_unknown or None,
        strategies=strategies,
        seeds=seeds,
        amount=amount,
        per_object=None if per_object == Pasting.per_object else per_object,
        flip_pastes=flip_pastes or None,
        fgsm=fgsm,
        epsilon=epsilon,
        mode=mode,
        **rules.given,
        **choices,
    )
    if predictions is not None:
        return _of_files(dataset, options, scoring, _files(predictions, names, skip_unknown))
    if not 1 <= (count := SEEDS if seeds is None else seeds) <= MAX_SEEDS:
        raise SmallObjError(f"--seeds must be from 1 to {MAX_SEEDS}.")
    check_gan_mode(mode, recipe)
    arms = _strategies(strategies, fgsm, rules)
    pastings = pastings_for(arms, amount, per_object, flip_pastes, options, fgsm, epsilon, rules)
    source = open_source(dataset, replace(options, out=None))
    source.workspace.check_out("report", options)
    exam = exam_for_runs(source, scoring)
    exam.require_objects()
    exam.note_copy_sizes(str(source.sizes))
    check_class(fgsm, source)
    baseline = Training(source, source.classes, fitted_to(recipe, source), options.seed)
    baseline.check()
    copies = _copies(baseline, pastings, unasked)
    chosen = range(options.seed, options.seed + count)
    return conclude(exam, *_train_all(exam, copies, baseline.recipe, chosen, mode), options)
