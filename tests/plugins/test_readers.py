"""A reader plug-in makes captures of a lab's own files."""

import base64
import json
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import read_back
import rig
import stored
import viewing
from bagmill.errors import ProjectError
from checkout import CHECKOUT
from lab import Lab
from remote_lab import either

NUMBERS = {
    "fps": 10,
    "state": {"arm": {"topic": "/joints", "field": "data"}},
    "action": {"arm": {"topic": "/command", "field": "data"}},
}
WITH_CAMERA = NUMBERS | {"cameras": {"wrist": {"topic": "/wrist"}}}
SECONDS = np.arange(15) / 10


def joints(phase):
    return np.column_stack([np.sin(SECONDS + phase), np.cos(2 * SECONDS + phase)])


def write_log(path, phase, day=1, steps=15):
    lines = [{"task": "pick", "success": True}]
    for time_s, row, frame in list(zip(SECONDS, joints(phase), stored.pictures(15), strict=True))[:steps]:
        lines.append(
            {
                "t": (rig.MARCH + (day - 1) * rig.DAY) / rig.SECOND + time_s,
                "q": {"shoulder": row[0], "elbow": row[1]},
                "goal": {"elbow": row[1] + 0.1, "shoulder": row[0] + 0.1},
                "jpeg": base64.b64encode(stored.picture_file(frame, "JPEG")).decode(),
            }
        )
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def with_example(root, profile=NUMBERS, formats=("hdf5",), **settings):
    lab = Lab(root, profile, formats, plugins=["teleop_log.py"], settle_s=0, **settings)
    shutil.copy(CHECKOUT / "examples/plugins/teleop_log.py", root)
    return lab


def with_reader(lab, body, suffixes=".log"):
    head = "import time\nimport numpy as np\nfrom bagmill import plugins\n"
    head += f"@plugins.reader('mine', version=1, suffixes={suffixes!r})\n"
    (lab.root / "lab.py").write_text(f"{head}def mine(path):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n")
    lab.settings.update(plugins=["lab.py"], settle_s=0)
    return lab


def write_numbers(path, phase):
    np.savetxt(path, joints(phase))


SOUND = "rows = np.loadtxt(path); return {'joints': rows, 'command': rows + 0.1, 'fps': 10}"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = with_example(tmp_path_factory.mktemp("reader"), WITH_CAMERA, ("hdf5", "lerobot", "rlds"))
    write_log(lab.source / "take_1.teleop", 0)
    (lab.source / "take_1.json").write_text('{"operator": "ann"}')
    assert lab.stages().ok
    shutil.rmtree(lab.source)
    lab.source.mkdir()
    return lab


def test_the_example_reaches_the_archive_the_catalog_and_lineage(lab):
    [row] = lab.episodes().to_dicts()
    assert [row[name] for name in ("capture_name", "steps", "task", "success", "operator")] == [
        *("take_1.teleop", 15, "pick", True, "ann")
    ]
    assert row["recorded_at"].timestamp() == rig.MARCH / rig.SECOND
    assert row["plugins"].startswith("teleop_log.v1.")
    assert row["converter_version"].endswith(f"+{row['plugins']}")
    assert row["plugins"] in str(lab.mill.lineage("all")["plugins"])
    assert [path.name for path in (lab.store / "raw").rglob("*.teleop")] == ["take_1.teleop"]


def test_the_example_reaches_every_export(lab):
    for name, [(steps, facts)] in read_back.every_format(lab.latest()).items():
        assert steps["state"] == pytest.approx(joints(0)), name
        assert steps["action"] == pytest.approx(joints(0) + 0.1), name
        assert stored.shown(steps["images/wrist"]) == list(range(15)), name
        assert "+teleop_log.v1." in facts["converter_version"], name


def test_the_example_reaches_an_opened_episode_and_the_viewer(lab):
    episode = lab.mill.episode(episode_id := lab.episodes()["episode_id"][0])
    assert episode.names["state.arm"] == ["shoulder", "elbow"]
    assert stored.shown(episode.frames("wrist")[:]) == list(range(15))
    with viewing.serving(lab.root) as server:
        assert server.json(f"episodes/{episode_id}")["row"]["plugins"].startswith("teleop_log.v1.")
        content = server.ask(f"/api/episodes/{episode_id}/pictures", source="cameras.wrist", start=5).content
    assert stored.picture_file(stored.pictures(15)[5], "JPEG") in content


