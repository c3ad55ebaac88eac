import hashlib
import json
import shutil
from types import SimpleNamespace

import pytest

import read_back
import rig
from bagmill.publish import export
from lab import Lab, command


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path / "project")
    lab.calibrate("cal-01", 1, joint_offsets={"j1": 0.1})
    lab.record("a.mcap", {"task": "pick", "success": "true"}, seconds=1.2)
    lab.record("b.bag", seconds=1.2)
    lab.stages()
    return lab


def hashes(folder):
    return {str(each): hashlib.sha256(each.read_bytes()).hexdigest() for each in folder.rglob("*") if each.is_file()}


def test_a_version_never_changes_whatever_happens_around_it(lab):
    first = lab.latest()
    before = hashes(first)
    assert all(each.stat().st_mode & 0o222 == 0 for each in first.rglob("*") if each.is_file())
    lab.mill.label("a.mcap", task="other")
    lab.record("c.mcap")
    lab.stages()
    lab.profile["fps"] = 10
    lab.stages()
    shutil.rmtree(lab.store / "datasets/all/v2")
    lab.mill.gc()
    shutil.rmtree(lab.store / "derived")
    assert hashes(first) == before
    assert lab.latest().name == "v3"


def test_a_mistyped_topic_never_shrinks_a_published_set(lab):
    lab.settings["profiles"]["typo"] = rig.profile(cameras=()) | {"cameras": {"top": {"topic": "/tpo/image"}}}
    lab.robot["profile"] = [{"name": "table"}, {"name": "typo", "from": "2026-03-01T01:30"}]
    for _ in range(2):
        outcome = lab.stages().datasets["all"]
        assert "would lose arm/b.bag" in outcome.reason
        assert "Did you mean '/top/image'?" in outcome.reason
        assert lab.versions() == ["v1"]
    assert lab.stages(accept_loss=True).datasets["all"].episodes == 1
    assert lab.stages().ok


def test_a_dataset_waits_for_its_first_episode_and_a_wrong_where_stops_no_other(lab):
    lab.settings["datasets"] |= {
        name: {"where": where, "formats": ["hdf5"]}
        for name, where in (("later", "task = 'x'"), ("typo", "tsak = 'pick'"), ("picks", "success"))
    }
    outcomes = lab.stages().datasets
    assert {name: each.status for name, each in outcomes.items()} == {
        "all": "unchanged",
        "later": "empty",
        "typo": "failed",
        "picks": "published",
    }
    assert "bagmill.yaml, line" in outcomes["typo"].reason
    assert "Did you mean 'task'?" in outcomes["typo"].reason


def test_a_dataset_that_the_disk_cannot_hold_writes_nothing(lab, monkeypatch):
    lab.record("c.mcap")
    monkeypatch.setattr(export.shutil, "disk_usage", lambda _: SimpleNamespace(free=export.DISK_RESERVE + 1000))
    report = lab.stages()
    assert "but the store's disk has" in report.datasets["all"].reason
    assert report.results_written == 0


def test_a_demonstration_never_changes_sides_as_the_set_grows(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()))
    lab.dataset["valid"], sides = 0.4, {}
    for batch in range(2):
        for number in range(6):
            lab.record(f"{batch}-{number}.mcap", seconds=2.6, silent={"/joint_states": (1.1, 1.4)})
        lab.stages()
        for capture, side in lab.manifest().select("capture_id", "split").rows():
            assert sides.setdefault(capture, side) == side
    assert set(sides.values()) == {"train", "valid"}
    [shard] = lab.latest().glob("rlds/all/1.0.0/all-val.tfrecord-*")
    held_out = {record["episode_metadata/capture_id"][0].decode() for record in read_back.records(shard)}
    assert held_out == {capture for capture, side in sides.items() if side == "valid"}


