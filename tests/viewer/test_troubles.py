"""How a real server that is away, a refused upload and a lost Dask worker appear in the viewer and in Dagster."""

import time
import uuid

import pytest

import rig
from dagster_ui import checks, colours, instance_of
from dask_cluster import DaskCluster
from lab import Lab
from remote_lab import either, on_s3
from viewing import Seen, serving
from waiting import wait_until


def problems_in_dagster(lab, asset, check):
    with instance_of(lab) as instance:
        return checks(instance, asset)[check]


def colours_in_dagster(lab):
    with instance_of(lab) as instance:
        return colours(instance)


@pytest.mark.servers
@either
def test_a_source_that_is_away_is_named_and_its_upload_shows_once_it_is_back(far):
    far.record("a.mcap")
    assert far.push().run().ok
    with serving(far.root) as server:
        assert Seen(far, server).summary["unreachable"] == {}
        far.record("b.mcap")
        far.push().line.cut()
        report = far.run()
        seen = Seen(far, server)
        assert seen.summary["unreachable"] == report.unreachable
        assert problems_in_dagster(far, "raw_captures", "robots_reachable") == report.unreachable
        assert "does not answer" in report.unreachable["arm"]
        assert (seen.captures, seen.dataset()) == ({}, ("current", None))

        far.line.cut("up")
        seen = Seen(far, server)
        assert (seen.summary["unreachable"], seen.captures, seen.dataset()[0]) == ({}, {"b.mcap": "new"}, "stale")
        assert far.run().ok
        seen = Seen(far, server)
        assert (seen.captures, seen.dataset(), seen.summary["converted"]) == ({}, ("current", None), 2)
        assert problems_in_dagster(far, "raw_captures", "robots_reachable") == {}


@pytest.mark.servers
@on_s3
def test_a_bucket_is_listed_once_however_often_pages_ask_and_its_silence_holds_no_page(far):
    far.record("a.mcap")
    far.push().stages()
    with serving(far.root) as server:
        assert server.json("status", fresh="true")["up_to_date"]
        far.line.requests.clear()
        far.mill.label("a.mcap", task="pick")
        wait_until(lambda: server.json("status")["relabelled"] == 1)
        for _ in range(20):
            server.json("captures")
            time.sleep(0.1)
        assert far.line.requests == []

        far.line.cut("silent")
        far.profile["version"] = 2
        far.save()
        began = time.monotonic()
        wait_until(lambda: server.json("status")["counts"] == {"stale": 1})
        assert server.json("datasets")["unlisted"] == ["arm"]
        assert time.monotonic() - began < 12, "which is less than one request waits for the bucket"


@pytest.mark.servers
def test_an_upload_that_waits_or_is_refused_gives_the_buckets_reason(tmp_path, s3, s3_line):
    lab, prefix = Lab(tmp_path / "project", rig.profile(cameras=()), ["hdf5"]), uuid.uuid4().hex
    lab.record("a.mcap")
    lab.run()
    lab.dataset["publish"], url = f"s3://fleet/{prefix}", f"s3://fleet/{prefix}/all/v1"
    lab.save()
    with serving(lab.root) as server:

        def uploads():
            seen = Seen(lab, server)
            assert seen.dataset() == ("current", None)
            assert seen.status.up_to_date == (not seen.status.uploads)
            return [(upload["url"], upload["state"], upload["reason"]) for upload in seen.datasets["all"]["uploads"]]

        assert uploads() == [(url, "waiting", "it has not been sent yet. The next run sends it.")]
        s3_line.cut()
        report = lab.run()
        assert uploads() == [(url, "waiting", report.upload_failures[url])]

        s3_line.cut("up")
        s3.put(f"{prefix}/all/v7/notes.txt", b"another team's")
        report = lab.run()
        assert "holds a v7" in report.upload_failures[url]
        assert uploads() == [(url, "refused", report.upload_failures[url])]
        assert problems_in_dagster(lab, "datasets/all", "published") == report.upload_failures

        lab.dataset["publish"] += "-own"
        assert lab.run().ok
        assert uploads() == []
        assert problems_in_dagster(lab, "datasets/all", "published") == {}


# A worker that loads this dies at each task, for as long as the file `deadly` exists.
DYING = """
import os
from bagmill.workers import watchdog

watchdog.run_watched = lambda *task, run=watchdog.run_watched: os._exit(1) if os.path.exists("deadly") else run(*task)
"""


@pytest.mark.slow
def test_a_lost_dask_worker_fails_a_capture_until_the_next_run_and_a_refused_one_is_named(tmp_path):
    lab = Lab(tmp_path / "project", rig.profile(cameras=()), ["hdf5"])
    lab.record("a.mcap")
    lab.run()
    with DaskCluster(tmp_path / "dask") as cluster, serving(lab.root) as server:
        lab.settings["workers"], lab.profile["version"] = {"dask": cluster.address}, 2
        unfit = "from bagmill import converters; converters.VERSIONS['video'] += 1"
        cluster.add_workers(1, "--no-nanny", "--preload", unfit)
        [refused] = cluster.client.nthreads()
        (cluster.folder / "dying.py").write_text(DYING)
        (cluster.folder / "deadly").touch()
        cluster.add_workers(1, "--preload", "dying.py")
        report = lab.run()
        seen = Seen(lab, server)
        assert [(row["state"], row["is_transient"]) for row in seen.rows] == [("failed", True)]
        assert seen.reason("a.mcap") == report.failures["arm/a.mcap"]
        assert "two Dask workers were lost" in seen.reason("a.mcap")
        assert seen.dataset() == ("held_back", report.datasets["all"].reason)
        assert "the video converter" in seen.summary["refused_workers"][refused]
        assert colours_in_dagster(lab) == {"arm/a.mcap": "red"}
        assert problems_in_dagster(lab, "episodes", "all_converted") == report.failures
        assert problems_in_dagster(lab, "datasets/all", "published") == {"all": report.datasets["all"].reason}

        (cluster.folder / "deadly").unlink()
        cluster.workers[0].kill()
        wait_until(lambda: refused not in (alive := cluster.client.nthreads()) and alive)
        assert lab.run().ok
        seen = Seen(lab, server)
        assert (seen.captures, seen.dataset(), seen.summary["refused_workers"]) == ({}, ("current", None), {})
        assert colours_in_dagster(lab) == {"arm/a.mcap": "green"}