@pytest.mark.slow
def test_inspect_shows_the_topics_inside_a_project(lab, tmp_path):
    write_log(tmp_path / "a.teleop", 0)
    output = lab.command("inspect", tmp_path / "a.teleop").stdout
    assert "15 steps at 10 fps from 2026-03-01" in output
    assert "data: shoulder, elbow" in output
    assert f"{stored.WIDTH}x{stored.HEIGHT}" in output


def test_an_edit_converts_only_the_captures_that_the_plugin_reads(tmp_path):
    lab = with_reader(Lab(tmp_path, NUMBERS, ["hdf5"]), SOUND)
    write_numbers(lab.source / "a.log", 0)
    np.savez(lab.source / "b.npz", joints=joints(1), command=joints(1) + 0.1)

    def keys():
        assert lab.stages().ok
        return lab.episodes().sort("capture_name")["episode_key"].to_list()

    before = keys()
    with_reader(lab, SOUND.replace("0.1", "0.2"))
    assert [old == new for old, new in zip(before, keys(), strict=True)] == [False, True]
    assert lab.hdf5(0)["action"][:] == pytest.approx(joints(0) + 0.2)
    lab.settings["plugins"] = []
    assert "no reader plug-in of the project takes a.log" in lab.stages().failures["arm/a.log"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("1 / 0", "(lab.py, line 6) raised ZeroDivisionError"),
        ("return [1]", "returned [1], but a dict of arrays by name is expected"),
        ("return {'joints': [[1], [1, 2]]}", "as 'joints', but numbers of one shape"),
        ("return {'task': 'pick'}", "returned no array of numbers"),
        pytest.param("time.sleep(99)", "no progress for 3 s", marks=pytest.mark.slow),
    ],
)
def test_a_fault_fails_only_its_capture_by_name_until_it_is_mended(tmp_path, fault, reason):
    lab = with_reader(Lab(tmp_path, NUMBERS, ["hdf5"]), f"if path.stem == 'bad': {fault}\n{SOUND}")
    lab.settings.update({"workers": 1, "stall_s": 3} if "sleep" in fault else {})
    write_numbers(lab.source / "bad.log", 0)
    write_numbers(lab.source / "good.log", 1)
    report = lab.stages()
    [(name, failure)] = report.failures.items()
    assert (name, report.datasets["all"].episodes) == ("arm/bad.log", 1)
    assert "the reader plug-in mine" in failure
    assert reason in failure.replace(f"{tmp_path}/", "")
    assert with_reader(lab, SOUND).stages().datasets["all"].episodes == 2


def test_groups_with_times_of_their_own_are_aligned(tmp_path):
    body = """
        arm_s, leader_s = np.arange(200) / 100, np.arange(50) / 25
        return {"arm/time": arm_s, "arm/joints": np.c_[arm_s, -arm_s], "leader/time": leader_s, "leader/goal": leader_s}
        """
    parts = {"state": "/arm/joints", "action": "/leader/goal"}
    profile = {"fps": 10} | {group: {"arm": {"topic": topic, "field": "data"}} for group, topic in parts.items()}
    lab = with_reader(Lab(tmp_path, profile, ["hdf5"]), body, ".CSV")
    (lab.source / "a.csv").write_text("no table that bagmill knows\n")
    assert lab.stages().ok
    episode = lab.mill.episode(lab.episodes()["episode_id"][0])
    seconds = episode.state[:, 0]
    assert (len(seconds), np.diff(seconds)) == (20, pytest.approx(0.1))
    assert episode.action[:, 0] == pytest.approx(np.floor(seconds * 25 + 1e-6) / 25)


def test_a_file_is_dated_by_its_rows_and_replaced_when_it_grows(tmp_path):
    lab = with_example(tmp_path)
    lab.calibrate("early", 1, joint_offsets={"elbow": 1})
    lab.calibrate("late", 3, joint_offsets={"elbow": 2})
    write_log(lab.source / "a.teleop", 0, day=2, steps=12)
    write_log(lab.source / "b.teleop", 1, day=4)
    assert lab.stages().ok
    write_log(lab.source / "a.teleop", 0, day=2)
    lab.stages()
    rows = lab.episodes().sort("capture_name").select("calibration_id", "steps").rows()
    assert rows == [("early", 15), ("late", 15)]


