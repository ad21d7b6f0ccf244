"""Time a comparison of six arms and two seeds, and show what FGSM does to its class.

python benchmarks/six_arms.py HARDHAT

Run it in an empty folder, or finished runs are reused.
"""

import sys
import time
from dataclasses import replace

from arms import print_against

from smallobj import Options, compare, oversample

OPTIONS = Options(train_split="scarce", classes=["helmet", "head"])


def main(dataset):
    start = time.perf_counter()
    result = compare(dataset, OPTIONS, strategies="none,1,3,5,auto,fgsm", seeds=2)
    print(f"{time.perf_counter() - start:,.0f} s, with {result.steps} steps in a run")
    files = {name: [run.predictions for run in arm.runs] for name, arm in result.arms.items()}
    print_against("none", files, dataset, OPTIONS)
    fgsm = oversample(dataset, OPTIONS, fgsm="weakest", run=result.arms["none"].runs[0].run).fgsm
    print(fgsm.words)
    pair = {name: files[name] for name in ("none", "fgsm")}
    print_against("none", pair, dataset, replace(OPTIONS, classes=[fgsm.class_name]))


if __name__ == "__main__":
    main(*sys.argv[1:])
