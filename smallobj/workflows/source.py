"""Open the dataset that a command works on, and say what was taken."""

__lazy_modules__ = ["smallobj.augment.manifest"]

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from smallobj.augment.manifest import new_ids
from smallobj.data.likeness import identical_photos
from smallobj.data.reading import read_dataset
from smallobj.data.splits import Split, Splits, choose_splits
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import (
    Stored,
    enclosing_copy,
    file_digest,
    fingerprint,
    folders_with,
    safe_name,
    shown,
    write_text,
)
from smallobj.parallel import ordered_map
from smallobj.sizes import PAPER, Sizes
from smallobj.structures import Dataset, Sample
from smallobj.workflows.grouping import Grouping
from smallobj.workflows.options import Options
from smallobj.workflows.workspace import Workspace


def dataset_at(path: str | Path, options: Options) -> Dataset:
    return read_dataset(
        path, progress=options.progress, skip_bad=options.skip_bad, workers=options.workers
    )


@dataclass
class Source:
    """A dataset with its splits, and the notes that the command has gathered so far."""

    dataset: Dataset
    splits: Splits
    workspace: Workspace
    options: Options
    notes: list[str]
    _digests: dict[Path, str] = field(default_factory=dict)

    @property
    def copy(self) -> Stored | None:
        """The copy that the dataset is, if `oversample` wrote it."""
        return enclosing_copy(self.dataset.root)

    @property
    def sizes(self) -> Sizes:
        return self.options.size_rule

    @property
    def classes(self) -> list[str]:
        """The names of the classes to work on."""
        return self.dataset.named(self.options.classes)

    @cached_property
    def twins(self) -> list[str]:
        """The ids of the evaluation samples whose very file is also in the training split."""
        held_out = set(self.splits.eval.samples)
        groups = identical_photos([*self.splits.train.samples, *self.splits.eval.samples])
        return [s.id for g in groups if not held_out.issuperset(g) for s in g if s in held_out]

    @property
    def originals(self) -> int:
        """The number of training images before any were added."""
        return int(copy.record["originals"]) if (copy := self.copy) else len(self.splits.train.ids)

    @cached_property
    def made(self) -> set[str]:
        """The ids of the images that `oversample` added."""
        return new_ids(copy.folder) if (copy := self.copy) else set()

    @property
    def origin(self) -> str:
        """The stored name of the dataset that this is, or is a copy of."""
        return (
            str(c.record["source"])
            if (c := self.copy)
            else self.workspace.name_of(self.dataset.root)
        )

    def of_copy(self, folder: Path) -> "Source":
        """A copy of this dataset to train on. It is not recorded."""
        dataset = dataset_at(folder, replace(self.options, skip_bad=False))
        copy = replace(self, dataset=dataset, splits=choose_splits(dataset), notes=[])
        return replace(copy, splits=replace(copy.splits, train=copy.with_photos(copy.splits.train)))

    def digests(self, files: Iterable[Path]) -> list[str]:
        """Hashes of the files' content. Each file is read once."""
        files = list(files)
        new = [file for file in files if file not in self._digests]
        self._digests.update(
            zip(new, ordered_map(file_digest, new, self.options.workers), strict=True)
        )
        return [self._digests[file] for file in files]

    def photo_digests(self, samples: Iterable[Sample]) -> list[str]:
        """Hashes of the photos of those samples that have one."""
        return self.digests(sample.image_file for sample in samples if sample.image_file)

    def with_photos(self, split: Split) -> Split:
        """A split without the samples that have no photo."""
        if not split.samples:
            raise SmallObjError(f"The split {split.name!r} has no images.")
        kept = tuple(sample for sample in split.samples if sample.image_file)
        if not kept:
            raise SmallObjError(
                f"No photo was found for the labels of {split.name!r}, such as "
                f"{shown(split.samples[0].label_file)}, and this command needs the pixels."
            )
        return Split(split.name, kept)


@dataclass(frozen=True)
class Taken:
    """A dataset as read, and the options with its recorded splits filled in."""

    dataset: Dataset
    options: Options
    role: Literal["Dataset", "Recorded dataset", "Newest copy"]
    new_sizes: bool = False

    def record(self, train_split: str | None, eval_split: str | None) -> None:
        """Make the workspace remember what was given, once it is known to be sound."""
        workspace = Workspace(self.options.workspace)
        if self.role != "Newest copy":
            workspace.record_dataset(self.dataset.root, train_split, eval_split, self.options)
        if self.new_sizes:
            workspace.record_sizes(str(self.options.size_rule))


