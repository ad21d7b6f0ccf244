"""The paper's five oversampling strategies, as plans. See docs/methods.md."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, count, takewhile

import numpy as np

from smallobj.augment.donors import Donation, Donors
from smallobj.augment.placing import not_empty, placed
from smallobj.augment.plan import Canvas, FreeSpace, Names, Plan
from smallobj.augment.settings import Pasting
from smallobj.augment.tally import small_counts
from smallobj.boxes import Ints
from smallobj.data.crops import PatchBank
from smallobj.errors import SmallObjError, some
from smallobj.seeds import stable_hash, stream
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Sample, all_objects

GROWTH = 10
MAX_GROWTH = 20
"""Strategy 5 pastes until originals and pastes reach the first multiple, or all the second."""


def pasted_labels(
    dataset: Dataset, samples: Sequence[Sample], pasting: Pasting, sizes: Sizes
) -> list[int]:
    """The classes that a strategy pastes."""
    labels, counts = dataset.labels_of(pasting.classes), small_counts(dataset, samples, sizes)
    present = [label for label in labels if counts[label]]
    if not present:
        of = f" of {some(pasting.classes)}" if pasting.classes else ""
        raise SmallObjError(
            f"Nothing to paste: the training split has no small objects{of} "
            f"({sizes.quantity} up to {sizes.label(sizes.small)}), and strategies 1 to 5 multiply "
            "those. --strategy auto shrinks bigger ones, and --sizes sets other limits."
        )
    if not pasting.switches_class:
        return present
    if pasting.classes:
        return labels
    # As in the paper, a class that is almost never small is not made small.
    fewest = min(3, counts[present].mean() / 10)
    return [label for label in present if counts[label] >= fewest]


class _Planner:
    def __init__(
        self,
        dataset: Dataset,
        samples: Sequence[Sample],
        pasting: Pasting,
        sizes: Sizes,
        banks: Mapping[int, PatchBank],
    ) -> None:
        self.plan, self._pasting, self._samples, self._sizes = Plan(), pasting, samples, sizes
        self._donors = Donors(samples, banks, sizes, pasting.seed, pasting.rules.size_range)
        self._names = Names(dataset, "paste")
        self._chosen = dataset.chosen(pasting.classes)
        self._totals = small_counts(dataset, samples, sizes) * self._chosen
        self._originals = int(self._totals.sum())
        self._pasted = self._made = 0
        self._wanted = pasting.images_for(len(samples))

        labels = sorted({*pasted_labels(dataset, samples, pasting, sizes), *banks})
        pastes = self._totals * float(pasting.per_object)
        if pasting.switches_class:
            each = GROWTH - 1 if pasting.strategy == "5" else pasting.per_object
            pastes[:] = each * self._originals / len(labels)
        rare = [dataset.classes[n] for n in np.setdiff1d(self._chosen.nonzero(), labels)]
        if rare and pasting.switches_class:
            self.plan.notes.append(
                f"Pasted no {some(rare, 20)}. Classes that are almost never small are left out, "
                "unless --classes names them."
            )
        if pasting.strategy != "1":
            lacking = [label for label in labels if not self._donors.prepare(label, pastes[label])]
            labels = sorted({*labels}.difference(lacking))
            if names := some((dataset.classes[label] for label in lacking), 20):
                self.plan.notes.append(
                    f"Pasted no {names}: the training split has none that can be cut out alone."
                )
        self._labels, self._offered = np.array(labels, dtype=np.int64), {*labels}

    def _small(self, host: Sample) -> Ints:
        """The indices of a host's small objects of the chosen classes."""
        small = self._sizes.small_ones(host.objects, [host])
        return (small & self._chosen[host.objects.labels]).nonzero()[0]

    def _own(self, host: Sample, rng: np.random.Generator) -> Iterator[Donation | None]:
        """Each small object again, or the host's others of its class if it cannot be cut out."""
        labels = host.objects.labels.tolist()
        pieces = {index: self._donors.cut_out(host, index) for index in self._small(host).tolist()}
        stand_ins = defaultdict(list)
        for piece in filter(None, pieces.values()):
            stand_ins[labels[piece.index]].append(piece)
        for index, own in pieces.items():
            usable = [own] if own else stand_ins[labels[index]]
            for _ in range(self._pasting.per_object):
                chosen = usable[rng.integers(len(usable))] if usable else None
                yield self._donors.donate(chosen, host, rng) if chosen else None

    def _donations(self, host: Sample, rng: np.random.Generator) -> Iterator[Donation | None]:
        strategy, per_object = self._pasting.strategy, self._pasting.per_object
        if strategy == "1":
            yield from self._own(host, rng)
            return
        # A host without small objects, which only strategy 5 uses, is given as many as for one.
        for label in (host.objects.labels[self._small(host)].tolist() or [-1]) * per_object:
            choices = self._labels
            if not len(choices):
                yield None
                continue
            if strategy == "5":
                choices = choices[self._totals[choices] == self._totals[choices].min()]
            if self._pasting.switches_class:
                label = int(choices[rng.integers(len(choices))])
            yield self._donors.draw(label, host, rng) if label in self._offered else None

    def paste_on(self, host: Sample, turn: int) -> Canvas | None:
        """Plan a new image from a host, unless nothing fits."""
        pasting = self._pasting
        rng, flips = (
            stream(pasting.seed, "paste", host.id, turn),
            pasting.flip and pasting.strategy != "1",
        )
        space = FreeSpace(host.width, host.height, host.objects.boxes, pasting.rules.regions)
        carried = host.objects.labels[self._small(host)]
        np.add.at(self._totals, carried, 1)
        placements = []
        for placement in placed(self._donations(host, rng), space, flips, rng, self.plan.skipped):
            placements.append(placement)
            self._totals[placement.objects.labels] += 1
        if not placements:
            np.subtract.at(self._totals, carried, 1)
            return None
        self._pasted, self._made = self._pasted + len(placements), self._made + 1
        return Canvas(host, self._names.tag_for(host), tuple(placements))

    def _enough(self) -> bool:
        if self._wanted:
            return self._made >= self._wanted
        grown = self._originals + self._pasted >= GROWTH * self._originals
        return grown or int(self._totals.sum()) >= MAX_GROWTH * self._originals

    def planned(self) -> Plan:
        """Strategies 1 to 4 make one new image of each that has small objects."""
        samples, pasting = self._samples, self._pasting
        objects, images = all_objects(samples)
        small = self._sizes.small_ones(objects, samples, images)
        counts = np.bincount(images[small & self._chosen[objects.labels]], minlength=len(samples))
        hosts, others = [*compress(samples, counts)], [*compress(samples, counts == 0)]
        evens, self.plan.expected = pasting.strategy == "5", self._wanted or len(hosts)
        self.plan.hosts = hosts + others * evens
        if evens and not self._wanted:
            each = pasting.per_object * counts.clip(1).mean()
            self.plan.expected = math.ceil((GROWTH - 1) * self._originals / each)
        if evens or self._wanted:
            self.plan.canvases = self._in_turns(hosts, others * evens)
        else:
            self.plan.canvases = filter(None, (self.paste_on(host, 1) for host in hosts))
        return self.plan

    def _in_turns(self, *groups: list[Sample]) -> Iterator[Canvas]:
        """Go through the hosts, group by group, as often as it takes."""
        seed, turns = self._pasting.seed, count(1)
        hosts = [h for own in groups for h in sorted(own, key=lambda s: stable_hash(seed, s.id))]
        while hosts:
            turn, waiting, hosts = next(turns), hosts, []
            for host in takewhile(lambda _: not self._enough(), waiting):
                if canvas := self.paste_on(host, turn):
                    hosts.append(host)
                    yield canvas
        if self._wanted and not self._enough():
            self.plan.notes.append(
                f"Made {self._made:,} of the {self._wanted:,} new images that "
                "--amount asks for, because the images have little free space."
            )
        elif not self._wanted and 0 < self._pasted < (GROWTH - 1) * self._originals:
            self.plan.notes.append(
                f"Pasted {self._pasted:,} of the {(GROWTH - 1) * self._originals:,} objects that "
                "strategy 5 aims for, because the images have little free space."
            )


def plan_pastes(
    dataset: Dataset,
    samples: Sequence[Sample],
    pasting: Pasting,
    sizes: Sizes,
    banks: Mapping[int, PatchBank],
) -> Plan:
    """Plan a copy by one of the five."""
    return not_empty(_Planner(dataset, samples, pasting, sizes, banks).planned())
