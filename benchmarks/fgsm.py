"""What FGSM does to the loss and to its class, from `scarce` to `test` with two seeds.

python benchmarks/fgsm.py HARDHAT CLASS|weakest
"""

import sys
from dataclasses import replace

from arms import print_against

from smallobj import Options, evaluate, oversample, train

OPTIONS = Options(train_split="scarce", classes=["helmet", "head"])


def main(dataset, name):
    attacked = train(dataset, OPTIONS)
    made = oversample(dataset, OPTIONS, fgsm=name, run=attacked.run)
    print(made.fgsm.words, flush=True)
    files = {
        arm: [evaluate(data, replace(OPTIONS, seed=seed)).predictions for seed in (0, 1)]
        for arm, data in (("none", dataset), ("fgsm", made.copy))
    }
    for classes in ([made.fgsm.class_name], OPTIONS.classes):
        print(*classes)
        print_against("none", files, dataset, replace(OPTIONS, classes=classes))


if __name__ == "__main__":
    main(*sys.argv[1:])
