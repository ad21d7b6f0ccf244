"""`demo`: the whole loop on a drawn dataset."""

from dataclasses import dataclass
from pathlib import Path

from smallobj.data.synthetic import draw_dataset
from smallobj.files import WORKSPACE, write_record
from smallobj.progress import Progress
from smallobj.workflows.copies import oversample
from smallobj.workflows.evaluation import evaluate
from smallobj.workflows.generators import train_dcgan
from smallobj.workflows.options import DEFAULTS, Options
from smallobj.workflows.sizes import split_sizes
from smallobj.workflows.workspace import Workspace

_CAUTION = (
    "The data is synthetic, and drawn to lack small training objects. These scores show that the "
    "loop works, not what a copy gains on real photos."
)


class _BarsOnly(Progress):
    """Passes tasks on, but not the steps' messages, which name a folder that is not final."""

    def __init__(self, outer: Progress) -> None:
        self.task = outer.task  # type: ignore[method-assign]


@dataclass(frozen=True)
class DemoResult:
    """Mean AP per size of the same detector, trained without the copy and with it."""

    before: dict[str, float | None]
    after: dict[str, float | None]
    small_objects: dict[str, int]
    folder: Path
    contact_sheet: Path
    notes: list[str]


def demo(
    options: Options = DEFAULTS, *, steps: int = 500, generator_steps: int = 1500
) -> DemoResult:
    """Draw a dataset, count it, train a generator, oversample, and score before and after.

    It works in a folder of its own, and leaves the recorded dataset as it is.
    """
    workspace, say = Workspace(options.workspace), options.progress.say
    with workspace.creating("demo", "shapes", options) as draft:
        partial = draft.folder
        inner = Options(
            seed=options.seed,
            workers=options.workers,
            device=options.device,
            workspace=partial / WORKSPACE,
            progress=_BarsOnly(options.progress),
        )
        dataset = partial / "shapes"
        say("This takes one or two minutes on two processor cores.")
        say("1/5 Drawing a synthetic dataset of crosses, rings and triangles.")
        draw_dataset(dataset, options.seed)
        sizes = split_sizes(dataset, inner).splits["train"]
        small, total = sizes["small"].objects, sum(size.objects for size in sizes.values())
        say(f"2/5 Only {small} of its {total:,} training objects are small. Training a detector.")
        before = evaluate(dataset, inner, recipe="scratch", steps=steps)
        say("3/5 Training a generator of rings.")
        train_dcgan(dataset, inner, class_name="ring", steps=generator_steps, features="random")
        say("4/5 Writing a copy with strategy 5.")
        copy = oversample(dataset, inner, strategy=5)
        say(f"5/5 Pasted {copy.pasted:,} objects. Training the same detector on the copy.")
        after = evaluate(None, inner, recipe="scratch", steps=steps)
        counts = {"before": small, "after": sum(row.after for row in copy.classes.values())}
        write_record(partial, "demo", {"before": before.map, "after": after.map})
    sheet = draft.folder / copy.contact_sheet.relative_to(partial)
    return DemoResult(before.map, after.map, counts, draft.folder, sheet, [_CAUTION])
