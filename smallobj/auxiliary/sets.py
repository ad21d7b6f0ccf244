"""The paper's sets by name: how each is read, and where it comes from."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from smallobj.auxiliary import fine_grained
from smallobj.auxiliary.cifar import CIFAR10, CIFAR100
from smallobj.auxiliary.folders import class_folders
from smallobj.auxiliary.pictures import Classes, Picture
from smallobj.errors import SmallObjError
from smallobj.files import shown, staged
from smallobj.progress import Progress


@dataclass(frozen=True, kw_only=True)
class NamedSet:
    """A public set of pictures."""

    name: str
    reader: Callable[[Path], Classes]
    layout: str
    """What its folder holds, in words."""
    origin: str
    """Where a user can get it."""
    torchvision: str | None = None
    """The class that can download it."""
    only: str | None = None
    """Its class, if it has just one."""

    def read(self, folder: Path) -> Classes:
        """The training part, from the set's folder or from its parent."""
        classes = self.reader(folder)
        if not any(classes.values()):
            raise SmallObjError(
                f"{shown(folder)} does not hold {self.name}, whose folder has {self.layout}."
            )
        return classes

    def cached(self, progress: Progress) -> Path:
        """The set's folder in the cache. It is downloaded once, and appears whole or not at all."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = (cache / "smallobj" / self.name).resolve()
        if folder.is_dir():
            return folder
        advice = f"Get it from {self.origin}, unpack it, and give --auxiliary {self.name}=FOLDER."
        if self.torchvision is None:
            raise SmallObjError(f"torchvision cannot download {self.name}. {advice}")

        from http.client import HTTPException
        from tarfile import TarError

        from torchvision import datasets

        progress.say(f"Downloading {self.name} into {shown(folder)}, once.")
        try:
            with staged(lambda: folder) as draft:
                getattr(datasets, self.torchvision)(draft.folder, download=True)
                for archive in list(draft.folder.rglob("*gz")):
                    archive.unlink()
        except (OSError, RuntimeError, EOFError, HTTPException, TarError) as error:
            message = f"{self.name} could not be downloaded ({error}). {advice}"
            raise SmallObjError(message) from error
        return folder


def _of_one_class(
    name: str,
    only: str,
    pictures: Callable[[Path], list[Picture]],
    *,
    layout: str,
    origin: str,
    torchvision: str | None = None,
) -> NamedSet:
    return NamedSet(
        name=name,
        reader=lambda folder: {only: pictures(folder)},
        layout=layout,
        origin=origin,
        torchvision=torchvision,
        only=only,
    )


_ALL = (
    NamedSet(
        name="cifar10",
        reader=CIFAR10.read,
        layout="data_batch_1, data_batch_1.bin or train/CLASS/*.png",
        origin="https://www.cs.toronto.edu/~kriz/cifar.html",
        torchvision="CIFAR10",
    ),
    NamedSet(
        name="cifar100",
        reader=CIFAR100.read,
        layout="the file train, train.bin or train/CLASS/*.png",
        origin="https://www.cs.toronto.edu/~kriz/cifar.html",
        torchvision="CIFAR100",
    ),
    NamedSet(
        name="cinic10",
        reader=lambda folder: class_folders(folder, "cinic10"),
        layout="train/CLASS/*.png",
        origin="https://datashare.is.ed.ac.uk/handle/10283/3192",
    ),
    _of_one_class(
        "stanford-cars",
        "car",
        fine_grained.stanford_cars,
        layout="cars_train and devkit/cars_train_annos.mat, or car_ims and cars_annos.mat",
        origin="a mirror named at https://github.com/pytorch/vision/issues/7545 (its site is gone)",
    ),
    _of_one_class(
        "fgvc-aircraft",
        "aircraft",
        fine_grained.fgvc_aircraft,
        layout="data/images and data/images_box.txt",
        origin="https://www.robots.ox.ac.uk/~vgg/data/fgvc-aircraft/",
        torchvision="FGVCAircraft",
    ),
    _of_one_class(
        "flowers102",
        "flower",
        fine_grained.flowers102,
        layout="jpg and setid.mat",
        origin="https://www.robots.ox.ac.uk/~vgg/data/flowers/102/",
        torchvision="Flowers102",
    ),
    _of_one_class(
        "cub200",
        "bird",
        fine_grained.cub200,
        layout="images, images.txt, bounding_boxes.txt and train_test_split.txt",
        origin="https://data.caltech.edu/records/20098",
    ),
)
SETS = {named.name: named for named in _ALL}
