"""Kills `bagmill run` at random moments while captures and labels keep coming, and checks the store after each kill.

Each run is forked from a process that has loaded the libraries. It is killed a random while after a random one of its
writes, so that the kills are spread over its work and none is spent on Python's start.
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from itertools import count
from pathlib import Path

import polars as pl

import read_back
from faulty import on_each_write
from lab import Lab

CAPTURES_A_PROJECT, KILLS_A_PROJECT = 12, 25
STAGES = ("raw", "derived/episodes", "derived/video", "catalog", "derived/hdf5", "derived/lerobot", "derived/rlds")
STAGES += ("datasets",)

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["bagmill.cli.main", "bagmill.pipelines.launch", "read_back", "lab"])


def run(root, nth, delay_s, kill):
    """In the child. If it lives, it leaves the number of its writes."""
    from bagmill.cli.main import main

    os.setsid()
    os.chdir(root)
    log, writes = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), count(1)
    os.dup2(log, 1), os.dup2(log, 2)
    timer = threading.Timer(delay_s, kill, (os.getpid(), signal.SIGKILL))
    timer.daemon = True
    on_each_write(root / "store", lambda: next(writes) == nth and timer.start())
    sys.argv = ["bagmill", "run"]
    try:
        main()
    finally:
        timer.cancel()
        Path("writes").write_text(str(next(writes)))


def check_what_readers_see(lab, read):
    """`read` has the number of episodes in each version so far, which may never fall."""
    assert (faults := lab.mill.verify().faults) == [], faults
    if (lab.store / "catalog/episodes.parquet").exists():
        assert lab.episodes()["capture_name"].is_unique().all()
    assert (lab.store / "datasets/all/latest").exists() or not read
    # `verify` has shown that a version which was read before is still the same.
    if (lab.store / "datasets/all/latest").exists() and lab.latest() not in read:
        ids = lab.manifest()["episode_id"].to_list()
        assert max(read.values(), default=0) <= len(ids) == len(set(ids))
        for episodes in read_back.every_format(lab.latest()).values():
            assert [facts["episode_id"] for _, facts in episodes] == ids
        read[lab.latest()] = len(ids)


def soak_project(root, kills, chance, where):
    lab, read, labelled = Lab(root), {}, {}
    writes = {0: 200, 2: 80}  # of a whole run's own process, by its number of workers
    while kills:
        if lab.recorded < CAPTURES_A_PROJECT and (not lab.recorded or chance.random() < 0.6):
            lab.record(f"{lab.recorded}.{chance.choice(['mcap', 'bag'])}", seconds=1.5)
        elif read:
            name = chance.choice(lab.manifest()["capture_name"].to_list())
            labelled[name] = f"task {chance.random()}"
            lab.mill.label(name, task=labelled[name])
        # Workers take long to start, and half the time they outlive the run for a moment.
        workers = lab.settings["workers"] = chance.choice([0, 0, 0, 2])
        lab.save()
        how = chance.randint(1, writes[workers]), chance.expovariate(3 if workers else 40)
        before = lab.inodes() if lab.store.exists() else {}
        child = processes.Process(target=run, args=(root, *how, chance.choice([os.kill, os.killpg])))
        child.start()
        child.join()
        if child.exitcode == -signal.SIGKILL:
            kills, writes[workers] = kills - 1, int(writes[workers] * 1.15)  # work piles up
            changed = [name for name, _ in lab.inodes().items() - before.items()]
            reached = [stage for stage in STAGES if any(name.startswith(stage) for name in changed)]
            where[reached[-1] if reached else "nothing"] += 1
        else:
            assert child.exitcode == 0, (root / "log").read_text()
            writes[workers] = int((root / "writes").read_text())
        lab.settings["workers"] = 0
        check_what_readers_see(lab, read)
    assert lab.run().ok
    check_what_readers_see(lab, read)
    assert read[lab.latest()] == lab.recorded
    assert dict(lab.manifest().filter(pl.col("task").is_not_null()).select("capture_name", "task").rows()) == labelled


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance, where, began = random.Random(arguments.seed), Counter(), time.monotonic()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        for done in range(0, arguments.kills, KILLS_A_PROJECT):
            kills = min(KILLS_A_PROJECT, arguments.kills - done)
            soak_project(Path(folder, str(done)).resolve(), kills, chance, where)
            stages = ", ".join(f"{stage} {where[stage]}" for stage in ("nothing", *STAGES))
            seconds = time.monotonic() - began
            print(
                f"{where.total()} runs killed in {seconds:.0f} s. The last that each had written: {stages}", flush=True
            )


if __name__ == "__main__":
    main()
