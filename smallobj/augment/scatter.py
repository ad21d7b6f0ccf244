"""`paste`: so many objects for each image, by the user's own rules."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from smallobj.augment.donors import Donation, Donors
from smallobj.augment.outside import Outside
from smallobj.augment.placing import not_empty, placed
from smallobj.augment.plan import Canvas, FreeSpace, Names, Plan
from smallobj.augment.settings import PER_IMAGE, Pasting
from smallobj.errors import SmallObjError, some
from smallobj.seeds import in_turn, stream
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Sample


class Menu:
    """The classes to paste, with their odds and their donors, for about this many `pastes`."""

    def __init__(
        self,
        dataset: Dataset,
        samples: Sequence[Sample],
        pasting: Pasting,
        sizes: Sizes,
        outside: Outside,
        pastes: int,
    ) -> None:
        rules, labels = pasting.rules, dataset.labels_of(pasting.classes)
        named = {dataset.label_of(name): own for name, own in (rules.weights or {}).items()}
        if stray := some(dataset.classes[label] for label in named if label not in labels):
            raise SmallObjError(f"--weights names {stray}, which --classes leaves out.")
        # With cut-outs, other classes are pasted only if they are given a weight.
        odds = {n: named.get(n, not outside.cutouts or n in outside.cutouts) for n in labels}
        odds = {label: own for label, own in odds.items() if own}
        self._donors = donors = Donors(samples, {}, sizes, pasting.seed, rules.size_range)
        total = sum(odds.values())
        self._labels = [
            label
            for label, own in odds.items()
            if (
                donors.offer(label, outside.cutouts[label])
                if label in outside.cutouts
                else donors.prepare(label, pastes * own / total)
            )
        ]
        lacking = some((dataset.classes[n] for n in sorted(odds.keys() - {*self._labels})), 20)
        why = "there is none that is long enough and can be cut out alone"
        if not self._labels:
            cause = f"{lacking}: {why}" if lacking else "any class: all weights are 0"
            raise SmallObjError(f"Nothing to paste of {cause}.")
        self.notes = [f"Pasted no {lacking}: {why}."] * bool(lacking)
        self._running = np.cumsum([odds[label] for label in self._labels])

    def draw(self, host: Sample, rng: np.random.Generator) -> Donation | None:
        place = np.searchsorted(self._running, rng.random() * self._running[-1], side="right")
        return self._donors.draw(self._labels[place], host, rng)


def plan_scatter(
    dataset: Dataset, samples: Sequence[Sample], pasting: Pasting, sizes: Sizes, outside: Outside
) -> Plan:
    """One new image for each host by default: the backgrounds, or else the training images."""
    hosts, seed, rules = outside.backgrounds or samples, pasting.seed, pasting.rules
    wanted, each = pasting.images_for(len(samples)) or len(hosts), rules.per_image or PER_IMAGE
    menu = Menu(dataset, samples, pasting, sizes, outside, wanted * each)
    plan, names = Plan(expected=wanted, hosts=hosts, notes=menu.notes), Names(dataset, "paste")
    namesakes = in_turn(samples, seed, "namesakes")

    def canvases() -> Iterator[Canvas]:
        for number, host in enumerate(islice(in_turn(hosts, seed, "hosts"), wanted)):
            rng = stream(seed, "scatter", number)
            space = FreeSpace(host.width, host.height, host.objects.boxes, rules.regions)
            donations = [menu.draw(host, rng) for _ in range(each)]
            if placements := tuple(placed(donations, space, pasting.flip, rng, plan.skipped)):
                beside = next(namesakes) if host.is_bare else None
                yield Canvas(host, names.tag_for(beside or host), placements, beside=beside)

    plan.canvases = canvases()
    return not_empty(plan)
