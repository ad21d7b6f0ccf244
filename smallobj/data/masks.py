"""Instance masks and polygons: which pixels in a box belong to its object."""

from dataclasses import dataclass

import cv2
import numpy as np

from smallobj.boxes import Bools, Rect, as_rect, bounds, iou, region
from smallobj.data import outlines
from smallobj.data.images import open_image, orient
from smallobj.errors import SmallObjError
from smallobj.files import shown
from smallobj.structures import Sample

MIN_AGREEMENT = 0.75
"""The IoU with a box that an instance's bounds need to count as that box's object."""
_FULL = 0.95
"""A polygon that fills more of its box is only that box again."""
_VOID_INDEX = 255
_VOID_COLOUR = 0xE0E0C0


@dataclass(frozen=True, eq=False)
class Silhouette:
    """An object's pixels. The mask fills the window, and touches all four of its sides."""

    window: Rect
    mask: Bools


def tightened(mask: Bools, box: Rect) -> Silhouette | None:
    """The silhouette for a mask that fills a box, unless it is empty."""
    if not mask.any():
        return None
    x0, y0, x1, y1 = tight = bounds(mask)
    window = box[0] + x0, box[1] + y0, box[0] + x1, box[1] + y1
    return Silhouette(window, mask[region(tight)].copy())


def outlined(sample: Sample, index: int) -> Silhouette | None:
    """The pixels in an object's polygons, if those fit its box and enclose no other object."""
    if not (sample.details and (rings := outlines.rings_of(sample.details[index]))):
        return None
    boxes = sample.objects.boxes
    mask = outlines.filled(rings, box := as_rect(boxes[index]))
    if iou(outlines.bounds_of(rings), boxes[index]) < MIN_AGREEMENT or mask.mean() > _FULL:
        return None
    middles = np.floor(np.delete(boxes[:, :2] + boxes[:, 2:], index, axis=0) / 2) - box[:2]
    x, y = middles[((middles >= 0) & (middles < mask.shape[::-1])).all(axis=1)].astype(int).T
    return None if mask[y, x].any() else tightened(mask, box)


def _instances(sample: Sample) -> tuple[np.ndarray, Bools]:
    """An instance number per pixel (0 is background), and VOC's unlabelled outline band."""
    assert sample.mask_file is not None
    try:
        with sample.mask_file.open("rb") as file, open_image(file) as image:
            coloured = len(image.getbands()) > 1
            values = np.asarray(image.convert("RGB") if coloured else image)
    except (OSError, ValueError, SyntaxError) as error:
        raise SmallObjError(f"{shown(sample.mask_file)}: not a readable mask.") from error
    if coloured:
        values = values @ np.array([1 << 16, 1 << 8, 1], np.int32)
    if values.shape != (sample.height, sample.width):
        values = orient(values, sample.orientation)
    if values.shape != (sample.height, sample.width):
        raise SmallObjError(f"{shown(sample.mask_file)}: the mask is not the size of its image.")
    void = values == (_VOID_COLOUR if coloured else _VOID_INDEX)
    return values * ~void, void


def read_silhouettes(sample: Sample) -> dict[int, Silhouette]:
    """Silhouettes by object index, for the objects that an instance clearly matches.

    Instances are matched by position, since their numbers need not follow the label file.
    """
    if sample.mask_file is None or not len(sample.objects):
        return {}
    values, void = _instances(sample)
    boxes = sample.objects.boxes
    found: dict[int, tuple[float, Silhouette]] = {}
    flat = values.ravel()
    for number in sorted({flat[0], *np.unique(flat[1:][flat[1:] != flat[:-1]])} - {0}):
        mask = values == number
        # The band straddles the outline, so its inner pixels belong to the object.
        mask |= void & (cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0)
        agreement = iou(np.array(bounds(mask)), boxes)
        index = int(agreement.argmax())
        fit = float(agreement[index])
        if fit >= MIN_AGREEMENT and fit > found.get(index, (0.0,))[0]:
            box = as_rect(boxes[index])
            if silhouette := tightened(mask[region(box)], box):
                found[index] = fit, silhouette
    return {index: silhouette for index, (_, silhouette) in found.items()}
