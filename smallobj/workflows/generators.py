"""`train-dcgan`, and the choice of the generators that a copy may use."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from smallobj.data.crops import SIDE, object_crops
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import SAMPLES, Stored, fingerprint, shown, write_record
from smallobj.parallel import ordered_map
from smallobj.progress import duration
from smallobj.structures import Sample, all_objects
from smallobj.workflows.advice import oversample_command
from smallobj.workflows.auxiliary import Example, auxiliary_examples, squares
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.source import Source, open_source
from smallobj.workflows.workspace import Workspace, key_of

STEPS = 5000
ENOUGH_CROPS = 500
"""A class with this many crops gets a generator without being asked for one."""
PAPER_CROPS = 3000
MIN_DIVERSITY = 0.3
MAX_NOVELTY = 3.0
_SECONDS_PER_STEP = 0.023


@dataclass(frozen=True)
class Unasked:
    """When a copy trains a generator that it lacks, and for how long."""

    min_crops: int
    steps: int

    def __post_init__(self) -> None:
        if min(self.min_crops, self.steps) < 1:
            raise SmallObjError("--min-crops and --generator-steps must be at least 1.")


@dataclass(frozen=True)
class GeneratorResult:
    """A trained generator's folder, what it learnt from, and how its patches measure."""

    generator: Path
    class_name: str
    crops: int
    auxiliary: int
    steps: int
    quality: dict[str, float]
    samples: Path
    notes: list[str]


def _showing(source: Source, label: int) -> list[Sample]:
    return [sample for sample in source.splits.train.samples if label in sample.objects.labels]


def _lessons(source: Source, label: int) -> list[str]:
    """One hash for each training image that shows a class, of its pixels and the class's boxes."""
    samples = _showing(source, label)
    return [
        fingerprint([digest, s.orientation, s.objects.boxes[s.objects.labels == label].tolist()])
        for s, digest in zip(samples, source.photo_digests(samples), strict=True)
    ]


def _flaw(generator: Stored) -> str | None:
    """Why a generator's patches must not be given a label, if there is a reason."""
    quality = generator.record["quality"]
    if quality["diversity"] < MIN_DIVERSITY:
        return "its patches hardly vary"
    return "its patches are unlike the crops" if quality["novelty"] > MAX_NOVELTY else None


def _train(
    source: Source, label: int, extra: Sequence[Example], steps: int, options: Options
) -> Stored:
    """The generator for these inputs and settings, trained unless the workspace has it."""
    workspace, progress, name = source.workspace, options.progress, source.dataset.classes[label]
    inputs = {
        "class": name,
        "steps": steps,
        "seed": options.seed,
        "images": _lessons(source, label),
        "auxiliary": list(dict.fromkeys(example.digest for example in extra)),
        "auxiliary_crops": fingerprint([example.identity for example in extra]),
    }
    key = key_of(inputs)
    if options.out is None and (stored := workspace.find("generator", key)):
        progress.say(f"Reusing {shown(stored.folder)}, which has the same inputs and settings.")
        if next(g for g in workspace.results("generator") if g.record["class"] == name) != stored:
            workspace.remember(stored.folder)
        return stored
    workspace.check_out("generator", options)

    from smallobj.dcgan.export import train_into
    from smallobj.training.compute import choose_compute

    compute, samples = choose_compute(options.device), _showing(source, label)
    own = ordered_map(lambda sample: object_crops(sample, label), samples, options.workers)
    crops = [crop for some_ in progress.track(own, "Cropping", len(samples)) for crop in some_]
    count = len(crops)
    crops += progress.track(squares(extra, SIDE, options.workers), "Reading", len(extra))
    progress.say(
        f"Training a generator for {name} on {counted(len(crops), 'crop')}: {steps:,} steps "
        f"{compute.estimate(steps * _SECONDS_PER_STEP)}."
    )
    with workspace.creating("generator", name, options) as draft:
        quality = train_into(draft.folder, np.array(crops), steps, options.seed, compute, progress)
        origin = workspace.name_of(source.dataset.root)
        record = {"key": key, "source": origin, "crops": count, "quality": quality, **inputs}
        write_record(draft.folder, "generator", record)
    return Stored(draft.folder, record)


def _usable(source: Source, label: int) -> Stored | None:
    """The class's newest generator that has seen nothing but today's training split."""
    name = source.dataset.classes[label]
    candidates = [g for g in source.workspace.results("generator") if g.record["class"] == name]
    lessons = set(_lessons(source, label)) if candidates else set()
    for generator in candidates:
        outside = set(generator.record["auxiliary"])
        held_out = source.photo_digests(source.splits.eval.samples) if outside else ()
        why = _flaw(generator)
        if not lessons.issuperset(generator.record["images"]) or not outside.isdisjoint(held_out):
            why = "it learnt from images or labels that are not in this training split"
        if why is None:
            return generator
        source.notes.append(f"Passed over {shown(generator.folder)}: {why}.")
    return None


