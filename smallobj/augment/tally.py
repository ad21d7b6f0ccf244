"""What a copy's new images hold, counted as their plans pass by."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

import numpy as np

from smallobj.augment.plan import Canvas
from smallobj.boxes import Ints
from smallobj.data.images import encoded_bytes
from smallobj.errors import some
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Objects, Sample, all_objects

KINDS = ("real", "shrunk", "generated")
_AT_ONCE = 64
_MANY_DIFFICULT = 0.05


def small_counts(dataset: Dataset, samples: Sequence[Sample], sizes: Sizes) -> Ints:
    """The number of small objects of each class."""
    objects, images = all_objects(samples)
    labels = objects.labels[sizes.small_ones(objects, samples, images)]
    return np.bincount(labels, minlength=len(dataset.classes))


class Tally:
    """`small` counts new small objects by label and kind. `repeated` are the hosts' own."""

    def __init__(self, dataset: Dataset, sizes: Sizes) -> None:
        self._dataset, self._sizes = dataset, sizes
        self.images = self.objects = self.bytes = self._difficult = 0
        self.small = np.zeros((len(dataset.classes), len(KINDS)), np.int64)
        self.repeated = np.zeros(len(dataset.classes), np.int64)

    def _add(self, canvases: Sequence[Canvas]) -> None:
        placed = [(n, own) for n, canvas in enumerate(canvases) for own in canvas.placements]
        objects = Objects.join(own.objects for _, own in placed)
        origins = [(n, KINDS.index(own.kind)) for n, own in placed]
        images, kinds = np.repeat(origins, [len(own.objects) for _, own in placed], axis=0).T
        hosts = [canvas.host for canvas in canvases]
        small = self._sizes.small_ones(objects, hosts, images)
        np.add.at(self.small, (objects.labels[small], kinds[small]), 1)
        shown = [canvas.host for canvas in canvases if not canvas.blank]
        self.repeated += small_counts(self._dataset, shown, self._sizes)
        self.images, self.objects = self.images + len(canvases), self.objects + len(objects)
        self.bytes += sum(map(encoded_bytes, hosts))
        self._difficult += int(objects.difficult[small].sum())

    def counting(self, canvases: Iterable[Canvas]) -> Iterator[Canvas]:
        for batch in batched(canvases, _AT_ONCE):
            self._add(batch)
            yield from batch

    def shortfalls(self, labels: Sequence[int]) -> Iterator[str]:
        """Notes on those of the classes that gain no small object, and on difficult new ones."""
        if lacking := some(self._dataset.classes[n] for n in labels if not self.small[n].any()):
            yield (
                f"The new images have no small {lacking}. Those objects are too big or too thin to "
                "shrink that far, or too few for this amount."
            )
        if (share := self._difficult / max(int(self.small.sum()), 1)) > _MANY_DIFFICULT:
            yield (
                f"{share:.0%} of the new small objects are flagged difficult, as their originals "
                "are or because only a few pixels are left of them. Many trainers drop those."
            )
