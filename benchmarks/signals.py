"""A run on numbers from each container, encoding and layout, over a floor that only hashes and reads them.

Both are CPU time in this process, after a first run has loaded the code. The run also aligns, checks and catalogues
the episodes, and exports them to HDF5. Give parts of the inputs' names, such as `MCAP tf`, to measure only those.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import signal_floors
from lab import Lab
from signal_inputs import INPUTS, captures, write_urdf

KEPT = Path(os.environ.get("BAGMILL_READERS", Path.home() / ".cache/bagmill")) / "benchmark/signals"
# How many captures, their seconds, and the joints' rate. An array has a row for each sample.
FIRST, SIZES = (1, 2, 100), {"small": (10, 15, 100), "large": (1, 300, 500)}
ROUNDS = 2


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def run_seconds(name, size):
    with tempfile.TemporaryDirectory() as root:
        lab = Lab(Path(root), INPUTS[name][1], ["hdf5"], settle_s=0)
        lab.robot["source"] = str(captures(KEPT, name, *size))
        write_urdf(lab.root / "arm.urdf")
        seconds = cpu_seconds(lab.stages)
        steps, (number, duration_s, _) = lab.manifest()["steps"], size
        assert (steps >= 28 * duration_s).sum() == number, lab.episodes()["reason"].to_list()
    return seconds


def floor_seconds(name, size):
    folder = captures(KEPT, name, *size)
    return cpu_seconds(lambda: signal_floors.read(folder) or sys.exit(f"The floor read nothing in {folder}."))


def main(*wanted):
    print(f"{'':16}" + "".join(f"{size + ': floor':>16}{'bagmill':>9}{'ratio':>7}" for size in SIZES))
    for name in (name for name in INPUTS if not wanted or any(part in name for part in wanted)):
        run_seconds(name, FIRST), floor_seconds(name, FIRST)
        print(f"{name:16}", end="")
        for size in SIZES.values():
            rounds = [(floor_seconds(name, size), run_seconds(name, size)) for _ in range(ROUNDS)]
            floor_s, run_s = map(min, zip(*rounds, strict=True))
            print(f"{floor_s:14.3f} s{run_s:7.2f} s{run_s / floor_s:7.2f}", end="", flush=True)
        print()


if __name__ == "__main__":
    main(*sys.argv[1:])
