"""One object in a COCO file, read and written."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from smallobj.boxes import Floats, area
from smallobj.data import outlines
from smallobj.data.layout import Annotation
from smallobj.files import Record
from smallobj.structures import PLAIN, Detail, Labels

_USED = {
    *("id", "image_id", "category_id", "bbox", "area", "segmentation", "iscrowd"),
    *("keypoints", "num_keypoints", "difficult", "truncated"),
}


class _UnreadableError(ValueError):
    """One whose message is for the user."""


def id_text(value: object) -> str:
    """An id, however it is spelt: 7, 7.0 or "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def class_names(categories: Sequence[Record]) -> dict[str, str]:
    """By id. A name that comes again gets its id added, unless the first is Roboflow's parent."""
    names, taken = {}, set[str]()
    for category in categories:
        id_, name = id_text(category["id"]), category["name"]
        name = id_text(name) if isinstance(name, int) else name.strip()
        names[id_] = f"{name} ({id_})" if name in taken else name
        if (id_, category.get("supercategory")) != ("0", "none"):
            taken.add(name)
    return names


def _flag(record: Mapping[str, Any], key: str) -> bool:
    return str(record.get(key, 0)).lower() in ("1", "1.0", "true", "yes")


def _points(numbers: Sequence[Any], each: int) -> Floats:
    points = np.array(numbers, np.float64).reshape(-1, each)
    if not np.isfinite(points).all():
        raise TypeError("not finite")
    return points


def _detail(record: Record) -> Detail:
    shape, points = record.get("segmentation") or (), record.get("keypoints")
    fields = {key: value for key, value in record.items() if key not in _USED}
    if not (shape or points or fields):
        return PLAIN
    keypoints = _points(points, 3) if points else None
    if isinstance(shape, dict):
        height, width = map(int, shape["size"])
        return Detail((), {"size": [height, width], "counts": shape["counts"]}, keypoints, fields)
    parts = [shape] if shape and not isinstance(shape[0], list) else shape
    rings = tuple(ring for part in parts if len(ring := _points(part, 2)) > 2)
    return Detail(rings, None, keypoints, fields)


def _add(record: Record, classes: Mapping[str, str], into: Annotation) -> None:
    attributes = own if isinstance(own := record.get("attributes"), dict) else {}
    box, detail = record.get("bbox") or (), _detail(record)
    if (isinstance(box, list) and len(box) in (5, 8)) or float(
        attributes.get("rotation") or 0
    ) % 180:
        raise _UnreadableError("it has oriented boxes, which smallobj cannot read")
    if (name := classes.get(id_text(record["category_id"]))) is None:
        raise _UnreadableError(f"no category has the id {record['category_id']!r}")
    if not box:
        rings = outlines.rings_of(detail)
        corners = outlines.bounds_of(rings).tolist() if rings else [0, 0, 0, 0]
    else:
        x, y, width, height = _points(box, 1).ravel().tolist()
        corners = [x, y, round(x + width, 6), round(y + height, 6)]
    crowd, flags = _flag(record, "iscrowd") or _flag(record, "ignore"), attributes | record
    difficult = crowd or _flag(flags, "difficult")
    into.add(name, corners, (difficult, _flag(flags, "truncated"), crowd), detail)


def read_annotation(
    image: Record, records: Sequence[Record], classes: Mapping[str, str]
) -> Annotation:
    """An image's objects. `classes` has the names by category id."""
    try:
        width, height = (round(float(image.get(key) or 0)) for key in ("width", "height"))
    except (TypeError, ValueError, OverflowError):
        raise ValueError("its width or height is not a number") from None
    annotation = Annotation((width, height) if width > 0 and height > 0 else None)
    for record in records:
        try:
            _add(record, classes, annotation)
        except _UnreadableError:
            raise
        except (TypeError, ValueError, LookupError, OverflowError) as error:
            raise ValueError(
                f"annotation {record.get('id')!r} needs a category_id, a bbox of four numbers, "
                "and pairs of numbers in any polygon"
            ) from error
    return annotation


def _short(values: Floats) -> list[float]:
    return [int(v) if v.is_integer() else v for v in values.round(4).ravel().tolist()]


def records_of(labels: Labels, categories: Sequence[Any]) -> list[Record]:
    """Annotations that still lack their own id and their image's. `categories` has ids by label."""
    objects, records = labels.objects, []
    for row, (box, detail) in enumerate(zip(objects.boxes, labels.details, strict=True)):
        crowd = bool(objects.crowd[row])
        size = outlines.area_of(detail) or float(area(box))
        record = {
            "category_id": categories[objects.labels[row]],
            "bbox": _short(np.concatenate([box[:2], box[2:] - box[:2]])),
            "area": int(size) if math.isclose(size, int(size)) else round(size, 2),
            "iscrowd": int(crowd),
            "segmentation": detail.rle or [_short(ring) for ring in detail.outline],
            **({"difficult": 1} if objects.difficult[row] and not crowd else {}),
            **({"truncated": 1} if objects.truncated[row] else {}),
        }
        if (points := detail.keypoints) is not None:
            if points.shape[1] == 2:
                points = np.column_stack([points, 2 * points.any(axis=1)])
            record |= {"keypoints": _short(points), "num_keypoints": int((points[:, 2] > 0).sum())}
        records.append(record | dict(detail.fields))
    return records
