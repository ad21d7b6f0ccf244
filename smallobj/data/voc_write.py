"""Write Pascal VOC datasets."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from smallobj.data.export import Export, Exported
from smallobj.data.inventory import path_key
from smallobj.data.mirror import Member, Members, Mirror, Selections, copy_file
from smallobj.data.voc_xml import Document
from smallobj.files import safe_name, write_text
from smallobj.progress import Progress
from smallobj.structures import IdList, Labels, Sample


def _new_lists(root: Path, split: str, samples: Iterable[Sample]) -> list[IdList]:
    """Lists for a split that has none: beside each `Annotations` folder, or else at the root."""
    lines: dict[Path, dict[str, tuple[str, str]]] = defaultdict(dict)
    for sample in samples:
        folder = sample.label_file.parent
        base = folder.parent if folder.name == "Annotations" and folder != root else root
        name = "/".join((*path_key(folder.relative_to(base).parts), sample.label_file.stem))
        lines[base][sample.id] = name, ""
    return [
        IdList(base / "ImageSets" / "Main" / f"{split}.txt", members, split)
        for base, members in (lines or {root: {}}).items()
    ]


def _tagged(start: str, end: str, tag: str) -> str:
    """A list's line for a new image. Some lines name a photo, and then its label file."""
    if tag and "." in start:
        stem = re.escape(re.split(r"[\\/\s]", start)[-1])
        start = re.sub(rf"\b{stem}(?=\.\w{{3,4}}\s)", lambda own: own[0] + tag, start)
    return f"{start}{tag}{end}\n"


class VocMirror(Mirror):
    def _label(
        self, new: Member, image: Path, shape: Sequence[int], added: Labels, alone: bool
    ) -> None:
        (host, tag), classes = new, self.dataset.classes
        if added.rows is not None:
            document = Document.of_part(host, classes, added)
        else:
            document = Document.blank(classes) if alone else Document.of(host, classes)
            document.add(added)
        document.describe(image.name, shape)
        file = self.path(host.label_file).with_name(f"{host.label_file.stem}{tag}.xml")
        file.write_bytes(document.to_bytes())

    def _write_list(self, id_list: IdList, ids: Iterable[tuple[str, str]]) -> None:
        lines = (_tagged(*id_list.lines[id_], tag) for id_, tag in ids if id_ in id_list.lines)
        self.path(id_list.file).write_bytes("".join(lines).encode())

    def _keep_list(self, id_list: IdList) -> None:
        if id_list.whole:
            self.copy([id_list.file])
        else:
            self._write_list(id_list, ((id_, "") for id_ in id_list.lines))

    def finish(self, splits: Members, made: bool) -> None:
        def ids(name: str) -> Iterable[tuple[str, str]]:
            return ((sample.id, tag) for sample, tag in splits[name])

        same = {name for name, members in splits.items() if self._is_as_listed(name, members)}
        present, listed = {sample.id for name in same for sample, _ in splits[name]}, set()
        for id_list in self.dataset.lists:
            if id_list.lines and id_list.split in splits.keys() - same:
                self._write_list(id_list, ids(id_list.split))
            elif id_list.lines and present.issuperset(id_list.lines):
                self._keep_list(id_list)
                self.copy(id_list.unlabelled)
            else:
                continue
            listed.add(id_list.split)
        for name in (name for name in splits if made and name not in listed):
            for id_list in _new_lists(self.dataset.root, name, (s for s, _ in splits[name])):
                self._write_list(id_list, ids(name))

    def write_parts(
        self, names: Sequence[str], of: Selections, workers: int | None, progress: Progress
    ) -> None:
        parts = [VocMirror(self.dataset, self.folder / name) for name in names]

        def write(sample: Sample) -> None:
            document = Document.of(sample, self.dataset.classes)
            for part, rows in zip(parts, of(sample), strict=True):
                part.path(sample.label_file).write_bytes(document.to_bytes(rows))

        self._write_each(write, workers, progress)
        for part in parts:
            for id_list in (id_list for id_list in self.dataset.lists if id_list.split):
                part._keep_list(id_list)


class VocExport(Export):
    """`Annotations`, `JPEGImages` and `ImageSets/Main`."""

    def image_folder(self, sample: Sample) -> Path:
        return self.folder / "JPEGImages"

    def label(self, image: Exported) -> None:
        sample, classes = image.sample, self.dataset.classes
        if self.dataset.format == "voc":
            document = Document.of(sample, classes)
        else:
            (document := Document.blank(classes)).add(sample.labels)
        masks = self.dataset.companions.get(sample.id, ())
        size = (sample.height, sample.width, image.channels)
        document.describe(image.file.name, size, segmented=bool(masks))
        self.made(self.folder / "Annotations" / f"{image.name}.xml").write_bytes(
            document.to_bytes()
        )
        for mask in masks:
            kind = next(p for p in mask.parts[::-1] if p.lower().startswith("segmentation"))
            copy_file(mask, self.made(self.folder / kind / (image.name + mask.suffix)), self.link)

    def finish(self, suffixes: Mapping[str, str]) -> list[str]:
        for split, ids in self.dataset.splits.items():
            text = "".join(f"{self.names[id_]}\n" for id_ in ids)
            write_text(self.folder / "ImageSets" / "Main" / f"{safe_name(split)}.txt", text)
        if self.dataset.format == "voc":
            return []
        unused = len(self.dataset.classes) - len({*self.objects.labels.tolist()})
        return self.losses(
            {
                "the classes' numbers and order": True,
                f"classes without objects ({unused:,})": unused,
                "crowd regions, which are written as difficult objects": self.objects.crowd.any(),
                "run-length masks": any(detail.rle for detail in self.details),
                "keypoints": any(detail.keypoints is not None for detail in self.details),
                "attributes and other fields": any(detail.fields for detail in self.details),
            }
        )
