"""One training of a generator: what it may learn from, its stored result, and its flaws."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import median

import numpy as np

from smallobj.dcgan.material import Stretched, chosen_photos, gather
from smallobj.dcgan.recipes import SIDES, Settings
from smallobj.errors import SmallObjError, counted
from smallobj.files import Stored, fingerprint, shown, write_record
from smallobj.structures import Sample
from smallobj.workflows.auxiliary import Example, squares
from smallobj.workflows.options import Options
from smallobj.workflows.source import Source
from smallobj.workflows.workspace import key_of

MIN_DIVERSITY = 0.3
MAX_COPIES = 0.5
MIN_KEPT = 0.03
MIN_EXTENT = 0.5


def side_for(source: Source) -> int:
    """The larger side where small objects can be over one and a half times the smaller."""
    sizes, samples = source.sizes, source.splits.train.samples
    longest = median(sizes.longer_side_at(sizes.small, 1, sample) for sample in samples)
    return SIDES[longest > 1.5 * SIDES[0]]


def lessons(source: Source, samples: Sequence[Sample]) -> list[str]:
    """One hash for each image, of its pixels and its objects."""
    return [
        fingerprint([own, s.orientation, s.objects.as_lists(source.dataset.classes)])
        for s, own in zip(samples, source.photo_digests(samples), strict=True)
    ]


def flaw(generator: Stored) -> str | None:
    """Why a generator's patches must not be given a label, if there is a reason."""
    quality = generator.record["quality"]
    if quality["diversity"] < MIN_DIVERSITY:
        return "its patches hardly vary"
    if quality["copies"] > MAX_COPIES:
        return f"{quality['copies']:.0%} of its patches are copies of its crops"
    if quality["kept"] < MIN_KEPT:
        return f"only {quality['kept']:.0%} of its patches look like their class"
    if quality["extent"] is not None and quality["extent"] < MIN_EXTENT:
        return "the objects' boxes in its auxiliary pictures could not be estimated well enough"
    return None


def _read(extra: Sequence[Example], tight: bool, side: int, options: Options) -> Stretched:
    own = [example for example in extra if example.tight == tight]
    cut = [*options.progress.track(squares(own, side, options.workers), "Reading", len(own))]
    pixels = np.array([square for square, _ in cut], np.uint8).reshape(-1, side, side, 3)
    return Stretched(pixels, np.log([aspect for _, aspect in cut]))


def trained(
    source: Source, label: int, extra: Sequence[Example], settings: Settings, options: Options
) -> Stored:
    """The generator for these inputs and settings, trained unless the workspace has it."""
    workspace, progress, name = source.workspace, options.progress, source.dataset.classes[label]
    photos = chosen_photos(source.splits.train.samples, label, options.seed)
    # A duplicate of a held-out photo must not be taught.
    photos = list(dict(zip(source.photo_digests(photos), photos, strict=True)).values())
    inputs = {
        "class": name,
        "settings": asdict(settings),
        "seed": options.seed,
        "images": lessons(source, photos),
        "auxiliary": list(dict.fromkeys(example.digest for example in extra)),
        "auxiliary_crops": fingerprint([example.identity for example in extra]),
    }
    key = key_of(inputs)
    if options.out is None and (stored := workspace.find("generator", key)):
        progress.say(f"Reusing {shown(stored.folder)}, which has the same inputs and settings.")
        if next(g for g in workspace.results("generator") if g.record["class"] == name) != stored:
            workspace.remember(stored.folder)
        return stored
    workspace.check_out("generator", options)

    from smallobj.dcgan.curriculum import Auxiliary
    from smallobj.dcgan.export import train_into
    from smallobj.training.compute import choose_compute
    from smallobj.training.loop import Workplace

    compute, side = choose_compute(options.device), settings.side
    outside = Auxiliary(_read(extra, True, side, options), _read(extra, False, 2 * side, options))
    frames = bool(len(outside.loose.pixels))
    material = gather(photos, label, side, frames, options.workers, progress)
    if frames and not len(material.framed):
        raise SmallObjError(
            f"The split {source.splits.train.name!r} has no objects, so nothing shows how much of "
            "an auxiliary picture an object fills."
        )
    progress.say(
        f"Training a generator for {name} on {counted(len(material.crops) + len(extra), 'crop')}: "
        f"{settings.steps:,} steps {compute.estimate(settings.seconds)}."
    )
    place = Workplace(compute, workspace.unfinished(key), progress=progress)
    with workspace.creating("generator", name, options) as draft:
        outcome = train_into(draft.folder, material, outside, settings, options.seed, place)
        origin = workspace.name_of(source.dataset.root)
        record = {"key": key, "source": origin, "crops": len(material.crops), **outcome, **inputs}
        write_record(draft.folder, "generator", record)
    place.checkpoint.unlink(missing_ok=True)
    return Stored(draft.folder, record)
