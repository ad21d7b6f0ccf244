"""The objects of another detection dataset."""

from collections import defaultdict

from smallobj.auxiliary.pictures import Classes, Picture
from smallobj.boxes import as_rect
from smallobj.data.split_names import role_of
from smallobj.errors import SmallObjError
from smallobj.files import shown
from smallobj.structures import Dataset, Sample


def _training_samples(dataset: Dataset) -> list[Sample]:
    """Those that are listed for training, or else all, less those that are held out."""
    ids: dict[str | None, set[str]] = defaultdict(set)
    for name, members in dataset.splits.items():
        ids[role_of(name.rpartition("/")[2])].update(members)
    listed = ids["trainval"] or ids["train"] or set(dataset.samples) - ids["val"]
    taken = listed - (ids["test"] or ids["val"])
    return [sample for id_, sample in dataset.samples.items() if id_ in taken]


def scene_objects(dataset: Dataset) -> Classes:
    """The boxes in a dataset's training photos, without the difficult ones."""
    classes = defaultdict(list)
    for sample in _training_samples(dataset):
        plain = sample.objects[~sample.objects.difficult]
        for box, label in zip(plain.boxes, plain.labels, strict=True) if sample.image_file else ():
            picture = Picture(sample.photo, as_rect(box), sample.orientation)
            classes[dataset.classes[label]].append(picture)
    if not classes:
        raise SmallObjError(
            f"{shown(dataset.root)} has no training photo with an object that is not difficult."
        )
    return dict(classes)
