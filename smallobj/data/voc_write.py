"""Write VOC datasets in the layout of their source."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from smallobj.data.images import Pixels, suffix_for, write_image
from smallobj.data.splits import Splits
from smallobj.data.voc_layout import new_lists
from smallobj.data.voc_xml import Document
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, IdList, Objects, Sample


class Mirror:
    """A folder that repeats the layout of a dataset."""

    def __init__(self, dataset: Dataset, folder: Path) -> None:
        self.dataset, self.folder = dataset, folder
        self._folders: dict[Path, Path] = {}

    def path(self, source: Path) -> Path:
        """Where a file of the dataset goes. Its folder is made."""
        parent = source.parent
        if parent not in self._folders:
            target = self.folder / parent.relative_to(self.dataset.root)
            target.mkdir(parents=True, exist_ok=True)
            self._folders[parent] = target
        return self._folders[parent] / source.name

    def copy(self, files: Iterable[Path]) -> None:
        """Copy files byte for byte, without their permissions."""
        for file in files:
            shutil.copyfile(file, self.path(file))

    def write_list(self, id_list: IdList, ids: Iterable[tuple[str, str]]) -> None:
        """Write a list's lines for these pairs of an id and a tag to add to its name."""
        lines = (tag.join(id_list.lines[id_]) + "\n" for id_, tag in ids if id_ in id_list.lines)
        self.path(id_list.file).write_bytes("".join(lines).encode())

    def write_variant(
        self,
        host: Sample,
        tag: str,
        pixels: Pixels,
        added: Objects,
        alone: bool,
        lossless: bool = False,
    ) -> Path:
        """Write a new image beside its host, with the added labels `alone` or after the host's."""
        name = host.label_file.stem + tag
        image = self.path(host.photo).with_name(name + suffix_for(pixels, host.photo.suffix))
        write_image(image, pixels, lossless)
        classes = self.dataset.classes
        document = Document.blank(classes) if alone else Document.of(host, classes)
        document.describe(image.name, pixels.shape)
        document.add(added)
        self.path(host.label_file).with_name(f"{name}.xml").write_bytes(document.to_bytes())
        return image


def files_of(dataset: Dataset, sample: Sample) -> list[Path]:
    """A sample's label file, photo and masks."""
    photo = [sample.image_file] if sample.image_file else []
    return [sample.label_file, *photo, *dataset.companions.get(sample.id, ())]


def untouched_splits(dataset: Dataset, splits: Splits) -> dict[str, Sequence[Sample]]:
    """The evaluation split, and every other that shares no image with the training split."""
    training = set(splits.train.ids)
    others = {
        name: [dataset.samples[id_] for id_ in ids]
        for name, ids in dataset.splits.items()
        if ids and training.isdisjoint(ids)
    }
    return {**others, splits.eval.name: splits.eval.samples}


def write_lists(mirror: Mirror, splits: Splits, variants: Sequence[tuple[str, str]]) -> None:
    """Write a copy's lists. `variants` are the new images, each as its host's id and a tag."""
    dataset = mirror.dataset
    untouched = untouched_splits(dataset, splits)
    present = {sample.id for samples in untouched.values() for sample in samples}
    training = [*((id_, "") for id_ in splits.train.ids), *variants]
    listed = set()
    for id_list in dataset.lists:
        if id_list.lines and id_list.split == splits.train.name:
            mirror.write_list(id_list, training)
        elif id_list.lines and present.issuperset(id_list.lines):
            mirror.copy([id_list.file, *id_list.unlabelled])
        else:
            continue
        listed.add(id_list.split)
    if splits.made:
        wanted: Mapping[str, Sequence[Sample]] = {splits.train.name: splits.train.samples}
        for name, samples in {**wanted, **untouched}.items():
            members = training if name in wanted else [(sample.id, "") for sample in samples]
            for id_list in () if name in listed else new_lists(dataset.root, name, samples):
                mirror.write_list(id_list, members)


def write_by_size(
    mirrors: Sequence[Mirror], sample: Sample, labels: Sequence[int], sizes: Sizes
) -> None:
    """Write a sample's label file to one mirror per size, each with the objects of that size."""
    document = Document.of(sample, mirrors[0].dataset.classes)
    buckets = sizes.bucket_of(sizes.measure(sample.objects.boxes, [sample]))
    rows = list(zip(buckets.tolist(), sample.objects.labels.tolist(), strict=True))
    for bucket, mirror in enumerate(mirrors):
        kept = [n for n, (size, label) in enumerate(rows) if size == bucket and label in labels]
        mirror.path(sample.label_file).write_bytes(document.to_bytes(kept))
