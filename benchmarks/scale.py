"""How the time and memory of a run grow with the number of captures, and how quickly a large catalog answers."""

import argparse
import os
import tempfile
from pathlib import Path

import polars as pl

import rig
from lab import Lab
from timing import bagmill

BATCH = 1000


def show(what, count, timing):
    memory = f"{timing.main_mb:>7.0f} MB{timing.worker_mb:>7.0f} MB a worker"
    print(f"{what:<34}{count:>10,}{timing.seconds:>9.2f} s{memory}", flush=True)


def record(lab, numbers):
    """1.2 s each, with joints at 50 Hz, commands, and one 96x64 JPEG camera at 10 fps."""
    messages = rig.Rig(seconds=1.2, joints_hz=50, camera_hz=10).messages()
    for number in numbers:
        shift = number * 10 * rig.SECOND
        moved = [
            each._replace(
                log_ns=each.log_ns + shift,
                fields=each.fields | {"header": {"stamp": each.fields["header"]["stamp"] + shift}},
            )
            for each in messages
        ]
        labels = {"task": f"task-{number % 20}", "success": str(number % 5 > 0)}
        rig.write(lab.source / f"{number // BATCH}/{number}.mcap", moved, metadata=labels)


def measure_runs(root, count):
    lab = Lab(root, rig.profile(fps=10), formats=["lerobot"], workers=None)
    record(lab, range(count))
    os.sync()
    show("first run", count, bagmill(lab, "run"))
    show("run with nothing to do", count, min(bagmill(lab, "run") for _ in range(3)))
    record(lab, [-1])
    show("run with one late upload", count, bagmill(lab, "run"))
    assert len(lab.manifest()) == count + 1
    show("status", count, bagmill(lab, "status"))
    return lab


def measure_catalog(lab, rows):
    """The real catalog's rows, repeated under new IDs and hashes."""
    table = lab.episodes()
    table = pl.concat([table] * (rows // len(table) + 1)).head(rows).with_row_index()

    def unique(name, words):
        parts = [pl.col("index").hash(seed).cast(pl.String).str.slice(0, 16) for seed in range(words)]
        return pl.concat_str(parts).alias(name)

    names = {"episode_id": 1, "capture_id": 1, "episode_key": 2, "capture_sha256": 4}
    path = lab.store / "catalog/episodes.parquet"
    path.unlink()
    table.with_columns(unique(name, words) for name, words in names.items()).drop("index").write_parquet(path)
    show("episodes --task X", rows, min(bagmill(lab, "episodes", "--task", "task-7") for _ in range(3)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 10_000])
    parser.add_argument("--keep", type=Path, help="make the projects in this folder, and leave them there")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for count in arguments.counts:
            lab = measure_runs(Path(arguments.keep or folder, str(count)), count)
        measure_catalog(lab, 1_000_000)


if __name__ == "__main__":
    main()
