import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import contextmanager
from importlib import import_module
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from drawn import Shape, draw

from builders import make_voc, random_any, tree
from smallobj import (
    Options,
    SmallObjError,
    check,
    convert,
    oversample,
    read_dataset,
    split_sizes,
    tile,
)
from smallobj.augment import sprites
from smallobj.boxes import extent
from smallobj.data import likeness
from smallobj.parallel import ending_workers, forked_map
from smallobj.progress import SILENT, Progress
from smallobj.structures import Objects, Sample

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has worker processes.")
COMMANDS = {
    "auto": lambda *given: oversample(*given, flip=True),
    "3": lambda *given: oversample(*given, strategy=3, amount=2),
    "tile": lambda *given: tile(*given, size=128),
    "sizes": split_sizes,
    "convert": lambda *given: convert(*given, to="coco"),
}


@pytest.fixture
def eager(monkeypatch):
    """Even a few images are worth a process."""
    import_module("smallobj.augment.collage")
    for module in [own for name, own in sys.modules.items() if name.startswith("smallobj.")]:
        for name in [name for name in vars(module) if name.endswith("_WORTH_A_PROCESS")]:
            monkeypatch.setattr(module, name, 1)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("form", ["voc", "yolo", "coco"])
def test_processes_threads_and_one_worker_write_the_same_bytes(
    tmp_path, eager, monkeypatch, form, command
):
    draw(tmp_path, Shape(15), [form])

    def made(name, workers):
        COMMANDS[command](tmp_path / form, Options(out=tmp_path / name, workers=workers))
        return tree(tmp_path / name)

    alone = made("alone", 1)
    assert len(alone) > 3 and made("processes", 3) == alone
    monkeypatch.setattr("smallobj.parallel.can_fork", lambda: False)
    assert made("threads", 3) == alone


@on_linux
@pytest.mark.parametrize(
    ("command", "fatal"),
    [
        (check, "data.samples.read_header"),
        (oversample, "augment.collage._collage"),
        (oversample, "data.mirror.write_image"),
        (tile, "data.mirror.write_image"),
    ],
)
def test_a_worker_that_dies_ends_the_command(tmp_path, eager, monkeypatch, command, fatal):
    draw(tmp_path, Shape(15), ["voc"])
    parent = os.getpid()

    def die(*_, **__):
        assert os.getpid() != parent
        os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(f"smallobj.{fatal}", die)
    with pytest.raises(SmallObjError, match="A worker was killed"):
        command(tmp_path / "voc", Options(out=tmp_path / "out", workers=2))
    assert not [*tmp_path.glob("*out*")]


@on_linux
@pytest.mark.parametrize(("command", "spared"), [*((n, "Reading") for n in COMMANDS), ("3", None)])
def test_an_interruption_ends_the_workers_before_it_cleans_up(tmp_path, eager, command, spared):
    def interrupt():
        raise KeyboardInterrupt

    class Impatient(Progress):
        @contextmanager
        def task(self, title, total):
            yield lambda: title == spared or interrupt()

    draw(tmp_path, Shape(15), ["voc"])
    options = Options(out=tmp_path / "out", workers=3, progress=Impatient())
    with pytest.raises(KeyboardInterrupt) as kept_with_its_frames:
        COMMANDS[command](tmp_path / "voc", options)
    assert kept_with_its_frames and not multiprocessing.active_children()
    assert not [*tmp_path.glob("*out*")]


def test_a_bad_file_is_named_from_a_worker_too(tmp_path, eager):
    draw(tmp_path, Shape(15), ["voc"])
    (tmp_path / "voc/Annotations/000007.xml").write_text("<annotation>")
    with pytest.raises(SmallObjError, match=r"000007\.xml: not valid XML"):
        split_sizes(tmp_path / "voc", Options(workers=3))


