"""Write COCO datasets."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from smallobj.data.coco import INSTANCES
from smallobj.data.coco_records import (
    as_json,
    by_image,
    class_names,
    id_text,
    read_document,
    records_of,
    unpacked,
)
from smallobj.data.export import Export, Exported
from smallobj.data.mirror import Member, Members, Mirror, Selections
from smallobj.files import Record, fingerprint, safe_name
from smallobj.progress import Progress
from smallobj.structures import IdList, Labels, Sample

_WAITING = ".new-labels"


def _after(records: Iterable[Record | bytes]) -> "count[int]":
    """Ids that none of these has."""
    texts = (id_text(unpacked(record).get("id")) for record in records)
    return count(max((int(text) for text in texts if text.isdecimal()), default=0) + 1)


class _Document:
    """A file to write. It has the categories, the other keys and the ids of a `source` file."""

    def __init__(
        self, source: Record, classes: Sequence[str], lists: Mapping[str, IO[bytes]]
    ) -> None:
        self._source, self._classes, self._lists = source, classes, lists
        self._next_image, self._next_object = (_after(source[k]) for k in ("images", "annotations"))
        self._categories = [*source["categories"]]

    @classmethod
    @contextmanager
    def at(cls, file: Path, source: Record, classes: Sequence[str]) -> Iterator["_Document"]:
        """Yield a document to fill, and save it. Its long lists wait on the disk."""
        file.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=file.parent) as images, TemporaryFile(dir=file.parent) as objects:
            yield (document := cls(source, classes, {"images": images, "annotations": objects}))
            with file.open("wb") as target:
                document._save(target)

    @cached_property
    def _by_image(self) -> Mapping[str, list[Record | bytes]]:
        return by_image(self._source["annotations"])

    @cached_property
    def _category_ids(self) -> list[Any]:
        """By label. Classes that the source lacks are added."""
        names, free = class_names(self._categories), _after(self._categories)
        ids = {names[id_text(category["id"])]: category["id"] for category in self._categories}
        for name in (name for name in self._classes if name not in ids):
            ids[name] = next(free)
            self._categories.append({"id": ids[name], "name": name, "supercategory": ""})
        return [ids[name] for name in self._classes]

    def _put(self, image: Record, records: Sequence[Record | bytes]) -> None:
        for key, own in (("images", [image]), ("annotations", records)):
            if own:
                self._lists[key].write(f", {as_json(own)[1:-1]}".encode())

    def keep(self, place: int) -> None:
        """Take an image of the source with its annotations, as they are."""
        image = self._source["images"][place]
        self._put(image, self._by_image.get(id_text(image["id"]), ()))

    def add(self, image: Record, records: Iterable[Record]) -> None:
        """Take an image. It gets an id if it has none, as text if the source's ids are text."""
        if "id" not in image:
            number, others = next(self._next_image), self._source["images"]
            as_text = others and isinstance(others[0]["id"], str)
            image = {"id": str(number) if as_text else number} | image
        ids, numbers = self._category_ids, self._next_object
        self._put(
            image,
            [
                {"id": next(numbers), "image_id": image["id"], **record}
                | {"category_id": ids[record["category_id"]]}
                for record in records
            ],
        )

    def _save(self, target: IO[bytes]) -> None:
        for number, (key, value) in enumerate(
            (self._source | {"categories": self._categories}).items()
        ):
            target.write(f"{', ' if number else '{'}{as_json(key)}: ".encode())
            if (own := self._lists.get(key)) is None:
                target.write(as_json(value).encode())
            else:
                own.seek(len(", "))
                target.write(b"[")
                shutil.copyfileobj(own, target)
                target.write(b"]")
        target.write(b"}")


