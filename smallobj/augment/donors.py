"""The objects that can be pasted, and the size that each is pasted at."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from smallobj import boxes
from smallobj.augment.plan import Piece
from smallobj.boxes import Ints
from smallobj.data.crops import PatchBank
from smallobj.data.masks import Silhouette, outlined, read_silhouettes
from smallobj.seeds import stream
from smallobj.sizes import Sizes
from smallobj.structures import Sample, all_objects, at_edge

PASTES_PER_DONOR = 5
MIN_DONORS = 8
"""A class has too few donors below this, or where each would be pasted more often than above."""
MIN_LONG_SIDE = 12
MIN_SHORT_SIDE = 3
"""No class is recognisable below these, so only a low limit of small makes a paste smaller."""
GENERATED_SHARE = 0.5


@dataclass(frozen=True)
class Donation:
    """One object to paste, at its final size."""

    piece: Piece
    label: int
    size: tuple[int, int]
    truncated: bool = False


class Donors:
    """The training split's objects, and any generated ones.

    A paste is small, or else has a longer side within `lengths`.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        banks: Mapping[int, PatchBank],
        sizes: Sizes,
        seed: int,
        lengths: Sequence[int] | None = None,
    ) -> None:
        self._samples, self._banks, self._seed, self._lengths = samples, banks, seed, lengths
        self._sizes = sizes = Sizes(lengths[1], math.inf) if lengths else sizes
        self._objects, self._images = all_objects(samples)
        self._firsts = np.searchsorted(self._images, np.arange(len(samples)))
        measured = sizes.measure(self._objects.boxes, samples, self._images)
        self._small = measured <= sizes.small
        self._small_sizes = measured[self._small]
        sides = self._objects.boxes[:, 2:] - self._objects.boxes[:, :2]
        self._partial = self._objects.truncated | at_edge(
            self._objects.boxes, samples, self._images
        )
        least = self._objects.boxes * MIN_SHORT_SIDE / sides.min(axis=1, keepdims=True)
        self._shapely = sizes.is_small(least, samples, self._images)
        usable = ~self._objects.crowd & (measured >= lengths[0] if lengths else True)
        self._rows = np.flatnonzero(usable)[self._objects.labels[usable].argsort(kind="stable")]
        self._labels = self._objects.labels[self._rows]
        self._unmasked = np.array([not (own.mask_file or own.details) for own in samples])
        self._silhouettes: dict[str, dict[int, Silhouette]] = {}
        self._pools: dict[int, list[Piece]] = {}

    def cut_out(self, sample: Sample, index: int) -> Piece | None:
        """An object alone, or `None` if its rectangle would bring part of a neighbour along."""
        if sample.mask_file and sample.id not in self._silhouettes:
            self._silhouettes[sample.id] = read_silhouettes(sample)
        if silhouette := self._silhouettes.get(sample.id, {}).get(index) or outlined(sample, index):
            return Piece(sample, index, silhouette.window, silhouette.mask)
        window = boxes.as_rect(sample.objects.boxes[index])
        touched = boxes.intersection(np.array(window), sample.objects.boxes) > 0
        touched[index] = False
        return None if touched.any() else Piece(sample, index, window)

    def _pieces(self, rows: Ints) -> Iterator[Piece]:
        for row, image in zip(rows.tolist(), self._images[rows].tolist(), strict=True):
            if piece := self.cut_out(self._samples[image], row - int(self._firsts[image])):
                yield piece

    def prepare(self, label: int, pastes: float) -> bool:
        """Fill a class's pool for about this many pastes, and say whether it has anything.

        It takes all whole small objects that are not difficult. If they are too few, it adds
        bigger ones for shrinking, masked ones first, and then objects that are partly out of view.
        Difficult ones are the last resort.
        """
        own = self._rows[slice(*self._labels.searchsorted((label, label + 1)))]
        rows = stream(self._seed, "donors", label).permutation(own)
        rows = rows[self._small[rows] | self._shapely[rows]]
        big, partial, hard = ~self._small[rows], self._partial[rows], self._objects.difficult[rows]
        pool = list(self._pieces(rows[~(big | partial | hard)]))
        wanted = max(MIN_DONORS, math.ceil(pastes / PASTES_PER_DONOR))
        order = np.lexsort((self._unmasked[self._images[rows]], big, partial))
        reserve = rows[order][((big | partial) & ~hard)[order]]
        pool += islice(self._pieces(reserve), max(wanted - len(pool), 0))
        self._pools[label] = pool or list(islice(self._pieces(rows[order][hard[order]]), wanted))
        return bool(self._pools[label]) or label in self._banks

    def offer(self, label: int, pieces: Sequence[Piece]) -> bool:
        """Make these a class's pool, and say whether any is long enough."""
        least = self._lengths[0] if self._lengths else 0
        self._pools[label] = [p for p in pieces if max(boxes.extent(p.window)) >= least]
        return bool(self._pools[label])

    def _is_small(self, size: tuple[int, int], host: Sample) -> bool:
        return bool(self._sizes.is_small(np.array((0.0, 0, *size)), [host]))

    def _small_size(
        self,
        shape: tuple[float, float],
        host: Sample,
        rng: np.random.Generator,
    ) -> tuple[int, int] | None:
        """A shape at the size of one of the dataset's own small objects, if it can be small."""
        slimness, sizes = max(shape) / min(shape), self._sizes
        limit = sizes.longer_side_at(sizes.small, slimness, host)
        if self._lengths:
            typical = int(rng.integers(self._lengths[0], self._lengths[1] + 1))
        elif len(self._small_sizes):
            size = self._small_sizes[rng.integers(len(self._small_sizes))]
            typical = max(round(sizes.longer_side_at(size, slimness, host)), MIN_LONG_SIDE)
        else:
            typical = max(round(limit * rng.uniform(0.4, 1)), MIN_LONG_SIDE)
        scale = min(max(typical, MIN_SHORT_SIDE * slimness), limit) / max(shape)
        for whole in (round, math.floor):
            sides = max(whole(shape[0] * scale), 1), max(whole(shape[1] * scale), 1)
            if self._is_small(sides, host):
                return sides
        return None

    def donate(self, piece: Piece, host: Sample, rng: np.random.Generator) -> Donation | None:
        """A real object at its own size, or shrunk if that is not small in this host."""
        assert isinstance(piece.source, Sample)
        objects, own = piece.source.objects, boxes.extent(piece.window)
        if self._lengths and max(own) < self._lengths[0]:
            return None
        size = own if self._is_small(own, host) else self._small_size(own, host, rng)
        label, truncated = objects.labels[piece.index], objects.truncated[piece.index]
        return Donation(piece, int(label), size, bool(truncated)) if size else None

    def draw(self, label: int, host: Sample, rng: np.random.Generator) -> Donation | None:
        """A random object of a class that has been prepared."""
        pool, bank = self._pools[label], self._banks.get(label)
        if bank and (not pool or rng.random() < GENERATED_SHARE):
            count, height, width, _ = bank.patches.shape
            piece = Piece(bank, index := int(rng.integers(count)), (0, 0, width, height))
            size = self._small_size((bank.aspects[index], 1), host, rng)
            return Donation(piece, label, size) if size else None
        return self.donate(pool[rng.integers(len(pool))], host, rng) if pool else None
