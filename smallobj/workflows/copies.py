"""`oversample`: a copy of the dataset with many more small objects."""

__lazy_modules__ = ["smallobj.report.contact_sheet"]

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

from smallobj.augment.manifest import MANIFEST, read_manifest
from smallobj.augment.outside import Outside, read_outside
from smallobj.augment.pastes import pasted_labels
from smallobj.augment.plan import Plan
from smallobj.augment.settings import (
    DEFAULT_STRATEGY,
    FGSM,
    NO_RULES,
    PAPER_STRATEGIES,
    PASTE,
    WEAKEST,
    PasteRules,
    Pasting,
)
from smallobj.augment.strategies import plan_copy
from smallobj.augment.tally import Tally, small_counts
from smallobj.augment.write import original_bytes, write_copy
from smallobj.data.crops import PatchBank
from smallobj.data.images import encoded_bytes
from smallobj.data.inventory import stamp
from smallobj.data.writers import mirror_of
from smallobj.errors import SmallObjError, counted, some
from smallobj.files import (
    CONTACT_SHEET,
    Record,
    Stored,
    check_space,
    fingerprint,
    shown,
    write_record,
)
from smallobj.report.contact_sheet import contact_sheet
from smallobj.workflows import generators
from smallobj.workflows.attacks import Attack, Perturbation, check_class, run_to_attack
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.runs import Run
from smallobj.workflows.source import Source, folders_of, note_twins, open_source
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
    written: bool
    """Otherwise this was a dry run, and the paths are where the files would go."""
    megabytes: float
    """An estimate of the room that it takes."""
    strategy: str
    decision: list[str]
    """What `auto` or `--fgsm weakest` chose, and why."""
    new_images: int
    pasted: int
    """The objects placed in new images, of any size and class."""
    skipped: dict[str, int]
    classes: dict[str, ClassPastes]
    fgsm: Perturbation | None
    manifest: Path
    contact_sheet: Path
    notes: list[str]

    @property
    def paste_words(self) -> str:
        images = self.new_images - (self.fgsm.images if self.fgsm else 0)
        return f"Put {counted(self.pasted, 'object')} into {counted(images, 'new image')}."


def _summary(
    source: Source, plan: Plan, tally: Tally, used: Mapping[int, Stored], attack: Attack | None
) -> Record:
    dataset, perturbed = source.dataset, attack.hosts if attack else []
    before = small_counts(dataset, source.splits.train.samples, source.sizes)
    repeated = tally.repeated + small_counts(dataset, perturbed, source.sizes)
    after, classes = before + repeated + tally.small.sum(axis=1), {}
    for label in dataset.labels_of(source.options.classes):
        real, shrunk, generated = tally.small[label].tolist()
        generator = used[label].folder.name if label in used else None
        row = ClassPastes(int(before[label]), real, shrunk, generated, int(after[label]), generator)
        classes[dataset.classes[label]] = asdict(row)
    return {
        "decision": plan.decision + (attack.decision if attack else []),
        "new_images": tally.images + len(perturbed),
        "pasted": tally.objects,
        "skipped": dict(plan.skipped),
        "classes": classes,
        "fgsm": asdict(attack.result) if attack else None,
        "notes": [*plan.notes, *tally.shortfalls(plan.aims)],
    }


def _result(copy: Stored, notes: list[str], written: bool = True) -> CopyResult:
    summary, pasting = copy.record["summary"], Pasting.stored(copy.record["settings"])
    classes = {name: ClassPastes(**row) for name, row in summary["classes"].items()}
    notes = [*dict.fromkeys(notes), *summary["notes"]]
    shrunk = some((name for name, row in classes.items() if row.shrunk), 20)
    if shrunk and pasting.strategy in PAPER_STRATEGIES:
        notes.append(f"Shrank bigger objects where usable small ones were too few: {shrunk}.")
    if (fgsm := summary["fgsm"]) and fgsm["loss_after"] <= fgsm["loss_before"]:
        notes.append(
            "FGSM did not raise the loss. Try a better trained --run, or another --epsilon."
        )
    return CopyResult(
        copy=copy.folder,
        written=written,
        megabytes=copy.record.get("megabytes", 0),
        strategy=pasting.name,
        decision=summary["decision"],
        new_images=summary["new_images"],
        pasted=summary["pasted"],
        skipped=summary["skipped"],
        classes=classes,
        fgsm=Perturbation(**summary["fgsm"]) if summary["fgsm"] else None,
        manifest=copy.folder / MANIFEST,
        contact_sheet=copy.folder / CONTACT_SHEET,
        notes=notes,
    )