class CocoMirror(Mirror):
    def files_of(self, sample: Sample) -> list[Path]:
        return super().files_of(sample)[1:]

    def _waiting(self, new: Member) -> Path:
        """Where a new image's labels stay until their split's file is written."""
        return self.folder / _WAITING / fingerprint([new[0].id, new[1]])

    def _label(
        self, new: Member, image: Path, shape: Sequence[int], added: Labels, alone: bool
    ) -> None:
        records = records_of(added if alone else Labels.join(new[0].labels, added))
        (file := self._waiting(new)).parent.mkdir(exist_ok=True)
        file.write_bytes(as_json([image.name, shape, records]).encode())

    def _write(self, own: IdList, members: Sequence[Member], file: Path) -> None:
        source = read_document(own.file)
        with _Document.at(self.path(file), source, self.dataset.classes) as document:
            for sample, tag in members:
                if not tag:
                    document.keep(own.places[sample.id])
                    continue
                name, shape, records = json.loads(self._waiting((sample, tag)).read_bytes())
                host = source["images"][own.places[sample.id]]
                # An address is that of the host's own file.
                image = {key: host[key] for key in host if key != "id" and not key.endswith("url")}
                name = "/".join(filter(None, (own.lines[sample.id][0], name)))
                image |= {"file_name": name, "width": shape[1], "height": shape[0]}
                document.add(image, records)

    def finish(self, splits: Members, made: bool) -> None:
        for name, members in splits.items():
            named = [own for own in self.dataset.lists if own.split == name]
            if self._is_as_listed(name, members) and all(own.whole for own in named):
                self.copy(own.file for own in named)
                continue
            for own in (*named, *self.dataset.lists):
                if taken := [member for member in members if member[0].id in own.lines]:
                    other = own.file.with_name(f"{own.file.stem}.{safe_name(name)}.json")
                    self._write(own, taken, own.file if own.split == name else other)
                    members = [member for member in members if member[0].id not in own.lines]
        shutil.rmtree(self.folder / _WAITING, ignore_errors=True)

    def write_parts(
        self, names: Sequence[str], of: Selections, workers: int | None, progress: Progress
    ) -> None:
        dataset = self.dataset
        for own in dataset.lists:
            source = read_document(own.file) | {"annotations": []}
            files = (CocoMirror(dataset, self.folder / name).path(own.file) for name in names)
            with ExitStack() as stack:
                parts = [
                    stack.enter_context(_Document.at(f, source, dataset.classes)) for f in files
                ]
                for id_ in progress.track(own.lines, "Writing", len(own.lines)):
                    sample, image = dataset.samples[id_], source["images"][own.places[id_]]
                    records = records_of(sample.labels)
                    for part, rows in zip(parts, of(sample), strict=True):
                        part.add(image, map(records.__getitem__, rows))


class CocoExport(Export):
    """One folder of `images`, and `annotations/instances_SPLIT.json`."""

    def image_folder(self, sample: Sample) -> Path:
        return self.folder / "images"

    def label(self, image: Exported) -> None:
        """All labels go into the splits' files."""

    def _source(self, ids: Sequence[str]) -> tuple[Record, Mapping[str, int]]:
        """The COCO file that has all these images, or else an empty one, and their places in it."""
        for own in self.dataset.lists:
            if own.places and all(id_ in own.places for id_ in ids):
                return read_document(own.file), own.places
        names = enumerate(self.dataset.classes, 1)
        categories = [{"id": n, "name": name, "supercategory": ""} for n, name in names]
        if self.dataset.format == "coco":
            categories = read_document(self.dataset.lists[0].file)["categories"]
        lists: Record = {"licenses": [], "images": [], "annotations": []}
        return {"info": {}, **lists, "categories": categories}, {}

    def finish(self, suffixes: Mapping[str, str]) -> list[str]:
        samples = self.dataset.samples
        numbers = {id_: number for number, id_ in enumerate(samples, 1)}
        splits = {
            f"{INSTANCES}{safe_name(n)}": ids for n, ids in self.dataset.splits.items() if ids
        }
        used = {id_ for ids in splits.values() for id_ in ids}
        if rest := tuple(id_ for id_ in samples if id_ not in used):
            splits[f"{INSTANCES}unlisted" if splits else "instances"] = rest
        for stem, ids in splits.items():
            source, places = self._source(ids)
            file = self.folder / "annotations" / f"{stem}.json"
            with _Document.at(file, source, self.dataset.classes) as document:
                for id_ in ids:
                    sample, name = samples[id_], self.names[id_] + suffixes[id_]
                    image = source["images"][places[id_]] if places else {"id": numbers[id_]}
                    size = {"width": sample.width, "height": sample.height}
                    document.add(image | {"file_name": name} | size, records_of(sample.labels))
        return self.losses({})
