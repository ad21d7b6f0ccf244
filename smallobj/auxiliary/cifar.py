"""CIFAR-10 and CIFAR-100: the Python version, the binary version, or class folders."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smallobj.auxiliary.folders import class_folders, home_of
from smallobj.auxiliary.pictures import Classes, Picture
from smallobj.data.images import Pixels
from smallobj.errors import SmallObjError
from smallobj.files import read_text, shown

_SHAPE = (3, 32, 32)
_BYTES = 3 * 32 * 32

_Row = tuple[str, Path, Pixels]
"""An image's class, its file, and its RGB pixels."""


@dataclass(frozen=True)
class Cifar:
    """The names of one of the two sets' files."""

    name: str
    python_marker: str
    binary_names: str
    binary_batches: tuple[str, ...]
    label_bytes: int
    """Those that come before each image of the binary version. The last is the class."""

    def read(self, folder: Path) -> Classes:
        """The training images, in whichever of the three forms the folder has them."""
        if home := home_of(folder, self.python_marker):
            rows = self._python(home)
        elif home := home_of(folder, self.binary_names):
            rows = self._binary(home)
        else:
            return class_folders(folder, self.name)
        classes = defaultdict(list)
        for name, file, pixels in rows:
            classes[name].append(Picture(file, packed=pixels[..., ::-1]))
        return dict(classes)

    def _python(self, home: Path) -> Iterable[_Row]:
        """These files are pickles. torchvision opens one only if it has the official checksum."""
        from torchvision import datasets

        official = getattr(datasets, self.name.upper())
        reader = type(self.name, (official,), {"base_folder": home.name, "test_list": []})
        try:
            part = reader(home.parent)
        except RuntimeError as error:
            raise SmallObjError(
                f"{shown(home)}: a file of {self.name} is missing or lacks the official checksum. "
                "Such a file could run code, so it is not opened. Download the set again."
            ) from error
        pairs = zip(part.targets, part.data, strict=True)
        return ((part.classes[label], home, pixels) for label, pixels in pairs)

    def _binary(self, home: Path) -> Iterable[_Row]:
        names, width = read_text(home / self.binary_names).split(), self.label_bytes + _BYTES
        for file in (home / batch for batch in self.binary_batches):
            data = np.fromfile(file, np.uint8)
            labels = data[self.label_bytes - 1 :: width]
            if not data.size or data.size % width or labels.max() >= len(names):
                raise SmallObjError(f"{shown(file)}: the batch is damaged or cut short.")
            planes = data.reshape(-1, width)[:, self.label_bytes :].reshape(-1, *_SHAPE)
            for label, pixels in zip(labels, planes.transpose(0, 2, 3, 1), strict=True):
                yield names[label], file, pixels


_BATCHES = tuple(f"data_batch_{number}.bin" for number in range(1, 6))
CIFAR10 = Cifar("cifar10", "data_batch_1", "batches.meta.txt", _BATCHES, 1)
CIFAR100 = Cifar("cifar100", "train", "fine_label_names.txt", ("train.bin",), 2)
