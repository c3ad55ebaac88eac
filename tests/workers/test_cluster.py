"""A Dask cluster makes what one machine makes, whatever happens to its workers."""

import gc
import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

import rig
from bagmill.errors import ProjectError
from bagmill.store.derived import Derived
from bagmill.workers.cluster import DaskWorkers
from bagmill.workers.contract import WorkerLostError
from bagmill.workers.local import LocalWorkers
from dask_cluster import DaskCluster, published
from lab import Lab
from waiting import wait_until

slow = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path):
    with DaskCluster(tmp_path / "dask") as running:
        yield running


def twins(tmp_path, cluster, captures):
    for number in range(captures):
        robot = rig.Rig(seconds=2 if number else 21, start_ns=rig.MARCH + number * rig.DAY)
        robot.write(tmp_path / f"in/{number}.mcap")
    labs = Lab(tmp_path / "local"), Lab(tmp_path / "remote", workers={"dask": cluster.address})
    for lab in labs:
        lab.robot["source"] = str(tmp_path / "in")
    assert labs[0].stages().ok
    return labs


@slow
def test_a_cluster_publishes_the_same_bytes_though_a_worker_is_killed(tmp_path, cluster):
    local, remote = twins(tmp_path, cluster, 10)
    cluster.add_workers(1, "--no-nanny")
    cluster.add_workers(1, "--no-nanny", threads=3)

    def kill():
        wait_until(lambda: list(remote.store.glob("derived/video/*/*")))
        cluster.workers[0].kill()

    threading.Thread(target=kill).start()
    done = remote.command("run")
    assert cluster.workers[0].poll() == -signal.SIGKILL
    assert "Captures: 10 new, 10 converted\n" in done.stdout
    assert remote.episodes().equals(local.episodes())
    assert published(remote) == published(local)
    assert remote.mill.verify().faults == []
    cluster.scheduler.kill()
    assert "unchanged" in remote.command("run").stdout, "with nothing to do, no cluster is needed"


@slow
def test_a_task_that_kills_its_worker_fails_alone(tmp_path, cluster):
    cluster.add_workers(2)
    workers = DaskWorkers(cluster.address, 60, tmp_path)
    tasks = [(n, partial(signal.raise_signal, signal.SIGKILL) if n == 7 else partial(pow, n, 2)) for n in range(30)]
    try:
        outcomes = dict(workers.in_order([*tasks, (30, partial(int, "x"))]))
    finally:
        workers.close()
    assert isinstance(outcomes.pop(7), WorkerLostError)
    assert isinstance(outcomes.pop(30), ValueError)
    assert outcomes == {n: n * n for n in range(30) if n != 7}


@slow
def test_a_worker_that_dies_as_it_hands_over_a_result_leaves_no_traceback(tmp_path, cluster, caplog):
    dying = "import os; dask_setup = lambda worker: worker.handlers.update(get_data=lambda *_, **__: os._exit(1))"
    cluster.add_workers(1, "--no-nanny", "--preload", dying)
    cluster.add_workers(1, "--no-nanny")
    with closing(DaskWorkers(cluster.address, 60, tmp_path)) as workers:
        assert dict(workers.map((n, partial(pow, n, 2)) for n in range(6))) == {n: n * n for n in range(6)}
    assert cluster.workers[0].wait(60) == 1
    gc.collect()  # asyncio reports a failed task when it is freed
    assert [each.getMessage() for each in caplog.records if each.name == "asyncio"] == []


class Odd(OSError):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def raise_odd():
    raise Odd("this", "that")


@pytest.mark.parametrize("kind", ["local", pytest.param("dask", marks=slow)])
def test_an_outcome_that_cannot_be_pickled_keeps_its_reason(request, tmp_path, kind):
    if kind == "dask":
        (cluster := request.getfixturevalue("cluster")).add_workers(1, "--no-nanny")
    with closing(DaskWorkers(cluster.address, 60, tmp_path) if kind == "dask" else LocalWorkers(1)) as workers:
        odd, lock, sound = dict(workers.in_order(enumerate([raise_odd, threading.Lock, partial(pow, 3, 2)]))).values()
    assert (type(odd), str(odd), sound) == (OSError, "this and that", 9)
    assert "cannot pickle" in str(lock)


