"""Judges every published step of seeded random rigs against the truth. Usage: exactness.py [FIRST_SEED [COUNT]]"""

import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from judging import judge


def verdict_of(seed):
    with tempfile.TemporaryDirectory() as folder:
        return judge(seed, Path(folder))


def main(first=400_000, count=500):
    counts, steps, bad = Counter(), 0, 0
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for each in pool.map(verdict_of, range(first, first + count), chunksize=5):
            drawn, steps = each.drawn, steps + each.steps
            outcome = "wrong" if each.wrong else "whole" if each.is_whole else "in part" if each.steps else "kept out"
            counts.update((fault, outcome) for fault in drawn.faults or ["no fault"])
            if each.wrong or not (drawn.faults or each.is_whole):
                bad += 1
                print(f"seed {drawn.seed}, {drawn.container}, {drawn.faults}: {each.wrong or each.reasons}")
    outcomes = "whole", "in part", "kept out", "wrong"
    print(f"{'':16}" + "".join(f"{each:>10}" for each in outcomes))
    for fault in sorted({fault for fault, _ in counts}):
        print(f"{fault:16}" + "".join(f"{counts[fault, each]:10}" for each in outcomes))
    print(f"{count} rigs published {steps:,} steps. {bad} published a wrong one, or lost a faultless episode.")
    return bool(bad)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
