"""Write a dataset anew, in the usual layout of a format."""

import re
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from smallobj.data.images import read_header, read_pixels, suffix_for, write_image
from smallobj.data.mirror import copy_file
from smallobj.errors import counted
from smallobj.structures import Dataset, Sample, all_objects

_UNSAFE = re.compile(r'[\\/:*?"<>|]|^[.\s]|\s$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)
"""Windows keeps the last few for its devices."""
_LONGEST = 200
"""A name's bytes, which leaves room for a suffix and a tag."""


@dataclass(frozen=True)
class Exported:
    """A sample's new name and image file. That exists only if the sample has a photo."""

    sample: Sample
    name: str
    file: Path
    channels: int = 3
    turned: bool = False
    """Whether it was saved again, to rid it of an EXIF rotation."""


def flat_names(ids: Iterable[str]) -> dict[str, str]:
    """A harmless file stem for each id, and a different one on any file system."""
    stems = {id_: id_.rpartition("/")[2] for id_ in ids}
    counts, names, taken = Counter(map(str.casefold, stems.values())), {}, set[str]()
    for id_, stem in stems.items():
        safe = _UNSAFE.sub("_", stem if counts[stem.casefold()] == 1 else id_)
        name = safe = safe.encode()[:_LONGEST].decode(errors="ignore") or "_"
        while name.casefold() in taken:
            name = f"{safe}-{len(taken)}" if name == safe else f"{name}b"
        taken.add(name.casefold())
        names[id_] = name
    return names


class Export(ABC):
    """Workers, which may be processes, `write` the samples. Then one must `finish`."""

    def __init__(self, dataset: Dataset, folder: Path, link: bool) -> None:
        self.dataset, self.folder, self.link = dataset, folder, link
        self.notes: list[str] = []
        samples = [*dataset.samples.values()]
        self.objects = all_objects(samples)[0]
        self.details = [detail for sample in samples for detail in sample.details]
        self.names, self._folders = flat_names(dataset.samples), set[Path]()

    def made(self, file: Path) -> Path:
        """The file, once its folder exists."""
        if file.parent not in self._folders:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._folders.add(file.parent)
        return file

    def image_file(self, sample: Sample, suffix: str) -> Path:
        return self.image_folder(sample) / (self.names[sample.id] + suffix)

    def _image(self, sample: Sample) -> Exported:
        name = self.names[sample.id]
        if not sample.image_file:
            return Exported(sample, name, self.image_file(sample, ".jpg"))
        header, suffix = read_header(sample.photo), sample.photo.suffix.lower()
        if header.orientation == 1:
            copy_file(sample.photo, file := self.made(self.image_file(sample, suffix)), self.link)
            return Exported(sample, name, file, header.channels)
        pixels = read_pixels(sample)
        file = self.made(self.image_file(sample, suffix_for(pixels, suffix)))
        write_image(file, pixels)
        return Exported(sample, name, file, pixels.shape[2], turned=True)

    def write(self, sample: Sample) -> tuple[str, bool]:
        """Return the image's suffix, and whether it was turned."""
        self.label(image := self._image(sample))
        return sys.intern(image.file.suffix), image.turned

    def losses(self, lost: Mapping[str, object]) -> list[str]:
        """The true ones of these, and what only VOC holds."""
        masks = counted(len(self.dataset.companions), "image")
        from_voc = {
            "VOC's other fields, such as pose and parts": self.dataset.format == "voc",
            f"the mask files of {masks}": self.dataset.companions,
        }
        return [what for what, is_lost in (*lost.items(), *from_voc.items()) if is_lost]

    @abstractmethod
    def image_folder(self, sample: Sample) -> Path: ...

    @abstractmethod
    def label(self, image: Exported) -> None:
        """Write an image's own label file, where the format has such."""

    @abstractmethod
    def finish(self, suffixes: Mapping[str, str]) -> list[str]:
        """Write the rest, given each id's suffix, and return what the format could not hold."""
