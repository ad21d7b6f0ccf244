"""What a generator learns from besides the dataset's own crops."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain, groupby
from pathlib import Path

from smallobj.auxiliary.folders import files_under, image_folder
from smallobj.auxiliary.names import Wanted, plain_name
from smallobj.auxiliary.pictures import Classes, Picture
from smallobj.auxiliary.scenes import scene_objects
from smallobj.auxiliary.sets import SETS, NamedSet
from smallobj.data.formats import holds_labels
from smallobj.data.images import Pixels
from smallobj.data.inventory import Inventory
from smallobj.errors import SmallObjError, counted, existing_folder, some, unknown
from smallobj.files import enclosing_copy, fingerprint, shown
from smallobj.parallel import ordered_map
from smallobj.workflows.source import Source, dataset_at


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    """One auxiliary object. Nothing is decoded until its pixels are asked for."""

    digest: str
    """Of its whole image file, as `Source.digests` gives it. A photo's objects share one."""
    picture: Picture

    @property
    def tight(self) -> bool:
        """Whether it is cut to a known box, so that the object reaches all four edges."""
        return self.picture.box is not None

    @property
    def identity(self) -> str:
        """A hash of all that decides its pixels: the file, and the part that is taken."""
        picture = self.picture
        return fingerprint([self.digest, picture.box, picture.orientation, picture.banner])


def squares(
    examples: Sequence[Example], side: int, workers: int | None
) -> Iterator[tuple[Pixels, float]]:
    """Each example's `Picture.cut`. A photo is decoded once for all its objects."""

    def cut(pictures: list[Picture]) -> list[tuple[Pixels, float]]:
        whole = pictures[0].whole()
        return [picture.cut(whole, side) for picture in pictures]

    photos = groupby(examples, lambda e: (e.digest, e.picture.orientation, e.picture.banner))
    groups = ([example.picture for example in group] for _, group in photos)
    return chain.from_iterable(ordered_map(cut, groups, workers))


def _parse(given: str | Path) -> tuple[NamedSet | None, Path | None]:
    """The set and the folder that an `--auxiliary` names. It names at least one."""
    if isinstance(given, str):
        name, equals, folder = given.partition("=")
        if not given or (equals and not folder):
            raise SmallObjError(f"--auxiliary {given!r} names no folder.")
        if Path(given).expanduser().exists():
            return SETS.get(given), existing_folder(Path(given).expanduser()).resolve()
        if named := next(
            (s for s in SETS.values() if plain_name(s.name) == plain_name(name)), None
        ):
            return named, existing_folder(Path(folder).expanduser()).resolve() if equals else None
        if Path(name).name == name and (equals or get_close_matches(name, SETS)):
            raise unknown("folder or set", name, SETS)
    return None, existing_folder(Path(given).expanduser()).resolve()


def _own_dataset(folder: Path) -> SmallObjError:
    return SmallObjError(
        f"{shown(folder)} holds the dataset's own scenes, whose training objects are learnt "
        "anyway. --auxiliary takes other images."
    )


def _refuse_own(source: Source, folder: Path, files: Sequence[Path]) -> None:
    samples = source.dataset.samples.values()
    own = {file for sample in samples for file in (sample.image_file, sample.label_file)}
    if not own.isdisjoint(files):
        raise _own_dataset(folder)
    if copy := enclosing_copy(folder):
        raise SmallObjError(
            f"{shown(copy.folder)} is a copy made by oversample, whose pasted objects cannot be "
            "checked against the evaluation split. --auxiliary takes original images."
        )


def _all_own(source: Source, files: set[Path]) -> bool:
    """Whether the dataset has each of these photos too, byte for byte."""
    sizes, samples = {file.stat().st_size for file in files}, source.dataset.samples.values()
    alike = (s for s in samples if s.image_file and s.image_file.stat().st_size in sizes)
    return set(source.photo_digests(alike)).issuperset(source.digests(files))


def _from_set(source: Source, named: NamedSet, folder: Path | None, wanted: Wanted) -> Classes:
    if named.only:
        wanted.require([named.only], named.name)  # before a download of gigabytes
    folder = folder or named.cached(source.options.progress)
    classes = named.read(folder)
    names = wanted.require(classes, f"{named.name} in {shown(folder)}")
    _refuse_own(source, folder, [picture.file for name in names for picture in classes[name]])
    return {name: classes[name] for name in names}


def _from_dataset(source: Source, folder: Path, wanted: Wanted) -> Classes:
    dataset = dataset_at(folder, source.options)
    classes = scene_objects(dataset)
    classes = {name: classes[name] for name in wanted.require(classes, shown(folder))}
    if _all_own(source, {picture.file for picture in chain(*classes.values())}):
        raise _own_dataset(folder)
    source.notes += [f"In {shown(folder)}: {note}" for note in dataset.notes]
    return classes


def _from_folder(source: Source, folder: Path, wanted: Wanted) -> Classes:
    files = files_under(folder)
    _refuse_own(source, folder, files)
    if holds_labels(Inventory.of(folder)):
        return _from_dataset(source, folder, wanted)
    return image_folder(folder, files, wanted)


def _digested(source: Source, pictures: Sequence[Picture]) -> list[Example]:
    files = list(dict.fromkeys(picture.file for picture in pictures if picture.packed is None))
    if lost := [shown(file) for file in files if not file.is_file()]:
        raise SmallObjError(f"{counted(len(lost), 'auxiliary image')} not found: {some(lost)}.")
    digests = dict(zip(files, source.digests(files), strict=True))
    return [
        Example(
            digests[p.file] if p.packed is None else hashlib.sha256(p.packed.tobytes()).hexdigest(),
            p,
        )
        for p in pictures
    ]


def _unseen(source: Source, examples: Sequence[Example]) -> list[Example]:
    """The examples, each once, less those from a file that either split has too.

    One from the training split would teach the crops that are held out to score a generator.
    """
    for role, split in (("evaluation", source.splits.eval), ("training", source.splits.train)):
        own = set(source.photo_digests(split.samples) if examples else ())
        if leaked := dict.fromkeys(shown(e.picture.file) for e in examples if e.digest in own):
            source.notes.append(
                f"Left out {counted(len(leaked), 'auxiliary image')} that the {role} split also "
                f"has: {some(leaked)}."
            )
        examples = [example for example in examples if example.digest not in own]
    return list({example.identity: example for example in examples}.values())


def auxiliary_examples(
    source: Source,
    class_name: str,
    auxiliary: str | Path | Sequence[str | Path],
    classes: str | Sequence[str] | None = None,
) -> list[Example]:
    """A class's objects in folders, datasets and named sets. `classes` replaces the mapping."""
    wanted = Wanted(class_name, [classes] if isinstance(classes, str) else classes or ())
    given = [auxiliary] if isinstance(auxiliary, str | Path) else auxiliary
    pictures, taken = list[Picture](), set[str]()
    for text, (named, folder) in [(text, _parse(text)) for text in given]:
        if named:
            found = _from_set(source, named, folder, wanted)
        else:
            found = _from_folder(source, folder or Path(text), wanted)
        count = counted(sum(map(len, found.values())), "picture")
        source.options.progress.say(
            f"Taking {count} for {class_name} from {text}: {some(found, 10)}."
        )
        pictures += chain(*found.values())
        taken.update(map(plain_name, found))
    if unused := [name for name in wanted.chosen if plain_name(name) not in taken]:
        raise SmallObjError(f"--auxiliary-classes names {some(unused)}, which no --auxiliary has.")
    return _unseen(source, _digested(source, pictures))
