"""Write YOLO datasets. A data.yaml has no `path`, so that its folder can be moved."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from smallobj.data import outlines, yolo_rows
from smallobj.data.export import Export, Exported
from smallobj.data.inventory import SIZES
from smallobj.data.mirror import Member, Members, Mirror, Selections
from smallobj.data.split_names import role_of
from smallobj.data.yolo_settings import DATA_YAML, DataYaml, read_yaml
from smallobj.errors import SmallObjError, counted
from smallobj.files import folders_with, safe_name, shown, write_text
from smallobj.progress import Progress
from smallobj.structures import PLAIN, Dataset, Detail, Labels, Sample

_NUMBERS = ("nc", "kpt_shape", "flip_idx", "channels")


def _source_yaml(dataset: Dataset) -> Path | None:
    return next((f for f in dataset.settings if f.suffix.lower() in (".yaml", ".yml")), None)


def _as_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_numbers(part) for part in value]
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _write_yaml(file: Path, dataset: Dataset, splits: Mapping[str, Any]) -> None:
    """The splits and the classes, and the source's other keys apart from `path` and `download`."""
    import yaml

    keys: dict[str, Any] = {"names": dict(enumerate(dataset.classes))}
    if source := _source_yaml(dataset):
        old = DataYaml(source, read_yaml(source))
        dropped = {*old.splits, "path", "download", "train", "val", "test"}
        keys = {k: _as_numbers(v) if k in _NUMBERS else v for k, v in old.keys.items()}
        keys = {key: value for key, value in keys.items() if key not in dropped}
        if isinstance(keys.get("names"), dict):
            keys["names"] = {int(number): name for number, name in keys["names"].items()}
    # Trainers need both keys.
    splits = dict(splits)
    for key, stand_in in (("train", "trainval"), ("val", "test")):
        if stand_in in splits:
            splits.setdefault(key, splits[stand_in])
    write_text(file, yaml.safe_dump({**splits, **keys}, allow_unicode=True, sort_keys=False))


def _write_list(file: Path, images: Iterable[Path]) -> str:
    write_text(file, "".join(f"./{i.relative_to(file.parent).as_posix()}\n" for i in images))
    return file.name


def _write_sizes(folder: Path, sizes: Mapping[str, tuple[int, int]]) -> None:
    if sizes:
        write_text(folder / SIZES, json.dumps(sizes))


class YoloMirror(Mirror):
    def files_of(self, sample: Sample) -> list[Path]:
        return [file for file in super().files_of(sample) if file.exists()]

    def _label(
        self, new: Member, image: Path, shape: Sequence[int], added: Labels, alone: bool
    ) -> None:
        labels = added if alone else Labels.join(new[0].labels, added)
        lines = yolo_rows.lines_of(labels, (shape[1], shape[0]), self._outlined)
        self.path(new[0].label_file).with_name(f"{image.stem}.txt").write_bytes(b"".join(lines))

    def _folders_of(self, name: str, members: Sequence[Member]) -> list[Path] | None:
        """The folders that hold a split and nothing else, unless it is a list."""
        if listed := [own.file for own in self.dataset.lists if own.split == name]:
            return listed if all(path.is_dir() for path in listed) else None
        if self.dataset.lists or not all(sample.image_file for sample, _ in members):
            return None
        parents = folders_with(sample.photo for sample, _ in members)
        return sorted(folder for folder in parents if parents.isdisjoint(folder.parents))

    def _image(self, member: Member) -> Path:
        sample, tag = member
        own = self.path(sample.image_file or sample.label_file.with_suffix(".jpg"))
        new = own.with_stem(own.stem + tag)
        return new if not tag or new.exists() else new.with_suffix(".png")

    def finish(self, splits: Members, made: bool) -> None:
        dataset, entries = self.dataset, dict[str, Any]()
        source, samples = _source_yaml(dataset), dataset.samples.values()
        name = source.name if source else DATA_YAML
        parents = folders_with(sample.image_file or sample.label_file for sample in samples)
        above = source and all(folder.is_relative_to(source.parent) for folder in parents)
        home = source.parent if source and above else dataset.root
        for split, members in splits.items():
            if not made and (folders := self._folders_of(split, members)):
                texts = [Path(os.path.relpath(folder, home)).as_posix() for folder in folders]
                for folder in folders:
                    self.path(folder / name)
                entries[split] = texts[0] if len(texts) == 1 else texts
            else:
                own = (old.file for old in dataset.lists if old.split == split)
                file = next((f for f in own if f.is_file() and f.parent == home), None)
                file = file or home / f"{safe_name(split)}.txt"
                while any(s.label_file.name == file.name and s.label_file == file for s in samples):
                    file = file.with_stem(f"{file.stem}_list")
                file = self.path(file)
                entries[split] = _write_list(file, map(self._image, members))
        first, *others = entries.values()
        entries.setdefault("train", first)
        entries.setdefault("val", entries.get("test") or (others or [first])[-1])
        self.copy(file for file in dataset.settings if file != source)
        _write_yaml(self.path(home / name), dataset, entries)
        lost = (s for own in splits.values() for s, _ in own if not s.image_file)
        _write_sizes(self.folder, self._sizes(lost))

    def _sizes(self, samples: Iterable[Sample]) -> dict[str, tuple[int, int]]:
        depth = len(self.dataset.root.parts)
        return {"/".join(s.label_file.parts[depth:]): (s.width, s.height) for s in samples}

    def write_parts(
        self, names: Sequence[str], of: Selections, workers: int | None, progress: Progress
    ) -> None:
        parts = [YoloMirror(self.dataset, self.folder / name) for name in names]

        def write(sample: Sample) -> None:
            lines = yolo_rows.lines_of(sample.labels, (sample.width, sample.height), self._outlined)
            for part, rows in zip(parts, of(sample), strict=True):
                part.path(sample.label_file).write_bytes(b"".join([lines[row] for row in rows]))

        self._write_each(write, workers, progress)
        sizes = self._sizes(self.dataset.samples.values())
        for part in parts:
            _write_yaml(part.folder / DATA_YAML, self.dataset, {})
            _write_sizes(part.folder, sizes)


