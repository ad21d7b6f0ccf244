import pytest
import torch

from builders import random_voc
from smallobj import Options, evaluate, train_dcgan
from smallobj.training.compute import choose_compute

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_the_default_device_is_the_card_at_half_precision():
    compute = choose_compute()
    assert compute.device.type == "cuda" and compute.dtype.itemsize == 2


def test_the_detector_learns_on_the_card(tmp_path):
    source = random_voc(tmp_path / "d", count=60)
    assert evaluate(source, Options(device="cuda"), recipe="scratch", steps=200).map["all"] > 0.8


def test_the_generator_trains_on_the_card(voc):
    result = train_dcgan(voc, Options(device="cuda"), class_name="bird", steps=50)
    assert len((result.generator / "losses.csv").read_text().splitlines()) == 51
