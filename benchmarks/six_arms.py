"""Time a comparison of six arms and two seeds.

python benchmarks/six_arms.py HARDHAT

Run it in an empty folder, or finished runs are reused.
"""

import sys
import time

from arms import print_against
from fgsm import OPTIONS

from smallobj import compare


def main(dataset):
    start = time.perf_counter()
    result = compare(dataset, OPTIONS, strategies="none,1,3,5,auto,fgsm", seeds=2)
    print(f"{time.perf_counter() - start:,.0f} s, with {result.steps} steps in a run")
    files = {name: [run.predictions for run in arm.runs] for name, arm in result.arms.items()}
    print_against("none", files, dataset, OPTIONS)


if __name__ == "__main__":
    main(*sys.argv[1:])
