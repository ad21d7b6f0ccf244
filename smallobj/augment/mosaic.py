"""`mosaic`, the plain baseline: 2x2 and 3x3 grids of whole shrunk images."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, product

import numpy as np

from smallobj.augment.plan import Canvas, Names, Plan
from smallobj.augment.settings import Pasting
from smallobj.augment.windows import tile
from smallobj.boxes import Rect, extent
from smallobj.seeds import in_turn, stream
from smallobj.structures import Dataset, Sample

GRIDS = (2, 3)


def _cells(host: Sample, side: int) -> list[Rect]:
    columns, rows = (np.arange(side + 1) * length // side for length in (host.width, host.height))
    spans = product(pairwise(rows.tolist()), pairwise(columns.tolist()))
    return [(x0, y0, x1, y1) for (y0, y1), (x0, x1) in spans if x0 < x1 and y0 < y1]


def _centred(sample: Sample, cell: Rect) -> Rect:
    """Where a photo lies in a cell. It keeps its shape, and is never enlarged."""
    width, height = extent(cell)
    scale = min(width / sample.width, height / sample.height, 1)
    across, down = (max(round(length * scale), 1) for length in (sample.width, sample.height))
    x, y = cell[0] + (width - across) // 2, cell[1] + (height - down) // 2
    return x, y, x + across, y + down


def _mosaics(dataset: Dataset, samples: Sequence[Sample], pasting: Pasting) -> Iterator[Canvas]:
    chosen, seed = dataset.chosen(pasting.classes), pasting.seed
    useful = [sample for sample in samples if chosen[sample.objects.labels].any()]
    names, others = Names(dataset, "mosaic"), in_turn(samples, seed, "cells")
    for number, first in enumerate(in_turn(useful, seed, "firsts")):
        rng, side = stream(seed, "mosaic", number), GRIDS[number % len(GRIDS)]
        shown = [first, *islice(others, side**2 - 1)]
        host = max(shown, key=lambda sample: max(sample.width, sample.height))
        cells = _cells(host, side)
        flips = (rng.random(len(cells)) < 0.5 * pasting.flip).tolist()
        tiles = (
            tile(s, (0, 0, s.width, s.height), _centred(s, cells[place]), flip)
            for s, place, flip in zip(shown, rng.permutation(len(cells)), flips, strict=False)
        )
        yield Canvas(host, names.tag_for(host), tuple(tiles), blank=True)


def plan_mosaics(dataset: Dataset, samples: Sequence[Sample], pasting: Pasting) -> Plan:
    """Each grid has an object to work on, and the size of its largest photo, which is its host."""
    wanted = pasting.images_for(len(samples)) or len(samples)
    return Plan(islice(_mosaics(dataset, samples, pasting), wanted), wanted)