def _read(given: str | Path | None, options: Options, newest_copy: bool) -> Taken:
    if given is not None:
        return Taken(dataset_at(given, options), options, "Dataset")
    workspace = Workspace(options.workspace)
    record = workspace.record()
    if record["dataset"] is None:
        raise SmallObjError("No dataset has been given in this folder yet. Name one as DATASET.")
    train = options.train_split or record["train_split"]
    eval_ = options.eval_split or record["eval_split"]
    if newest_copy and (copy := workspace.newest_copy(record["dataset"], train, eval_)):
        return Taken(
            dataset_at(copy.folder, replace(options, skip_bad=False)), options, "Newest copy"
        )
    path = workspace.path_of(record["dataset"])
    if not path.is_dir():
        raise SmallObjError(f"The recorded dataset {shown(path)} is gone. Name one as DATASET.")
    options = replace(options, skip_bad=options.skip_bad or record.get("skip_bad", False))
    dataset = dataset_at(path, options)
    if newest_copy and any(
        c.record["source"] == record["dataset"] for c in workspace.results("copy")
    ):
        options.progress.say(f"No copy has the splits {train} and {eval_}, so none is taken.")
    return Taken(dataset, replace(options, train_split=train, eval_split=eval_), "Recorded dataset")


def take_dataset(given: str | Path | None, options: Options, newest_copy: bool = False) -> Taken:
    """Read the given dataset, or else the recorded one or its newest copy.

    The sizes are the given ones, or else the recorded ones, or else those of a copy.
    """
    taken, rule = _read(given, options, newest_copy), options.sizes
    if rule is None:
        copy = enclosing_copy(taken.dataset.root)
        kept = Workspace(options.workspace).record().get("sizes") or (copy and copy.record["sizes"])
        rule = kept if kept and kept != str(PAPER) else None
    if rule is not None and (sizes := Sizes.parse(rule)) != PAPER:
        options.progress.say(f"Sizes: {sizes.words}. They hold until --sizes changes them.")
    return replace(
        taken, options=replace(taken.options, sizes=rule), new_sizes=options.sizes is not None
    )


def note_twins(source: Source) -> None:
    if twins := source.twins:
        source.notes.append(
            f"The training split has the same file as {counted(len(twins), 'evaluation image')}: "
            f"{some(twins)}. smallobj does not score on them, and your own trainer should not."
        )


def folders_of(dataset: Dataset) -> set[Path]:
    """Those that hold its files. A link may lead out of its root."""
    samples = dataset.samples.values()
    return folders_with(file for s in samples for file in (s.label_file, s.image_file) if file)


def _save_made_splits(workspace: Workspace, dataset: Dataset, splits: Splits) -> Path:
    name = f"{safe_name(dataset.root.name)}-{fingerprint([splits.train.ids, splits.eval.ids])[:8]}"
    folder = workspace.folder / "splits" / name
    for split in (splits.train, splits.eval):
        write_text(folder / f"{safe_name(split.name)}.txt", "".join(f"{i}\n" for i in split.ids))
    return folder


def settle(taken: Taken, says: bool = True, records: bool = True) -> Source:
    """Choose the splits, record them with the dataset, and say what was taken."""
    dataset, options = taken.dataset, taken.options
    workspace = Workspace(options.workspace)
    options = replace(options, group_by=options.group_by or workspace.group_by(dataset.root))
    grouping = Grouping(dataset, options, workspace.folder / "splits" if records else None)
    splits = choose_splits(dataset, options.train_split, options.eval_split, grouping)
    dataset.labels_of(options.classes)
    if records:
        taken.record(splits.train.name, splits.eval.name)
    train, eval_ = (
        f"{split.name} ({counted(len(split.samples), 'image')})"
        for split in (splits.train, splits.eval)
    )
    if says:
        uses = f"{train} to train on and {eval_} to score on"
        options.progress.say(f"{taken.role}: {shown(dataset.root)}, with {uses}.")
    notes = [*dataset.notes, *grouping.notes]
    if taken.options.group_by and not splits.made:
        notes.append("The dataset lists its splits, so --group-by changes nothing.")
    if splits.made and splits.train.samples:
        saved = f": {shown(_save_made_splits(workspace, dataset, splits))}" if records else ""
        notes.append(f"No pair of splits is listed, so smallobj made {train} and {eval_}{saved}.")
    return Source(dataset, splits, workspace, options, notes)


def open_source(
    given: str | Path | None, options: Options, newest_copy: bool = False, records: bool = True
) -> Source:
    """Open a dataset for training, so with only the training samples that have photos."""
    source = settle(take_dataset(given, options, newest_copy), records=records)
    source.splits = replace(source.splits, train=source.with_photos(source.splits.train))
    return source
