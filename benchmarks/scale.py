"""How the time and memory of each command grow with the captures in a store, and with the episodes in a capture.

Captures last 1.25 s, and have joints, commands and one 96x64 JPEG camera. From 10,000 on they are the smallest that
still convert, with joints at 10 Hz and no camera. A floor starts Python, and reads, stats or hashes the same files.
"""

import argparse
import os
import resource
import sys
import tempfile
from pathlib import Path

import polars as pl

import fleet
import rig
from lab import Lab
from timing import bagmill, timed

SMALLEST_FROM = 10_000
FLOOR = Path(__file__).parent / "peers/touch_store.py"


def show(what, count, timing, floor=None):
    line = (
        f"{what:<26}{count:>10,}{timing.seconds:>9.2f} s{timing.main_mb:>6.0f} MB{timing.worker_mb:>6.0f} MB a worker"
    )
    print(line + (f"{timing.seconds / floor.seconds:>6.1f} x its floor of {floor.seconds:.2f} s" if floor else ""))
    sys.stdout.flush()


def best(count, measure, *words):
    return min(measure(*words) for _ in range(3 if count < SMALLEST_FROM else 1))


def measure_runs(root, count):
    recording, fps = (fleet.SMALL, 10) if count < SMALLEST_FROM else (fleet.SMALLEST, 5)
    lab = Lab(root, rig.profile(recording.cameras, fps=fps), formats=["lerobot"], workers=None)
    if not lab.store.exists():
        fleet.record(lab.source, range(count), recording)
        os.sync()
        show("first run", count, bagmill(lab, "run"))
    show("run with nothing to do", count, min(bagmill(lab, "run") for _ in range(3)))
    before = len(lab.manifest())
    fleet.record(lab.source, [-before], recording)
    show("run with one late upload", count, bagmill(lab, "run"))
    assert len(lab.manifest()) == before + 1
    return lab


def measure_commands(lab, count):
    store, episode = lab.store, lab.manifest()["episode_id"][count // 2]
    catalog, manifests = store / "catalog/episodes.parquet", sorted(store.glob("datasets/all/v*/manifest.parquet"))
    results = [store / "derived" / kind for kind in ("episodes", "measurements", "statistics", "glimpses", "video")]
    floors = {
        ("status",): ["--parquet", catalog, manifests[-1], "--stat", lab.source, store / "records", *results],
        ("verify",): ["--hash", *(store / name for name in ("raw", "records", "derived", "datasets", "catalog"))],
        ("diff", "all"): ["--parquet", *manifests[-2:]],
        ("episodes", "--task", "task-7"): ["--parquet", catalog],
        ("lineage", episode): ["--parquet", catalog, *manifests],
        ("label", episode, "operator=someone"): ["--parquet", catalog],
    }
    for words, work in floors.items():
        floor = best(count, timed, sys.executable, FLOOR, *work)
        show(words[0], count, best(count, bagmill, lab, *words), floor)


def measure_catalog(root, table, rows):
    """A real catalog's rows, repeated under new IDs and hashes."""
    table = pl.concat([table] * (rows // len(table) + 1)).head(rows).with_row_index()

    def unique(name, words):
        parts = [pl.col("index").hash(seed).cast(pl.String).str.slice(0, 16) for seed in range(words)]
        return pl.concat_str(parts).alias(name)

    names = {"episode_id": 1, "capture_id": 1, "episode_key": 2, "capture_sha256": 4}
    path = (lab := Lab(root)).store / "catalog/episodes.parquet"
    path.parent.mkdir(parents=True)
    table.with_columns(unique(name, words) for name, words in names.items()).drop("index").write_parquet(path)
    show("episodes", rows, min(bagmill(lab, "episodes", "--task", "task-7") for _ in range(3)))


def cpu_for_one_capture(root, episodes):
    """Each demonstration lasts 1.5 s, between a start and a stop message. It goes to all three formats."""
    lab = Lab(root, rig.profile((), fps=10, episodes={"by": "topic", "topic": "/recording"}), workers=None)
    recording = rig.Rig(seconds=2 * episodes, joints_hz=20, cameras=(), gripper=((0.001, 0.1),))
    events = [
        rig.Sent("/recording", "std_msgs/msg/Bool", recording.ns(start_s + after_s), {"data": is_on})
        for start_s in range(0, 2 * episodes, 2)
        for after_s, is_on in ((0.2, True), (1.7, False))
    ]
    rig.write(lab.source / "a.mcap", sorted([*recording.messages(), *events], key=lambda sent: sent.log_ns))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    bagmill(lab, "run")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert len(lab.manifest()) == episodes
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("counts", nargs="*", type=int, default=[10, 1000], help="of captures; 100000 takes 20 minutes")
    parser.add_argument("--keep", type=Path, help="make the stores in this folder, or use those that it has")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for count in arguments.counts:
            measure_commands(lab := measure_runs(Path(arguments.keep or folder, str(count)), count), count)
        few, many = (cpu_for_one_capture(Path(folder, f"one of {count}"), count) for count in (150, 1500))
        print(f"1,500 episodes in one capture take {many / few:.1f} x the CPU of 150: {many:.1f} s and {few:.1f} s")
        measure_catalog(Path(folder, "catalog"), lab.episodes(), 1_000_000)


if __name__ == "__main__":
    main()
