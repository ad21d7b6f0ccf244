"""`split-sizes`: how many objects of each size a dataset has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from smallobj.data.splits import NoDefaultSplitsError
from smallobj.data.voc_layout import stamp
from smallobj.data.voc_write import Mirror, write_by_size
from smallobj.errors import counted
from smallobj.files import write_record
from smallobj.report.tables import BucketCounts, count_sizes
from smallobj.sizes import BUCKETS
from smallobj.structures import Dataset, Sample
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.source import Taken, settle, take_dataset
from smallobj.workflows.workspace import Workspace, key_of


@dataclass(frozen=True)
class SizesResult:
    """Counts by split and then by size, and the folder with one annotation set per size."""

    splits: dict[str, dict[str, BucketCounts]]
    train_split: str | None
    eval_split: str | None
    annotations: Path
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
        Workspace(options.workspace).record_dataset(dataset.root, None, None)
        return listed, None, None, [*dataset.notes, str(error)]
    train, eval_ = source.splits.train, source.splits.eval
    if not any(listed.values()):
        listed |= {split.name: split.samples for split in (train, eval_)}
    elif source.splits.made:
        return listed, None, None, source.notes
    return listed, train.name, eval_.name, source.notes


def _write_sets(dataset: Dataset, labels: Sequence[int], options: Options) -> Path:
    workspace = Workspace(options.workspace)
    source, samples = workspace.name_of(dataset.root), dataset.samples.values()
    key = key_of(source, stamp(dataset.root), labels)
    if options.out is None and (stored := workspace.find("sizes", key)):
        return stored.folder
    with workspace.creating("sizes", dataset.root.name, options) as draft:
        mirrors = [Mirror(dataset, draft.folder / bucket) for bucket in BUCKETS]
        for sample in options.progress.track(samples, "Writing", len(samples)):
            write_by_size(mirrors, sample, labels)
        for mirror in mirrors:
            mirror.copy(id_list.file for id_list in dataset.lists if id_list.split)
        write_record(draft.folder, "sizes", {"key": key, "source": source})
    return draft.folder


def split_sizes(dataset: str | Path | None = None, options: Options = DEFAULTS) -> SizesResult:
    """Count objects per split, size and class, and write one annotation set per size.

    It needs no photos.
    """
    taken = take_dataset(dataset, options)
    data = taken.dataset
    labels = data.labels_of(options.classes)
    splits, train, eval_, notes = _splits(taken)
    if unlisted := len(data.samples) - len({s.id for split in splits.values() for s in split}):
        notes.append(f"The counts leave out {counted(unlisted, 'labelled image')} in no split.")
    counts = {name: count_sizes(split, data.classes, labels) for name, split in splits.items()}
    return SizesResult(counts, train, eval_, _write_sets(data, labels, options), notes)
