"""Counts of objects by class and size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallobj.sizes import BUCKETS, Sizes
from smallobj.structures import Sample, all_objects


@dataclass(frozen=True)
class BucketCounts:
    """The objects of one size. `objects` and `classes` include the difficult ones."""

    objects: int
    difficult: int
    classes: dict[str, int]
    difficult_classes: dict[str, int]


@dataclass(frozen=True)
class Census:
    """The objects of a split by bucket, and in each of the finer ranges of `Sizes.steps`."""

    buckets: dict[str, BucketCounts]
    histogram: list[int]


def count_sizes(
    samples: Sequence[Sample], classes: Sequence[str], wanted: Sequence[str], sizes: Sizes
) -> Census:
    """Count the objects of the `wanted` classes. The samples' labels index `classes`."""
    objects, images = all_objects(samples)
    objects, images = objects[~objects.crowd], images[~objects.crowd]
    measured = sizes.measure(objects.boxes, samples, images)
    buckets = sizes.bucket_of(measured)

    def per_class(chosen: np.ndarray) -> dict[str, int]:
        counts = np.bincount(objects.labels[chosen], minlength=len(classes)).tolist()
        by_name = dict(zip(classes, counts, strict=True))
        return {name: by_name.get(name, 0) for name in wanted}

    table = {}
    for bucket, name in enumerate(BUCKETS):
        every = per_class(buckets == bucket)
        hard = per_class((buckets == bucket) & objects.difficult)
        table[name] = BucketCounts(sum(every.values()), sum(hard.values()), every, hard)
    ranges = np.searchsorted(sizes.steps, measured[np.isin(classes, wanted)[objects.labels]])
    return Census(table, np.bincount(ranges, minlength=len(sizes.steps)).tolist())
