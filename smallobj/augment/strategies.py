"""From a strategy's name to its plan. See docs/methods.md."""

from collections.abc import Mapping, Sequence

from smallobj.augment.collage import plan_collages
from smallobj.augment.mosaic import plan_mosaics
from smallobj.augment.pastes import plan_pastes
from smallobj.augment.plan import Plan
from smallobj.augment.settings import PAPER_STRATEGIES, Pasting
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
) -> Plan:
    """Plan the new images for these training samples. It may read masks, but no photo."""
    if pasting.strategy in PAPER_STRATEGIES:
        return plan_pastes(dataset, samples, pasting, sizes, banks)
    if set(all_objects(samples)[0].labels.tolist()).isdisjoint(dataset.labels_of(pasting.classes)):
        of = f" of {some(pasting.classes)}" if pasting.classes else ""
        raise SmallObjError(f"Nothing to shrink: the training split has no objects{of}.")
    if pasting.strategy == "mosaic":
        return plan_mosaics(dataset, samples, pasting)
    return plan_collages(dataset, samples, pasting, sizes)
