"""The report's parts on single small objects: those missed, gained and lost."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from smallobj.boxes import Floats, Ints
from smallobj.data.images import read_pixels
from smallobj.errors import SmallObjError
from smallobj.evaluation.diagnosis import FATES, Diagnosis
from smallobj.evaluation.matching import Truth
from smallobj.parallel import ordered_map
from smallobj.report.page import Block, Gallery, Section
from smallobj.report.score_parts import Arms, spoken
from smallobj.report.sheets import View, view_of
from smallobj.report.tables import Cell, Table
from smallobj.seeds import stream
from smallobj.sizes import Sizes

_SHOWN = 24
_FOUND = FATES.index("found")
_OBJECT = ("image", "class", "x0", "y0", "x1", "y1")


@dataclass(frozen=True)
class SmallObjects:
    """Picks out and shows the small objects of the scored images."""

    truth: Truth
    sizes: Sizes
    workers: int | None

    def _to_find(self, run: Diagnosis) -> Ints:
        """Their rows, shuffled so that the first few are a fair sample."""
        small = np.flatnonzero(self.truth.small(self.sizes) & (run.fates >= 0))
        return stream(0, "gallery").permutation(small)

    def _cells(self, row: int) -> list[Cell]:
        truth = self.truth
        names = truth.samples[truth.images[row]].id, truth.classes[truth.objects.labels[row]]
        return [*names, *truth.objects.boxes[row].tolist()]

    def _view(self, row: int) -> View | None:
        sample = self.truth.samples[self.truth.images[row]]
        # The scores need no photos, so a damaged one only loses its picture.
        with suppress(SmallObjError):
            return view_of(read_pixels(sample), self.truth.objects.boxes[row])
        return None

    def _gallery(self, title: str, remarks: Mapping[int, str]) -> Gallery:
        truth = self.truth
        rows = [row for row in remarks if truth.samples[truth.images[row]].image_file][:_SHOWN]
        views = [
            (view, (str(self._cells(row)[1]), remarks[row], str(self._cells(row)[0])))
            for row, view in zip(rows, ordered_map(self._view, rows, self.workers), strict=True)
            if view
        ]
        part = f", of which {len(views)} are shown" if views else ", without photos to show"
        return Gallery(f"{title}: {len(remarks):,}{part * (len(views) < len(remarks))}", views)

    def missed_section(self, run: Diagnosis) -> Section:
        """The small objects that one run did not find."""
        rows = self._to_find(run).tolist()
        fates = {row: spoken(FATES[run.fates[row]]) for row in rows if run.fates[row] != _FOUND}
        listed: list[list[Cell]] = [[*self._cells(row), fates[row]] for row in sorted(fates)]
        blocks: list[Block] = [
            self._gallery("Not found at the cut-off", fates),
            Table("not_found", "All of them", [*_OBJECT, "error"], listed, shown=False),
        ]
        return Section("Small objects not found", blocks if rows else [])

    def changes_section(self, arms: Arms) -> Section:
        """The small objects that each arm finds and the first does not, and the reverse."""

        def finders(runs: Sequence[Diagnosis]) -> Floats:
            return np.asarray(np.mean([run.fates == _FOUND for run in runs], axis=0))

        (baseline, base_runs), *others = arms.items()
        rows, before = self._to_find(base_runs[0]), finders(base_runs)
        blocks: list[Block] = [
            f"An object is gained if most runs of an arm find it at their cut-off and most runs "
            f"of {baseline} do not. It is lost in the opposite case. The clearest come first."
        ]
        listed: list[list[Cell]] = []
        for name, runs in others:
            after = finders(runs)
            clearest = rows[np.argsort(-abs(after - before)[rows], kind="stable")]
            for change, winner, loser in (("gained", after, before), ("lost", before, after)):
                changed = clearest[((winner > 0.5) & (loser < 0.5))[clearest]].tolist()
                remarks = {
                    row: f"found {before[row] * len(base_runs):.0f}/{len(base_runs)} → "
                    f"{after[row] * len(runs):.0f}/{len(runs)}"
                    for row in changed
                }
                blocks.append(self._gallery(f"{change.capitalize()} by {name}", remarks))
                listed += [[name, change, *self._cells(row)] for row in sorted(changed)]
        header = ["arm", "change", *_OBJECT]
        blocks.append(Table("gained_and_lost", "All of them", header, listed, shown=False))
        return Section("Small objects gained and lost", blocks if len(rows) else [])
