"""Give donated objects their places in an image."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from smallobj.augment.donors import Donation
from smallobj.augment.plan import FreeSpace, Placement, Plan
from smallobj.errors import SmallObjError
from smallobj.structures import Objects

SKIP_REASONS = {
    "no_room": "the host has no free space of that size",
    "no_donor": "no donor has the size, or a box or mask without part of a neighbour",
}
_FLAGS = np.array([False]), np.array([True])


def placed(
    donations: Iterable[Donation | None],
    space: FreeSpace,
    flips: bool,
    rng: np.random.Generator,
    skipped: Counter[str],
) -> Iterator[Placement]:
    """Those that find room. The others are counted."""
    for donation in donations:
        target = space.take(*donation.size, rng) if donation else None
        if not donation or not target:
            skipped["no_room" if donation else "no_donor"] += 1
            continue
        box, label, no = np.array([target], np.float64), np.array([donation.label]), _FLAGS[0]
        objects = Objects(box, label, no, _FLAGS[donation.truncated], no)
        yield Placement(donation.piece, target, flips and rng.random() < 0.5, objects)


def not_empty(plan: Plan) -> Plan:
    """The plan, once it is known to have a canvas."""
    rest = iter(plan.canvases)
    if (first := next(rest, None)) is None:
        causes = (f"{count:,} where {SKIP_REASONS[why]}" for why, count in plan.skipped.items())
        raise SmallObjError(f"Nothing was pasted. Skipped {', and '.join(causes)}.")
    plan.canvases = chain([first], rest)
    return plan
