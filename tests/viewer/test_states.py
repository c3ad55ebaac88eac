"""The pages Datasets and Captures, and `status`, in each state that a project can be in."""

import errno
import json
import os
import shutil
from datetime import datetime, timedelta

import pytest

import rig
from bagmill.commands.status import find_status
from bagmill.convert.aligning import AlignTask
from bagmill.store.store import Store
from bagmill.workers.contract import WorkerLostError
from lab import Lab, age
from viewing import Seen, serving
from waiting import wait_until


def small_lab(root):
    return Lab(root, rig.profile(cameras=()), ["hdf5"])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    root = small_lab(tmp_path_factory.mktemp("project")).root
    with serving(root) as server:
        yield root, server


@pytest.fixture
def lab(running):
    """A new project in the folder of a viewer that stays open throughout."""
    for path in running[0].iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return small_lab(running[0])


@pytest.fixture
def server(running):
    return running[1]


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def test_a_project_is_shown_before_its_first_run_and_as_uploads_arrive(lab, server):
    lab.settings["datasets"]["none"] = {"where": "task = 'fold'", "formats": ["hdf5"]}
    assert Seen(lab, server).dataset() == ("empty", "there is no usable episode yet.")
    assert server.json("episodes")["total"] == 0
    whole = lab.record("a.mcap").read_bytes()
    (lab.source / "half.mcap").write_bytes(whole[:-100])
    (lab.source / "notes.txt").write_text("the gripper sticks")
    seen = Seen(lab, server)
    assert seen.captures == {"a.mcap": "new", "half.mcap": "waiting", "notes.txt": "ignored"}
    assert seen.dataset() == ("stale", "it has no version yet, and 1 capture is still to be converted")
    assert not lab.store.exists(), "looking makes no store"

    lab.stages()
    seen = Seen(lab, server)
    assert seen.captures == dict(lab.captures().select("capture_name", "status").rows()[1:])
    assert (seen.summary["converted"], seen.summary["counts"]) == (1, {"waiting": 1, "ignored": 1})
    assert seen.dataset() == ("current", None)
    assert seen.dataset("none") == ("empty", "no episode matches its `where`.")
    assert [row["capture_name"] for row in server.json("captures", state="ignored")["rows"]] == ["notes.txt"]

    lab.record("b.mcap")
    lab.source.rename(lab.root / "unmounted")
    assert "Check its `source`" in Seen(lab, server).summary["unreachable"]["arm"]
    (lab.root / "unmounted").rename(lab.source)
    seen = Seen(lab, server)
    assert (seen.captures["b.mcap"], seen.dataset()[0], seen.summary["unreachable"]) == ("new", "stale", {})
    unlisted = find_status(lab.mill.settings(), Store(lab.store), list_sources=False)
    assert (unlisted.captures, unlisted.dataset_states["all"].state) == ([], "current")


def test_a_bump_or_a_calibration_makes_only_what_it_covers_stale_until_the_run(lab, server):
    lab.record("a.mcap", day=1)
    lab.record("b.mcap", day=5)
    lab.calibrate("cal", 4, joint_offsets={"j1": 0.1})
    lab.stages()
    lab.calibrate("cal", 4, joint_offsets={"j1": 0.2})
    seen = Seen(lab, server)
    assert (seen.captures, seen.reason("b.mcap")) == ({"b.mcap": "stale"}, "the calibration cal changed")
    assert seen.dataset() == ("stale", "1 of its captures is stale, because the calibration cal changed")
    lab.stages()
    lab.profile["version"] = 2
    assert Seen(lab, server).dataset() == ("stale", "2 of its captures are stale, because the profile table changed")
    lab.stages()
    seen = Seen(lab, server)
    assert (seen.captures, seen.dataset(), seen.datasets["all"]["number"]) == ({}, ("current", None), 3)


def test_a_dataset_is_held_back_matches_nothing_or_has_a_wrong_where(lab, server):
    lab.record("a.mcap")
    lab.stages()
    topic, lab.profile["state"]["arm"]["topic"] = lab.profile["state"]["arm"]["topic"], "/mistyped"
    outcome = lab.stages().datasets["all"]
    seen = Seen(lab, server)
    assert (seen.captures, seen.dataset()) == ({"a.mcap": "failed"}, ("held_back", outcome.reason))
    assert seen.reason("a.mcap") == lab.captures()["reason"][0]
    lab.record("b.mcap")
    assert Seen(lab, server).dataset()[0] == "held_back", "a new upload does not hide it"
    (lab.source / "b.mcap").unlink()

    lab.profile["state"]["arm"]["topic"] = topic
    for where, state in ("task = 'fold'", "empty"), ("tsak = 'fold'", "failed"):
        lab.dataset["where"] = where
        outcome = lab.stages().datasets["all"]
        assert Seen(lab, server).dataset() == (state, outcome.reason)
    lab.settings["datasets"] = {}
    assert [(row["number"], row["is_in_project"]) for row in Seen(lab, server).datasets.values()] == [(1, False)]


