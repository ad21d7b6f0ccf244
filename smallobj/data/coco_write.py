"""Write COCO datasets."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from smallobj.data.coco import INSTANCES
from smallobj.data.coco_records import class_names, id_text, records_of
from smallobj.data.export import Export, Exported
from smallobj.data.mirror import Member, Members, Mirror, Selections
from smallobj.files import Record, read_json, safe_name, write_text
from smallobj.structures import Dataset, IdList, Labels, Sample


def _after(records: Iterable[Record]) -> "count[int]":
    """Ids that none of these has."""
    texts = (id_text(record.get("id")) for record in records)
    return count(max((int(text) for text in texts if text.isdecimal()), default=0) + 1)


class _Document:
    """A file to write. It has the categories, the other keys and the ids of a `source` file."""

    def __init__(self, source: Record, classes: Sequence[str]) -> None:
        self._source, self._classes = source, classes
        self._next_image, self._next_object = (_after(source[k]) for k in ("images", "annotations"))
        self._categories = [*source["categories"]]
        self._images, self._objects = list[Record](), list[Record]()

    @cached_property
    def _by_image(self) -> Mapping[str, list[Record]]:
        records = defaultdict(list)
        for record in self._source["annotations"]:
            records[id_text(record["image_id"])].append(record)
        return records

    @cached_property
    def _category_ids(self) -> list[Any]:
        """By label. Classes that the source lacks are added."""
        names, free = class_names(self._categories), _after(self._categories)
        ids = {names[id_text(category["id"])]: category["id"] for category in self._categories}
        for name in (name for name in self._classes if name not in ids):
            ids[name] = next(free)
            self._categories.append({"id": ids[name], "name": name, "supercategory": ""})
        return [ids[name] for name in self._classes]

    def keep(self, place: int) -> None:
        """Take an image of the source with its annotations, as they are."""
        self._images.append(image := self._source["images"][place])
        self._objects += self._by_image[id_text(image["id"])]

    def add(self, image: Record, labels: Labels) -> None:
        """Take an image. It gets an id if it has none, as text if the source's ids are text."""
        if "id" not in image:
            number, others = next(self._next_image), self._source["images"]
            image = {
                "id": str(number) if others and isinstance(others[0]["id"], str) else number
            } | image
        self._images.append(image)
        for record in records_of(labels, self._category_ids):
            self._objects.append({"id": next(self._next_object), "image_id": image["id"], **record})

    def save(self, file: Path) -> None:
        lists = {"images": self._images, "annotations": self._objects}
        write_text(file, json.dumps({**self._source, **lists, "categories": self._categories}))


class CocoMirror(Mirror):
    def __init__(self, dataset: Dataset, folder: Path, link: bool = False) -> None:
        super().__init__(dataset, folder, link)
        self._new: dict[Member, tuple[str, Sequence[int], Labels]] = {}

    def files_of(self, sample: Sample) -> list[Path]:
        return super().files_of(sample)[1:]

    def _label(
        self, new: Member, image: Path, shape: Sequence[int], added: Labels, alone: bool
    ) -> None:
        self._new[new] = image.name, shape, added if alone else Labels.join(new[0].labels, added)

    def _write(self, own: IdList, members: Sequence[Member], file: Path) -> None:
        source = read_json(own.file)
        document = _Document(source, self.dataset.classes)
        for sample, tag in members:
            if not tag:
                document.keep(own.places[sample.id])
                continue
            name, shape, labels = self._new[sample, tag]
            host = source["images"][own.places[sample.id]]
            # An address is that of the host's own file.
            image = {key: host[key] for key in host if key != "id" and not key.endswith("url")}
            name = "/".join(filter(None, (own.lines[sample.id][0], name)))
            document.add(image | {"file_name": name, "width": shape[1], "height": shape[0]}, labels)
        document.save(self.path(file))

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

    def write_parts(self, names: Sequence[str], samples: Iterable[Sample], of: Selections) -> None:
        chosen = {sample.id: (sample, of(sample)) for sample in samples}
        for own in self.dataset.lists:
            source = read_json(own.file)
            for number, name in enumerate(names):
                document = _Document(source, self.dataset.classes)
                for id_ in own.lines:
                    sample, rows = chosen[id_]
                    document.add(source["images"][own.places[id_]], sample.labels.at(rows[number]))
                document.save(CocoMirror(self.dataset, self.folder / name).path(own.file))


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
                return read_json(own.file), own.places
        names = enumerate(self.dataset.classes, 1)
        categories = [{"id": n, "name": name, "supercategory": ""} for n, name in names]
        if self.dataset.format == "coco":
            categories = read_json(self.dataset.lists[0].file)["categories"]
        lists: Record = {"licenses": [], "images": [], "annotations": []}
        return {"info": {}, **lists, "categories": categories}, {}

    def finish(self, images: Sequence[Exported]) -> list[str]:
        by_id = {image.sample.id: image for image in images}
        numbers = {id_: number for number, id_ in enumerate(by_id, 1)}
        splits = {
            f"{INSTANCES}{safe_name(n)}": ids for n, ids in self.dataset.splits.items() if ids
        }
        used = {id_ for ids in splits.values() for id_ in ids}
        if rest := tuple(id_ for id_ in by_id if id_ not in used):
            splits[f"{INSTANCES}unlisted" if splits else "instances"] = rest
        for stem, ids in splits.items():
            source, places = self._source(ids)
            document = _Document(source, self.dataset.classes)
            for id_ in ids:
                sample, name = by_id[id_].sample, by_id[id_].file.name
                image = source["images"][places[id_]] if places else {"id": numbers[id_]}
                size = {"width": sample.width, "height": sample.height}
                document.add(image | {"file_name": name} | size, sample.labels)
            document.save(self.folder / "annotations" / f"{stem}.json")
        return self.losses({})
