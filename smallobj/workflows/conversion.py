"""`convert`: a dataset written anew, with clean labels in any format."""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from smallobj.data.formats import TITLES
from smallobj.data.mirror import FILES_WORTH_A_PROCESS, bytes_for
from smallobj.data.writers import EXPORTS
from smallobj.errors import counted, some, unknown
from smallobj.files import check_space, safe_name, shown, staged, write_record
from smallobj.parallel import forked_map
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.source import folders_of, take_dataset
from smallobj.workflows.workspace import Workspace

_LABEL_BYTES = 4096


@dataclass(frozen=True)
class ConversionResult:
    """The new dataset's folder, and what its format could not hold."""

    dataset: Path
    source_format: str
    format: str
    images: int
    objects: int
    lost: list[str]
    notes: list[str]


def _beside(root: Path, to: str) -> Path:
    """In the current folder, unless that is part of the dataset."""
    home = root.parent if Path.cwd().resolve().is_relative_to(root) else Path.cwd()
    return home / f"{safe_name(root.name)}-{to}"


def convert(
    dataset: str | Path | None = None, options: Options = DEFAULTS, *, to: str, link: bool = False
) -> ConversionResult:
    """Write a dataset in the usual layout of `voc`, `yolo` or `coco`, with its labels repaired.

    It needs neither splits nor photos, and leaves the workspace alone.
    """
    if to not in EXPORTS:
        raise unknown("format", to, EXPORTS)
    data = take_dataset(dataset, options).dataset
    out, samples = Path(options.out or _beside(data.root, to)).resolve(), [*data.samples.values()]
    options.progress.say(f"Dataset: {shown(data.root)}, in {TITLES[data.format]}.")

    def place() -> Path:
        own = replace(options, out=out)
        Workspace(options.workspace).check_out("conversion", own, folders_of(data), data.root)
        return out

    photos = (sample.image_file for sample in samples if sample.image_file)
    check_space(place(), bytes_for(photos, link) + _LABEL_BYTES * len(samples))
    with staged(place) as draft:
        export = EXPORTS[to](data, draft.folder, link)
        written = forked_map(
            export.write, samples, options.workers, FILES_WORTH_A_PROCESS, threads=True
        )
        suffixes, turns = zip(
            *options.progress.track(written, "Writing", len(samples)), strict=True
        )
        lost = export.finish(dict(zip(data.samples, suffixes, strict=True)))
        write_record(draft.folder, "conversion", {"from": data.format, "to": to})
    notes = [
        *data.notes,
        *export.notes,
        *[f"{TITLES[to]} cannot hold {'; '.join(lost)}."] * bool(lost),
    ]
    if turned := [*compress(data.samples, turns)]:
        notes.append(
            f"Saved {counted(len(turned), 'image')} again as labelled, without the EXIF rotation: "
            f"{some(turned)}."
        )
    objects = sum(len(sample.objects) for sample in samples)
    return ConversionResult(out, data.format, to, len(samples), objects, lost, notes)
