import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from builders import COLOURS, make_any, make_voc, put, xml_text
from smallobj import SmallObjError, check, read_dataset

BOX = (10, 20, 20, 30)


@pytest.mark.parametrize("form", ["voc", "yolo", "coco"])
def test_a_clean_dataset_has_no_findings_and_nothing_is_written(tmp_path, form, smallobj_cli):
    splits = {
        "train": {"a": [(name, (n * 30, 0, n * 30 + 9, 9)) for n, name in enumerate(COLOURS)]}
    }
    source = make_any(form, tmp_path / "d", splits | {"val": {"b": [("bird", BOX)]}})
    result = smallobj_cli("check", source)
    assert result.status == 0 and "Nothing is wrong" in result.out
    assert [*tmp_path.iterdir()] == [source]


def test_every_kind_of_trouble_is_listed(tmp_path, smallobj_cli):
    images = {
        "twice": [("Hard hat", BOX), ("cat", (50, 0, 60, 9)), ("Hard hat", (10.1, 20, 20, 30))],
        "both": [("hard_hats", BOX), ("car", BOX)],
        "numbers": [("limit 30", BOX), ("limit 80", (0, 0, 5, 5))],
        **dict.fromkeys(("copy", "frame", "next", "broken"), ()),
    }
    splits = {"train": ["twice", "both", "frame", "broken"], "val": ["copy", "next", "numbers"]}
    source = make_voc(tmp_path / "d", images, splits)
    shutil.copy(source / "JPEGImages/twice.png", source / "JPEGImages/copy.png")
    coarse = np.random.default_rng(0).integers(200, size=(9, 12, 3), dtype=np.uint8)
    view = np.array(Image.fromarray(coarse).resize((110, 60), Image.Resampling.BICUBIC))
    put(source / "JPEGImages/frame.png", view[:, :100])
    put(source / "JPEGImages/next.png", view[:, 1:101] + 20)
    put(source / "Annotations/broken.xml", "<annotation>")
    put(source / "Annotations/ghost.xml", xml_text([]))
    findings = {kind: own.cases for kind, own in check(source).findings.items()}
    assert "broken.xml" in findings.pop("bad_files")[0]
    assert "ghost.xml" in findings.pop("labels_without_image")[0]
    assert findings.pop("shared_images")[0] == "copy in val and twice in train"
    assert "next in val and frame in train" in findings.pop("alike_images")
    assert findings == {
        "duplicate_boxes": ["twice: objects 1 (Hard hat) and 3 (Hard hat)"],
        "conflicting_boxes": ["both: objects 1 (hard_hats) and 2 (car)"],
        "similar_names": ["'Hard hat' and 'hard_hats'"],
    }
    printed = smallobj_cli("check", source)
    assert printed.status == 1 and "broken.xml" in printed.out and "hard_hats" in printed.out


def test_it_counts_what_becomes_small_at_the_input_size(tmp_path):
    rects = [(0, 0, length, 10) for length in (20, 100, 200, 900)]
    put(tmp_path / "a.xml", xml_text([("bird", rect) for rect in rects], (4000, 3000)))
    own = check(tmp_path).at_input_size
    assert (own.small_now, own.small, own.become_small, own.tiny) == (1, 3, 2, 1)


def png_header(width, height):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"") + chunk(b"IEND", b"")


def test_the_limits_let_aerial_photos_in_and_refuse_what_is_past_them(tmp_path, monkeypatch):
    put(tmp_path / "a.xml", xml_text([("bird", BOX)] * 3, None))
    put(tmp_path / "a.png", png_header(29_200, 27_620))
    assert read_dataset(tmp_path).samples["a"].width == 29_200
    monkeypatch.setattr("smallobj.data.limits.OBJECTS_PER_IMAGE", 2)
    with pytest.raises(SmallObjError, match="limit of 2 objects"):
        read_dataset(tmp_path)
    with (tmp_path / "a.xml").open("ab") as file:
        file.truncate(65_000_000)
    with pytest.raises(SmallObjError, match=r"a\.xml: over the limit of 64 MB"):
        read_dataset(tmp_path)
    put(tmp_path / "a.png", png_header(40_000, 40_000))
    with pytest.raises(SmallObjError, match=r"a\.png: over the limit"):
        read_dataset(tmp_path)
