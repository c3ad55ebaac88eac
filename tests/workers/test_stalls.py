"""A task that hangs or crashes fails alone, with its real cause. One that advances is left to finish."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

import rig
from bagmill.errors import StalledError
from bagmill.workers.contract import WorkerLostError
from bagmill.workers.local import LocalWorkers
from lab import Lab
from waiting import wait_until

slow = pytest.mark.slow

# Given as source, so that a worker need not import this module and pytest.
ADVANCING = """
import time
from bagmill.heartbeat import beat
with open({log!r}, "a") as log:
    log.write("begun")
for _ in range(40):
    time.sleep(0.05)
    beat()
"""
HANGS = {
    "sleeping": partial(time.sleep, 600),
    "spinning": partial(exec, "while True: pass", {}),
    "in C, holding the interpreter": partial(re.fullmatch, "(a+)+", "a" * 99 + "b"),
}
CRASHES = {
    r"segmentation fault \(SIGSEGV\), in string_at": partial(ctypes.string_at, 0),
    "SIGKILL.*lack of memory": partial(signal.raise_signal, signal.SIGKILL),
    "exited with the status 3": partial(os._exit, 3),
}
FUNCTION = """
import os, time

def speed(message):
    if message.header.stamp.sec % 86400 // 3600 == 2 and os.path.exists({mark!r}):
        time.sleep(600)
    return 1.0
"""


@pytest.fixture(params=["local", pytest.param("dask", marks=slow)])
def workers(request, tmp_path):
    if request.param == "local":
        with closing(LocalWorkers(2, stall_s=0.5)) as workers:
            yield workers
        return
    from bagmill.workers.cluster import DaskWorkers
    from dask_cluster import DaskCluster

    with DaskCluster(tmp_path / "dask") as cluster:
        cluster.add_workers(1, "--no-nanny", threads=2)
        with closing(DaskWorkers(cluster.address, 60, tmp_path, stall_s=0.5)) as workers:
            yield workers


@pytest.mark.slow
def test_hangs_and_crashes_fail_alone_beside_a_long_task(workers, tmp_path):
    long = partial(exec, ADVANCING.format(log=str(tmp_path / "log")), {})
    outcomes = dict(workers.map({"long": long, **HANGS, **CRASHES, "sound": partial(pow, 3, 2)}.items()))
    assert (outcomes["long"], outcomes["sound"], (tmp_path / "log").read_text()) == (None, 9, "begun")
    assert [type(outcomes[name]) for name in HANGS] == [StalledError] * len(HANGS)
    for cause in CRASHES:
        assert isinstance(outcomes[cause], WorkerLostError)
        assert re.search(cause, str(outcomes[cause]))
        assert ("memory" in str(outcomes[cause])) == ("memory" in cause)


@slow
def test_a_function_that_hangs_fails_its_capture_until_it_is_retried(tmp_path):
    observed = {"speed": {"topic": "/joint_states", "function": "own.py:speed"}}
    lab = Lab(tmp_path, rig.profile((), observations=observed), formats=["hdf5"], stall_s=3)
    (mark := tmp_path / "hang").touch()
    (tmp_path / "own.py").write_text(FUNCTION.format(mark=str(mark)))
    lab.record("a.mcap"), lab.record("b.mcap"), lab.record("c.mcap")
    done = lab.command("run", code=1)
    assert "arm/b.mcap: it made no progress for 3 s, in speed (own.py, line 6)" in done.stderr
    assert lab.manifest()["capture_name"].to_list() == ["a.mcap", "c.mcap"]
    assert list(lab.stages().earlier_failures) == ["arm/b.mcap"]
    mark.unlink()
    assert lab.stages(retry=True).datasets["all"].episodes == 3


@slow
def test_a_formats_job_that_hangs_keeps_only_its_episode_out(tmp_path):
    lab = Lab(tmp_path, formats=["hdf5"], workers=2, stall_s=3)
    lab.dataset["where"] = "task = 'none'"
    lab.record("a.mcap"), lab.record("b.mcap")
    lab.stages()
    # To open a pipe that nobody writes to is to wait for ever, as on a dead network disk.
    [archived] = lab.store.glob("raw/arm/*/b.mcap")
    archived.unlink()
    os.mkfifo(archived)
    del lab.dataset["where"]
    (lab.source / "b.mcap").unlink()
    assert "its export to hdf5 failed: it made no progress for 3 s" in lab.stages().failures["arm/b.mcap"]
    assert lab.manifest()["capture_name"].to_list() == ["a.mcap"]
    report = lab.stages()
    assert (report.ok, report.datasets["all"].kept_out) == (True, {"not_exportable": 1})


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
def test_a_task_that_hangs_in_c_does_not_outlive_a_killed_run(tmp_path):
    hang = "import os, re; open('pid', 'w').write(str(os.getpid())); re.fullmatch('(a+)+', 'a' * 99 + 'b')"
    script = (
        "from functools import partial; from bagmill.workers.local import LocalWorkers; "
        f"list(LocalWorkers(1).map([(0, partial(exec, {hang!r}, {{}}))]))"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.DEVNULL) as run:
        wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        run.kill()
    wait_until(lambda: not Path("/proc", (tmp_path / "pid").read_text(), "exe").exists())


@slow
def test_a_slow_function_that_advances_is_never_stopped(tmp_path):
    observed = {"speed": {"topic": "/joint_states", "function": "own.py:speed"}}
    lab = Lab(tmp_path, rig.profile(observations=observed), stall_s=1.5)
    (tmp_path / "own.py").write_text("import time\ndef speed(message):\n    time.sleep(0.03)\n    return 1.0")
    lab.record("a.mcap")
    assert lab.stages().datasets["all"].episodes == 1
