"""One object in a COCO file, read and written."""

import json
import marshal
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from smallobj.boxes import Floats
from smallobj.data import limits, outlines
from smallobj.data.layout import Annotation
from smallobj.files import Record, read_json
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


def _packed(record: Record) -> Record | bytes:
    is_object = "image_id" in record and "bbox" in record and "file_name" not in record
    return marshal.dumps(record) if is_object else record


def unpacked(record: Record | bytes) -> Record:
    found: Record = marshal.loads(record) if isinstance(record, bytes) else record
    return found


def read_document(path: Path) -> Any:
    """A COCO file whose annotations are packed as bytes, which take a quarter of the memory."""
    return read_json(path, limits.FILE_BYTES, _packed)


def as_json(value: object) -> str:
    """Any part of a document, packed or not."""
    return _ENCODER.encode(value)


def by_image(records: Iterable[Record | bytes]) -> dict[str, list[Record | bytes]]:
    found = defaultdict(list)
    for record in records:
        found[id_text(unpacked(record)["image_id"])].append(record)
    return found


_ENCODER = json.JSONEncoder(default=unpacked)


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
    return key in record and str(record[key]).lower() in ("1", "1.0", "true", "yes")


def _points(numbers: Sequence[Any], each: int) -> Floats:
    points = np.array(numbers, np.float64).reshape(-1, each)
    if not np.isfinite(points).all():
        raise TypeError("not finite")
    return points


def _detail(record: Record) -> Detail:
    shape, points = record.get("segmentation") or (), record.get("keypoints")
    if not (shape or points) and _USED.issuperset(record):
        return PLAIN
    fields = {key: value for key, value in record.items() if key not in _USED}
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
        x, y, width, height = map(float, box[0] if len(box) == 1 else box)
        if isinstance(box, str) or not math.isfinite(x + y + width + height):
            raise TypeError("no box")
        corners = [x, y, round(x + width, 6), round(y + height, 6)]
    crowd, flags = _flag(record, "iscrowd") or _flag(record, "ignore"), attributes | record
    difficult = crowd or _flag(flags, "difficult")
    into.add(name, corners, (difficult, _flag(flags, "truncated"), crowd), detail)


def read_annotation(
    image: Record, records: Sequence[Record | bytes], classes: Mapping[str, str]
) -> Annotation:
    """An image's objects. `classes` has the names by category id."""
    try:
        width, height = (round(float(image.get(key) or 0)) for key in ("width", "height"))
    except (TypeError, ValueError, OverflowError):
        raise ValueError("its width or height is not a number") from None
    annotation = Annotation((width, height) if width > 0 and height > 0 else None)
    for record in map(unpacked, records):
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


def _short(values: Iterable[float]) -> list[float]:
    rounded = [v if v.is_integer() else round(v, 4) for v in map(float, values)]
    return [int(v) if v.is_integer() else v for v in rounded]


def records_of(labels: Labels) -> list[Record]:
    """Annotations that still lack their own id and their image's, and have labels as categories."""
    objects, records = labels.objects, []
    columns = objects.boxes, objects.labels, objects.difficult, objects.truncated, objects.crowd
    for (x0, y0, x1, y1), label, difficult, truncated, crowd, detail in zip(
        *(column.tolist() for column in columns), labels.details, strict=True
    ):
        size = outlines.area_of(detail) or (x1 - x0) * (y1 - y0)
        record = {
            "category_id": label,
            "bbox": _short((x0, y0, x1 - x0, y1 - y0)),
            "area": int(size) if math.isclose(size, int(size)) else round(size, 2),
            "iscrowd": int(crowd),
            "segmentation": detail.rle or [_short(ring.flat) for ring in detail.outline],
            **({"difficult": 1} if difficult and not crowd else {}),
            **({"truncated": 1} if truncated else {}),
        }
        if (points := detail.keypoints) is not None:
            if points.shape[1] == 2:
                points = np.column_stack([points, 2 * points.any(axis=1)])
            record |= {
                "keypoints": _short(points.flat),
                "num_keypoints": int((points[:, 2] > 0).sum()),
            }
        records.append(record | dict(detail.fields))
    return records
