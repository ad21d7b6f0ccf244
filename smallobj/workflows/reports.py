"""Gather what a command has to show, and write its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image

from smallobj.augment.manifest import new_ids, read_manifest
from smallobj.errors import counted
from smallobj.files import SAMPLES, Stored, shown, write_record
from smallobj.report import score_parts
from smallobj.report.counts import Census, count_sizes
from smallobj.report.dataset_parts import CopyView, copy_sections, sizes_section
from smallobj.report.object_parts import SmallObjects
from smallobj.report.page import PAGE, Section, write_page
from smallobj.report.sheets import paste_views
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Sample
from smallobj.workflows.exam import Exam
from smallobj.workflows.options import Options
from smallobj.workflows.source import Source
from smallobj.workflows.workspace import Workspace

_PASTES = 24


def _copy_view(name: str, copy: Stored, options: Options) -> CopyView:
    workspace = Workspace(options.workspace)
    keys, summary = copy.record["generators"], copy.record["summary"]
    count = summary["pasted"] + (summary["fgsm"]["objects"] if summary["fgsm"] else 0)
    generators = filter(None, (workspace.find("generator", key) for key in keys.values()))
    sheets = {
        f"{g.record['class']} ({g.folder.name})": Image.open(g.folder / SAMPLES).convert("RGB")
        for g in generators
    }
    views = paste_views(copy.folder, read_manifest(copy.folder), _PASTES, options.workers)
    return CopyView(name, count, views, sheets)


def data_sections(
    dataset: Dataset,
    splits: Mapping[str, Sequence[Sample]],
    copy: Stored | None,
    classes: Sequence[str],
    sizes: Sizes,
    options: Options,
    arms: Mapping[str, Source] | None = None,
) -> list[Section]:
    """Sizes before and after, pastes and samples, of a dataset and of copies that are arms."""
    counts: dict[str, Census] = {}
    views = [_copy_view("The copy", copy, options)] if copy else []
    for name, samples in splits.items():
        if copy and name == copy.record["train_split"]:
            new = new_ids(copy.folder)
            originals = [sample for sample in samples if sample.id not in new]
            counts[f"{name}, before"] = count_sizes(originals, dataset.classes, classes, sizes)
            counts[f"{name}, after"] = count_sizes(samples, dataset.classes, classes, sizes)
        else:
            counts[name] = count_sizes(samples, dataset.classes, classes, sizes)
        for arm, source in (arms or {}).items():
            if name == source.splits.train.name and source.copy:
                train = source.splits.train.samples
                counts[f"{name}, {arm}"] = count_sizes(
                    train, source.dataset.classes, classes, sizes
                )
                views.append(_copy_view(arm.capitalize(), source.copy, options))
    return [sizes_section(counts, sizes), *copy_sections(views)]


def notes_section(notes: Sequence[str]) -> Section:
    return Section("Notes", list(dict.fromkeys(notes)))


def write_scores(
    exam: Exam,
    arms: score_parts.Arms,
    options: Options,
    facts: Mapping[str, str],
    notes: Sequence[str],
    verdict: Section | None = None,
    copies: Mapping[str, Source] | None = None,
    home: Path | None = None,
) -> Path:
    """Write the report of `evaluate`, or with a verdict that of `compare`, and return its page."""
    source, scoring, split = exam.source, exam.scoring, exam.split
    small = SmallObjects(exam.truth, scoring.sizes, options.workers)
    train = source.splits.train
    splits = {train.name: train.samples} if split.name == source.splits.eval.name else {}
    splits[split.name] = split.samples
    data = source.dataset, splits, source.copy, source.classes, scoring.sizes, options
    sections = [
        *([verdict] if verdict else []),
        score_parts.scores_section(arms),
        score_parts.size_curve_section(arms, scoring.sizes),
        score_parts.errors_section(arms),
        score_parts.precision_section(arms, exam.truth.classes),
        small.changes_section(arms)
        if verdict
        else small.missed_section(*next(iter(arms.values()))),
        *data_sections(*data, copies),
        notes_section(notes),
    ]
    facts = {
        "Dataset": shown(source.dataset.root),
        "Scored on": f"{counted(len(split.samples), 'image')} of {split.name}",
        **facts,
        "Scoring": f"{scoring.words}; AP, recall and shares in points out of 100",
        "Sizes": scoring.sizes.words,
    }
    command, title = ("compare", "Does it help?") if verdict else ("evaluate", "Scores by size")
    with source.workspace.creating("report", command, options, home) as draft:
        write_page(draft.folder, title, facts, sections)
        write_record(draft.folder, "report", {"command": command, "facts": facts})
    return draft.folder / PAGE
