"""`inspect` and `init`, over a floor that starts Python and reads the same captures' messages with mcap."""

import sys
import tempfile
from pathlib import Path

import workloads
from bagmill.draft.project_file import SAMPLED_CAPTURES
from official import ENVIRONMENTS
from timing import timed

FLOOR = Path(__file__).parent / "peers/read_messages.py"
SOURCES = {
    "15 s with two cameras": {"number": 1},
    "twelve of those": {},
    "10 minutes with three cameras": {"number": 1, "seconds": 600, "cameras": 3},
    "an hour at 1 kHz": {"number": 1, "seconds": 3600, "cameras": 0, "joints_hz": 1000},
}


def seconds(*words):
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        return min(timed(sys.executable, *words, cwd=folder).seconds for folder in (first, second))


for name, kind in SOURCES.items():
    paths = sorted((folder := workloads.captures(ENVIRONMENTS / "benchmark", **kind)).iterdir())
    for word, given, read in (("inspect", paths[0], paths[:1]), ("init", folder, paths[:SAMPLED_CAPTURES])):
        if word == "init" or len(paths) == 1:
            floor_s, own_s = seconds(FLOOR, *read), seconds("-m", "bagmill", word, given)
            print(f"{word:<8}{name:<32}{own_s:6.2f} s{own_s / floor_s:6.1f} x its floor of {floor_s:.2f} s", flush=True)
