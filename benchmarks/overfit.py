"""Every plain detector and recipe, trained on four real photos and scored on those four.

python benchmarks/overfit.py DATASET [DEVICE]
"""

import sys
import tempfile
import time
from pathlib import Path

from smallobj import read_dataset
from smallobj.detectors.build import batches_for
from smallobj.detectors.fitting import fitted
from smallobj.detectors.networks import build_detector
from smallobj.detectors.recipes import DETECTORS, GAN, RECIPES, recipe_for
from smallobj.evaluation.matching import Truth
from smallobj.evaluation.scores import Scorer, Scoring
from smallobj.progress import SILENT
from smallobj.training.compute import choose_compute
from smallobj.training.inference import Finder
from smallobj.training.loop import Workplace, fit

PHOTOS = 4
SETTINGS = {
    "quick": {"steps": 300, "batch": 4},
    "scratch": {"steps": 1200, "batch": 8},
    "paper": {"steps": 120, "batch": 4, "augment": "flip", "flip": False},
}
PAPER_RCNN = {"steps": 300, "batch": 1, "input_size": 400, "learning_rate": 0.002}


def overfit(root, device=None, **choices):
    """mAP on the dataset's first photos that have objects, and the steps that it took."""
    dataset, compute = read_dataset(root), choose_compute(device)
    samples = [s for s in dataset.samples.values() if s.image_file and len(s.objects)][:PHOTOS]
    recipe = fitted(recipe_for(choices), samples, PHOTOS)
    with tempfile.TemporaryDirectory() as folder, compute.session(0):
        model = build_detector(recipe, len(dataset.classes), pretrained=True)
        place = Workplace(compute, Path(folder) / "checkpoint")
        fit(model, batches_for(recipe, samples, 0), recipe.schedule, place)
    found = Finder(model, recipe.view, compute).detect(samples, None, SILENT)
    return Scorer(found, Truth.of(samples, dataset.classes), Scoring()).scores.map[
        "all"
    ], recipe.steps


def main(root, device=None):
    """Print a line for each, and return the lowest mAP."""
    scores = []
    for recipe in RECIPES:
        for detector in (name for name in DETECTORS if name != GAN):
            own = PAPER_RCNN if (recipe, detector) == ("paper", "faster-rcnn") else {}
            start, choices = time.perf_counter(), SETTINGS[recipe] | own
            score, steps = overfit(root, device, detector=detector, recipe=recipe, **choices)
            taken = time.perf_counter() - start
            print(
                f"{detector:12}{recipe:8}{steps:5} steps {taken:5.0f} s  mAP {100 * score:.1f}",
                flush=True,
            )
            scores.append(score)
    return min(scores)


if __name__ == "__main__":
    sys.exit("A detector fell short of 80." if main(*sys.argv[1:]) < 0.8 else 0)