def test_a_deferred_dataset_says_until_when(lab, server):
    lab.settings["publish_every_s"] = 7200
    lab.record("a.mcap")
    lab.stages()
    lab.mill.label("a.mcap", task="pick")
    assert Seen(lab, server).dataset() == ("stale", "since v1: episodes: 1 changed")
    assert lab.stages(unattended=True).datasets["all"].status == "deferred"
    row = (seen := Seen(lab, server)).datasets["all"]
    assert seen.dataset() == ("deferred", "since v1: episodes: 1 changed")
    published, due = map(datetime.fromisoformat, (row["published_at"], row["status"]["due_at"]))
    assert abs(due - published - timedelta(hours=2)) < timedelta(seconds=1)
    assert not seen.status.up_to_date
    lab.settings["publish_every_s"] = 0
    assert Seen(lab, server).dataset()[0] == "stale"


def test_a_failure_in_export_or_publishing_is_told_until_a_run_succeeds(lab, server, monkeypatch):
    lab.record("a.mcap")
    for step in ("bagmill.publish.export_context.run_job", "bagmill.store.versions.publish"):
        with monkeypatch.context() as patch:
            patch.setattr(step, failing(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))))
            outcome = lab.stages().datasets["all"]
        assert "No space left" in outcome.reason
        assert Seen(lab, server).dataset() == ("failed", f"in the last run, {outcome.reason}")
    lab.stages()
    assert Seen(lab, server).dataset() == ("current", None)
    assert not (lab.store / "derived/run-notes.json").exists()


def test_a_failure_that_may_pass_is_told_and_forget_takes_its_names_along(lab, server, monkeypatch):
    lab.record("private.mcap")
    lab.stages()
    lab.profile["version"] = 2
    lab.record("b.mcap")
    with monkeypatch.context() as patch:
        patch.setattr(AlignTask, "__call__", failing(WorkerLostError("the worker died over private.mcap")))
        patch.setattr("bagmill.ingest.archive.move_into_place", failing(OSError("the cable is loose")))
        report = lab.stages()
    seen = Seen(lab, server)
    assert {f"arm/{name}": seen.reason(name) for name in seen.captures} == report.failures
    assert [(row["state"], row["is_transient"]) for row in seen.rows] == [("failed", True)] * 2
    assert seen.dataset() == ("held_back", report.datasets["all"].reason)
    os.utime(lab.source / "b.mcap", (0, 0))
    assert Seen(lab, server).captures == {"private.mcap": "failed", "b.mcap": "new"}

    assert b"private" in (lab.store / "derived/run-notes.json").read_bytes()
    lab.mill.forget("private.mcap", lambda _: True)
    assert not [name for name in lab.inodes() if b"private" in (lab.store / name).read_bytes()]
    assert Seen(lab, server).captures == {"b.mcap": "new"}


def test_a_run_that_stopped_says_why_until_one_gets_past_it(lab, server, monkeypatch):
    lab.record("a.mcap")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="Read-only"):  # noqa: PT012
        patch.setattr("bagmill.catalog.build.save_tables", failing(OSError("Read-only file system")))
        lab.stages()
    seen = Seen(lab, server)
    assert (seen.summary["stopped"][:9], seen.reason("a.mcap")) == ("Read-only", "the catalog has not been updated")
    lab.stages()
    assert Seen(lab, server).summary["stopped"] is None


