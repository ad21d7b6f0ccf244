"""One Pascal VOC label file. Only this module knows VOC's 1-based, inclusive pixels."""

import math
import re
import threading
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
from lxml import etree

from smallobj.boxes import Floats
from smallobj.data import limits
from smallobj.data.images import Header
from smallobj.data.layout import Annotation
from smallobj.errors import SmallObjError
from smallobj.files import read_bytes, shown
from smallobj.structures import PLAIN, Detail, Labels, Objects, Sample

Element = etree._Element
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"1": True, "true": True, "yes": True, "1.0": True} | dict.fromkeys(
    ("0", "false", "no", "0.0", "", "unspecified", "none"), False
)
_STRAY_BOXES = etree.XPath("*[not(self::object)]/descendant-or-self::bndbox")
_STRAY = "it has boxes outside an <annotation>'s own <object>"
_ORIENTED = {"robndbox", "rotated_bndbox", "rotated_box"}
_TURNED = etree.XPath("attributes/attribute[name='rotation'][value mod 180 > 0]")
_LEADING_SPACE = re.compile(rb"^(\xef\xbb\xbf)?\s+(?=<)")


class _PerThread(threading.local):
    """A shared parser has a lock, which another thread may hold when a process forks."""

    def __init__(self) -> None:
        self.parser = etree.XMLParser(
            resolve_entities=False, remove_blank_text=True, remove_comments=True, remove_pis=True
        )


_OWN = _PerThread()


def from_voc(corners: Floats) -> Floats:
    """Boxes from `(n, 4)` rows of `xmin, ymin, xmax, ymax`."""
    return corners - (1, 1, 0, 0)


def _parse(path: Path) -> Element:
    text = read_bytes(path, limits.LABEL_BYTES)
    try:
        root = etree.fromstring(
            text if text[:1] == b"<" else _LEADING_SPACE.sub(b"", text), _OWN.parser
        )
    except etree.XMLSyntaxError as error:
        raise SmallObjError(f"{shown(path)}: not valid XML ({error.msg}).") from error
    if root.tag.startswith("{"):
        for element in root.iter(etree.Element):
            element.tag = etree.QName(element).localname
        etree.cleanup_namespaces(root)
    if b"&" in text and root.tag == "annotation" and [*root.iter(etree.Entity)]:
        raise SmallObjError(f"{shown(path)}: it uses XML entities, which are never expanded.")
    return root


def _texts(element: Element) -> dict[str, str]:
    return {child.tag: child.text or "" for child in element}


def _number(texts: dict[str, str], tag: str) -> float:
    try:
        value = float(texts[tag])
    except KeyError:
        raise ValueError(f"a box has no <{tag}>") from None
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"<{tag}> is {texts[tag].strip()!r}, which is not a number")
    return value


def _flag(element: Element | None, otherwise: bool | None = None) -> bool:
    if element is None:
        return False
    text = (element.text or "").strip()
    if (flag := _FLAGS.get(text.lower(), otherwise)) is None:
        raise ValueError(f"<{element.tag}> is {text!r}; it must be 0 or 1")
    return flag


def _size(element: Element) -> tuple[int, int] | None:
    texts = _texts(element)
    if not (texts.get("width", "").strip() and texts.get("height", "").strip()):
        return None
    width, height = round(_number(texts, "width")), round(_number(texts, "height"))
    return (width, height) if width > 0 and height > 0 else None


def _detail(element: Element) -> Detail:
    """The polygons that some tools write as `<x1>`, `<y1>` and so on."""
    rings = []
    for polygon in element.iterchildren("polygon"):
        texts = _texts(polygon)
        count = sum(f"x{n}" in texts for n in range(1, len(texts)))
        if count > 2:
            tags = (f"{axis}{n + 1}" for n in range(count) for axis in "xy")
            rings.append(np.reshape([_number(texts, tag) for tag in tags], (-1, 2)))
    return Detail(tuple(rings)) if rings else PLAIN


def _read_object(element: Element, into: Annotation) -> int:
    """Add an object's boxes, and count them."""
    parts = {child.tag: child for child in element}
    if "object" in parts:
        raise ValueError(_STRAY)
    if not _ORIENTED.isdisjoint(parts) or ("attributes" in parts and _TURNED(element)):
        raise ValueError("it has rotated boxes (oriented boxes), which smallobj cannot read")
    if "bndbox" not in parts:
        into.boxless += 1
        return 0
    if not (name := "name" in parts and (parts["name"].text or "").strip()):
        raise ValueError("an object has no <name>")
    # Some tools write the truncated share, which decides nothing but the choice of donors.
    flags = _flag(parts.get("difficult")), _flag(parts.get("truncated"), True), False
    boxes = [parts["bndbox"]] if len(parts) == len(element) else [*element.iterchildren("bndbox")]
    detail = _detail(element) if "polygon" in parts and len(boxes) == 1 else PLAIN
    for box in boxes:
        texts = _texts(box)
        x0, y0 = _number(texts, "xmin"), _number(texts, "ymin")
        x1, y1 = _number(texts, "xmax"), _number(texts, "ymax")
        if x0 > x1 or y0 > y1:
            into.swapped = True
            x0, y0, x1, y1 = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
        into.add(name, (x0 - 1, y0 - 1, x1, y1), flags, detail)
    return len(boxes)


