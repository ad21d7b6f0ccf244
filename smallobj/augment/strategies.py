"""From a strategy's name to its plan. See docs/methods.md."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from smallobj.augment.collage import plan_collages
from smallobj.augment.mosaic import plan_mosaics
from smallobj.augment.outside import NOTHING, Outside
from smallobj.augment.pastes import plan_pastes
from smallobj.augment.plan import Plan
from smallobj.augment.scatter import plan_scatter
from smallobj.augment.settings import PAPER_STRATEGIES, PASTE, Pasting
from smallobj.boxes import Ints
from smallobj.data.crops import PatchBank
from smallobj.errors import SmallObjError, some
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Objects, Sample, all_objects

_MANY_DIFFICULT = 0.05


def _shortfalls(plan: Plan, dataset: Dataset, labels: Ints, sizes: Sizes) -> Iterator[str]:
    """Notes on new objects that a trainer may drop, and on classes that gain no small one."""
    added = [canvas.added for canvas in plan.canvases]
    objects, images = Objects.join(added), np.repeat(range(len(added)), [*map(len, added)])
    small = objects[sizes.is_small(objects.boxes, [c.host for c in plan.canvases], images)]
    if lacking := some(dataset.classes[n] for n in np.setdiff1d(labels, small.labels)):
        yield (
            f"The new images have no small {lacking}. Those objects are too big or too thin to "
            "shrink that far, or too few for this amount."
        )
    if len(small) and (share := small.difficult.mean()) > _MANY_DIFFICULT:
        yield (
            f"{share:.0%} of the new small objects are flagged difficult, as their originals are "
            "or because only a few pixels are left of them. Many trainers drop those."
        )


def plan_copy(
    dataset: Dataset,
    samples: Sequence[Sample],
    pasting: Pasting,
    sizes: Sizes,
    banks: Mapping[int, PatchBank],
    outside: Outside = NOTHING,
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
        plan = plan_collages(dataset, samples, pasting, sizes)
    plan.notes += _shortfalls(plan, dataset, present, sizes)
    return plan
