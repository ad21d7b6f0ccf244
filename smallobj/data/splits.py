"""Choose the training and evaluation splits, and keep them apart."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from smallobj.data.likeness import identical_photos, joined
from smallobj.data.split_names import ROLES, role_of
from smallobj.errors import SmallObjError, counted, some, unknown
from smallobj.files import Stored, enclosing_copy, shown
from smallobj.seeds import stable_hash
from smallobj.structures import Dataset, Sample

EVAL_SHARE = 0.2


class NoDefaultSplitsError(SmallObjError):
    """The dataset's splits overlap, or their names do not tell which is which."""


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


Groups = Callable[[Sequence[Sample]], Iterable[Sequence[Sample]]]
"""Which of some samples belong together."""


def _named(dataset: Dataset, name: str) -> Split:
    return Split(name, tuple(dataset.samples[id_] for id_ in dataset.splits[name]))


def _unused(dataset: Dataset, *names: str) -> str:
    return next((name for name in names if not dataset.splits.get(name)), f"{names[0]}-set")


def _divide(pool: Sequence[Sample], train_name: str, eval_name: str, together: Groups) -> Splits:
    """Hold out whole groups, about a fifth of all. All commands and seeds agree on them."""
    groups = joined([*([sample] for sample in pool), *together(pool)])
    groups.sort(key=lambda group: stable_hash(min(sample.id for sample in group)))
    held: set[Sample] = set()
    for group in groups:
        if len(held) + len(group) / 2 < EVAL_SHARE * len(pool):
            held.update(group)
    if not held and len(groups) > 1:
        held = {*min(groups, key=len)}
    train, rest = (tuple(s for s in pool if (s in held) == side) for side in (False, True))
    return Splits(Split(train_name, train), Split(eval_name, rest), made=True)


def _with_roles(dataset: Dataset, *roles: str) -> list[str]:
    """The splits that list ids and have these roles, in the order of the roles."""
    filled = sorted((split for split, ids in dataset.splits.items() if ids), key=len)
    return [split for role in roles for split in filled if role_of(split) == role]


def _partner(dataset: Dataset, given: str, *roles: str) -> str | None:
    taken = set(dataset.splits[given])
    others = _with_roles(dataset, *roles)
    return next((name for name in others if taken.isdisjoint(dataset.splits[name])), None)


def _default_names(
    dataset: Dataset, train: str | None, eval_: str | None
) -> tuple[str | None, str | None]:
    if train:
        return train, eval_ or _partner(dataset, train, "val", "test")
    if eval_:
        return _partner(dataset, eval_, "trainval", "train"), eval_
    first = {role: next(iter(_with_roles(dataset, role)), None) for role in ROLES}
    if first["trainval"] and first["test"]:
        return first["trainval"], first["test"]
    if first["trainval"] and not first["train"]:
        return first["trainval"], _partner(dataset, first["trainval"], "val")
    if not any(first.values()) and (filled := [n for n, ids in dataset.splits.items() if ids]):
        if len(filled) == 1:
            return filled[0], None
        raise NoDefaultSplitsError(
            f"The names of the splits ({some(dataset.splits)}) do not tell which is for training. "
            "Choose with --train-split and --eval-split."
        )
    return first["train"], first["val"] or first["test"]


def _pair(
    dataset: Dataset, train: str | None, eval_: str | None, together: Groups = identical_photos
) -> Splits:
    """The splits for these listed names, with the missing ones chosen or made."""
    train, eval_ = _default_names(dataset, train, eval_)
    if eval_ is None:
        pool = _named(dataset, train).samples if train else tuple(dataset.samples.values())
        names = train or _unused(dataset, "train"), _unused(dataset, "val", "test")
        return _divide(pool, *names, together)
    held = set(dataset.splits[eval_])
    if train is None:
        held.update(*(dataset.splits[name] for name in _with_roles(dataset, "val", "test")))
        rest = tuple(sample for id_, sample in dataset.samples.items() if id_ not in held)
        return Splits(Split(_unused(dataset, "train"), rest), _named(dataset, eval_), made=True)
    if shared := [id_ for id_ in dataset.splits[train] if id_ in held]:
        raise NoDefaultSplitsError(
            f"The splits {train!r} and {eval_!r} share {counted(len(shared), 'image')} "
            f"({some(shared, 3)}), which would flatter every score. Mend the lists, or choose "
            "others with --train-split and --eval-split."
        )
    return Splits(_named(dataset, train), _named(dataset, eval_))


def _of_copy(dataset: Dataset, copy: Stored, train: str | None, eval_: str | None) -> Splits:
    pasted, held_out = copy.record["train_split"], copy.record["eval_split"]
    if pasted not in dataset.splits or held_out not in dataset.splits:
        raise SmallObjError(
            f"This is only a part of the copy {shown(copy.folder)}. Give all of it."
        )
    train, eval_ = train or pasted, eval_ or held_out
    for name in {train, eval_} - dataset.splits.keys():
        raise unknown("split", name, dataset.splits)
    if eval_ == pasted:
        raise SmallObjError(f"This copy's split {pasted!r} has pasted images, so it is not scored.")
    return _pair(dataset, train, eval_)


def choose_splits(
    dataset: Dataset,
    train: str | None = None,
    eval_: str | None = None,
    together: Groups = identical_photos,
) -> Splits:
    """Take the named splits, and the defaults for those that are not named.

    A name may also be that of a split which smallobj makes for this dataset.
    """
    if copy := enclosing_copy(dataset.root):
        return _of_copy(dataset, copy, train, eval_)
    for name in filter(None, (train, eval_)):
        if name not in dataset.splits and not role_of(name):
            raise unknown("split", name, dataset.splits)
    listed = [name if dataset.splits.get(name or "") else None for name in (train, eval_)]
    splits = _pair(dataset, listed[0], listed[1], together)
    for asked, split in ((train, splits.train), (eval_, splits.eval)):
        if asked and asked != split.name:
            if asked in dataset.splits:
                raise SmallObjError(f"The split {asked!r} lists no labelled image.")
            raise unknown("split", asked, dataset.splits)
    return splits


def untouched_splits(dataset: Dataset, splits: Splits) -> dict[str, Sequence[Sample]]:
    """The evaluation split, and every other that shares no image with the training split."""
    training = set(splits.train.ids)
    others = {
        name: [dataset.samples[id_] for id_ in ids]
        for name, ids in dataset.splits.items()
        if ids and training.isdisjoint(ids)
    }
    return {**others, splits.eval.name: splits.eval.samples}