def read_annotation(path: Path, _header: Header | None = None) -> Annotation | None:
    """Read a label file. `None` means XML of another kind."""
    root = _parse(path)
    if root.tag != "annotation":
        return None
    annotation, boxes = Annotation(), 0
    for element in root.iterchildren("object", "size"):
        if element.tag == "object":
            boxes += _read_object(element, annotation)
        else:
            annotation.size = annotation.size or _size(element)
    if boxes != len([*root.iter("bndbox")]) and _STRAY_BOXES(root):
        raise ValueError(_STRAY)
    return annotation


def _put(parent: Element, tag: str, text: str | None = None) -> Element:
    """The child with this tag, made if it is missing."""
    child = next(parent.iterchildren(tag), None)
    if child is None:
        child = etree.SubElement(parent, tag)
    if text is not None:
        child.text = text
    return child


def _serialised(element: Element, level: int) -> bytes:
    etree.indent(element, "\t", level=level)
    return b"\t" * level + etree.tostring(element, encoding="utf-8", with_tail=False) + b"\n"


def _one_box_each(root: Element) -> Iterator[Element]:
    """An `<object>` for each row that `read_annotation` gives, in the same order."""
    for element in root.iterchildren("object"):
        boxes = list(element.iterchildren("bndbox"))
        for box in boxes[1:]:
            element.remove(box)
        yield from (deepcopy(element) for _ in boxes[1:])
        if boxes:
            yield element


def _put_polygons(elements: Sequence[Element], details: Sequence[Detail]) -> None:
    for element, detail in zip(elements, details, strict=True):
        for ring in detail.outline:
            polygon = etree.SubElement(element, "polygon")
            for number, point in enumerate(ring.tolist(), 1):
                for axis, value in zip("xy", point, strict=True):
                    etree.SubElement(polygon, f"{axis}{number}").text = f"{round(value, 4):.10g}"


def _object_texts(
    objects: Objects, classes: Sequence[str], elements: Sequence[Element]
) -> list[bytes]:
    texts = []
    columns = (objects.boxes, objects.labels, objects.difficult, objects.truncated)
    for element, (x0, y0, x1, y1), label, difficult, truncated in zip(
        elements, *(column.tolist() for column in columns), strict=True
    ):
        _put(element, "name", classes[label])
        _put(element, "truncated", str(int(truncated)))
        _put(element, "difficult", str(int(difficult)))
        box = _put(element, "bndbox")
        for tag, value in zip(_CORNERS, (min(x0 + 1, x1), min(y0 + 1, y1), x1, y1), strict=True):
            _put(box, tag, f"{value:.10g}")
        texts.append(_serialised(element, 1))
    return texts


class Document:
    """A label file to write: clean UTF-8, with the fields that smallobj does not use kept."""

    def __init__(self, root: Element, classes: Sequence[str], objects: list[bytes]) -> None:
        self._root, self._classes, self._objects = root, classes, objects
        etree.strip_elements(root, "object")
        self._head: bytes | None = None

    @classmethod
    def of(cls, sample: Sample, classes: Sequence[str]) -> "Document":
        """A sample's own file, with its labels as they were read."""
        root = _parse(sample.label_file)
        return cls(root, classes, _object_texts(sample.objects, classes, [*_one_box_each(root)]))

    @classmethod
    def of_part(cls, sample: Sample, classes: Sequence[str], labels: Labels) -> "Document":
        """The file for a window of a sample. It has no parts, whose boxes are the whole image's."""
        root = _parse(sample.label_file)
        etree.strip_elements(root, "part", "polygon", "point")
        every = [*_one_box_each(root)]
        elements = [every[row] for row in labels.rows or ()]
        _put_polygons(elements, labels.details)
        return cls(root, classes, _object_texts(labels.objects, classes, elements))

    @classmethod
    def blank(cls, classes: Sequence[str]) -> "Document":
        """A file without objects."""
        return cls(etree.Element("annotation"), classes, [])

    def describe(self, filename: str, shape: Sequence[int], segmented: bool = False) -> None:
        """Point the file at an image of this `(height, width, channels)`."""
        for path in self._root.findall("path"):
            self._root.remove(path)
        _put(self._root, "filename", filename)
        size = _put(self._root, "size")
        for tag, axis in (("width", 1), ("height", 0), ("depth", 2)):
            _put(size, tag, str(shape[axis]))
        _put(self._root, "segmented", str(int(segmented)))
        self._head = None

    def add(self, labels: Labels) -> None:
        """Append objects."""
        elements = [etree.Element("object") for _ in labels.details]
        for element in elements:
            _put(element, "name")
            _put(element, "pose", "Unspecified")
        _put_polygons(elements, labels.details)
        self._objects += _object_texts(labels.objects, self._classes, elements)

    def to_bytes(self, only: Sequence[int] | None = None) -> bytes:
        """The file, with all its objects or only those at the given indices."""
        if self._head is None:
            self._root.text = self._root.text or "\n"
            self._head = _serialised(self._root, 0).removesuffix(b"</annotation>\n")
        objects = self._objects if only is None else [self._objects[index] for index in only]
        return b"".join((self._head, *objects, b"</annotation>\n"))
