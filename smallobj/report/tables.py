"""Counts of objects by class and size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallobj.sizes import BUCKETS, bucket_of
from smallobj.structures import Sample, all_objects


@dataclass(frozen=True)
class BucketCounts:
    """The objects of one size. `objects` and `classes` include the difficult ones."""

    objects: int
    difficult: int
    classes: dict[str, int]
    difficult_classes: dict[str, int]


def count_sizes(
    samples: Sequence[Sample], classes: Sequence[str], labels: Sequence[int]
) -> dict[str, BucketCounts]:
    """Count the objects of the given labels, by size."""
    objects, _ = all_objects(samples)
    buckets = bucket_of(objects.boxes)

    def per_class(chosen: np.ndarray) -> dict[str, int]:
        counts = np.bincount(objects.labels[chosen], minlength=len(classes)).tolist()
        return {classes[label]: counts[label] for label in labels}

    table = {}
    for bucket, name in enumerate(BUCKETS):
        every, hard = (
            per_class(buckets == bucket),
            per_class((buckets == bucket) & objects.difficult),
        )
        table[name] = BucketCounts(sum(every.values()), sum(hard.values()), every, hard)
    return table
