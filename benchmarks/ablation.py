"""CP-SSD's two modules: neither, each and both, with three seeds and intervals against neither.

python benchmarks/ablation.py HARDHAT
"""

import sys
import time

from smallobj import Options, compare, evaluate
from smallobj.report.tables import points
from smallobj.report.verdict_parts import interval_text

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
    for name, arm in compare(dataset, Options(**DATA), predictions=files).arms.items():
        changes = (
            f"{points(d.mean, True)} ({interval_text(d)})" for d in (arm.difference or {}).values()
        )
        print(name, *map(points, arm.map.values()), *changes, sep=" | ")


if __name__ == "__main__":
    main(*sys.argv[1:])
