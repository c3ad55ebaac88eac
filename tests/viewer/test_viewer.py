"""The viewer's server, and an episode in Python. test_browser.py has the page."""

import io
import os
import struct

import numpy as np
import polars as pl
import pytest
from PIL import Image

import rig
from bagmill.catalog.query import QueryError
from bagmill.commands.episode.ages import ages_s
from bagmill.errors import BagmillError
from bagmill.store.store import Store
from bagmill.viewer.conditions import Conditions
from viewing import HOSTILE, ids_of, make_lab, serving, true_times


@pytest.fixture(scope="module")
def viewed(tmp_path_factory):
    lab = make_lab(tmp_path_factory.mktemp("viewed"))
    with serving(lab.root) as server:
        yield lab, server, ids_of(lab)


def names(server, **filters):
    return "".join(row["capture_name"][0] for row in server.json("episodes", **filters)["rows"])


def pictures(response):
    file = io.BytesIO(response.content)
    return [
        np.asarray(Image.open(io.BytesIO(file.read(*struct.unpack("<I", size)))))
        for size in iter(lambda: file.read(4), b"")
    ]


def test_an_episode_gives_its_arrays_and_frames_in_any_order(viewed):
    lab, _, ids = viewed
    episode, times = lab.mill.episode(ids["r"]), true_times(lab, ids["r"])
    assert episode.names["state"] == ["j1", "j2", "finger"]
    assert episode.state == pytest.approx(np.column_stack(list(rig.joints_at(times).values())), abs=1e-3)
    assert episode.action.shape == (len(episode), 3)
    steps = [25, 3, 4, -1, 0, 17, 17]
    for camera in ("top", "wrist"):
        assert [rig.time_shown(each) for each in episode.frames(camera)[steps]] == pytest.approx(times[steps], abs=1e-3)
    assert np.asarray(episode.frames("range"))[:, -1, -1] == pytest.approx(1000 + 1000 * times, abs=1)
    assert episode.frames("top")[5].shape == (64, 96, 3)
    with pytest.raises(BagmillError, match="Did you mean 'wrist'"):
        episode.frames("wirst")
    with pytest.raises(BagmillError, match="No episode has the ID"):
        lab.mill.episode("../a")


def test_frames_come_from_a_capture_that_was_left_in_its_source(lab):
    lab.robot["archive"] = "in-place"
    path = lab.record("a.mcap")
    lab.stages()
    [episode_id] = lab.episodes()["episode_id"]
    shown = rig.time_shown(lab.mill.episode(episode_id).frames("top")[9])
    assert shown == pytest.approx(true_times(lab, episode_id)[9], abs=1e-3)
    path.unlink()
    with pytest.raises(BagmillError, match="neither in the archive nor in its source"):
        lab.mill.episode(episode_id).frames("top")[9]


def test_ages_are_on_one_clock_whichever_clocks_stamped_the_samples(lab):
    lab.profile["cameras"]["top"]["latency_s"] = 0.02
    lab.record("a.mcap", camera_clock=lambda t: t + 500, camera_delay=0.001)
    lab.stages()
    [episode_id] = lab.episodes()["episode_id"]
    ages, times = ages_s(lab.mill.episode(episode_id)), true_times(lab, episode_id)
    assert ages["cameras.top"] == pytest.approx(0, abs=2e-3)
    assert ages["action.arm"] == pytest.approx((times - 0.007) % 0.02, abs=1e-4)
    # The gripper's commands have no stamps, and the first is sent at 0.705 s.
    held = np.where(times < 0.705, np.nan, times - np.where(times < 1.405, 0.705, 1.405))
    assert ages["action.gripper"] == pytest.approx(held, abs=2e-3, nan_ok=True)


def test_the_catalog_is_filtered_and_sorted(viewed):
    _, server, ids = viewed
    assert names(server) == "rab<"
    assert names(server, task=HOSTILE) == names(server, success="false") == "<"
    assert names(server, success="unknown", robot="arm") == names(server, flag="arrival_time") == "b"
    assert names(server, where="task = 'pick' AND duration_s < 2.2") == "a"
    assert names(server, dataset="all/v1", sort="capture_name", descending="true") == "ba<"
    around = server.json(f"episodes/{ids['a']}/neighbours", success="unknown")
    assert (around["ids"], around["matches"]) == ([ids["r"], ids["a"], ids["b"]], False)
    assert "Did you mean 'task'" in server.json("episodes", where="tsk = 'a'", status=400)["error"]
    assert "page" in server.json("episodes", page="0", status=400)["error"]