def oversample(
    dataset: str | Path | None = None,
    options: Options = DEFAULTS,
    *,
    strategy: int | str | None = None,
    amount: float | None = None,
    per_object: int = Pasting.per_object,
    flip: bool = False,
    min_crops: int = generators.ENOUGH_CROPS,
    generator_steps: int = generators.STEPS,
    fgsm: str | None = None,
    run: str | Path | None = None,
    epsilon: int | None = None,
    rules: PasteRules = NO_RULES,
    link: bool = False,
    dry_run: bool = False,
) -> CopyResult:
    """Write a copy whose training split also has new images, with many small objects.

    `amount` is the number of new images per training image. By default the strategy decides.
    Strategies 4 and 5 first train a generator for each pasted class that has none, if it has
    `min_crops` objects of any size.

    `fgsm` is a class, or `weakest`, to perturb against `run`. The strategy is then none unless one
    is given. Otherwise it is `paste` where there are `rules`, and else `auto`.

    `link` shares the original photos with the dataset. `dry_run` plans, and writes nothing.
    """
    if fgsm is None and run is not None:
        raise SmallObjError("--run goes with --fgsm CLASS.")
    if strategy is None and fgsm is None:
        strategy = default_strategy(rules)
    name = "+".join([str(strategy)] * (strategy is not None) + [FGSM] * (fgsm is not None))
    [pasting] = pastings_for([name], amount, per_object, flip, options, fgsm, epsilon, rules)
    unasked = generators.Unasked(min_crops, generator_steps)
    if dry_run and pasting.fgsm:
        raise SmallObjError("--dry-run plans from labels alone, and --fgsm needs the pixels.")
    source = open_source(dataset, options, records=not dry_run)
    note_twins(source)
    source.workspace.check_out(
        "copy", source.options, folders_of(source.dataset), source.dataset.root
    )
    check_class(pasting.fgsm, source)
    attacked = run_to_attack(run, source) if pasting.fgsm else None
    return make_copy(source, pasting, None if dry_run else unasked, attacked, link)


def default_strategy(rules: PasteRules) -> str:
    return PASTE if rules.given else DEFAULT_STRATEGY


def pastings_for(
    names: Sequence[str],
    amount: float | None,
    per_object: int,
    flip: bool,
    options: Options,
    fgsm: str | None,
    epsilon: int | None,
    rules: PasteRules,
) -> list[Pasting]:
    """The settings of copies with such names as `3` or `3+fgsm`. Each keeps those that it uses."""
    classes = tuple(sorted(set(options.classes))) if options.classes else None
    step = Pasting.epsilon if epsilon is None else epsilon
    asked = Pasting(None, amount, per_object, flip, classes, options.seed, fgsm or WEAKEST, step)
    pastings = []
    for name in names:
        own = replace(asked, strategy=None if name == FGSM else name.removesuffix(f"+{FGSM}"))
        if own.strategy not in PAPER_STRATEGIES:
            own = replace(own, per_object=Pasting.per_object)
        if own.strategy is None:
            own = replace(own, flip=False)
        if not name.endswith(FGSM):
            own = replace(own, fgsm=None, epsilon=Pasting.epsilon)
        pastings.append(replace(own, rules=rules.of(own.strategy)))
    for name in rules.given.keys() - {name for own in pastings for name in own.rules.given}:
        option = name.replace("_", "-").replace("regions", "region")
        others = " or 1 to 5" * (name in rules.of(PAPER_STRATEGIES[0]).given)
        raise SmallObjError(f"--{option} goes with the strategy {PASTE}{others}.")
    if all(pasting.per_object != per_object for pasting in pastings):
        raise SmallObjError(
            "--per-object is for strategies 1 to 5. Use --amount to get more or less."
        )
    if flip and not any(pasting.flip for pasting in pastings):
        raise SmallObjError("FGSM mirrors nothing. Add a strategy, or leave the flips out.")
    if epsilon is not None and not any(pasting.fgsm for pasting in pastings):
        raise SmallObjError("--epsilon goes with --fgsm CLASS.")
    return pastings