def generators_for(
    source: Source, labels: Sequence[int], optional: Sequence[int], unasked: Unasked
) -> dict[int, Stored]:
    """Generators by label: those that exist, and new ones for the `labels` with enough crops."""
    classes, options = source.dataset.classes, replace(source.options, out=None)
    enough, steps = unasked.min_crops, unasked.steps
    earlier_notes = len(source.notes)
    found = {label: g for label in sorted({*labels, *optional}) if (g := _usable(source, label))}
    objects, _ = all_objects(source.splits.train.samples)
    crops = np.bincount(objects.labels, minlength=len(classes))
    missing = [label for label in labels if label not in found and crops[label] >= enough]
    if missing:
        options.progress.say(
            f"No generator yet for {some((classes[label] for label in missing), 20)}. Training "
            f"takes about {duration(len(missing) * steps * _SECONDS_PER_STEP)} on two cores."
        )
    for label in missing:
        generator = _train(source, label, (), steps, options)
        if why := _flaw(generator):
            source.notes.append(f"Passed over {shown(generator.folder)}: {why}.")
        else:
            found[label] = generator
    if not found:
        most = max(labels, key=lambda label: crops[label])
        few = (
            f"No class has the {enough:,} crops to train one unasked: the most is {crops[most]:,}."
        )
        causes = " ".join(source.notes[earlier_notes:] + ([] if missing else [few]))
        raise SmallObjError(
            f"There is no generator to use. {causes} Train one with more images, by `smallobj "
            f"train-dcgan --auxiliary FOLDER --class {shlex.quote(classes[most])}`, "
            "or use --strategy auto."
        )
    return found


def newer_generator_notes(workspace: Workspace, copy: Stored) -> list[str]:
    """A note with the command for a new copy, if generators have been trained since this one."""
    newer = [
        generator.record["class"]
        for generator in workspace.results("generator")
        if generator.record["source"] == copy.record["source"]
        and workspace.is_newer(generator.folder, copy.folder)
        and not _flaw(generator)
    ]
    if not newer:
        return []
    strategy = "4" if copy.record["settings"]["strategy"] in ("2", "4") else "5"
    return [
        f"The generator for {some(dict.fromkeys(newer))} is newer than the copy "
        f"{shown(copy.folder)}, which never changes. To make a copy that uses it, run: "
        f"{oversample_command(workspace, copy, strategy)}"
    ]


def train_dcgan(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    class_name: str,
    auxiliary: str | Path | Sequence[str | Path] = (),
    auxiliary_classes: Sequence[str] | None = None,
    steps: int = STEPS,
) -> GeneratorResult:
    """Train a generator on a class's crops from the training split, and on auxiliary pictures.

    Each of `auxiliary` is a folder of images, another dataset, or a set as `NAME` or `NAME=FOLDER`.
    `auxiliary_classes` names the classes to take from them, in place of the shipped mapping.
    """
    if steps < 1:
        raise SmallObjError("--steps must be at least 1.")
    source = open_source(dataset, options)
    label, notes = source.dataset.label_of(class_name), source.notes
    extra = auxiliary_examples(source, class_name, auxiliary, auxiliary_classes)
    if not extra and not _showing(source, label):
        raise SmallObjError(
            f"The split {source.splits.train.name!r} has no {class_name} to learn from. "
            "Add a folder of such images with --auxiliary."
        )
    generator = _train(source, label, extra, steps, options)
    crops, quality = generator.record["crops"], generator.record["quality"]
    if crops + len(extra) < PAPER_CROPS:
        notes.append(
            f"With {counted(crops + len(extra), 'crop')}, expect rough shapes and colours, or "
            "near-copies of the crops: the paper needed several thousand. For more, add "
            f"--auxiliary FOLDER, with images that each show one {class_name}, closely cropped."
        )
    if why := _flaw(generator):
        notes.append(f"oversample will not use this generator: {why}. Try more --steps or crops.")
    elif copy := source.workspace.newest_copy(
        source.workspace.name_of(source.dataset.root),
        source.splits.train.name,
        source.splits.eval.name,
    ):
        notes += newer_generator_notes(source.workspace, copy)
    samples = generator.folder / SAMPLES
    return GeneratorResult(
        generator.folder, class_name, crops, len(extra), steps, quality, samples, notes
    )
