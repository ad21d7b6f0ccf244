from pathlib import Path

import pytest

from smallobj.detectors.fitting import fitted
from smallobj.detectors.recipes import recipe_for
from smallobj.structures import Objects, Sample


def photos(box, size=(400, 300), count=500, objects=1):
    own = Objects.plain([box] * objects, [0] * objects)
    return [Sample(str(number), *size, own, Path()) for number in range(count)]


def fit(samples, **choices):
    return fitted(recipe_for(choices), samples, len(samples))


@pytest.mark.parametrize("detector", ["cpssd", "ssd"])
def test_the_papers_schedule(detector):
    recipe = fit(photos((0, 0, 5, 5)), detector=detector, recipe="paper")
    schedule = recipe.schedule
    assert (recipe.batch, recipe.input_size, recipe.augment, recipe.flip) == (32, 300, "ssd", True)
    assert (schedule.steps, schedule.momentum, schedule.weight_decay) == (120_000, 0.9, 5e-4)
    steps = 0, 79_999, 80_000, 99_999, 100_000, 119_999
    rates = [schedule.backbone_rate * schedule.factor(step) for step in steps]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4, 1e-5, 1e-5])
    assert schedule.learning_rate == schedule.backbone_rate


def test_faster_rcnn_has_the_papers_rate():
    recipe = recipe_for({"detector": "faster-rcnn", "recipe": "paper"})
    rates = [recipe.learning_rate * recipe.schedule.factor(step) for step in (500, 49_999, 50_000)]
    assert rates == pytest.approx([0.01, 0.01, 0.001]) and recipe.steps == 70_000
    assert [recipe.view.input_size(s) for s in ((500, 375), (100, 500))] == [
        (800, 600),
        (200, 1000),
    ]


def test_a_shorter_schedule_keeps_its_proportions():
    assert recipe_for({"recipe": "paper", "steps": 60}).schedule.drops == (40, 50)


def test_cpssd_without_both_modules_is_ssd():
    assert recipe_for({"context": False, "activation": False}) == recipe_for({"detector": "ssd"})


def test_a_missing_module_is_named():
    assert recipe_for({"context": False}).title == "cpssd (quick, no context)"


def test_a_misspelt_keyword_is_not_dropped():
    with pytest.raises(TypeError, match="step"):
        recipe_for({"step": 5})


def test_quick_fits_the_objects():
    tiny, usual, large = (photos((0, 0, side, side)) for side in (7, 60, 290))
    assert fit(tiny + large).strides == (4, 8, 16, 32, 64)
    usual, large = fit(usual), fit(large)
    assert (usual.strides, large.strides) == ((4, 8, 16, 32), (8, 16, 32, 64))
    assert (usual.input_size, usual.octaves, large.input_size, large.octaves) == (160, 1, 256, 2)
    assert usual.steps > large.steps
    assert fit(photos((0, 0, 10, 40)), detector="faster-rcnn").ratios == (4, 4, 4)


def test_large_crowded_photos_get_large_crops_and_more_steps():
    lone, crowded = (fit(photos((0, 0, 9, 9), (4000, 3000), objects=n)) for n in (1, 30))
    assert lone.input_size == 256 and crowded.steps == pytest.approx(10 * lone.steps, rel=0.01)


def test_what_is_given_is_kept():
    recipe = fit(photos((0, 0, 60, 60)), steps=7, input_size=320, batch=3, learning_rate=2e-4)
    assert (recipe.steps, recipe.view.crop, recipe.batch) == (7, 320, 3)
    assert (recipe.learning_rate, recipe.backbone_rate) == pytest.approx((2e-4, 3e-5))
