"""The program as a user meets it."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from rosbags.highlevel import AnyReader

import bagmill
import read_back
import rig
from lab import Lab, age, command


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("commands"), workers=2)
    for number, (task, success) in enumerate(
        [("pick", "true"), ("pick", "false"), ("pick", ""), ("it's [red]\x1b[2J", "true")]
    ):
        lab.record(f"{number}.mcap", {"task": task, "success": success}, seconds=1.2)
    lab.record("no-camera.mcap", cameras=())
    (lab.source / "junk.bag").write_text("not a bag")
    age(lab.source / "junk.bag")
    lab.first = lab.command("run", code=1)
    return lab


def test_a_run_names_each_failure_and_publishes_the_rest(lab):
    assert "arm/junk.bag: it is not an MCAP file or a ROS 1 bag" in lab.first.stderr
    assert "arm/no-camera.mcap: cameras.top reads /top/image, but the capture has no such topic" in lab.first.stderr
    assert "Encoding" in lab.first.stderr
    assert "Dataset all: v1 published, 4 episodes" in lab.first.stdout
    assert "store/datasets/all/v1/lerobot" in lab.first.stdout
    again = lab.command("run")
    assert "2 captures failed in an earlier run" in again.stderr
    assert "v1 unchanged" in again.stdout
    failed = json.loads(lab.command("captures", "--status", "failed", "--json").stdout)
    assert [each["capture_name"] for each in failed] == ["junk.bag", "no-camera.mcap"]


@pytest.mark.parametrize(
    ("words", "test"),
    [
        (["--task", "pick", "--success"], (pl.col("task") == "pick") & pl.col("success")),
        (["--no-success"], ~pl.col("success")),
        (["--task", "it's [red]\x1b[2J"], pl.col("capture_name") == "3.mcap"),
        (["--robot", "arm", "--where", "success IS NULL"], pl.col("success").is_null()),
        (["--where", "recorded_at > '2026-03-01 03:30:00' AND NOT partial"], pl.col("capture_name") == "3.mcap"),
    ],
)
def test_episodes_agrees_with_plain_polars(lab, words, test):
    found = json.loads(lab.command("episodes", *words, "--json").stdout)
    assert [each["episode_id"] for each in found] == lab.episodes().filter(test)["episode_id"].to_list()
    assert len(found) == 1


def test_a_table_shows_users_text_as_text(lab):
    assert "it's [red]\\x1b[2J" in lab.command("episodes").stdout


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("task = ", "not a SQL condition"),
        ('task = "pick"', "single quotes"),
        ("steps", "cannot be applied"),
        ("true; DROP TABLE x", "not a SQL condition"),
        ("task IN (SELECT * FROM read_csv('bagmill.yaml'))", "'SELECT' is not allowed"),
        ("true) UNION (SELECT * FROM self", "not a SQL condition"),
    ],
)
def test_a_wrong_condition_is_explained(lab, where, message):
    with pytest.raises(bagmill.errors.BagmillError, match=message):
        lab.mill.episodes(where)


def test_the_project_is_found_by_option_or_variable(lab, tmp_path, monkeypatch):
    assert "bagmill init" in command("episodes", cwd=tmp_path, code=2).stderr
    assert "0.mcap" in command("episodes", "--project", lab.root, cwd=tmp_path).stdout
    assert "0.mcap" in command("--project", lab.root, "episodes", cwd=tmp_path).stdout
    monkeypatch.setenv("BAGMILL_PROJECT", str(lab.root))
    assert len(bagmill.open().episodes(task="pick", success=True)) == 1
    assert bagmill.open().dataset("all") == lab.store / "datasets/all/v1"


def test_a_wrong_project_file_exits_with_2(tmp_path):
    (tmp_path / "bagmill.yaml").write_text("robot: {}")
    assert "line 1: robot: unknown key 'robot'. Did you mean 'robots'?" in command("run", cwd=tmp_path, code=2).stderr


def test_inspect_shows_topics_rates_gaps_and_clocks(tmp_path):
    rig.Rig(seconds=3, silent={"/top/image": (1, 1.5)}, robot_clock=lambda t: t - 500).write(tmp_path / "a.bag")
    topics = {
        each["topic"]: each for each in json.loads(command("inspect", "a.bag", "--json", cwd=tmp_path).stdout)["topics"]
    }
    assert (topics["/joint_states"]["rate_hz"], topics["/top/image"]["rate_hz"]) == (100, 30)
    assert topics["/top/image"]["longest_gap_s"] == pytest.approx(16 / 30)
    text = command("inspect", "a.bag", cwd=tmp_path).stdout
    for expected in ("logged 60.0 ms after its stamps", "500.001 s behind", "position: j1, j2, finger", "96x64 jpeg"):
        assert expected in text
    assert "No such file" in command("inspect", "gone.bag", cwd=tmp_path, code=1).stderr


def test_a_picture_that_only_decoding_shows_broken_is_a_missing_frame(tmp_path):
    lab, messages = Lab(tmp_path), rig.Rig().messages()
    frames = [each.fields for each in messages if each.topic == "/top/image"]
    frames[10]["data"] = frames[10]["data"][:700]
    frames[20]["data"] = frames[20]["data"][:640] + b"\xff\x00" * 200 + b"\xff\xd9"
    rig.write(lab.source / "a.mcap", messages)
    assert lab.stages().ok
    assert lab.episodes()["sources"][0][-1]["dropped"] == 2
    for [(rows, _)] in read_back.every_format(lab.latest()).values():
        shown = np.array([rig.time_shown(each) for each in rows["images/top"]])
        assert np.flatnonzero(abs(shown - rows["state"][:, 0] / rig.RAMP) > 0.002).tolist() == [10, 20]
        assert abs(shown - rows["state"][:, 0] / rig.RAMP).max() < 0.035


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_converting_needs_no_framework(tmp_path):
    lab = Lab(tmp_path, workers=2)
    lab.record("a.mcap")
    script = (
        "import sys, bagmill\nprint(bagmill.open().run().episodes, {'torch', 'tensorflow', 'rclpy'} & set(sys.modules))"
    )
    (tmp_path / "script.py").write_text(script)
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True) == "1 set()\n"


def test_questions_do_not_load_dagster_or_the_codecs(lab):
    script = "import sys, bagmill; bagmill.open().episodes(); print({'dagster', 'av', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=lab.root, text=True) == "set()\n"


@pytest.mark.slow
def test_a_real_arm_converts_with_no_edit(recordings, tmp_path):
    folder = recordings / "wx200-diag-ros1"
    command("init", folder, cwd=tmp_path)
    command("run", cwd=tmp_path)
    states, commands = [], []
    with AnyReader([folder / "waist_diagnostics.bag"]) as reader:
        for connection, log_ns, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            if connection.topic.endswith("joint_states"):
                states.append((message.header.stamp.sec * 10**9 + message.header.stamp.nanosec, message.position))
            elif connection.topic.endswith("joint_single"):
                commands.append((log_ns, message.cmd))
    origin, positions = states[0][0], np.array([position for _, position in states])
    stamps = [stamp - origin for stamp, _ in states]
    for [(rows, _)] in read_back.every_format(tmp_path / "store/datasets/wx200-diag-ros1/latest").values():
        expected = np.array([np.interp(rows["time_ns"] - origin, stamps, joint) for joint in positions.T]).T
        assert rows["state"].shape == (1048, 8)
        assert np.allclose(rows["state"], expected, atol=1e-6)
        assert rows["action"][:, 0].tolist() == [
            [cmd for sent, cmd in commands if sent <= time][-1] for time in rows["time_ns"]
        ]
