"""`check`: all that is wrong or doubtful in a dataset. It writes nothing."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path
from unicodedata import combining, normalize

import numpy as np

from smallobj import boxes
from smallobj.data.likeness import Thumbnails, identical_photos, variants
from smallobj.data.split_names import role_of
from smallobj.errors import BadFilesError, SmallObjError, counted
from smallobj.files import shown
from smallobj.structures import FINDINGS, Dataset, Sample, all_objects
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.source import take_dataset

INPUT_SIZE = 640
_SAME_BOX = 0.95
_TINY = 4
_WORDS = FINDINGS | {
    "bad_files": ("{} cannot be read", "file"),
    "duplicate_boxes": ("Found {} on top of one of the same class", "box"),
    "conflicting_boxes": ("Found {} on top of one of another class", "box"),
    "shared_images": ("Found {} in two splits, by id or by content", "image"),
    "alike_images": ("Found {} that looks like one in another split", "image"),
    "similar_names": ("Found {} of class names that are nearly the same", "pair"),
    "unused_classes": ("Found no object of {}", "class"),
}


@dataclass(frozen=True)
class Finding:
    """One kind of trouble, with every case of it."""

    words: str
    cases: list[str]


@dataclass(frozen=True)
class AtInputSize:
    """How many objects are small once a trainer has scaled each image's longer side to `size`."""

    size: int
    small_now: int
    small: int
    become_small: int
    tiny: int
    """Those that are then under 4 pixels long."""


@dataclass(frozen=True)
class CheckResult:
    """The dataset's counts and findings. Bad files are not in the counts."""

    dataset: Path
    format: str | None
    images: int
    objects: int
    classes: list[str]
    splits: dict[str, int]
    findings: dict[str, Finding]
    at_input_size: AtInputSize | None
    notes: list[str]


def _stacked(sample: Sample) -> Iterator[tuple[int, int]]:
    """Each box that lies on an earlier one, with that one."""
    found = sample.objects.boxes
    order = np.argsort(found[:, 0], kind="stable")
    reach = found[order, 0] + (found[order, 2] - found[order, 0]) * (1 - _SAME_BOX) + 1e-9
    ends, seen = np.searchsorted(found[order, 0], reach, side="right"), set()
    for place in np.flatnonzero(ends > np.arange(len(order)) + 1).tolist():
        own, others = int(order[place]), order[place + 1 : ends[place]]
        for other in others[boxes.iou(found[own], found[others]) >= _SAME_BOX].tolist():
            if other not in seen:
                seen.add(other)
                yield min(own, other), max(own, other)


def _boxes(dataset: Dataset, found: dict[str, list[str]]) -> None:
    for sample in dataset.samples.values():
        for pair in _stacked(sample) if len(sample.objects) > 1 else ():
            names = [dataset.classes[sample.objects.labels[row]] for row in pair]
            kind = "duplicate_boxes" if names[0] == names[1] else "conflicting_boxes"
            objects = " and ".join(f"{row + 1} ({n})" for row, n in zip(pair, names, strict=True))
            found[kind].append(f"{sample.id}: objects {objects}")


def _rival_splits(dataset: Dataset) -> Iterator[tuple[str, str]]:
    """Those that are meant to be apart: by their roles, or else because they share no id."""
    for one, other in combinations(dataset.splits, 2):
        roles = {role_of(one), role_of(other)}
        apart = set(dataset.splits[one]).isdisjoint(dataset.splits[other])
        if apart or roles in ({"train", "val"}, {"train", "test"}, {"trainval", "test"}):
            yield one, other


