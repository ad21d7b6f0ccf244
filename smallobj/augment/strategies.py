"""From a strategy's name to its plan. See docs/methods.md."""

__lazy_modules__ = [
    "smallobj.augment.collage",
    "smallobj.augment.mosaic",
    "smallobj.augment.pastes",
    "smallobj.augment.scatter",
]

from collections.abc import Mapping, Sequence

import numpy as np

from smallobj.augment.collage import plan_collages
from smallobj.augment.mosaic import plan_mosaics
from smallobj.augment.outside import NOTHING, Outside
from smallobj.augment.pastes import plan_pastes
from smallobj.augment.plan import Plan
from smallobj.augment.scatter import plan_scatter
from smallobj.augment.settings import PAPER_STRATEGIES, PASTE, Pasting
from smallobj.data.crops import PatchBank
from smallobj.errors import SmallObjError, some
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Sample, all_objects


def plan_copy(
    dataset: Dataset,
    samples: Sequence[Sample],
    pasting: Pasting,
    sizes: Sizes,
    banks: Mapping[int, PatchBank],
    outside: Outside = NOTHING,
    workers: int | None = None,
) -> Plan:
    """Plan the new images for these training samples. It may read masks, but no photo."""
    if pasting.strategy in PAPER_STRATEGIES:
        return plan_pastes(dataset, samples, pasting, sizes, banks)
    if pasting.strategy == PASTE:
        return plan_scatter(dataset, samples, pasting, sizes, outside)
    objects = all_objects(samples)[0]
    present = np.intersect1d(objects.labels[~objects.crowd], dataset.labels_of(pasting.classes))
    if not len(present):
        of = f" of {some(pasting.classes)}" if pasting.classes else ""
        raise SmallObjError(f"Nothing to shrink: the training split has no objects{of}.")
    if pasting.strategy == "mosaic":
        plan = plan_mosaics(dataset, samples, pasting)
    else:
        plan = plan_collages(dataset, samples, pasting, sizes, workers)
    plan.aims = present.tolist()
    return plan