def test_the_viewer_follows_the_project_unasked_and_outlives_a_broken_file(lab, server):
    def eventually(test):
        wait_until(lambda: test(server.json("status")))
        return server.json("status")

    lab.record("a.mcap")
    lab.stages()
    first = eventually(lambda status: status.get("converted") == 1 and status["up_to_date"] and not status["unlisted"])
    assert server.json("status")["stamps"] == first["stamps"]
    lab.record("b.mcap")
    assert eventually(lambda status: status["counts"] == {"new": 1})["stamps"]["status"] != first["stamps"]["status"]
    with Store(lab.store).locked():
        eventually(lambda status: status["is_running"])

    (lab.root / "bagmill.yaml").write_text(json.dumps(lab.settings | {"datasts": {}}))
    assert "Did you mean 'datasets'" in eventually(lambda status: status["error"])["error"]
    assert (server.json("episodes")["total"], server.json("datasets")["rows"][0]["number"]) == (1, 1)
    lab.settings["store"] = "elsewhere"
    lab.save()
    assert eventually(lambda status: status["counts"] == {"new": 2})["error"] is None
    assert server.json("episodes")["total"] == 0


def test_a_past_version_is_listed_and_played_as_it_was_published(lab, server):
    def first_joint(episode_id, **query):
        return memoryview(server.ask(f"/api/episodes/{episode_id}/numbers", of="state", **query).content).cast("d")[0]

    for name, day in ("same.mcap", 1), ("gone.mcap", 2), ("redone.mcap", 5):
        lab.record(name, {"task": "pick"}, day=day)
    lab.stages()
    same, gone, redone = lab.manifest()["episode_id"]
    with lab.hdf5(2) as published:
        was = published["observations/qpos"][0, 0]
    lab.calibrate("cal", 4, joint_offsets={"j1": 0.5})
    lab.robot["exclude"] = ["gone.mcap"]
    lab.mill.label(same, task="push")
    lab.stages()

    listed = server.json("episodes", dataset="all/v1", where="task = 'pick'")
    assert [(row["episode_id"], row["today"]) for row in listed["rows"]] == [
        (same, "same"),
        (gone, "none"),
        (redone, "other"),
    ]
    assert server.json(f"episodes/{gone}/neighbours", dataset="all/v1")["ids"][-2:] == [gone, redone]
    about = {name: server.json(f"episodes/{name}", dataset="all/v1")["published"] for name in (same, gone, redone)}
    assert [each["plays"] for each in about.values()] == ["published"] * 3
    assert (about[same]["changes"], about[gone]["capture"]["status"]) == (['task: "pick" → "push"'], "ignored")
    assert first_joint(redone, dataset="all/v1") == pytest.approx(was)
    assert abs(first_joint(redone) - was) == pytest.approx(0.5, abs=1e-5)

    lab.mill.gc()
    about = {name: server.json(f"episodes/{name}", dataset="all/v1")["published"] for name in (gone, redone)}
    assert [each["plays"] for each in about.values()] == [None, "today"]
    assert server.ask(f"/api/episodes/{gone}/strip", dataset="all/v1").status == 204
    server.json(f"episodes/{gone}", status=404)


@pytest.mark.slow
def test_a_thinned_version_plays_every_step_and_a_limit_is_given_as_a_reason(lab, server):
    lab.dataset |= {"fps": 10, "limit": {"episodes": 1}}
    lab.record("in.mcap")
    lab.record("out.mcap")
    lab.stages()
    (inside, steps), (outside, _) = lab.episodes()["episode_id", "steps"].rows()
    wait_until(lambda: "its `limit` of 1 episode" in json.dumps(server.json(f"episodes/{outside}/datasets")))
    assert server.json(f"episodes/{inside}", dataset="all/v1")["published"]["changes"] == []
    lab.robot["exclude"] = ["in.mcap"]
    lab.stages()
    assert server.json(f"episodes/{inside}", dataset="all/v1")["row"]["steps"] == steps


@pytest.mark.slow
def test_the_command_prints_the_same_states(lab):
    lab.settings["datasets"]["none"] = {"where": "task = 'fold'", "formats": ["hdf5"]}
    lab.settings["publish_every_s"] = 7200
    lab.record("a.mcap")
    lab.stages()
    lab.record("b.mcap")
    (lab.source / "notes.txt").write_text("the gripper sticks")
    (lab.source / "broken.mcap").write_text("no recording")
    age(lab.source / "broken.mcap")
    lab.stages(unattended=True)
    printed, told = lab.command("status").stdout, json.loads(lab.command("status", "--json").stdout)
    for words in "1 capture failed", "1 file ignored", "Dataset all (deferred until 2", "Dataset none (empty): no ep":
        assert words in printed
    assert [(row["capture_name"], row["state"]) for row in told["captures"]] == [
        ("broken.mcap", "failed"),
        ("notes.txt", "ignored"),
    ]
    assert (list(told["failed"]), list(told["datasets"])) == (["arm/broken.mcap"], ["all"])