def make_copy(
    source: Source,
    pasting: Pasting,
    unasked: generators.Unasked | None,
    run: Run | None = None,
    link: bool = False,
) -> CopyResult:
    """The copy for these settings, written unless the workspace has it. FGSM needs the `run`.

    Without `unasked` it is a dry run.
    """
    data, splits, workspace = source.dataset, source.splits, source.workspace
    options = source.options
    workspace.check_out("copy", options)
    if source.copy:
        source.notes.append("The dataset is a copy itself, so its pastes count as real objects.")
    if run:
        run.check_held_out(source)
    used = {}
    if pasting.generates:
        labels = pasted_labels(data, splits.train.samples, pasting, source.sizes)
        optional = data.labels_of(pasting.classes) if pasting.switches_class else ()
        used = generators.generators_for(source, labels, optional, unasked)

    outside = read_outside(
        data, pasting.rules, pasting.classes, source.notes, options.workers, options.progress
    )
    named = [(photo.id, photo.objects.as_lists(data.classes)) for photo in outside.photos]
    inputs = {
        "source": workspace.name_of(data.root),
        "source_stamp": stamp(data.root),
        "train_split": splits.train.name,
        "eval_split": splits.eval.name,
        "members": fingerprint([splits.train.ids, splits.eval.ids]),
        "sizes": str(source.sizes),
        "settings": pasting.record,
        "outside": fingerprint([source.photo_digests(outside.photos), named]),
        "generators": {data.classes[label]: g.record["key"] for label, g in used.items()},
        "run": run and {"folder": workspace.name_of(run.folder), "key": run.record["key"]},
    }
    key = key_of(inputs)
    stored = workspace.find("copy", key) if options.out is None and unasked else None
    if stored and stored.record["stamp"] == stamp(stored.folder, times=False):
        options.progress.say(f"Reusing {shown(stored.folder)}: same inputs and settings.")
        workspace.remember(stored.folder)
        return _result(stored, source.notes)

    record: Record = {"key": key, **inputs, "originals": source.originals}
    record |= {"group_by": options.group_by, "skip_bad": options.skip_bad}
    attack = Attack.planned(source, pasting, run) if run else None
    copy = _made(source, pasting, used, outside, attack, record, link, dry_run=not unasked)
    return _result(copy, source.notes, written=bool(unasked))


def _made(
    source: Source,
    pasting: Pasting,
    used: Mapping[int, Stored],
    outside: Outside,
    attack: Attack | None,
    record: Record,
    link: bool,
    dry_run: bool,
) -> Stored:
    data, splits, workspace, options = (
        source.dataset,
        source.splits,
        source.workspace,
        source.options,
    )
    samples, sizes, workers = splits.train.samples, source.sizes, options.workers
    banks = {label: PatchBank.load(generator.folder) for label, generator in used.items()}
    plan, tally = Plan(), Tally(data, sizes)
    if pasting.strategy:
        plan = plan_copy(data, samples, pasting, sizes, banks, outside, workers)
    plan.canvases = tally.counting(plan.canvases)
    name = f"strategy-{pasting.name.replace('+', '-')}"
    place = workspace.place("copy", name, options)
    originals = original_bytes(mirror_of(data, place, link), splits)

    def outcome() -> Record:
        summary = _summary(source, plan, tally, used, attack)
        return record | {"megabytes": round((originals + tally.bytes) / 1e6, 1), "summary": summary}

    if dry_run:
        options.progress.drain(plan.canvases, "Planning", plan.expected)
        return Stored(place, outcome())
    each = fmean(map(encoded_bytes, plan.hosts or samples))
    check_space(place, originals + plan.expected * each)
    with workspace.creating("copy", name, options) as draft:
        folder, perturbed = draft.folder, attack.images() if attack else ()
        mirror = mirror_of(data, folder, link)
        write_copy(mirror, splits, plan, perturbed, sizes, workers, options.progress)
        record = outcome()
        write_record(folder, "copy", {**record, "stamp": stamp(folder, times=False)})
        sheet = contact_sheet(
            folder, read_manifest(folder), data.named(pasting.classes), workers=workers
        )
        sheet.save(folder / CONTACT_SHEET, compress_level=1)
    return Stored(draft.folder, record)