def test_tasks_that_make_the_same_result_at_once_all_succeed(tmp_path):
    derived, together = Derived(str(tmp_path / "derived"), tmp_path), threading.Barrier(4)

    def make(number):
        with derived.making("video", f"key{number // 8}") as draft:
            draft.data["number"] = number // 8
            together.wait(10)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(make, range(160)))
    assert [derived.get("video", f"key{n}").data["number"] for n in range(20)] == list(range(20))


@slow
def test_a_paused_worker_or_a_frozen_scheduler_holds_no_run_for_ever(tmp_path, cluster, monkeypatch):
    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9

    cluster.add_workers(2, "--no-nanny")
    tasks = [(n, partial(pow, n, 2)) for n in range(9)]
    with closing(DaskWorkers(cluster.address, 2, tmp_path)) as workers:
        assert dict(workers.map(tasks[:1])) == {0: 0}
        cluster.client.run(pause, workers=[min(cluster.client.nthreads())])
        wait_until(lambda: len(cluster.client.sync(cluster.client.scheduler.ncores_running)) == 1)
        assert dict(workers.map(tasks)) == {n: n * n for n in range(9)}
        monkeypatch.setattr("bagmill.workers.cluster._ANSWER_WITHIN_S", 1)
        cluster.scheduler.send_signal(signal.SIGSTOP)
        with pytest.raises(OSError, match="cannot be reached"):
            list(workers.map(tasks))
        cluster.scheduler.send_signal(signal.SIGCONT)


@slow
def test_a_worker_with_another_converter_is_refused(tmp_path, cluster):
    local, remote = twins(tmp_path, cluster, 1)
    cluster.add_workers(
        1, "--no-nanny", "--preload", "from bagmill import converters; converters.VERSIONS['video'] += 1"
    )
    done = remote.command("run", code=1)
    assert "is refused, since it has the video converter" in " ".join(done.stderr.split())
    assert not list(remote.store.glob("raw/*/*"))

    cluster.add_workers(1, "--no-nanny")
    assert "was refused" in remote.command("run").stderr
    assert published(remote) == published(local)


@slow
def test_a_scheduler_that_dies_stops_the_run_and_fails_no_capture(tmp_path, cluster):
    local, remote = twins(tmp_path, cluster, 6)
    cluster.add_workers(1, "--no-nanny")

    def kill():
        wait_until(lambda: list(remote.store.glob("derived/episodes/*/*")))
        cluster.scheduler.kill()

    threading.Thread(target=kill).start()
    impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    assert "The Dask scheduler at" in remote.command("run", code=1, env=impatient, timeout=480).stderr
    remote.settings["workers"] = 0
    assert remote.stages().ok
    assert published(remote) == published(local)


def test_a_scheduler_that_is_not_there_is_named(lab, monkeypatch):
    monkeypatch.setattr("bagmill.workers.cluster._CONNECT_WITHIN_S", 0.2)
    lab.record("a.mcap")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        lab.settings["workers"] = {"dask": f"tcp://127.0.0.1:{closed.getsockname()[1]}"}
        with pytest.raises(OSError, match=r"scheduler at tcp://127.0.0.1:\d+ cannot be reached"):
            lab.stages()


@pytest.mark.parametrize(
    ("workers", "words"),
    [
        ({"dask": "scheduler"}, r"workers.dask: .*tcp://HOST:PORT"),
        ({"dusk": "tcp://127.0.0.1:1"}, "Did you mean 'dask'"),
        ("many", "a count from 0 to 1024"),
        ({"dask": "tcp://127.0.0.1:1"}, r"pip install 'bagmill\[dask\]'"),
    ],
)
def test_wrong_workers_are_explained(lab, monkeypatch, workers, words):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "bagmill.workers.cluster")
    lab.settings["workers"] = workers
    with pytest.raises(ProjectError, match=words):
        lab.stages()
