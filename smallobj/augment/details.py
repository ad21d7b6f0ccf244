"""The polygons, keypoints and other fields that placed objects bring along."""

from collections.abc import Iterator

import numpy as np

from smallobj.augment.plan import Canvas, Placement
from smallobj.data import outlines
from smallobj.structures import PLAIN, Dataset, Detail, Labels, Sample


def _details(placement: Placement, outlined: bool) -> Iterator[Detail]:
    piece, source = placement.piece, placement.piece.source
    rows = [piece.index or 0] if placement.origins is None else placement.origins.tolist()
    for row, box in zip(rows, placement.objects.boxes, strict=True):
        if isinstance(source, Sample) and source.details:
            detail = source.details[row]
            rings = outlines.rings_of(detail) if piece.mask is not None else ()
            before = outlines.bounds_of(rings) if rings else source.objects.boxes[row]
            yield outlines.moved(detail, before, box, placement.flip)
        elif outlined and piece.mask is not None:
            frame = np.array((0.0, 0, *piece.mask.shape[::-1]))
            yield outlines.moved(Detail(outlines.traced(piece.mask)), frame, box, placement.flip)
        else:
            yield PLAIN


def labels_of(canvas: Canvas, dataset: Dataset) -> Labels:
    """The objects that a canvas adds."""
    details = (_details(placement, dataset.has_outlines) for placement in canvas.placements)
    return Labels(canvas.added, [detail for own in details for detail in own])