def _leaks(dataset: Dataset, thumbnails: Thumbnails, found: dict[str, list[str]]) -> None:
    twins = {s: group for group in identical_photos(dataset.samples.values()) for s in group}
    told: set[frozenset[Sample]] = set()
    for names in _rival_splits(dataset):
        ones, others = ([dataset.samples[id_] for id_ in dataset.splits[name]] for name in names)
        first, alike = set(ones), thumbnails.lookalikes(others, ones)
        for group in variants([*ones, *others]):
            if own := next((sample for sample in group if sample in first), None):
                alike |= dict.fromkeys(group, own)
        for sample in others:
            same = next((s for s in twins.get(sample, [sample]) if s in first), None)
            if (match := same or alike.get(sample)) and frozenset((sample, match)) not in told:
                told.add(frozenset((sample, match)))
                case = f"{sample.id} in {names[1]} and {match.id} in {names[0]}"
                found["shared_images" if same else "alike_images"].append(case)


def _similar_names(classes: Sequence[str]) -> Iterator[str]:
    """Names that differ in case, accents, spacing, a plural or a slip, and not in a number."""
    groups: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    for name in classes:
        plain = "".join(c for c in normalize("NFKD", name).casefold() if not combining(c))
        bare, known = re.sub(r"[\W_]", "", plain), groups[(*re.findall(r"\d+", plain),)]
        bare = bare.removesuffix("s")
        near = get_close_matches(bare, known, cutoff=0.82) if len(bare) > 4 else []
        for other in dict.fromkeys((bare, *near)):
            yield from (f"{own!r} and {name!r}" for own in known.get(other, ()))
        known.setdefault(bare, []).append(name)


def _at_input_size(dataset: Dataset, options: Options, size: int) -> AtInputSize | None:
    if not (samples := [sample for sample in dataset.samples.values() if sample.width]):
        return None
    (objects, images), sizes = all_objects(samples), options.size_rule
    chosen = dataset.chosen(options.classes)[objects.labels] & ~objects.crowd
    found, images = objects.boxes[chosen], images[chosen]
    scaled = found * (size / np.array([max(s.width, s.height) for s in samples]))[images, None]
    now = sizes.is_small(found, samples, images)
    then = now if sizes.share else sizes.is_small(scaled, samples, images)
    counts = (now, then, then & ~now, boxes.longer_side(scaled) < _TINY)
    return AtInputSize(size, *(int(which.sum()) for which in counts))


def _findings(found: Mapping[str, Sequence[str]]) -> dict[str, Finding]:
    return {
        kind: Finding(words.format(counted(len(found[kind]), noun)), [*found[kind]])
        for kind, (words, noun) in _WORDS.items()
        if found.get(kind)
    }


def check(
    dataset: str | Path | None = None, options: Options = DEFAULTS, *, input_size: int = INPUT_SIZE
) -> CheckResult:
    """Read every file of a dataset, and list what is bad, repaired, left out or doubtful."""
    if not 32 <= input_size <= 100_000:
        raise SmallObjError("--input-size must be from 32 to 100,000 pixels.")
    try:
        taken = take_dataset(dataset, replace(options, skip_bad=True))
    except BadFilesError as error:
        bad = _findings({"bad_files": error.problems})
        return CheckResult(Path(dataset or ""), None, 0, 0, [], {}, bad, None, [])
    data, options = taken.dataset, taken.options
    found = defaultdict[str, list[str]](list, {k: [*own] for k, own in data.findings.items()})
    thumbnails = Thumbnails(data.samples.values(), options.workers, options.progress)
    damaged = (shown(sample.photo) for sample in thumbnails.damaged)
    found["bad_files"] += (f"{file}: the image is damaged." for file in damaged)
    _boxes(data, found)
    _leaks(data, thumbnails, found)
    objects = all_objects([*data.samples.values()])[0]
    used = set(objects.labels.tolist())
    found["similar_names"] += _similar_names(data.classes)
    found["unused_classes"] += (name for n, name in enumerate(data.classes) if n not in used)
    return CheckResult(
        dataset=data.root,
        format=data.format,
        images=len(data.samples),
        objects=len(objects),
        classes=[*data.classes],
        splits={name: len(ids) for name, ids in data.splits.items()},
        findings=_findings(found),
        at_input_size=_at_input_size(data, options, input_size),
        notes=[*data.notes],
    )
