"""CP-SSD's two modules: neither, each and both, with three seeds and intervals against neither.

python benchmarks/ablation.py HARDHAT
"""

import sys
import time

from arms import print_against

from smallobj import Options, evaluate
from smallobj.report.tables import points

ARMS = {
    "neither": {"detector": "ssd"},
    "context": {"activation": False},
    "activation": {"context": False},
    "both": {},
}
DATA = {"train_split": "scarce", "eval_split": "test", "classes": ["helmet", "head"]}


def main(dataset):
    files = {name: [] for name in ARMS}
    for seed in range(3):
        for name, choices in ARMS.items():
            start = time.perf_counter()
            result = evaluate(dataset, Options(**DATA, seed=seed), **choices)
            files[name].append(result.predictions)
            taken = time.perf_counter() - start
            print(
                f"{name:11} seed {seed} {taken:4.0f} s ",
                *map(points, result.map.values()),
                flush=True,
            )
    print_against("neither", files, dataset, Options(**DATA))


if __name__ == "__main__":
    main(*sys.argv[1:])
