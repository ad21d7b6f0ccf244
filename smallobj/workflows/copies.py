"""`oversample`: a copy of the dataset with many more small objects."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress
from pathlib import Path

from smallobj.augment.pastes import pasted_labels, small_counts
from smallobj.augment.plan import Plan
from smallobj.augment.settings import DEFAULT_STRATEGY, PAPER_STRATEGIES, Pasting
from smallobj.augment.strategies import plan_copy
from smallobj.augment.write import MANIFEST, write_copy
from smallobj.data.crops import PatchBank
from smallobj.data.voc_layout import stamp
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import CONTACT_SHEET, Record, Stored, shown, write_record
from smallobj.report.contact_sheet import contact_sheet
from smallobj.workflows import generators
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.source import Source, open_source
from smallobj.workflows.workspace import key_of


@dataclass(frozen=True)
class ClassPastes:
    """One class's small objects in the training split, and where the new ones came from."""

    before: int
    real: int
    shrunk: int
    generated: int
    after: int
    """Also counts the hosts' own small objects, where the new images show them again."""
    generator: str | None


@dataclass(frozen=True)
class CopyResult:
    """A copy's folder, and what went into it."""

    copy: Path
    strategy: str
    decision: list[str]
    """What `auto` chose, and why."""
    new_images: int
    pasted: int
    """The objects placed in new images, of any size and class."""
    skipped: dict[str, int]
    classes: dict[str, ClassPastes]
    manifest: Path
    contact_sheet: Path
    notes: list[str]


def _summary(source: Source, plan: Plan, used: Mapping[int, Stored]) -> Record:
    dataset = source.dataset
    kinds: Counter[tuple[int, str]] = Counter()
    for canvas in plan.canvases:
        added = canvas.added
        made = [p.kind for p in canvas.placements for _ in range(len(p.objects))]
        small = source.sizes.is_small(added.boxes, [canvas.host])
        kinds.update(compress(zip(added.labels.tolist(), made, strict=True), small))
    before = small_counts(dataset, source.splits.train.samples, source.sizes)
    hosts = [canvas.host for canvas in plan.canvases if not canvas.blank]
    repeated = small_counts(dataset, hosts, source.sizes)
    classes = {}
    for label in dataset.labels_of(source.options.classes):
        real, shrunk, generated = (kinds[label, kind] for kind in ("real", "shrunk", "generated"))
        after = int(before[label] + repeated[label]) + real + shrunk + generated
        generator = used[label].folder.name if label in used else None
        row = ClassPastes(int(before[label]), real, shrunk, generated, after, generator)
        classes[dataset.classes[label]] = asdict(row)
    return {
        "decision": plan.decision,
        "new_images": len(plan.canvases),
        "pasted": sum(len(p.objects) for canvas in plan.canvases for p in canvas.placements),
        "skipped": dict(plan.skipped),
        "classes": classes,
        "notes": plan.notes,
    }


def _result(copy: Stored, notes: list[str]) -> CopyResult:
    summary, strategy = copy.record["summary"], copy.record["settings"]["strategy"]
    classes = {name: ClassPastes(**row) for name, row in summary["classes"].items()}
    notes = [*dict.fromkeys(notes), *summary["notes"]]
    shrunk = some((name for name, row in classes.items() if row.shrunk), 20)
    if shrunk and strategy in PAPER_STRATEGIES:
        notes.append(f"Shrank bigger objects where usable small ones were too few: {shrunk}.")
    return CopyResult(
        copy=copy.folder,
        strategy=strategy,
        decision=summary["decision"],
        new_images=summary["new_images"],
        pasted=summary["pasted"],
        skipped=summary["skipped"],
        classes=classes,
        manifest=copy.folder / MANIFEST,
        contact_sheet=copy.folder / CONTACT_SHEET,
        notes=notes,
    )


def _note_twins(source: Source) -> None:
    if twins := source.twins:
        source.notes.append(
            f"The training split has the same file as {counted(len(twins), 'evaluation image')}: "
            f"{some(twins)}. smallobj does not score on them, and your own trainer should not."
        )


def oversample(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    strategy: int | str = DEFAULT_STRATEGY,
    amount: float | None = None,
    per_object: int = 3,
    flip: bool = False,
    min_crops: int = generators.ENOUGH_CROPS,
    generator_steps: int = generators.STEPS,
) -> CopyResult:
    """Write a copy whose training split also has new images, with many small objects.

    `amount` is the number of new images per training image. By default the strategy decides.
    Strategies 4 and 5 first train a generator for each pasted class that has none, if it has
    `min_crops` objects of any size.
    """
    [pasting] = pastings_for([str(strategy)], amount, per_object, flip, options)
    unasked = generators.Unasked(min_crops, generator_steps)
    source = open_source(dataset, options)
    _note_twins(source)
    return make_copy(source, pasting, unasked)


def pastings_for(
    strategies: Sequence[str], amount: float | None, per_object: int, flip: bool, options: Options
) -> list[Pasting]:
    """The settings of each strategy's copy, with the classes and the seed of the shared options."""
    classes = tuple(sorted(set(options.classes))) if options.classes else None
    pastings = [Pasting(s, amount, per_object, flip, classes, options.seed) for s in strategies]
    if per_object != Pasting.per_object and set(strategies).isdisjoint(PAPER_STRATEGIES):
        raise SmallObjError(
            "--per-object is for strategies 1 to 5. Use --amount to get more or less."
        )
    usual = Pasting.per_object
    return [p if p.strategy in PAPER_STRATEGIES else replace(p, per_object=usual) for p in pastings]


def make_copy(source: Source, pasting: Pasting, unasked: generators.Unasked) -> CopyResult:
    """The copy for these settings, written unless the workspace has it."""
    data, splits, workspace = source.dataset, source.splits, source.workspace
    options = source.options
    workspace.check_out("copy", options)
    if source.copy:
        source.notes.append("The dataset is a copy itself, so its pastes count as real objects.")
    used = {}
    if pasting.generates:
        labels = pasted_labels(data, splits.train.samples, pasting, source.sizes)
        optional = data.labels_of(pasting.classes) if pasting.switches_class else ()
        used = generators.generators_for(source, labels, optional, unasked)

    inputs = {
        "source": workspace.name_of(data.root),
        "source_stamp": stamp(data.root),
        "train_split": splits.train.name,
        "eval_split": splits.eval.name,
        "sizes": str(source.sizes),
        "settings": asdict(pasting),
        "generators": {data.classes[label]: g.record["key"] for label, g in used.items()},
    }
    key = key_of(inputs)
    stored = workspace.find("copy", key) if options.out is None else None
    if stored and stored.record["stamp"] == stamp(stored.folder, times=False):
        options.progress.say(f"Reusing {shown(stored.folder)}: same inputs and settings.")
        workspace.remember(stored.folder)
        return _result(stored, source.notes)

    banks = {label: PatchBank.load(generator.folder) for label, generator in used.items()}
    plan = plan_copy(data, splits.train.samples, pasting, source.sizes, banks)
    record = {"key": key, **inputs, "originals": source.originals}
    record["summary"] = _summary(source, plan, used)
    with workspace.creating("copy", f"strategy-{pasting.strategy}", options) as draft:
        folder = draft.folder
        pastes = write_copy(
            data, splits, plan.canvases, source.sizes, folder, options.workers, options.progress
        )
        write_record(folder, "copy", {**record, "stamp": stamp(folder, times=False)})
        names = data.named(pasting.classes)
        contact_sheet(folder, pastes, names).save(folder / CONTACT_SHEET, compress_level=1)
    return _result(Stored(draft.folder, record), source.notes)
