"""The images that must stay on one side of a split that smallobj makes."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from smallobj.data.inventory import stamp
from smallobj.data.likeness import Thumbnails, identical_photos, joined, variants
from smallobj.errors import SmallObjError, counted
from smallobj.files import fingerprint, read_json, write_text
from smallobj.structures import Dataset, Sample
from smallobj.workflows.options import Options

_STRETCHES = 5


def _group_key(rule: str) -> Callable[[str], str]:
    if rule == "folder":
        return lambda id_: id_.rpartition("/")[0]
    if rule == "prefix":
        # Roboflow adds `_jpg.rf.HASH` to a name.
        return lambda id_: re.sub(r"\d+[^\d/]*$", "", re.sub(r"(_\w{3,4})?\.rf\.\w+$", "", id_))
    end = rule.removeprefix("prefix:")
    return lambda id_: id_.rpartition("/")[2].partition(end)[0]


def _in_order(sample: Sample) -> list[str]:
    return [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", sample.id)]


@dataclass
class Grouping:
    """Groups by `--group-by`, by likeness and by equal bytes. Likeness is kept in `folder`."""

    dataset: Dataset
    options: Options
    folder: Path | None = None
    notes: list[str] = field(default_factory=list)

    def _alike(self, pool: Sequence[Sample]) -> list[list[Sample]]:
        options, ids = self.options, [sample.id for sample in pool]
        key = self.folder and fingerprint([stamp(self.dataset.root), ids])
        if (file := self.folder and self.folder / f"alike-{key}.json") and file.exists():
            return [[self.dataset.samples[id_] for id_ in own] for own in read_json(file)]
        groups = Thumbnails(pool, options.workers, options.progress).groups()
        if file:
            write_text(file, json.dumps([[sample.id for sample in own] for own in groups]))
        return groups

    def _named(self, pool: Sequence[Sample]) -> list[list[Sample]]:
        if (rule := self.options.group_by or "none") == "none":
            return []
        key, groups = _group_key(rule), defaultdict(list)
        for sample in pool:
            groups[key(sample.id)].append(sample)
        if len(groups) < 2:
            raise SmallObjError(
                f"--group-by {rule} puts all images into one group, so none can be held out. "
                f"Their ids are like {pool[0].id!r}."
            )
        return [*groups.values()]

    def __call__(self, pool: Sequence[Sample]) -> list[list[Sample]]:
        named, groups = self._named(pool), list[list[Sample]]()
        for own in joined([*self._alike(pool), *named]):
            if len(own) <= len(pool) * (1 - 1 / (2 * _STRETCHES)):
                groups.append(own)
                continue
            # Nothing could be held out otherwise. Neighbouring frames are the most alike.
            own, step = sorted(own, key=_in_order), -(-len(own) // _STRETCHES)
            groups += named or (own[start : start + step] for start in range(0, len(own), step))
            self.notes.append(
                f"{counted(len(own), 'image')} look alike, as from a fixed camera, so some that "
                "are held out resemble training images. Scores hold for that scene alone."
            )
        return [*groups, *identical_photos(pool), *variants(pool)]