def test_pictures_numbers_and_gaps_are_those_of_their_steps(viewed):
    lab, server, ids = viewed
    path, times = f"/api/episodes/{ids['r']}", true_times(lab, ids["r"])
    for source, start in (("cameras.top", 8), ("cameras.wrist", 24), ("cameras.wrist", 8)):
        shown = pictures(server.ask(f"{path}/pictures", source=source, start=start, count=8))
        assert list(map(rig.time_shown, shown)) == pytest.approx(times[start : start + 8], abs=1e-3)
    near, far = (
        pictures(server.ask(f"{path}/pictures", source="depth.range", start=k))[0] for k in (0, len(times) - 1)
    )
    assert (near[-1, -1].sum() > 450, far[-1, -1].sum() < 200, near[0, 0].sum() < 10) == (True,) * 3
    state = np.frombuffer(server.ask(f"{path}/numbers", of="state").content).reshape(3, -1)
    assert state[0] == pytest.approx(rig.RAMP * times, abs=1e-6)
    strip = np.asarray(Image.open(io.BytesIO(server.ask(f"{path}/strip").content)))
    assert [rig.time_shown(strip[5:91, at : at + 128]) for at in (0, 640)] == pytest.approx(times[[0, -1]], abs=1e-3)
    lost = int(np.abs(true_times(lab, ids["a"]) - 1.013).argmin())
    assert server.json(f"episodes/{ids['a']}")["gaps"] == {"cameras.top": [[lost, lost + 1]]}
    assert server.ask(f"{path}/pictures", source="cameras.top", start=-1).status == 404
    assert server.ask(f"{path}/pictures", source="cameras.top", start=0, key="older").status == 409


def test_labels_show_at_once_under_the_lock_and_as_a_run_then_gives_them(tmp_path):
    lab = make_lab(tmp_path)
    ids = ids_of(lab)
    with serving(lab.root) as server:
        with Store(lab.store).locked():
            answer = server.json(f"episodes/{ids['a']}/labels", {"labels": {"success": False, "exclude": True}})
            assert (answer["labels"]["success"], answer["labels"]["exclude"]) == (False, True)
            lab.mill.label("arm/b.mcap", task="push", objects="cup, lid")
            assert names(server, where="exclude AND NOT success") == names(server, flag="excluded") == "a"
            assert names(server, task="push") == "b"
            assert (
                "success is"
                in server.json(f"episodes/{ids['a']}/labels", {"labels": {"success": "so-so"}}, 400)["error"]
            )
            server.json(f"episodes/{ids['a']}/labels", {"labels": {"task": "x" * 70_000}}, 413)
        before = [server.json(f"episodes/{each}") for each in ids.values()]
        assert [each["labels"] for each in lab.mill.label_history(ids["a"])] == [{"success": False, "exclude": True}]
        lab.stages()
        assert lab.episodes().filter(episode_id=ids["a"]).select("success", "exclude").row(0) == (False, True)
        after = [server.json(f"episodes/{each}") for each in ids.values()]
        assert [(each["labels"], each["history"]) for each in after] == [
            (each["labels"], each["history"]) for each in before
        ]
        reasons = server.json("difference", old="all/v1", new="all/v2")["reasons"]
        assert [(each["why"], each["examples"]) for each in reasons] == [
            ("it has the label `exclude`", [[ids["a"], "arm/a.mcap"]]),
            ('task: "pick" → "push"; objects: null → ["cup", "lid"]', [[ids["b"], "arm/b.mcap"]]),
        ]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_other_hosts_and_origins_are_refused(viewed, headers):
    lab, server, ids = viewed
    assert server.ask("/api/episodes", headers=headers).status == 403
    assert server.ask(f"/api/episodes/{ids['a']}/labels", {"labels": {"task": "x"}}, headers).status == 403
    assert lab.mill.label_history(ids["a"]) == []


def test_nothing_is_served_from_outside_the_store_and_no_form_can_write(viewed):
    lab, server, ids = viewed
    for path in (
        "/static/../routes.py",
        "/static/%2e%2e/routes.py",
        f"/static/{lab.root}/bagmill.yaml",
        "/bagmill.yaml",
    ):
        assert server.ask(path).status == 404
    for version in ("..", "all/../../..", str(lab.latest())):
        server.json("dataset", version=version, status=404)
    server.json("episodes/..%5C..", status=404)
    as_form = {"Content-Type": "text/plain"}
    assert server.ask(f"/api/episodes/{ids['a']}/labels", {"labels": {"task": "x"}}, as_form).status == 403
    page = server.ask("/", headers={"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"})
    assert (page.status, page.getheader("Content-Security-Policy")[:18]) == (200, "default-src 'none'")


