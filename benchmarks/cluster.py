"""How a run scales with Dask workers, and what each capture costs the coordinator and the scheduler."""

import importlib
import os
import tempfile
import time
from pathlib import Path

import psutil

import rig
import workloads
from dask_cluster import DaskCluster
from fleet import record
from lab import Lab
from speed import captures
from timing import bagmill

SMALL_CAPTURES = 50, 550


def scaling(folder):
    seconds = []
    with DaskCluster(folder / "dask") as cluster:
        for count, core in enumerate(sorted(os.sched_getaffinity(0))[:2], 1):
            cluster.add_workers(1, "--no-nanny", cores=[core])
            lab = Lab(folder / str(count), workloads.profile(2), ["lerobot"], workers={"dask": cluster.address})
            lab.robot["source"] = str(captures())
            lab.save()
            seconds.append(bagmill(lab, "run").seconds)
            print(f"12 captures to LeRobot on {count} one-core worker(s): {seconds[-1]:.1f} s", flush=True)
    print(f"Two are {seconds[0] / seconds[1]:.2f} times as fast as one (at least 1.7).")


def own_cost(folder):
    """The difference between two counts leaves the start-up out."""
    spent = []
    with DaskCluster(folder / "dask") as cluster:
        cluster.add_workers(2, "--no-nanny")
        scheduler = psutil.Process(cluster.scheduler.pid)
        for count in SMALL_CAPTURES:
            lab = Lab(folder / str(count), rig.profile(fps=10), ["lerobot"], workers={"dask": cluster.address})
            record(lab.source, range(count))
            began = time.process_time(), sum(scheduler.cpu_times()[:2])
            assert lab.run().converted == count
            spent.append((time.process_time() - began[0], sum(scheduler.cpu_times()[:2]) - began[1]))
    for name, few, many in zip(("coordinator", "scheduler"), *spent, strict=True):
        print(
            f"CPU time of the {name}: {(many - few) / (SMALL_CAPTURES[1] - SMALL_CAPTURES[0]) * 1000:.1f} ms a capture"
        )


if __name__ == "__main__":
    importlib.import_module("bagmill.pipelines.launch")  # so that neither count pays for the import

    for part in (scaling, own_cost):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
