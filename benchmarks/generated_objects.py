"""Generated objects against real crops: strategy 4 against 2, and 5 against 3.

python benchmarks/generated_objects.py HARDHAT
python benchmarks/generated_objects.py VOCdevkit CIFAR10_FOLDER
"""

import sys
from dataclasses import replace

from arms import print_against

from smallobj import Options, evaluate, oversample, train_dcgan
from smallobj.report.tables import points

HARDHAT = Options(train_split="scarce", eval_split="test", classes=["helmet", "head"])
FROM_CIFAR = ("bird", "aeroplane", "car", "horse", "boat")


def main(dataset, cifar=None):
    options, seeds, pairs = (Options(), 1, ["35"]) if cifar else (HARDHAT, 3, ["24", "35"])
    for name in FROM_CIFAR if cifar else ():
        print(name, train_dcgan(dataset, class_name=name, auxiliary=[f"cifar10={cifar}"]).quality)
    for pair in pairs:
        files = {strategy: [] for strategy in pair}
        for strategy, own in files.items():
            copy = oversample(dataset, options, strategy=strategy)
            generated = sum(row.generated for row in copy.classes.values())
            print(f"Strategy {strategy}: {copy.pasted:,} pastes, {generated:,} generated")
            for seed in range(seeds):
                result = evaluate(copy.copy, replace(options, seed=seed))
                own.append(result.predictions)
                print(f"seed {seed}", *map(points, result.map.values()), flush=True)
        print_against(pair[0], files, dataset, options, count_difficult=bool(cifar))


if __name__ == "__main__":
    main(*sys.argv[1:])
