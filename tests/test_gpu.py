import shutil

import numpy as np
import pytest
import timm
import torch

from builders import random_voc, target
from smallobj import (
    Options,
    Progress,
    SmallObjError,
    evaluate,
    oversample,
    predict,
    train,
    train_dcgan,
)
from smallobj.dcgan.recipes import settings_for
from smallobj.dcgan.training import Trainer
from smallobj.detectors.build import load_detector
from smallobj.detectors.recipes import DETECTORS
from smallobj.detectors.suppression import suppress
from smallobj.training import checkpoint
from smallobj.training.compute import Compute, choose_compute

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CARD = Options(device="cuda")


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(
        "smallobj.detectors.networks.timm_model", lambda name, _: timm.create_model(name)
    )


def test_the_default_device_is_the_card_at_half_precision():
    compute = choose_compute()
    assert compute.device.type == "cuda" and compute.dtype.itemsize == 2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("detector", DETECTORS)
def test_a_detector_learns_on_the_card_and_detects_on_the_processor(
    tmp_path, monkeypatch, detector, dtype
):
    source = random_voc(tmp_path / "d", count=60)
    with monkeypatch.context() as patch:
        card = Compute(torch.device("cuda"), dtype)
        patch.setattr("smallobj.training.compute.choose_compute", lambda *_: card)
        result = evaluate(source, CARD, detector=detector, recipe="scratch", steps=300)
    shutil.rmtree(result.run / "predictions")
    on_processor = evaluate(source, Options(device="cpu"), run=result.run)
    assert min(result.map["all"], on_processor.map["all"]) > 0.8


@pytest.mark.parametrize("detector", ["cpssd", "faster-rcnn", "perceptual-gan"])
def test_the_papers_networks_train_and_detect_in_tiles(voc, detector):
    run = train(
        voc, CARD, detector=detector, recipe="paper", steps=3, batch=2, learning_rate=1e-4
    ).run
    assert predict(voc / "JPEGImages", CARD, run=run, tile=96).images == 20


@pytest.mark.parametrize("recipe", ["scratch", "paper"])
def test_a_single_shot_loss_never_waits_for_the_card(voc, recipe):
    result, compute = train(voc, CARD, recipe=recipe, steps=1, batch=2), choose_compute()
    model = load_detector(result.recipe, 3, result.run / "weights.safetensors", compute)
    images, targets = (
        torch.rand(2, 3, 300, 300, device="cuda"),
        [target([[5, 5, 90, 70]]), target([])],
    )
    try:
        for mode in ("default", "error"):
            torch.cuda.set_sync_debug_mode(mode)
            with compute.autocast():
                losses = model(images, targets)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses["box"] > 0


def test_the_card_suppresses_as_the_processor_does():
    generator = torch.Generator().manual_seed(0)
    starts = torch.randint(200, (3, 900, 1, 2), generator=generator).float()
    boxes = torch.cat([starts, starts + torch.randint(9, 60, starts.shape, generator=generator)], 3)
    scores = torch.rand(3, 900, 4, generator=generator) ** torch.tensor([1, 30, 1e9])[:, None, None]
    with choose_compute().autocast():
        on_card = suppress(scores.cuda(), boxes.cuda(), (256, 256))
    for ours, theirs in zip(on_card, suppress(scores, boxes, (256, 256)), strict=True):
        assert all(ours[key].cpu().equal(theirs[key]) for key in theirs)


def test_training_goes_on_from_a_checkpoint(voc, monkeypatch):
    class StopsOnce(Progress):
        heard = ""

        def say(self, message):
            self.heard += message
            if message.startswith("Step 20 ") and "Going on" not in self.heard:
                raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    options = Options(device="cuda", progress=StopsOnce())
    with pytest.raises(KeyboardInterrupt):
        train(voc, options, recipe="scratch", steps=40)
    run = train(voc, options, recipe="scratch", steps=40).run
    assert "Going on from step 10," in options.progress.heard
    assert len((run / "losses.csv").read_text().splitlines()) == 41


def test_a_full_card_is_an_error_with_advice(voc):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(3e8 / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(SmallObjError, match=r"ran out of memory.*--batch"):
            train(voc, CARD, recipe="scratch", steps=1, batch=32, input_size=1024)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_fgsm_raises_the_loss_on_the_card(voc):
    run = train(voc, CARD, recipe="scratch", steps=100).run
    result = oversample(voc, CARD, fgsm="weakest", run=run).fgsm
    assert result.loss_after > result.loss_before


def test_the_generator_trains_on_the_card(voc):
    result = train_dcgan(voc, CARD, class_name="bird", steps=50)
    assert len((result.generator / "losses.csv").read_text().splitlines()) == 51


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("recipe", ["quick", "paper"])
def test_replayed_steps_are_the_steps(monkeypatch, recipe, dtype):
    crops = np.random.default_rng(0).integers(256, size=(99, 32, 32, 3), dtype=np.uint8)
    compute = Compute(torch.device("cuda"), dtype)

    def losses():
        with compute.session(0), torch.backends.cudnn.flags(enabled=True, deterministic=True):
            trainer = Trainer(crops, settings_for(recipe, 12, 32), compute, 0)
            steps = [trainer.learn(step) for step in range(12)]
        return [loss.item() for step in steps for loss in step.values()]

    replayed = losses()
    monkeypatch.setattr("smallobj.training.replay._REHEARSALS", 99)
    assert replayed == pytest.approx(losses(), rel=1e-3)
