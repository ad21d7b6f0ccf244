"""Where a COCO dataset keeps its files: which photo each image of a JSON file means."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched, islice, pairwise
from pathlib import Path, PureWindowsPath
from typing import Any
from unicodedata import normalize

from smallobj.data.coco_records import (
    by_image,
    class_names,
    id_text,
    read_annotation,
    read_document,
    unpacked,
)
from smallobj.data.images import SUFFIXES, Header
from smallobj.data.inventory import Inventory, Key, by_stem, folded, path_key, split_folder
from smallobj.data.layout import NUMBERS, Annotation, Entry, Layout, ids_of
from smallobj.data.split_names import role_of
from smallobj.errors import SmallObjError, some
from smallobj.files import Record, shown
from smallobj.structures import IdList

INSTANCES = "instances_"
_PLAIN_NAME = re.compile(r"\w[\w.-]*")
_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")


def split_of(file: Path, root: Path) -> str | None:
    """The split that a file's name or folder says."""
    stem = file.stem.removeprefix(INSTANCES)
    words = stem.rpartition(".")[2], stem, *re.split(r"[^a-zA-Z\d]+", stem)[::-1]
    return next(filter(role_of, (*words, *file.relative_to(root).parts[-2::-1])), None)


@dataclass(frozen=True)
class _File:
    path: Path
    images: list[Record]
    objects: dict[str, list[Record | bytes]]
    classes: dict[str, str]


def _has_corners(records: Sequence[Record], images: dict[str, Record]) -> bool:
    """Whether the boxes make sense only as two corners."""
    try:
        rows: list[Any] = [(*r["bbox"], images[id_text(r["image_id"])]) for r in records]
        fit = all(x < w <= i["width"] and y < h <= i["height"] for x, y, w, h, i in rows)
        past = sum(x + w > i["width"] + 1 or y + h > i["height"] + 1 for x, y, w, h, i in rows)
    except (TypeError, ValueError, KeyError):
        return False
    return fit and past >= 2


def _open(path: Path, layout: Layout) -> _File | None:
    """`None` is JSON of another kind, such as detections."""
    document = read_document(path)
    if not isinstance(document, dict) or not isinstance(document.get("images"), list):
        return None
    try:
        classes = class_names(document["categories"])
        images = {id_text(i["id"]): i for i in document["images"] if i["file_name"].strip()}
        objects = by_image(records := document["annotations"])
    except (AttributeError, KeyError, TypeError) as error:
        raise SmallObjError(
            f"{shown(path)}: it needs `images` with id and file_name, `categories` with id and "
            "name, and `annotations` with image_id."
        ) from error
    if len(images) < len(document["images"]) or len(classes) < len(document["categories"]):
        raise SmallObjError(f"{shown(path)}: two images or categories share an id, or lack a name.")
    if _has_corners([*map(unpacked, islice(records, 1000))], images):
        raise SmallObjError(f"{shown(path)}: its boxes are two corners, not [x, y, width, height].")
    layout.findings["objects_without_image"] += [
        f"{id_} in {shown(path)}" for id_ in objects if id_ not in images for _ in objects[id_]
    ]
    return _File(path, document["images"], objects, classes)


def _files(files: Inventory, layout: Layout) -> Iterator[_File]:
    main = {path.parent for path in files.coco if path.name.startswith(INSTANCES)}
    for path in files.coco:
        try:
            if path.parent in main and path.name.startswith(_OTHER_TASKS):
                layout.findings["other_tasks"].append(shown(path))
            elif file := _open(path, layout):
                yield file
        except SmallObjError as error:
            layout.problems.append(str(error))


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """How many parts two paths begin with alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if folded(a) != folded(b)), min(len(one), len(other)))


@dataclass(slots=True)
class _Claim:
    """An image of a file, and the photos that fit its file_name best."""

    file: _File
    place: int
    parts: tuple[str, ...]
    photos: list[tuple[Key, Path]]
    depth: int = 1
    """How many parts of the file_name the photo's path ends with."""
    strength: tuple[int, bool] = (0, False)

    def parse(self, _path: Path | None = None, _header: Header | None = None) -> Annotation:
        image = self.file.images[self.place]
        records = self.file.objects.get(id_text(image["id"]), [])
        return read_annotation(image, records, self.file.classes)

    @property
    def stem(self) -> str:
        stem, dot, suffix = self.parts[-1].rpartition(".")
        return stem if dot + suffix.lower() in SUFFIXES else self.parts[-1]


def _parts(file_name: str) -> tuple[str, ...]:
    if _PLAIN_NAME.fullmatch(file_name):
        return (file_name,)
    name = PureWindowsPath(file_name.strip())
    return tuple(part for part in name.parts[bool(name.anchor) :] if part != "..") or ("_",)


