"""The Perceptual GAN beside plain Faster R-CNN, and beside the same trained for as long in all.

python benchmarks/perceptual_gan.py DATASET paper|small STEPS SEEDS [TRAIN_SPLIT CLASS,CLASS]
"""

import sys
from collections import defaultdict
from dataclasses import replace

from arms import print_against

from smallobj import Options, evaluate, oversample, train
from smallobj.report.tables import points


def main(dataset, anchors, steps, seeds, split=None, classes=None):
    options, steps = Options(train_split=split, classes=classes and classes.split(",")), int(steps)
    copy, files = oversample(dataset, options, strategy=3).copy, defaultdict(list)
    plain = {"detector": "faster-rcnn", "anchors": anchors, "steps": steps}
    gan = plain | {"detector": "perceptual-gan"}
    arms = {
        "alone": (dataset, plain),
        "strategy 3": (copy, plain),
        "control": (copy, plain | {"steps": steps + steps // 2}),
        "conditional": (copy, gan),
        "ensemble": (copy, gan | {"mode": "ensemble"}),
    }
    for seed in range(int(seeds)):
        for name, (data, choices) in arms.items():
            result = evaluate(data, replace(options, seed=seed), **choices)
            files[name].append(result.predictions)
            print(f"{name:12} seed {seed}", *map(points, result.map.values()), flush=True)
        print(train(copy, replace(options, seed=seed), **gan).feature_gap)
    for baseline in ("strategy 3", "control"):
        print_against(baseline, files, dataset, options, count_difficult=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
