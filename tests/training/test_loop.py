import math
import os
import signal
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from smallobj import SmallObjError, read_dataset
from smallobj.training import checkpoint
from smallobj.training.batches import Batches
from smallobj.training.compute import choose_compute
from smallobj.training.learner import Learner
from smallobj.training.loop import Workplace, fit
from smallobj.training.schedule import Schedule
from smallobj.training.views import Square

FILE = Path("unfinished.safetensors")


class Toy(torch.nn.Linear):
    """Learns from its pictures and from random numbers, until `mishap` strikes at step 4."""

    selects = False

    def begin_step(self, step):
        pass

    def __init__(self, mishap=None):
        super().__init__(3, 1)
        self.mishap, self.calls = mishap, 0

    def forward(self, images, targets):
        self.calls += 1
        loss = (super().forward(images.mean(dim=(2, 3))) - torch.rand(())).square().mean()
        return {"toy": self.mishap(loss) if self.mishap and self.calls == 4 else loss}


@pytest.fixture
def trained(voc, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    batches = Batches(list(read_dataset(voc).samples.values()), Square(16), 2, "ssd", True, 0)

    def call(mishap=None, drops=(), workers=None):
        with (compute := choose_compute("cpu")).session(0):
            model, schedule = Toy(mishap), Schedule(8, 0.1, 0.1, 0.01, 2, drops)
            history = fit(model, batches, schedule, Workplace(compute, FILE, workers))
        FILE.unlink()
        return history, model.weight.tolist(), model.calls

    return call


def full_card(loss):
    raise torch.OutOfMemoryError("CUDA out of memory.")


@pytest.mark.parametrize("drops", [(), (5,)], ids=["adamw", "sgd"])
@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        (lambda loss: loss * math.inf, "the toy loss is not finite at step 4"),
        (lambda loss: (loss - loss.detach()).sqrt(), "a weight is not finite at step 4"),
        (lambda loss: torch.empty(2**58), "ran out of memory"),
        (full_card, "ran out of memory"),
    ],
)
def test_a_mishap_stops_with_its_cause_and_keeps_the_last_good_checkpoint(
    trained, drops, mishap, words
):
    history, weights, _ = trained(drops=drops)
    with pytest.raises(SmallObjError, match=f"{words}. The checkpoint of step 3 is kept"):
        trained(mishap, drops)
    assert all(tensor.isfinite().all() for tensor in load_file(FILE).values())
    assert trained(drops=drops) == (history, weights, 5)


def test_momentum_is_sound_after_loss_scaling_skips_the_first_step():
    model, pictures = Toy(), torch.ones(1, 2, 2, 3, dtype=torch.uint8)
    learner = Learner(model, Schedule(9, 0.1, 0.1, 0, drops=(9,)), choose_compute("cpu"))
    model.mishap, model.calls = lambda loss: loss * math.inf, 3
    learner.scaler, before = torch.GradScaler("cpu"), model.weight.tolist()
    learner.learn((pictures, []), 0)
    assert model.weight.tolist() == before
    assert not any(state["momentum_buffer"].any() for state in learner.optimiser.state.values())


@pytest.mark.skipif(sys.platform != "linux", reason="workers are processes only on Linux")
def test_a_killed_worker_is_an_error(trained, monkeypatch):
    monkeypatch.setattr(Batches, "__call__", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    monkeypatch.setattr("smallobj.training.loader._can_fork", lambda *_: True)
    with pytest.raises(SmallObjError, match="worker was killed"):
        trained(workers=2)


def test_a_damaged_checkpoint_is_named(trained):
    FILE.write_bytes(b"cut short")
    with pytest.raises(SmallObjError, match=f"{FILE} is damaged"):
        trained()


@pytest.mark.parametrize("forks", [False, True])
def test_workers_change_nothing_and_name_a_damaged_photo(trained, voc, monkeypatch, forks):
    if not forks:
        monkeypatch.setattr("smallobj.training.loader._can_fork", lambda *_: False)
    assert trained(workers=2) == trained()
    for photo in voc.glob("JPEGImages/*"):
        photo.write_bytes(photo.read_bytes()[:99])
    with pytest.raises(SmallObjError, match=r"^voc\S+png: the image is damaged or cut short\.$"):
        trained(workers=2)


@pytest.mark.parametrize("native", [False, True])
def test_bfloat16_is_used_only_where_the_processor_has_it(monkeypatch, native):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    assert choose_compute("cpu").dtype == (torch.bfloat16 if native else torch.float32)
