"""Give a detection dataset many more small objects, and measure whether that helps."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from smallobj.augment.settings import PasteRules
    from smallobj.data.reading import read_dataset
    from smallobj.errors import SmallObjError
    from smallobj.online import PasteSmallObjects
    from smallobj.progress import Progress
    from smallobj.workflows.checks import check
    from smallobj.workflows.comparison import compare
    from smallobj.workflows.conversion import convert
    from smallobj.workflows.copies import oversample
    from smallobj.workflows.evaluation import evaluate
    from smallobj.workflows.generators import train_dcgan
    from smallobj.workflows.options import Options
    from smallobj.workflows.prediction import predict
    from smallobj.workflows.sizes import split_sizes
    from smallobj.workflows.tiles import tile
    from smallobj.workflows.tour import demo
    from smallobj.workflows.trainings import train

__all__ = [
    "Options",
    "PasteRules",
    "PasteSmallObjects",
    "Progress",
    "SmallObjError",
    "check",
    "compare",
    "convert",
    "demo",
    "evaluate",
    "oversample",
    "predict",
    "read_dataset",
    "split_sizes",
    "tile",
    "train",
    "train_dcgan",
]

# Names are imported on first use, so that `smallobj --help` loads none of them.
_HOMES = {
    "Options": "workflows.options",
    "PasteRules": "augment.settings",
    "PasteSmallObjects": "online",
    "Progress": "progress",
    "SmallObjError": "errors",
    "check": "workflows.checks",
    "compare": "workflows.comparison",
    "convert": "workflows.conversion",
    "demo": "workflows.tour",
    "evaluate": "workflows.evaluation",
    "oversample": "workflows.copies",
    "predict": "workflows.prediction",
    "read_dataset": "data.reading",
    "split_sizes": "workflows.sizes",
    "tile": "workflows.tiles",
    "train": "workflows.trainings",
    "train_dcgan": "workflows.generators",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'smallobj' has no attribute {name!r}")
    return getattr(import_module(f"smallobj.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