def _claims(file: _File, files: Inventory, stems: dict[str, list[Key]]) -> Iterator[_Claim]:
    split, top = split_of(file.path, files.root), len(files.root.parts)
    roles = (None, role_of(split)) if split and role_of(split) != "trainval" else None

    @cache
    def standing(named: Key, folders: Key, keyed: Key) -> tuple[int, bool, bool, tuple[int, bool]]:
        """How well a photo's folders, and those of its key, fit those of a file_name."""
        own_split = split_folder((*keyed, ""))
        at_home = roles is None or role_of(own_split or "") in roles
        # Pictures among the annotations are masks and previews.
        apart = "annotations" not in map(str.lower, folders[top:])
        near = _shared(file.path.parts[:-1], folders), own_split == split
        return 1 + _shared(named[::-1], folders[::-1]), at_home, apart, near

    for place, image in enumerate(file.images):
        claim, fits = _Claim(file, place, parts := _parts(image["file_name"]), []), []
        for key in stems.get(folded(claim.stem), ()):
            for photo in files.images[key]:
                depth, at_home, apart, near = standing(parts[:-1], photo.parent.parts, key[:-1])
                same = photo.name == parts[-1]
                if (exact := same or folded(photo.name) == folded(parts[-1])) or apart:
                    fits.append(((depth, at_home, exact, apart, near, same), key, photo))
        if fits:
            best = max(fit for fit, _, _ in fits)
            claim.photos = [(key, photo) for fit, key, photo in fits if fit == best]
            claim.depth, claim.strength = best[0], (best[0], best[1] or best[0] > 1)
        yield claim


def _claims_of(opened: Sequence[_File], files: Inventory) -> Iterator[_Claim]:
    stems = by_stem(files.images)
    for file in opened:
        yield from _claims(file, files, stems)


def _settle(claims: Sequence[_Claim]) -> None:
    """A photo is not for a namesake from another folder or split, whose own photo is missing."""
    rivals = defaultdict(list)
    for claim in claims:
        if len(claim.photos) == 1:
            rivals[str(claim.photos[0][1])].append(claim)
    for own in rivals.values():
        winner = max(own, key=lambda claim: claim.strength)
        for claim in own:
            if claim.strength < winner.strength and not _agree([claim, winner]):
                claim.photos = []


def _agree(claims: Sequence[_Claim]) -> bool:
    try:
        labels = (claim.parse() for claim in claims)
        rows = (sorted(zip(a.names, batched(a.numbers, NUMBERS), strict=True)) for a in labels)
        return all(one == other for one, other in pairwise(rows))
    except ValueError:
        return False


def _by_key(claims: Sequence[_Claim], root: Path) -> dict[Key, list[_Claim]]:
    """Images without a photo go by their name, and by their file too where names clash."""
    groups: dict[Key, list[_Claim]] = defaultdict(list)
    lost: dict[Key, list[_Claim]] = defaultdict(list)
    for claim in claims:
        if claim.photos:
            groups[claim.photos[0][0]].append(claim)
        else:
            folders = (*claim.file.path.relative_to(root).parts[:-1], *claim.parts[:-1])
            lost[(*path_key(folders), normalize("NFC", claim.stem))].append(claim)
    for key, own in lost.items():
        clash = key in groups or (len(own) > 1 and not _agree(own))
        for claim in own:
            groups[(*key[:-1], claim.file.path.stem, key[-1]) if clash else key].append(claim)
    return groups


def find_layout(files: Inventory) -> Layout:
    """Each file is a split, named by its own name or its folder's."""
    layout = Layout()
    opened = [*_files(files, layout)]
    opened.sort(key=lambda f: role_of(split_of(f.path, files.root) or "") != "train")
    renamed = (
        name for file in opened for id_, name in file.classes.items() if name.endswith(f"({id_})")
    )
    layout.findings["repeated_names"] = [*dict.fromkeys(renamed)]
    layout.classes = lambda _: dict.fromkeys(n for file in opened for n in file.classes.values())
    claims = [*_claims_of(opened, files)]
    _settle(claims)
    groups = _by_key(claims, files.root)
    ids, members = ids_of(groups), defaultdict[Path, dict[str, _Claim]](dict)
    for key, own in groups.items():
        first, photos = (
            own[0],
            [*{str(photo): photo for c in own for _, photo in c.photos}.values()],
        )
        for claim in own:
            members[claim.file.path][ids[key]] = claim
        if len(own) > 1 and len(photos) < 2 and not _agree(own):
            where = some(dict.fromkeys(shown(claim.file.path) for claim in own))
            layout.problems.append(f"{where}: {first.parts[-1]} is listed with different objects.")
        elif layout.is_sound(key, photos, [first.file.path]):
            photo = photos[0] if photos else None
            layout.entries[ids[key]] = Entry(
                first.file.path, photo, first.parse, part=first.parts[-1]
            )
    used = {str(photo) for claim in claims for _, photo in claim.photos}
    strays = (photo for own in files.images.values() for photo in own if str(photo) not in used)
    layout.findings["images_without_labels"] = [*map(shown, strays)]

    for file in opened:
        listed = sorted(members[file.path].items(), key=lambda item: item[1].place)
        several = sum(other.path.parent == file.path.parent for other in opened) > 1
        own_name = file.path.stem.removeprefix(INSTANCES) if several else None
        lines = {
            id_: ("/".join(c.photos[0][1].parts[-c.depth : -1]), "")
            if c.photos and c.depth > 1
            else ("", "")
            for id_, c in listed
        }
        split = split_of(file.path, files.root) or own_name
        places = {id_: claim.place for id_, claim in listed}
        layout.lists.append(IdList(file.path, lines, split, places=places))
        if split:
            layout.splits.setdefault(split, []).extend(lines)
    return layout
