"""One Pascal VOC label file. Only this module knows VOC's 1-based, inclusive pixels."""

import math
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from lxml import etree

from smallobj.boxes import Floats
from smallobj.errors import SmallObjError
from smallobj.files import shown
from smallobj.structures import Objects, Sample

Element = etree._Element
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"1": True, "true": True, "yes": True, "1.0": True} | dict.fromkeys(
    ("0", "false", "no", "0.0", "", "unspecified", "none"), False
)
_PARSER = etree.XMLParser(
    resolve_entities=False, remove_blank_text=True, remove_comments=True, remove_pis=True
)
_STRAY_BOXES = etree.XPath("*[not(self::object)]/descendant-or-self::bndbox | object/object")
_LEADING_SPACE = re.compile(rb"^(\xef\xbb\xbf)?\s+(?=<)")


@dataclass(slots=True)
class Annotation:
    """What a label file says. A row is `x0, y0, x1, y1, difficult, truncated`."""

    size: tuple[int, int] | None = None
    names: list[str] = field(default_factory=list)
    rows: list[tuple[float, float, float, float, bool, bool]] = field(default_factory=list)
    swapped: bool = False
    boxless: bool = False


def from_voc(corners: Floats) -> Floats:
    """Boxes from `(n, 4)` rows of `xmin, ymin, xmax, ymax`."""
    return corners - (1, 1, 0, 0)


def _parse(path: Path) -> Element:
    try:
        root = etree.fromstring(_LEADING_SPACE.sub(b"", path.read_bytes()), _PARSER)
    except etree.XMLSyntaxError as error:
        raise SmallObjError(f"{shown(path)}: not valid XML ({error.msg}).") from error
    if root.tag.startswith("{"):
        for element in root.iter(etree.Element):
            element.tag = etree.QName(element).localname
        etree.cleanup_namespaces(root)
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


def _flag(texts: dict[str, str], tag: str) -> bool:
    text = texts.get(tag, "").strip()
    if text.lower() not in _FLAGS:
        raise ValueError(f"<{tag}> is {text!r}; it must be 0 or 1")
    return _FLAGS[text.lower()]


def _size(root: Element) -> tuple[int, int] | None:
    for element in root.iterchildren("size"):
        texts = _texts(element)
        if texts.get("width", "").strip() and texts.get("height", "").strip():
            width, height = round(_number(texts, "width")), round(_number(texts, "height"))
            return (width, height) if width > 0 and height > 0 else None
    return None


def _read_object(element: Element, into: Annotation) -> None:
    texts = _texts(element)
    if "robndbox" in texts:
        raise ValueError("it has rotated boxes (<robndbox>), which smallobj cannot read")
    if "bndbox" not in texts:
        into.boxless = True
        return
    name = texts.get("name", "").strip()
    if not name:
        raise ValueError("an object has no <name>")
    difficult = _flag(texts, "difficult")
    # Some tools write the truncated share, which decides nothing but the choice of donors.
    truncated = _FLAGS.get(texts.get("truncated", "").strip().lower(), True)
    for box in element.iterchildren("bndbox"):
        corners = _texts(box)
        x0, y0, x1, y1 = [_number(corners, tag) for tag in _CORNERS]
        if x0 > x1 or y0 > y1:
            into.swapped = True
            x0, y0, x1, y1 = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
        into.names.append(name)
        into.rows.append((x0 - 1, y0 - 1, x1, y1, difficult, truncated))


def read_annotation(path: Path) -> Annotation | None:
    """Read a label file. `None` means XML of another kind."""
    root = _parse(path)
    if root.tag != "annotation":
        return None
    if next(root.iter(etree.Entity), None) is not None:
        raise SmallObjError(f"{shown(path)}: it uses XML entities, which are never expanded.")
    if _STRAY_BOXES(root):
        raise SmallObjError(f"{shown(path)}: it has boxes outside an <annotation>'s own <object>.")
    try:
        annotation = Annotation(_size(root))
        for element in root.iterchildren("object"):
            _read_object(element, annotation)
    except ValueError as error:
        raise SmallObjError(f"{shown(path)}: {error}.") from error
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
        for tag, value in zip(_CORNERS, (x0 + 1, y0 + 1, x1, y1), strict=True):
            _put(box, tag, f"{value:.10g}")
        texts.append(_serialised(element, 1))
    return texts


class Document:
    """A label file to write: clean UTF-8, with the fields that smallobj does not use kept."""

    def __init__(self, root: Element, classes: Sequence[str], objects: Objects) -> None:
        self._root, self._classes = root, classes
        self._objects = _object_texts(objects, classes, list(_one_box_each(root)))
        etree.strip_elements(root, "object")
        self._head: bytes | None = None

    @classmethod
    def of(cls, sample: Sample, classes: Sequence[str]) -> "Document":
        """A sample's own file, with its labels as they were read."""
        return cls(_parse(sample.label_file), classes, sample.objects)

    @classmethod
    def blank(cls, classes: Sequence[str]) -> "Document":
        """A file without objects."""
        return cls(etree.Element("annotation"), classes, Objects.plain([], []))

    def describe(self, filename: str, shape: Sequence[int]) -> None:
        """Point the file at a new image of this `(height, width, channels)`, without a mask."""
        for path in self._root.findall("path"):
            self._root.remove(path)
        _put(self._root, "filename", filename)
        size = _put(self._root, "size")
        for tag, axis in (("width", 1), ("height", 0), ("depth", 2)):
            _put(size, tag, str(shape[axis]))
        _put(self._root, "segmented", "0")
        self._head = None

    def add(self, objects: Objects) -> None:
        """Append objects."""
        elements = [etree.Element("object") for _ in range(len(objects))]
        for element in elements:
            _put(element, "name")
            _put(element, "pose", "Unspecified")
        self._objects += _object_texts(objects, self._classes, elements)

    def to_bytes(self, only: Sequence[int] | None = None) -> bytes:
        """The file, with all its objects or only those at the given indices."""
        if self._head is None:
            self._root.text = self._root.text or "\n"
            self._head = _serialised(self._root, 0).removesuffix(b"</annotation>\n")
        objects = self._objects if only is None else [self._objects[index] for index in only]
        return b"".join((self._head, *objects, b"</annotation>\n"))
