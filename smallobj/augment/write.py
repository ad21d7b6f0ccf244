"""Write a planned copy: the originals, the new images, the lists and the manifest."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from smallobj.augment.details import labels_of
from smallobj.augment.manifest import MANIFEST, described
from smallobj.augment.perturbed import Perturbed
from smallobj.augment.plan import Canvas, Plan
from smallobj.augment.render import render_all
from smallobj.data.images import Pixels
from smallobj.data.mirror import FILES_WORTH_A_PROCESS, Member, Mirror
from smallobj.data.splits import Splits, untouched_splits
from smallobj.parallel import forked_map, ordered_map
from smallobj.progress import Progress
from smallobj.sizes import Sizes
from smallobj.structures import Dataset, Labels, Objects, Sample


def _kept(dataset: Dataset, splits: Splits) -> dict[str, Sequence[Sample]]:
    """The originals that go into a copy, by split."""
    return {splits.train.name: splits.train.samples, **untouched_splits(dataset, splits)}


def _originals(dataset: Dataset, splits: Splits) -> list[Sample]:
    return [*dict.fromkeys(chain(*_kept(dataset, splits).values()))]


def original_bytes(mirror: Mirror, splits: Splits) -> int:
    """The size of a copy without its new images."""
    return sum(map(mirror.bytes_of, _originals(mirror.dataset, splits)))


def write_copy(
    mirror: Mirror,
    splits: Splits,
    plan: Plan,
    perturbed: Iterable[Perturbed],
    sizes: Sizes,
    workers: int | None,
    progress: Progress,
) -> None:
    """Fill an empty folder."""
    dataset, folder, variants = mirror.dataset, mirror.folder, list[Member]()

    def write(canvas: Canvas, pixels: Pixels) -> bytes:
        labels, alone = labels_of(canvas, dataset), canvas.blank or canvas.host.is_bare
        file = mirror.add((canvas.namesake, canvas.tag), pixels, labels, alone).relative_to(folder)
        return described(canvas, file.as_posix(), labels.objects, dataset.classes, sizes)

    def write_exactly(image: Perturbed) -> tuple[Perturbed, bytes]:
        host, nothing = image.host, Labels.plain(Objects.plain([], []))
        file = mirror.add((host, image.tag), image.pixels, nothing, False, lossless=True)
        name, changed = file.relative_to(folder).as_posix(), host.objects[np.array([*image.steps])]
        return image, described(image, name, changed, dataset.classes, sizes)

    # These start first, since planning the new images keeps only one core busy.
    originals = _originals(dataset, splits)
    copied = forked_map(
        lambda sample: mirror.copy(mirror.files_of(sample)),
        originals,
        workers,
        FILES_WORTH_A_PROCESS,
        True,
    )
    drawn = render_all(plan.canvases, write, len(splits.train.samples), folder, workers)
    written: Iterable[tuple[Canvas | Perturbed, bytes]] = chain(
        progress.track(drawn, "Writing new images", plan.expected) if plan.expected else (),
        ordered_map(write_exactly, perturbed, workers),
    )
    with (folder / MANIFEST).open("wb") as manifest:
        for new, lines in written:
            variants.append((new.namesake, new.tag))
            manifest.write(lines)
    progress.drain(copied, "Copying originals", len(originals))
    members = {name: [(s, "") for s in own] for name, own in _kept(dataset, splits).items()}
    members[splits.train.name] += variants
    mirror.finish(members, splits.made)