@on_linux
def test_a_workers_error_arrives_and_no_worker_is_left():
    def work(number):
        if number == 3:
            raise SmallObjError("three")
        time.sleep(number // 5 * 60)

    with pytest.raises(SmallObjError, match=r"^three$"):
        [*forked_map(work, range(10), 2, 1)]
    assert not multiprocessing.active_children()


@on_linux
def test_slow_work_arrives_before_its_batch_ends(monkeypatch):
    monkeypatch.setattr("smallobj.parallel._REPORT_SECONDS", 0)
    assert [*forked_map(abs, range(999), 3, 9)] == [*range(999)]
    with ending_workers():
        results = forked_map(lambda n: time.sleep(600) if n % 4 else n, range(8), 2, 1)
        assert next(results) == 0
    assert not multiprocessing.active_children()


@on_linux
def test_processes_start_before_a_result_is_asked_for():
    with ending_workers():
        _unread = forked_map(time.sleep, [600, 600], 2, 1)
        assert len(multiprocessing.active_children()) == 2
    assert not multiprocessing.active_children()


@on_linux
def test_a_fault_in_a_worker_keeps_its_traceback():
    def work(_):
        raise ValueError(lambda: "cannot be pickled")

    with pytest.raises(RuntimeError, match=r"(?s)in work.*ValueError"):
        [*forked_map(work, range(4), 2, 1)]


@on_linux
def test_a_worker_does_not_use_its_parents_stderr_whose_lock_may_be_held(monkeypatch, capfd):
    monkeypatch.setattr(sys, "stderr", object())
    [*forked_map(lambda n: sys.stderr.write(f"{n}\n"), range(2), 2, 1)]
    assert sorted(capfd.readouterr().err.split()) == ["0", "1"]


@on_linux
def test_workers_end_when_their_command_is_killed():
    script = (
        "import os\nfrom smallobj.parallel import forked_map\n"
        "for _ in forked_map(lambda n: bytes(10**6), range(200), 4, 1): os.kill(os.getpid(), 9)"
    )
    # The pipes close only when every worker has ended.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.returncode == -9 and not done.stderr


@pytest.mark.parametrize("seed", range(4))
def test_likeness_in_blocks_finds_every_pair(monkeypatch, tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(25, 256))[rng.integers(25, size=60)] + rng.normal(0, 0.2, (60, 256))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    samples = [Sample(str(n), 9, 9, Objects.plain([], []), tmp_path, tmp_path) for n in range(60)]
    monkeypatch.setattr(likeness, "thumbnail", lambda sample: rows[int(sample.id)])
    monkeypatch.setattr(likeness, "_HELD", 11 + seed)
    monkeypatch.setattr(likeness, "_AT_ONCE", 4)
    monkeypatch.setattr(likeness, "_DIRECTIONS", 1 + 6 * seed)
    thumbnails, near = likeness.Thumbnails(samples, 1, SILENT), rows @ rows.T >= likeness.ALIKE
    grouped = {pair for own in thumbnails.groups() for pair in combinations(own, 2)}
    assert grouped == {(samples[a], samples[b]) for a, b in np.argwhere(np.triu(near, 1))}
    found = thumbnails.lookalikes(samples[:30], samples[30:])
    assert [*found] == [samples[n] for n in np.flatnonzero(near[:30, 30:].any(axis=1))]
    assert all(near[int(one.id), int(other.id)] for one, other in found.items())


@on_linux
def test_more_items_take_no_more_processes():
    for count in (640, 6400):
        assert len({*forked_map(lambda _: os.getpid(), range(count), 2, 1, most_turns=3)}) == 6


@on_linux
def test_opening_a_datasets_files_keeps_no_memory(tmp_path, eager):
    draw(tmp_path, Shape(200), ["voc"])
    samples = read_dataset(tmp_path / "voc", workers=2).samples.values()
    tracemalloc.start()
    try:
        for file in (file for own in samples for file in (own.photo, own.label_file)):
            assert file.stat().st_size == len(file.read_bytes())
            assert file.parent / (file.stem + file.suffix) == Path(file)
        gc.collect()
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < 100 * len(samples)


@pytest.mark.parametrize("polygons", [False, True])
@pytest.mark.parametrize("strategy", [3, "paste"])
def test_rounds_change_no_byte_and_cut_an_object_once(tmp_path, monkeypatch, polygons, strategy):
    source, cut, real = random_any("coco", tmp_path / "d", polygons=polygons), [], sprites._sprite
    monkeypatch.setattr(sprites, "_sprite", lambda *own: cut.append(own[1:]) or real(*own))

    def made(name):
        cut.clear()
        oversample(source, Options(out=tmp_path / name), strategy=strategy, amount=4, flip=True)
        return tree(tmp_path / name)

    at_once = made("at once")
    monkeypatch.setattr("smallobj.augment.render._HELD_PIECES", 7)
    assert made("in rounds") == at_once
    whole = [piece for piece, size in cut if size == extent(piece.window)]
    assert 0 < len(whole) == len(set(whole))


@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize(
    ("file", "name"), [("Annotations/a.xml", "a .xml"), ("JPEGImages/a.png", "a .png")]
)
def test_a_new_image_takes_no_name_of_a_loosely_paired_file(tmp_path, eager, link, file, name):
    scenes = {id_: [("bird", (5, 5, 20, 20))] for id_ in ("a", "a_paste1", "c")}
    source = make_voc(tmp_path / "d", scenes, {"train": ["a", "a_paste1"], "val": ["c"]})
    (source / file).rename((source / file).with_name(name))
    before = tree(source)
    copy = oversample(source, Options(workers=2), strategy=1, link=link).copy
    after = tree(copy)
    assert tree(source) == before
    assert all(after[own] == before[own] for own in before if "ImageSets" not in own)
    assert len([*copy.glob("JPEGImages/*")]) == len([*copy.glob("Annotations/*")]) == 5
