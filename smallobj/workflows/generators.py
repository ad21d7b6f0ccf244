"""`train-dcgan`, and the choice of the generators that a copy may use."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from smallobj.augment.strategies import Pasting
from smallobj.data.crops import auxiliary_crop, auxiliary_files, object_crops
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import fingerprint, shown, write_record
from smallobj.parallel import ordered_map
from smallobj.progress import duration
from smallobj.structures import Sample, all_objects
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.source import Source, open_source
from smallobj.workflows.workspace import Stored, Workspace

STEPS = 5000
ENOUGH_CROPS = 500
"""A class with this many crops gets a generator without being asked for one."""
PAPER_CROPS = 3000
MIN_DIVERSITY = 0.3
"""Patches that vary less than this are smudges or repeats, and are never given a label."""
_SECONDS_PER_STEP = 0.023


@dataclass(frozen=True)
class GeneratorResult:
    """A trained generator's folder, what it learnt from, and how its patches measure."""

    generator: Path
    class_name: str
    crops: int
    auxiliary: int
    steps: int
    quality: dict[str, float | None]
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


def _collapsed(generator: Stored) -> bool:
    diversity = generator.record["quality"]["diversity"]
    return diversity is not None and diversity < MIN_DIVERSITY


def _train(
    source: Source, label: int, extra: Sequence[Path], steps: int, options: Options
) -> Stored:
    """The generator for these inputs and settings, trained unless the workspace has it."""
    workspace, progress, name = source.workspace, options.progress, source.dataset.classes[label]
    inputs = {
        "class": name,
        "steps": steps,
        "seed": options.seed,
        "images": _lessons(source, label),
        "auxiliary": source.digests(extra),
    }
    key = fingerprint(inputs)
    if options.out is None and (stored := workspace.find("generator", key)):
        progress.say(f"Reusing {shown(stored.folder)}, which has the same inputs and settings.")
        if next(g for g in workspace.results("generator") if g.record["class"] == name) != stored:
            workspace.remember(stored.folder)
        return stored
    folder = workspace.target("generator", name, options, source.dataset.root)

    from smallobj.dcgan.export import train_into
    from smallobj.training.compute import choose_compute

    compute, samples = choose_compute(options.device), _showing(source, label)
    own = ordered_map(lambda sample: object_crops(sample, label), samples, options.workers)
    crops = [crop for some_ in progress.track(own, "Cropping", len(samples)) for crop in some_]
    count = len(crops)
    crops += progress.track(ordered_map(auxiliary_crop, extra, 1), "Reading", len(extra))
    progress.say(
        f"Training a generator for {name} on {counted(len(crops), 'crop')}: {steps:,} steps on "
        f"{compute}, about {duration(steps * _SECONDS_PER_STEP)} on two processor cores."
    )
    with workspace.creating("generator", folder, options) as partial:
        quality = train_into(partial, np.array(crops), steps, options.seed, compute, progress)
        origin = workspace.name_of(source.dataset.root)
        record = {"key": key, "source": origin, "crops": count, "quality": quality, **inputs}
        write_record(partial, "generator", record)
    return Stored(folder, record)


def _usable(source: Source, label: int) -> Stored | None:
    """The class's newest generator that has seen nothing but today's training split."""
    name = source.dataset.classes[label]
    candidates = [g for g in source.workspace.results("generator") if g.record["class"] == name]
    lessons = set(_lessons(source, label)) if candidates else set()
    for generator in candidates:
        outside = set(generator.record["auxiliary"])
        held_out = source.photo_digests(source.splits.eval.samples) if outside else ()
        if not lessons.issuperset(generator.record["images"]) or not outside.isdisjoint(held_out):
            why = "it learnt from images or labels that are not in this training split"
        elif _collapsed(generator):
            why = "its patches hardly vary"
        else:
            return generator
        source.notes.append(f"Passed over {shown(generator.folder)}: {why}.")
    return None


def generators_for(
    source: Source, labels: Sequence[int], optional: Sequence[int], enough: int, steps: int
) -> dict[int, Stored]:
    """Generators by label: those that exist, and new ones for the `labels` with enough crops."""
    classes, options = source.dataset.classes, replace(source.options, out=None)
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
        if _collapsed(generator):
            source.notes.append(f"Passed over {shown(generator.folder)}: its patches hardly vary.")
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
            "or use --strategy 3."
        )
    return found


def _remake_command(workspace: Workspace, copy: Stored) -> str:
    """The command that makes a copy like this one, with generated objects."""
    made, settings, recorded = copy.record, copy.record["settings"], workspace.record()
    words = ["smallobj", "oversample"]
    words += ["--strategy", "4" if settings["strategy"] in ("2", "4") else "5"]
    defaults = asdict(Pasting(settings["strategy"]))
    for name, value in settings.items():
        if value != defaults[name]:
            words.append("--" + name.replace("_", "-"))
            words += [] if value is True else [",".join(value) if name == "classes" else str(value)]
    if (
        workspace.newest_copy(recorded["dataset"], recorded["train_split"], recorded["eval_split"])
        != copy
    ):
        root = workspace.path_of(made["source"])
        words.append(shown(root))
        for option, name in made["listed_splits"].items():
            words += [f"--{option}-split", name]
    return shlex.join(words)


def newer_generator_notes(source: Source, copy: Stored) -> list[str]:
    """A note with the command for a new copy, if generators have been trained since this one."""
    workspace, made = source.workspace, copy.record
    newer = [
        generator.record["class"]
        for generator in workspace.results("generator")
        if generator.record["source"] == made["source"]
        and workspace.is_newer(generator.folder, copy.folder)
        and not _collapsed(generator)
    ]
    if not newer:
        return []
    return [
        f"The generator for {some(dict.fromkeys(newer))} is newer than the copy "
        f"{shown(copy.folder)}, which never changes. To make a copy that uses it, run: "
        f"{_remake_command(workspace, copy)}"
    ]


def _auxiliary(source: Source, folders: Sequence[str | Path]) -> list[Path]:
    """The folders' images, less any that the evaluation split has too."""
    files = list(dict.fromkeys(f for folder in folders for f in auxiliary_files(Path(folder))))
    held_out = set(source.photo_digests(source.splits.eval.samples) if files else ())
    digests = dict(zip(files, source.digests(files), strict=True))
    if leaked := [shown(file) for file in files if digests[file] in held_out]:
        source.notes.append(
            f"Left out {counted(len(leaked), 'auxiliary image')} that the evaluation split also "
            f"has: {some(leaked)}."
        )
    return [file for file in files if digests[file] not in held_out]


def train_dcgan(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    class_name: str,
    auxiliary: Sequence[str | Path] = (),
    steps: int = STEPS,
) -> GeneratorResult:
    """Train a generator on a class's crops from the training split, and on auxiliary folders."""
    if steps < 1:
        raise SmallObjError("--steps must be at least 1.")
    source = open_source(dataset, options)
    label, notes = source.dataset.label_of(class_name), source.notes
    extra = _auxiliary(source, auxiliary)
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
    if _collapsed(generator):
        notes.append("The patches hardly vary, so oversample will not use them. Try more --steps.")
    elif copy := source.workspace.newest_copy(
        generator.record["source"], source.splits.train.name, source.splits.eval.name
    ):
        notes += newer_generator_notes(source, copy)
    samples = generator.folder / "samples.png"
    return GeneratorResult(
        generator.folder, class_name, crops, len(extra), steps, quality, samples, notes
    )
