"""The Perceptual GAN beside plain Faster R-CNN, and beside the same trained for as long in all.

python benchmarks/perceptual_gan.py DATASET paper|small STEPS SEEDS [TRAIN_SPLIT CLASS,CLASS]

One training leaves a CUDA card mostly idle, so there the seeds run side by side.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import torch
from arms import print_against

from smallobj import Options, evaluate, oversample, train
from smallobj.report.tables import points


def one_seed(dataset, copy, options, anchors, steps, seed):
    """Each arm's predictions."""
    options, files = replace(options, seed=seed, workspace=f"seed-{seed}"), {}
    plain = {"detector": "faster-rcnn", "anchors": anchors, "steps": steps}
    gan = plain | {"detector": "perceptual-gan"}
    arms = {
        "alone": (dataset, plain),
        "strategy 3": (copy, plain),
        "control": (copy, plain | {"steps": steps + steps // 2}),
        "conditional": (copy, gan),
        "ensemble": (copy, gan | {"mode": "ensemble"}),
    }
    for name, (data, choices) in arms.items():
        result = evaluate(data, options, count_difficult=True, **choices)
        files[name] = result.predictions
        print(f"{name:12} seed {seed}", *map(points, result.map.values()), flush=True)
    print(f"seed {seed}", train(copy, options, **gan).feature_gap, flush=True)
    return files


def main(dataset, anchors, steps, seeds, split=None, classes=None):
    options = Options(train_split=split, classes=classes and classes.split(","), workers=2)
    copy = oversample(dataset, options, strategy=3).copy
    job = partial(one_seed, dataset, copy, options, anchors, int(steps))
    at_once = int(seeds) if torch.cuda.is_available() else 1
    with ProcessPoolExecutor(at_once, get_context("spawn")) as pool:
        runs = [*pool.map(job, range(int(seeds)))]
    files = {name: [run[name] for run in runs] for name in runs[0]}
    for baseline in ("alone", "strategy 3", "control"):
        print_against(baseline, files, dataset, options, count_difficult=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
