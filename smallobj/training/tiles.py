"""One answer from what was found in each of an image's overlapping tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from smallobj import boxes
from smallobj.boxes import Bools, Floats, Ints
from smallobj.structures import Detections
from smallobj.tiling import Tile

_SLACK = 2
"""Two tiles may place one object's middle this many pixels apart."""
_SAME_OBJECT = 0.5
_INSIDE = 0.8


def _owned(found: Floats, tile: Tile) -> Bools:
    core = np.array(tile.core) + np.array([-1, -1, 1, 1]) * _SLACK
    return boxes.centred_in(found, core)


def _cut(found: Floats, tile: Tile) -> Bools:
    """Which boxes reach an edge where the image goes on."""
    margin = np.tile(np.maximum((found[:, 2:] - found[:, :2]) / 20, _SLACK), 2)
    return np.asarray(((abs(found - tile.window) <= margin) & np.isfinite(tile.core)).any(axis=1))


def _agreeing(one: Detections, other: Detections, shared: Floats) -> tuple[Ints, Ints]:
    """The pairs that agree best on what lies in the part that two tiles share."""
    a, b = (found.boxes.clip([*shared[:2]] * 2, [*shared[2:]] * 2) for found in (one, other))
    overlap, scores = boxes.iou(a[:, None], b), np.minimum(one.scores[:, None], other.scores)
    fit = overlap * scores * (one.labels[:, None] == other.labels) * (overlap > _SAME_OBJECT)
    best = (fit > 0) & (fit == fit.max(axis=0, initial=0)) & (fit == fit.max(1, initial=0)[:, None])
    these, those = best.nonzero()
    return these, those


def _links(
    tiles: Sequence[Tile], rows: Sequence[Ints], found: Detections, cut: Bools
) -> Iterator[tuple[int, int]]:
    """Pairs of detections from two tiles that are one object, of which one is cut or both are."""
    windows = np.array([tile.window for tile in tiles], np.float64)
    for one, window in enumerate(windows):
        for other in np.flatnonzero(boxes.intersection(windows[:one], window)).tolist():
            if cut[rows[one]].any() or cut[rows[other]].any():
                shared = windows[other].clip([*window[:2]] * 2, [*window[2:]] * 2)
                a, b = (
                    own[boxes.intersection(found.boxes[own], shared) > 0]
                    for own in (rows[one], rows[other])
                )
                these, those = _agreeing(found[a], found[b], shared)
                yield from (
                    (n, m) for n, m in zip(a[these], b[those], strict=True) if cut[n] or cut[m]
                )


def across_seams(tiles: Sequence[Tile], parts: Sequence[Detections]) -> tuple[Detections, Bools]:
    """One image's detections from each tile's, in the image's pixels, and which were cut.

    A tile answers for the boxes whose middle is in its core, so it sees whole any object that is no
    longer than the overlap. The cut parts of a longer object are joined.
    """
    if len(tiles) == 1:
        return parts[0], np.zeros(len(parts[0]), bool)
    from scipy.cluster.hierarchy import DisjointSet

    parts = [part[_owned(part.boxes, tile)] for tile, part in zip(tiles, parts, strict=True)]
    cut = np.concatenate([_cut(part.boxes, tile) for tile, part in zip(tiles, parts, strict=True)])
    found, ends = Detections.join(parts), np.cumsum([len(part) for part in parts])
    links = list(_links(tiles, np.split(np.arange(len(found)), ends[:-1]), found, cut))
    objects = DisjointSet(chain.from_iterable(links))
    for link in links:
        objects.merge(*link)
    kept, joined = np.ones(len(found), bool), found.boxes.copy()
    for rows in (np.array(sorted(subset)) for subset in objects.subsets()):
        best, kept[rows] = rows[found.scores[rows].argmax()], False
        joined[best] = *found.boxes[rows, :2].min(axis=0), *found.boxes[rows, 2:].max(axis=0)
        kept[best], cut[best] = True, cut[rows].all()
    return replace(found, boxes=joined)[kept], cut[kept]


def without_fragments(found: Detections, cut: Bools) -> Detections:
    """Drop each cut box that lies in one of its class that was seen whole, and about as surely."""
    parts, wholes = found[cut], found[~cut]
    fragment = np.zeros(len(found), bool)
    for row, box, label, score in zip(
        np.flatnonzero(cut), parts.boxes, parts.labels, parts.scores, strict=True
    ):
        others = wholes.boxes[(wholes.labels == label) & (wholes.scores > score / 2)]
        fragment[row] = (boxes.intersection(others, box) > _INSIDE * boxes.area(box)).any()
    return found[~fragment]