def test_diff_says_what_changed_and_why(lab):
    lab.calibrate("cal-01", 1, joint_offsets={"j1": 0.2})
    lab.mill.label("a.mcap", success=False)
    lab.record("c.mcap")
    lab.dataset["where"] = "capture_name <> 'b.bag'"
    lab.stages()
    found = json.loads(lab.command("diff", "all", "--json").stdout)
    assert [each["capture"] for each in found["added"] + found["removed"]] == ["arm/c.mcap", "arm/b.bag"]
    assert found["removed"][0]["why"] == ["it no longer matches: `where` changed"]
    assert found["changed"][0]["why"] == ["the calibration cal-01 was edited", "success: true → false"]
    assert "calibrations.arm.cal-01.joint_offsets.j1: 0.1 → 0.2" in found["settings"]
    assert (
        "all/v1 → all/v2: 1 added, 1 removed, 1 changed, 0 unchanged" in lab.command("diff", "all", "v1", "v2").stdout
    )


@pytest.mark.slow
def test_lineage_leads_both_ways_and_remembers_what_each_version_held(lab):
    row = lab.episodes().row(0, named=True)
    lab.calibrate("cal-02", 1, joint_offsets={"j1": 0.2})
    del lab.robot["calibrations"][0]
    lab.stages()
    mill = lab.mill
    episode = mill.lineage(row["episode_id"])
    assert (episode["capture_sha256"], episode["calibration_id"]) == (row["capture_sha256"], "cal-02")
    assert [(each["version"], each["calibrations"]) for each in episode["datasets"]] == [
        (1, ["cal-01"]),
        (2, ["cal-02"]),
    ]
    assert json.loads((lab.root / episode["calibration_file"]).read_text()) == {"joint_offsets": {"j1": 0.2}}
    for name in ("a.mcap", "arm/a.mcap", row["capture_id"], row["capture_id"][:8]):
        assert [each["episode_id"] for each in mill.lineage(name)["episodes"]] == [row["episode_id"]]
    assert [each["version"] for each in mill.lineage("cal-01")["datasets"]] == [1]
    assert (mill.lineage("all/v1")["calibrations"], mill.lineage("all")["calibrations"]) == (["cal-01"], ["cal-02"])
    for name in ("all", row["episode_id"], "a.mcap", "cal-02"):
        assert "cal-02" in lab.command("lineage", name).stdout
    assert "Did you mean 'cal-02'" in lab.command("lineage", "cal-2", code=1).stderr


@pytest.mark.parametrize("part", ["hdf5", "lerobot", "rlds", "rlds/all/1.0.0", "."])
def test_a_copy_can_be_traced_with_no_project(lab, tmp_path, part):
    shutil.copytree(lab.latest() / part, tmp_path / "copy")
    found = json.loads(command("lineage", "copy", "--json", cwd=tmp_path).stdout)
    columns = ["episode_id", "capture_sha256", "calibration_id", "converter_version"]
    assert [tuple(each[name] for name in columns) for each in found["episodes"]] == lab.episodes().select(
        columns
    ).rows()
    assert lab.mill.lineage(tmp_path / "copy")["published_as"] == "all/v1"


def test_a_mistyped_command_topic_never_swaps_real_actions_for_the_initial(lab):
    lab.profile["action"]["gripper"] |= {"topic": "/griper/command", "initial": "measured"}
    assert "now never commanded" in lab.stages().datasets["all"].reason


def test_forgetting_one_capture_does_not_let_the_others_be_lost(lab):
    lab.record("c.mcap", cameras=("top", "side"))
    lab.stages()
    lab.profile["cameras"]["top"]["topic"] = "/side/image"
    lab.mill.forget("a.mcap", lambda _: True)
    assert "would lose arm/b.bag" in lab.stages().datasets["all"].reason


def test_the_number_of_a_deleted_version_is_not_given_again(lab):
    shutil.rmtree(lab.latest())
    lab.stages()
    assert lab.versions() == ["v2"]
