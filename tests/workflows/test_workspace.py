import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from builders import put, random_voc, tree, xml_text
from smallobj import Options, Progress, SmallObjError, oversample, read_dataset, split_sizes


def test_commands_take_the_recorded_dataset_with_its_splits(voc):
    with pytest.raises(SmallObjError, match="No dataset"):
        oversample()
    split_sizes(voc, Options(train_split="val", eval_split="train"))
    assert len(read_dataset(oversample().copy).splits["train"]) == 15
    assert len(read_dataset(oversample(voc).copy).splits["val"]) == 5


def test_a_made_split_is_saved_and_is_the_same_for_every_seed(voc):
    shutil.rmtree(voc / "ImageSets")
    assert "made train (16 images) and val (4 images)" in split_sizes(voc).notes[0]
    [saved] = Path("smallobj-work/splits").glob("*/val.txt")
    copy = read_dataset(oversample(None, Options(seed=7)).copy)
    assert list(copy.splits["val"]) == saved.read_text().split()


def test_a_project_folder_can_be_moved(tmp_path, monkeypatch):
    split_sizes(random_voc(tmp_path / "old/voc"), Options(workspace="old/smallobj-work"))
    monkeypatch.chdir(shutil.move("old", "new"))
    assert oversample().pasted > 0


def test_a_result_is_reused_only_for_the_same_inputs_and_settings(voc):
    first = oversample(voc)
    assert oversample(voc) == first and split_sizes() == split_sizes()
    assert oversample(voc, amount=2).copy != first.copy
    sizes = split_sizes().annotations
    put(voc / "Annotations/im00.xml", xml_text([], (160, 120)))
    assert oversample(voc).copy != first.copy and split_sizes().annotations != sizes


def test_work_inside_the_dataset_is_not_read_back_as_data(voc, monkeypatch):
    monkeypatch.chdir(voc)
    before = split_sizes(".").splits
    oversample(".")
    assert split_sizes(".").splits == before and len(read_dataset(".").samples) == 20


def test_an_existing_folder_is_replaced_only_when_asked_and_only_if_it_is_a_copy(voc):
    before = tree(oversample(voc, Options(out="copy")).copy)
    with pytest.raises(SmallObjError, match="--overwrite"):
        oversample(voc, Options(out="copy", seed=1))
    assert tree(Path("copy")) == before
    assert tree(oversample(voc, Options(out="copy", seed=1, overwrite=True)).copy) != before
    mine = put(Path("mine/thesis.txt"), "years of work")
    for out in (mine, mine.parent):
        with pytest.raises(SmallObjError, match="already exists"):
            oversample(voc, Options(out=out, overwrite=True))
    assert mine.read_text() == "years of work"


@pytest.mark.parametrize("out", ["copy", "copy/Annotations/new", "."])
def test_the_source_is_never_a_target(voc, out):
    copy = oversample(voc, Options(out="copy")).copy
    before = tree(copy)
    with pytest.raises(SmallObjError, match="never changed"):
        oversample(copy, Options(out=out, overwrite=True))
    assert tree(copy) == before


class Interrupting(Progress):
    @contextmanager
    def task(self, title, total):
        def advance():
            if title == "Copying originals":
                raise KeyboardInterrupt

        yield advance


def test_an_interrupted_copy_leaves_nothing_and_keeps_the_old_one(voc):
    before = tree(oversample(voc, Options(out="place/copy")).copy)
    for out in ("place/copy", "place/other"):
        with pytest.raises(KeyboardInterrupt):
            oversample(voc, Options(out=out, overwrite=True, seed=1, progress=Interrupting()))
    assert [path.name for path in Path("place").iterdir()] == ["copy"]
    assert tree(Path("place/copy")) == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "damaged"), (json.dumps({"kind": "workspace", "format": 99}), "newer")],
)
def test_a_record_that_cannot_be_trusted_is_named(voc, text, cause):
    put(Path("smallobj-work/smallobj.json"), text)
    with pytest.raises(SmallObjError, match=f"smallobj.json.*{cause}"):
        split_sizes(voc)


def test_a_copy_that_has_lost_files_is_not_reused(voc):
    first = oversample(voc).copy
    next(first.rglob("*_auto1.png")).unlink()
    assert oversample(voc).copy != first


def test_two_commands_at_once_keep_both_results(voc):
    others = []

    class StartsAnother(Progress):
        def drain(self, *arguments):
            others.append(oversample(voc, Options(seed=1)).copy)
            super().drain(*arguments)

    mine = oversample(voc, Options(progress=StartsAnother())).copy
    assert [path.name for path in (*others, mine)] == ["001-strategy-auto", "002-strategy-auto"]
