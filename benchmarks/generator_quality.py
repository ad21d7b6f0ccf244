"""KID of both recipes after the same time, on CIFAR-10's birds, against its 1,000 test birds.

python benchmarks/generator_quality.py CIFAR10_FOLDER BIRDS [SECONDS]

It writes each recipe's last samples into the current folder.
"""

import sys
import time
from pathlib import Path

import numpy as np

from smallobj.data.images import read_file
from smallobj.dcgan import quality
from smallobj.dcgan.features import Features
from smallobj.dcgan.recipes import RECIPES, settings_for
from smallobj.dcgan.sampling import draw_patches
from smallobj.dcgan.training import Trainer
from smallobj.report.sheets import sample_sheet
from smallobj.training.compute import choose_compute
from smallobj.training.distance import kid

TURNS = 12
PATCHES = 1000


def birds(folder):
    """Shuffled, since the files' order is not random and the first few would be a skewed sample."""
    pictures = [read_file(file) for file in sorted((folder / "bird").iterdir())]
    return np.random.default_rng(0).permutation(pictures)


def main(root, count, seconds=600):
    """The recipes take turns. Only training is timed, and no stage is chosen by its score."""
    compute, crops = choose_compute("cpu"), birds(Path(root, "train"))[: int(count)]
    features = Features("resnet18", compute)
    test = features(birds(Path(root, "test"))).what
    print(f"The training birds: KID {kid(features(crops[:PATCHES]).what, test):.0f}")
    with compute.session(0):
        trainers = {n: Trainer(crops, settings_for(n, None, 32), compute, 0) for n in RECIPES}
    steps = dict.fromkeys(trainers, 0)
    for turn in range(1, TURNS + 1):
        for name, trainer in trainers.items():
            end = time.perf_counter() + float(seconds) / TURNS
            while time.perf_counter() < end:
                trainer.learn(steps[name])
                steps[name] += 1
            patches = draw_patches(trainer.finished(), PATCHES, 0, compute)
            made = features(patches).what
            precision, recall, copies = (
                which.double().mean()
                for which in (
                    quality.among(made, test),
                    quality.among(test, made),
                    quality.copies(patches, crops, mirrored=False),
                )
            )
            print(
                f"{name:6}{float(seconds) * turn / TURNS:5.0f} s{steps[name]:8,} steps  KID "
                f"{kid(made, test):5.0f}  precision {precision:.2f}  recall {recall:.2f}  "
                f"copies {copies:.2f}",
                flush=True,
            )
            sample_sheet(patches[:48]).save(f"birds-{count}-{name}.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