@pytest.mark.parametrize(
    "where",
    [
        "task IN (SELECT task FROM read_csv('{}'))",
        "task IN (FROM read_csv('{}'))",
        "task = ANY(FROM \"read_csv\"('{}'))",
        "EXISTS (FROM read_csv('{}'))",
        "true) AND task IN (FROM read_csv('{}')",
        "false) UNION BY NAME (FROM read_csv('{}')",
        "false) UNION BY NAME FROM read_csv('{}') WHERE (true",
        "true) |> JOIN read_csv('{}') USING (task",
        "read_csv('{}') IS NULL",
    ],
)
def test_sql_opens_no_file(viewed, tmp_path, where):
    # Whoever opens this pipe waits for a writer, and so runs into the limit of time.
    os.mkfifo(tmp_path / "secret.csv")
    error = viewed[1].json("episodes", where=where.format(tmp_path / "secret.csv"), status=400)["error"]
    assert "is not a SQL condition" in error


@pytest.mark.slow
def test_a_runaway_condition_is_stopped_and_the_next_one_is_answered():
    table, conditions = pl.DataFrame({"task": ["a", "b"]}).with_row_index("_row"), Conditions(seconds=1.5)
    with pytest.raises(QueryError, match="Write a simpler one"):
        conditions.rows(table, "lpad(task, 50000000000, 'x') = 'y'")
    with pytest.raises(QueryError, match="over the limit"):
        conditions.rows(table, "task = 'a' OR " * 400 + "true")
    assert conditions.rows(table, "task = 'b'").to_list() == [1]
    conditions.close()


def test_a_port_in_use_is_told(viewed):
    lab, server, _ = viewed
    assert "Choose another with --port" in lab.command("view", "--port", server.port, code=1).stderr


def test_a_change_is_stored_once_and_only_in_its_project_and_an_undo_outlasts_a_run(lab):
    lab.dataset["formats"] = ["hdf5"]
    lab.record("a.mcap", {"task": "pick"})
    lab.stages()
    with serving(lab.root) as server:
        path = f"episodes/{ids_of(lab)['a']}"
        change = {name: server.json(path)[name] for name in ("project", "seen")} | {"change": "one"}
        change["labels"] = {"task": "push", "grip": "3"}
        assert "another project" in server.json(f"{path}/labels", change | {"project": "x"}, 400)["error"]
        assert server.json(f"{path}/labels", change)["labels"]["grip"] == 3
        lab.profile["fps"] = 10
        lab.stages()
        assert len(server.json(f"{path}/labels", change)["history"]) == 1
        server.json(f"{path}/labels", change | {"change": "two"}, 409)
        answer = server.json(f"{path}/labels", {"undo": "one"})
        assert (answer["labels"]["task"], "grip" in answer["labels"]) == ("pick", False)
        assert [line["is_undone"] for line in answer["history"]] == [True]
        assert names(server, task="pick") == "a"


@pytest.mark.slow
def test_an_episode_tells_each_datasets_side_or_reason_and_a_robot_added_in_place_is_not_lost(lab):
    lab.settings["datasets"] = {
        "good": {"where": "success AND task <> 'robot'", "formats": ["hdf5"]},
        "held": {"valid": 0.5, "formats": ["hdf5"]},
    }
    lab.save()
    with serving(lab.root) as server:
        server.captures()
        lab.settings["robots"]["new"] = {"source": "new", "profile": "table", "archive": "in-place"}
        lab.record("../new/a.mcap", {"task": "pick", "success": "true", "masks": "valid"})
        lab.record("b.mcap", {"task": "pick", "masks": "train"})
        lab.stages()
        ids = ids_of(lab)

        def told(name):
            assert server.captures() == []
            return {row["dataset"]: row for row in server.json(f"episodes/{ids[name]}/datasets")}

        assert server.ask(f"/api/episodes/{ids['a']}/pictures", source="cameras.top", start=0).status == 200
        assert [(row["published"], row["planned"]) for row in told("a").values()] == [("train",) * 2, ("valid",) * 2]
        good = told("b")["good"]
        assert (good["planned"], good["values"]) == (None, {"success": None, "task": "pick"})
        lab.mill.label(ids["a"], exclude=True)
        held = told("a")["held"]
        assert (held["published"], held["planned"], held["why"]) == ("valid", None, "It has the label `exclude`.")
