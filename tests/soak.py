"""Kills `bagmill run` at random moments while captures and labels keep coming, and checks the store after each kill."""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import polars as pl

import read_back
from lab import Lab

CAPTURES_A_PROJECT = 12


def start(lab):
    command = [sys.executable, "-m", "bagmill", "run"]
    return subprocess.Popen(
        command, cwd=lab.root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
    )


def check_what_readers_see(lab, least):
    """Returns how many episodes are published, which may never fall."""
    assert lab.mill.verify().faults == []
    if (lab.store / "catalog/episodes.parquet").exists():
        assert lab.episodes()["capture_name"].is_unique().all()
    if not (lab.store / "datasets/all/latest").exists():
        assert least == 0
        return 0
    ids = lab.manifest()["episode_id"].to_list()
    assert least <= len(ids) == len(set(ids))
    for episodes in read_back.every_format(lab.latest()).values():
        assert [facts["episode_id"] for _, facts in episodes] == ids
    return len(ids)


def soak_project(root, kills, chance, where):
    lab, published, lasts = Lab(root, workers=2), 0, 7.0
    labelled = {}
    while kills:
        if lab.recorded < CAPTURES_A_PROJECT and chance.random() < 0.6:
            lab.record(f"{lab.recorded}.{chance.choice(['mcap', 'bag'])}", seconds=1.5)
        elif published:
            name = chance.choice(lab.manifest()["capture_name"].to_list())
            labelled[name] = f"task {kills}"
            lab.mill.label(name, task=labelled[name])
        began, before, run = time.monotonic(), lab.inodes() if lab.store.exists() else {}, start(lab)
        try:
            # The first second or so only imports libraries.
            _, errors = run.communicate(timeout=chance.uniform(lasts * 0.25, lasts))
            assert run.returncode == 0, errors.decode()
            lasts = time.monotonic() - began
        except subprocess.TimeoutExpired:
            # Half the time the workers outlive the run for a moment.
            chance.choice([os.kill, os.killpg])(run.pid, signal.SIGKILL)
            run.communicate()
            kills, lasts = kills - 1, lasts * 1.05
            changed = {name.split("/")[0] for name, _ in lab.inodes().items() - before.items()}
            where[next((each for each in ("datasets", "catalog", "derived", "raw") if each in changed), "nothing")] += 1
        published = check_what_readers_see(lab, published)
    lab.command("run")
    assert check_what_readers_see(lab, published) == lab.recorded
    assert dict(lab.manifest().filter(pl.col("task").is_not_null()).select("capture_name", "task").rows()) == labelled


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance, where = random.Random(arguments.seed), Counter()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        for done in range(0, arguments.kills, 25):
            soak_project(Path(folder, str(done)), min(25, arguments.kills - done), chance, where)
            print(f"{where.total()} runs killed, by the last folder that they had changed: {dict(where)}", flush=True)


if __name__ == "__main__":
    main()
