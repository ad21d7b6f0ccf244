"""`split-sizes`: how many objects of each size a dataset has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from smallobj.data.inventory import stamp
from smallobj.data.splits import NoDefaultSplitsError
from smallobj.data.writers import mirror_of
from smallobj.errors import counted
from smallobj.files import enclosing_copy, shown, write_record
from smallobj.report.counts import BucketCounts, count_sizes
from smallobj.report.page import PAGE, write_page
from smallobj.sizes import BUCKETS, Sizes
from smallobj.structures import Sample
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.reports import data_sections, notes_section
from smallobj.workflows.source import Taken, settle, take_dataset
from smallobj.workflows.workspace import Workspace, key_of


@dataclass(frozen=True)
class SizesResult:
    """Counts by split and then by size, and the folder with one annotation set per size."""

    splits: dict[str, dict[str, BucketCounts]]
    train_split: str | None
    eval_split: str | None
    sizes: Sizes
    annotations: Path
    report: Path
    notes: list[str]


def _splits(taken: Taken) -> tuple[dict[str, Sequence[Sample]], str | None, str | None, list[str]]:
    """The splits to count, the names of the two in use if they are among them, and the notes."""
    dataset, options = taken.dataset, taken.options
    listed: dict[str, Sequence[Sample]] = {
        name: [dataset.samples[id_] for id_ in ids] for name, ids in dataset.splits.items()
    }
    try:
        source = settle(taken)
    except NoDefaultSplitsError as error:
        if options.train_split or options.eval_split:
            raise
        # Counting is still right. The commands that train will refuse these splits.
        taken.record(None, None)
        return listed, None, None, [*dataset.notes, str(error)]
    train, eval_ = source.splits.train, source.splits.eval
    if not any(listed.values()):
        listed |= {split.name: split.samples for split in (train, eval_)}
    elif source.splits.made:
        return listed, None, None, source.notes
    return listed, train.name, eval_.name, source.notes


def _write(taken: Taken, splits: Mapping[str, Sequence[Sample]], notes: list[str]) -> Path:
    """The folder with the annotation sets and the report, written unless it exists."""
    dataset, options = taken.dataset, taken.options
    workspace, sizes = Workspace(options.workspace), options.size_rule
    labels, classes = dataset.labels_of(options.classes), dataset.named(options.classes)
    source, chosen = workspace.name_of(dataset.root), dataset.chosen(options.classes)
    ids = {name: [sample.id for sample in own] for name, own in splits.items()}
    key = key_of(source, stamp(dataset.root), labels, str(sizes), ids, notes)
    if options.out is None and (stored := workspace.find("sizes", key)):
        return stored.folder

    def by_size(sample: Sample) -> list[list[int]]:
        buckets = sizes.bucket_of(sizes.measure(sample.objects.boxes, [sample])).tolist()
        parts: list[list[int]] = [[] for _ in BUCKETS]
        for row in chosen[sample.objects.labels].nonzero()[0].tolist():
            parts[buckets[row]].append(row)
        return parts

    with workspace.creating("sizes", dataset.root.name, options) as draft:
        mirror = mirror_of(dataset, draft.folder)
        mirror.write_parts(BUCKETS, by_size, options.workers, options.progress)
        copy = enclosing_copy(dataset.root)
        sections = data_sections(dataset, splits, copy, classes, sizes, options)
        facts = {"Dataset": shown(dataset.root), "Sizes": sizes.words}
        write_page(draft.folder, "How small?", facts, [*sections, notes_section(notes)])
        write_record(draft.folder, "sizes", {"key": key, "source": source, "sizes": str(sizes)})
    return draft.folder


def split_sizes(dataset: str | Path | None = None, options: Options = DEFAULTS) -> SizesResult:
    """Count objects per split, size and class, and write one annotation set per size.

    It needs no photos.
    """
    taken = take_dataset(dataset, options)
    data, sizes = taken.dataset, taken.options.size_rule
    classes = data.named(options.classes)
    splits, train, eval_, notes = _splits(taken)
    if unlisted := len(data.samples) - len({s.id for split in splits.values() for s in split}):
        notes.append(f"The counts leave out {counted(unlisted, 'labelled image')} in no split.")
    order = sorted(splits, key=lambda name: (name != train, name != eval_))
    splits = {name: splits[name] for name in order}
    counts = {n: count_sizes(s, data.classes, classes, sizes).buckets for n, s in splits.items()}
    folder = _write(taken, splits, notes)
    return SizesResult(counts, train, eval_, sizes, folder, folder / PAGE, notes)