@pytest.mark.parametrize(
    ("suffixes", "message"),
    [("log", "endings such as '.log'"), (".json", "bags or label files"), (".teleop", "takes .teleop files, as")],
)
def test_suffixes_that_cannot_be_taken_are_refused(tmp_path, suffixes, message):
    lab = with_reader(with_example(tmp_path), SOUND, suffixes)
    lab.settings["plugins"].append("teleop_log.py")
    with pytest.raises(ProjectError, match=message):
        lab.mill.settings()


@pytest.mark.slow
def test_the_example_runs_on_dask_and_the_commands_know_its_captures(tmp_path):
    from dask_cluster import DaskCluster

    with DaskCluster(tmp_path / "dask") as cluster:
        cluster.add_workers(1)
        lab = with_example(tmp_path / "lab", WITH_CAMERA, workers={"dask": cluster.address})
        lab.robot["archive"] = "in-place"
        write_log(lab.source / "a.teleop", 0)
        lab.command("run")
    assert lab.hdf5()["action"][:] == pytest.approx(joints(0) + 0.1)
    lab.settings["workers"] = 0
    lab.command("verify")
    lab.command("forget", "a.teleop", "--yes")
    lab.stages()
    assert lab.episodes().is_empty()


@pytest.mark.servers
@either
@pytest.mark.parametrize("archive", ["copy", "in-place"])
def test_the_example_reads_files_on_a_server(far, archive):
    shutil.copy(CHECKOUT / "examples/plugins/teleop_log.py", far.root)
    far.settings.update(plugins=["teleop_log.py"], settle_s=0, profiles={"table": WITH_CAMERA})
    far.robot["archive"] = archive
    write_log(far.source / "a.teleop", 0)
    assert far.push().stages().ok
    [(steps, _)] = read_back.hdf5(far.latest() / "hdf5")
    assert stored.shown(steps["images/wrist"]) == list(range(15))
    assert "data: shoulder, elbow" in far.command("inspect", f"{far.robot['source']}/a.teleop").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "reason"),
    [
        ("path.parent.name.title()", "made 'task' from its file's folder"),
        ("[path.parent.parent.name] * 15", "made 'task' from its file's folder"),
        ("path.with_suffix('.txt').read_text()", "raised FileNotFoundError"),
    ],
)
def test_a_reader_sees_one_file_and_no_folder_in_a_run_as_in_inspect(tmp_path, label, reason):
    lab = with_reader(Lab(tmp_path, NUMBERS, ["hdf5"]), f"{SOUND} | {{'task': {label}}}")
    write_numbers(lab.source / "a.log", 0)
    (lab.source / "a.txt").write_text("pick")
    assert reason in lab.stages().failures["arm/a.log"]
    command = [sys.executable, "-m", "bagmill", "inspect", lab.source / "a.log"]
    assert reason in " ".join(subprocess.run(command, cwd=lab.root, capture_output=True, text=True).stderr.split())


@pytest.mark.slow
def test_a_reader_may_use_its_files_name_but_not_the_archives_folder(tmp_path):
    lab = with_reader(Lab(tmp_path, NUMBERS, ["hdf5"]), SOUND + " | {'task': path.resolve().parent.name}")
    write_numbers(lab.source / "pick.log", 0)
    assert "from its file's folder" in lab.stages().failures["arm/pick.log"]
    assert with_reader(lab, SOUND + " | {'task': path.stem}").stages().ok
    assert lab.episodes()["task"].to_list() == ["pick"]
    assert not list(lab.store.glob("records/plugin-reads/*"))


@pytest.mark.slow
def test_times_that_are_no_numbers_are_refused_with_the_unit(tmp_path):
    lab = with_reader(
        Lab(tmp_path, NUMBERS, ["hdf5"]), f"import datetime; {SOUND} | {{'time': [datetime.datetime.now()] * 15}}"
    )
    write_numbers(lab.source / "a.log", 0)
    assert "no numbers as 'time', but a number of seconds is expected" in lab.stages().failures["arm/a.log"]


@pytest.mark.slow
def test_the_files_of_a_removed_reader_are_not_called_gone(tmp_path):
    lab = with_reader(Lab(tmp_path, NUMBERS, ["hdf5"]), SOUND)
    write_numbers(lab.source / "a.log", 0)
    assert lab.stages().ok
    del lab.settings["plugins"]
    assert lab.stages().datasets["all"].gone == []
