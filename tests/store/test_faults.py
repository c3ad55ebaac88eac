"""Whatever goes wrong, what was published stays whole, and the next run does the rest."""

import os
import signal
import subprocess
import sys
from functools import partial

import pytest

import rig
from bagmill.convert import aligning
from bagmill.store.files import write_whole
from bagmill.workers.contract import WorkerLostError
from bagmill.workers.local import LocalWorkers
from checkout import TESTS
from lab import Lab

SUPPORT = TESTS / "support"


@pytest.mark.parametrize(
    ("kind", "stride"),
    [
        *(pytest.param(*each, marks=pytest.mark.slow) for each in (("error", 7), ("kill", 11), ("full disk", 13))),
        *(pytest.param(*each, marks=pytest.mark.soak) for each in (("kill", 3), ("full disk", 3))),
    ],
)
def test_each_write_sync_and_rename_may_fail(tmp_path, kind, stride):
    done = subprocess.run(
        [sys.executable, SUPPORT / "faulty.py", tmp_path, kind, str(stride)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert int(done.stdout) > 150, "that many operations were tried"


def test_a_task_that_kills_its_worker_fails_alone():
    workers = LocalWorkers(2)
    tasks = [
        (n, partial(signal.raise_signal, signal.SIGKILL) if n in (3, 11) else partial(pow, n, 2)) for n in range(20)
    ]
    try:
        outcomes = dict(workers.in_order(tasks))
    finally:
        workers.close()
    assert list(outcomes) == list(range(20))
    assert {n for n, each in outcomes.items() if isinstance(each, WorkerLostError)} == {3, 11}
    assert all(each == n * n for n, each in outcomes.items() if n not in (3, 11))


@pytest.mark.slow
def test_a_capture_whose_worker_crashes_is_tried_again_in_the_next_run(tmp_path, monkeypatch):
    lab = Lab(tmp_path, rig.profile(cameras=()), workers=2)
    lab.record("a.mcap"), lab.record("b.mcap")
    real = aligning.AlignTask

    def crashing(derived, capture, *arguments, **options):
        return partial(os._exit, 1) if capture.name == "b.mcap" else real(derived, capture, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr("bagmill.convert.captures.aligning", type("Crashing", (), {"AlignTask": staticmethod(crashing)}))
        report = lab.stages()
    assert "worker process died" in report.failures["arm/b.mcap"]
    assert report.datasets["all"].episodes == 1
    report = lab.stages()
    assert (report.aligned, report.datasets["all"].episodes) == (1, 2)


@pytest.mark.slow
def test_two_runs_at_once_do_the_work_once(tmp_path):
    lab = Lab(tmp_path)
    lab.record("a.mcap"), lab.record("b.bag")
    runs = [
        subprocess.Popen([sys.executable, "-m", "bagmill", "run"], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    outputs = sorted(run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0]
    assert [each.splitlines()[0] for each in outputs] == [
        "Captures: 0 new, 0 converted",
        "Captures: 2 new, 2 converted",
    ]
    assert (lab.versions(), lab.mill.verify().faults) == (["v1"], [])


@pytest.mark.slow
def test_runs_killed_at_random_moments_lose_and_double_nothing(tmp_path):
    done = subprocess.run(
        [sys.executable, SUPPORT / "soak.py", "--kills", "15", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]


@pytest.mark.parametrize("name", ["episodes.parquet", "captures.parquet"])
def test_a_run_that_stops_within_its_first_catalog_leaves_no_damage(tmp_path, monkeypatch, name):
    def stop_there(path, content):
        if path.name == name:
            raise KeyboardInterrupt
        write_whole(path, content)

    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    lab.record("a.mcap")
    with monkeypatch.context() as patch:
        patch.setattr("bagmill.catalog.tables.write_whole", stop_there)
        with pytest.raises(KeyboardInterrupt):
            lab.stages()
    assert lab.mill.verify().faults == []
    lab.stages()
    (lab.store / "catalog" / name).unlink()
    assert [fault.problem for fault in lab.mill.verify().faults] == ["is missing"]
