"""Choose the training and evaluation splits, and keep them apart."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from smallobj.errors import SmallObjError, counted, some, unknown
from smallobj.files import file_digest, read_record
from smallobj.seeds import stable_hash
from smallobj.structures import Dataset, Sample

EVAL_SHARE = 0.2
_TRAIN_NAMES = ("train", "trainval", "training")
_EVAL_NAMES = ("val", "valid", "validation", "test")


class OverlapError(SmallObjError):
    """The training and evaluation splits share images."""


@dataclass(frozen=True)
class Split:
    """A named set of samples."""

    name: str
    samples: tuple[Sample, ...]

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(sample.id for sample in self.samples)


@dataclass(frozen=True)
class Splits:
    """The two splits that a command works with. They share no id."""

    train: Split
    eval: Split
    made: bool = False
    """Whether smallobj divided the images itself."""


def identical_photos(samples: Iterable[Sample]) -> list[list[Sample]]:
    """The groups of samples whose image files have the same bytes."""
    by_size: dict[int, list[Sample]] = defaultdict(list)
    for sample in samples:
        if sample.image_file:
            by_size[sample.image_file.stat().st_size].append(sample)
    by_content: dict[str, list[Sample]] = defaultdict(list)
    for group in by_size.values():
        for sample in group if len(group) > 1 else ():
            by_content[file_digest(sample.photo)].append(sample)
    return [group for group in by_content.values() if len(group) > 1]


def _named(dataset: Dataset, name: str) -> Split:
    return Split(name, tuple(dataset.samples[id_] for id_ in dataset.splits[name]))


def _unused(dataset: Dataset, *names: str) -> str:
    return next((name for name in names if not dataset.splits.get(name)), f"{names[0]}-smallobj")


def _divide(pool: Sequence[Sample], train_name: str, eval_name: str) -> Splits:
    """Hold out a fifth. The choice depends on the ids alone, so all commands and seeds agree."""
    leader = {s.id: group[0].id for group in identical_photos(pool) for s in group}
    leaders = sorted({leader.get(s.id, s.id) for s in pool}, key=stable_hash)
    held = set(leaders[: max(round(EVAL_SHARE * len(leaders)), len(leaders) > 1)])
    train = tuple(s for s in pool if leader.get(s.id, s.id) not in held)
    rest = tuple(s for s in pool if leader.get(s.id, s.id) in held)
    return Splits(Split(train_name, train), Split(eval_name, rest), made=True)


def _present(dataset: Dataset, names: Iterable[str]) -> list[str]:
    """The splits that list ids and have one of these names, in any letter case."""
    filled = [split for split, ids in dataset.splits.items() if ids]
    return [split for name in names for split in filled if split.lower() == name]


def _partner(dataset: Dataset, given: str, names: Iterable[str]) -> str | None:
    taken = set(dataset.splits[given])
    return next((n for n in _present(dataset, names) if taken.isdisjoint(dataset.splits[n])), None)


def _default_names(
    dataset: Dataset, train: str | None, eval_: str | None
) -> tuple[str | None, str | None]:
    if train:
        return train, eval_ or _partner(dataset, train, _EVAL_NAMES)
    if eval_:
        return _partner(dataset, eval_, ("trainval", *_TRAIN_NAMES)), eval_
    if len(both := _present(dataset, ("trainval", "test"))) == 2:
        return both[0], both[1]
    trains, evals = _present(dataset, _TRAIN_NAMES), _present(dataset, _EVAL_NAMES)
    if trains and trains[0].lower() == "trainval":
        return trains[0], _partner(dataset, trains[0], _EVAL_NAMES)
    return next(iter(trains), None), next(iter(evals), None)


def choose_splits(dataset: Dataset, train: str | None = None, eval_: str | None = None) -> Splits:
    """Take the named splits, and the defaults for those that are not named."""
    if record := read_record(dataset.root, "copy"):
        train, eval_ = train or record["train_split"], eval_ or record["eval_split"]
    for name in filter(None, (train, eval_)):
        if name not in dataset.splits:
            raise unknown("split", name, dataset.splits)
        if not dataset.splits[name] and not record:
            raise SmallObjError(f"The split {name!r} lists no labelled image.")
    train, eval_ = _default_names(dataset, train, eval_)
    if eval_ is None:
        pool = _named(dataset, train).samples if train else tuple(dataset.samples.values())
        return _divide(pool, train or _unused(dataset, "train"), _unused(dataset, "val", "test"))
    held = set(dataset.splits[eval_])
    if train is None:
        rest = tuple(sample for id_, sample in dataset.samples.items() if id_ not in held)
        return Splits(Split(_unused(dataset, "train"), rest), _named(dataset, eval_), made=True)
    if shared := [id_ for id_ in dataset.splits[train] if id_ in held]:
        raise OverlapError(
            f"The splits {train!r} and {eval_!r} share {counted(len(shared), 'image')} "
            f"({some(shared, 3)}), which would flatter every score. Mend the lists, or choose "
            "others with --train-split and --eval-split."
        )
    return Splits(_named(dataset, train), _named(dataset, eval_))
