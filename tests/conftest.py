import gc
import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from builders import random_voc
from smallobj.cli.main import run

# Two test processes with a thread each are quicker than one with two. torch is not loaded yet.
os.environ["OMP_NUM_THREADS"] = "1"
SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_collection_modifyitems(items):
    """Forks are slow once the papers' networks have taken their memory, so those come last."""
    items.sort(key=lambda item: item.path.parent.name == "detectors")
    # As in the program. Each full collection would look through all of torch's objects.
    gc.set_threshold(100_000)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def voc(tmp_path):
    return random_voc(tmp_path / "voc")


@pytest.fixture(autouse=True)
def judged_without_downloads(monkeypatch):
    monkeypatch.setattr("smallobj.dcgan.recipes.FEATURES", ("random", "resnet18"))


@pytest.fixture
def few_patches(monkeypatch):
    for name in ("export.BANK", "export.TRIAL", "training._NORM_LATENTS"):
        monkeypatch.setattr(f"smallobj.dcgan.{name}", 64)


@pytest.fixture
def any_patches_will_do(monkeypatch, few_patches):
    """Lets a generator of a step or two through the checks on its patches."""
    for name in ("MIN_DIVERSITY", "MIN_EXTENT"):
        monkeypatch.setattr(f"smallobj.workflows.generator_runs.{name}", 0)
    monkeypatch.setattr("smallobj.dcgan.quality._COPY", 0)
    monkeypatch.setattr("smallobj.dcgan.bank.like_their_class", lambda rows, *_: rows[:, 0] >= 0)


@pytest.fixture
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("the real datasets are not beside the project")
    return SHARED


@pytest.fixture
def smallobj_cli(capsys):
    """Run a command line in this process."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        document = json.loads(out) if "--json" in arguments and not status else None
        return SimpleNamespace(status=status, out=out, err=err, json=document)

    return call