class YoloExport(Export):
    """`images/SPLIT`, `labels/SPLIT` and a data.yaml. A split that overlaps another is a list."""

    def __init__(self, dataset: Dataset, folder: Path, link: bool) -> None:
        super().__init__(dataset, folder, link)
        self._splits, self._polygons = self._by_role(), self._holds_polygons()
        self._homes = {id_: name for name, ids in reversed(self._splits.items()) for id_ in ids}

    def _by_role(self) -> dict[str, Sequence[str]]:
        """The splits by the keys that trainers know, with those first."""
        listed = {name: ids for name, ids in self.dataset.splits.items() if ids}
        splits: dict[str, Sequence[str]] = {}
        for name in sorted(
            listed, key=lambda n: (role_of(n) in (None, "trainval"), role_of(n) != n)
        ):
            splits[role if (role := role_of(name)) and role not in splits else safe_name(name)] = (
                listed[name]
            )
        used = {id_ for ids in listed.values() for id_ in ids}
        if rest := [id_ for id_ in self.dataset.samples if id_ not in used]:
            splits["unlisted" if listed else "train"] = rest
        return splits

    def _holds_polygons(self) -> bool:
        """Whether polygons can be written. Readers take their bounds for the boxes."""
        return self.dataset.has_outlines and all(
            crowd or not d.outline or abs(outlines.bounds_of(d.outline) - box).max() <= 1
            for s in self.dataset.samples.values()
            for d, box, crowd in zip(s.details, s.objects.boxes, s.objects.crowd, strict=False)
        )

    def image_folder(self, sample: Sample) -> Path:
        return self.folder / "images" / self._homes[sample.id]

    def _label_file(self, id_: str) -> str:
        return f"labels/{self._homes[id_]}/{self.names[id_]}.txt"

    def label(self, image: Exported) -> None:
        sample = image.sample
        if not sample.width:
            raise SmallObjError(
                f"{shown(sample.label_file)}: YOLO's fractions need the size of {sample.id}, and "
                "it has neither a size nor a photo."
            )
        labels = sample.labels.at(np.flatnonzero(~sample.objects.crowd).tolist())
        if self.dataset.format != "yolo":
            pairs = zip(labels.details, labels.objects.boxes, strict=True)
            exact = [
                outlines.moved(Detail(d.outline), outlines.bounds_of(d.outline), box)
                if d.outline
                else PLAIN
                for d, box in pairs
            ]
            labels = labels._replace(details=exact)
        lines = yolo_rows.lines_of(labels, (sample.width, sample.height), self._polygons)
        self.made(self.folder / self._label_file(sample.id)).write_bytes(b"".join(lines))

    def finish(self, suffixes: Mapping[str, str]) -> list[str]:
        samples, entries = self.dataset.samples, dict[str, str]()
        for name, ids in self._splits.items():
            if all(self._homes[id_] == name for id_ in ids):
                entries[name] = f"images/{name}"
                (self.folder / entries[name]).mkdir(parents=True, exist_ok=True)
            else:
                files = (self.image_file(samples[id_], suffixes[id_]) for id_ in ids)
                entries[name] = _write_list(self.folder / f"{name}.txt", files)
        _write_yaml(self.folder / DATA_YAML, self.dataset, entries)
        lost = (sample for sample in samples.values() if not sample.image_file)
        _write_sizes(self.folder, {self._label_file(s.id): (s.width, s.height) for s in lost})
        objects, foreign = self.objects, self.details * (self.dataset.format != "yolo")
        if entries.keys().isdisjoint(("val", "test")):
            self.notes.append(
                "The data.yaml has no val, which trainers need. `oversample` and `tile` make one."
            )
        difficult, crowds = int((objects.difficult & ~objects.crowd).sum()), objects.crowd.sum()
        return self.losses(
            {
                f"the difficult flag of {counted(difficult, 'object')}, which are kept": difficult,
                "the truncated flag": objects.truncated.any(),
                f"{counted(int(crowds), 'crowd region')}, which are left out": crowds,
                "polygons whose bounds are not their boxes": any(d.outline for d in foreign)
                and not self._polygons,
                "run-length masks": any(detail.rle for detail in foreign),
                "keypoints": any(detail.keypoints is not None for detail in foreign),
                "attributes and other fields": any(detail.fields for detail in foreign),
            }
        )
