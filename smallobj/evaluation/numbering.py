"""What the numbers in prediction files stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from smallobj.boxes import Ints
from smallobj.data.coco_records import read_document
from smallobj.data.yolo_settings import read_names
from smallobj.errors import SmallObjError
from smallobj.files import shown

_FEWEST_HITS = 3


@dataclass(frozen=True)
class Numbering:
    """Names by number."""

    classes: dict[int, str]
    images: dict[str, str] = field(default_factory=dict)
    exact: bool = False
    """Whether these are COCO's own ids. Others count from 0, and COCO results may add 1."""


def read_numbering(path: Path) -> Numbering:
    """Read a COCO label file, a YOLO data.yaml, or a text file with one class to a line."""
    if path.suffix.lower() != ".json":
        return Numbering(read_names(path))
    try:
        document = read_document(path)
        classes = {int(c["id"]): c["name"].strip() for c in document["categories"]}
        images = {str(i["id"]): i["file_name"].strip() for i in document.get("images", ())}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise SmallObjError(
            f"{shown(path)}: it needs COCO's `categories`, each with an id and a name, and a "
            "file_name for each image."
        ) from error
    return Numbering(classes, images, exact=True)


def agreement(hits: Ints, labels: Sequence[int]) -> int:
    """How many hits lie on the class that they are taken for.

    `hits[key, label]` counts a key's confident detections on objects of a label, and `labels`
    has the label that each key is taken for, or -1.
    """
    return sum(int(hits[key, label]) for key, label in enumerate(labels) if label >= 0)


def contradictions(hits: Ints, labels: Sequence[int]) -> dict[int, int]:
    """The keys that seem to stand for another label than they are taken for, with that label.

    A weak detector also takes a rare class for a common one. It differs from a wrong numbering
    in that the common class's own key is right.
    """
    likely = hits.argmax(axis=1).tolist()
    sound = {label for key, label in enumerate(labels) if likely[key] == label and hits[key].any()}
    clear = hits.max(axis=1) >= np.maximum(hits.sum(axis=1) * 0.6, _FEWEST_HITS)
    return {
        key: likely[key]
        for key, label in enumerate(labels)
        if clear[key] and label >= 0 and likely[key] not in sound
    }
