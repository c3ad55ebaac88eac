"""Captures as they really arrive."""

import hashlib
import os
import shutil
import time

import pytest

import rig
from lab import Lab, age


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path, rig.profile(cameras=()), formats=["hdf5"])


def statuses(lab):
    return sorted(lab.captures().select("capture_name", "status").rows())


def test_a_capture_is_archived_byte_for_byte_and_read_only(lab):
    content = lab.record("day 1/a.mcap").read_bytes()
    lab.stages()
    digest = hashlib.sha256(content).hexdigest()
    copy = lab.store / "raw/arm" / digest[:16] / "a.mcap"
    assert copy.read_bytes() == content
    assert copy.stat().st_mode & 0o222 == 0
    assert copy.stat().st_nlink == 1, "a link would change with the robot's file"
    assert lab.episodes().select("capture_name", "capture_sha256").rows() == [("day 1/a.mcap", digest)]


def test_a_copy_a_rename_and_a_wiped_disk_change_nothing(lab):
    path = lab.record("a.mcap")
    lab.stages()
    before = lab.episodes()
    shutil.copy(path, lab.source / "copy.mcap")
    path.rename(lab.source / "renamed.mcap")
    assert lab.stages().archived == 0
    shutil.rmtree(lab.source)
    report = lab.stages()
    assert "cannot be listed" in report.unreachable["arm"]
    assert report.ok
    assert lab.episodes().equals(before)
    assert lab.versions() == ["v1"]
    assert len(list(lab.store.glob("raw/*/*"))) == 1


def test_new_bytes_under_an_old_name_are_another_capture_with_their_own_labels(lab):
    for task in ("first", "second"):
        lab.record("a.mcap")
        (lab.source / "a.yaml").write_text(f"task: {task}")
        lab.stages()
    assert lab.episodes().select("capture_name", "task").rows() == [("a.mcap", "first"), ("a.mcap", "second")]


@pytest.mark.parametrize("archive", ["copy", "in-place"])
@pytest.mark.parametrize("suffix", ["mcap", "bag"])
def test_a_half_copied_file_waits_is_salvaged_and_is_then_superseded(lab, suffix, archive):
    lab.robot |= {"archive": archive, "labels": {"success": True}}
    path = lab.record(f"a.{suffix}", seconds=6)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    assert lab.stages().waiting == [f"arm/a.{suffix}"]
    assert statuses(lab) == [(f"a.{suffix}", "waiting")]
    assert not (lab.store / "raw").exists()

    age(path)
    lab.stages()
    [(episode_id, steps, partial, success)] = lab.episodes().select("episode_id", "steps", "partial", "success").rows()
    assert (steps < 150, partial, success) == (True, True, None)
    lab.mill.label(episode_id, task="kept")
    lab.record("later.mcap")
    lab.stages()

    path.write_bytes(content)
    assert lab.stages().ok
    assert lab.manifest().select("episode_id", "steps", "partial", "success", "task").row(0) == (
        episode_id,
        180,
        False,
        True,
        "kept",
    )
    assert statuses(lab) == [(f"a.{suffix}", "ok"), (f"a.{suffix}", "superseded"), ("later.mcap", "ok")]
    assert lab.mill.verify().faults == []


def test_a_bag_that_was_active_is_superseded_though_closing_rewrote_its_header(lab):
    path = lab.record("a.bag", seconds=4)
    content = path.read_bytes()
    position = content.index(b"index_pos=") + 10
    active = path.rename(lab.source / "a.bag.active")
    active.write_bytes(content[:position] + bytes(8) + content[position + 8 : len(content) // 2])
    age(active)
    lab.stages()
    assert lab.episodes()["partial"].to_list() == [True]
    active.unlink()
    path.write_bytes(content)
    lab.stages()
    assert statuses(lab) == [("a.bag", "ok"), ("a.bag.active", "superseded")]


@pytest.mark.parametrize("order", ["whole first", "together"])
def test_a_stray_half_of_a_whole_capture_doubles_nothing(lab, order):
    content = lab.record("b.mcap", seconds=4).read_bytes()
    if order == "whole first":
        lab.stages()
    for name in ("a.mcap", "c.mcap"):
        (lab.source / name).write_bytes(
            content[: len(content) // (2 if name == "a.mcap" else 3)].ljust(len(content), b"\0")
        )
        age(lab.source / name)
    lab.stages()
    assert statuses(lab) == [("a.mcap", "superseded"), ("b.mcap", "ok"), ("c.mcap", "superseded")]
    assert lab.manifest()["steps"].to_list() == [120]


def test_two_recordings_that_begin_alike_stay_two(lab):
    for task in ("pick", "push"):
        rig.Rig(cameras=()).write(lab.source / f"{task}.mcap", metadata={"task": task})
    cut = rig.Rig(cameras=(), seconds=4, jitter=0.001).write(lab.source / "cut.mcap")
    cut.write_bytes(cut.read_bytes()[:-3000])
    age(cut)
    lab.stages()
    assert lab.captures()["status"].to_list() == ["ok"] * 3


def test_junk_fails_once_stops_nothing_and_is_replaced_by_the_real_file(lab):
    lab.record("good.mcap")
    (lab.source / "junk.mcap").touch()
    age(lab.source / "junk.mcap")
    report = lab.stages()
    assert "it is empty" in report.failures["arm/junk.mcap"]
    assert report.datasets["all"].status == "published"
    again = lab.stages()
    assert (again.ok, list(again.earlier_failures)) == (True, ["arm/junk.mcap"])
    assert not lab.stages(retry=True).ok
    lab.record("junk.mcap")
    lab.stages()
    assert statuses(lab) == [("good.mcap", "ok"), ("junk.mcap", "ok"), ("junk.mcap", "superseded")]


def test_a_file_dated_in_the_future_still_settles(lab):
    lab.settings["settle_s"] = 0
    path = lab.record("a.mcap", seconds=4)
    path.write_bytes(path.read_bytes()[:-3000])
    os.utime(path, (time.time() + 9999,) * 2)
    assert lab.stages().converted == 1


def rosbag2_folder(folder, parts):
    messages = rig.Rig(cameras=(), seconds=4).messages()
    size = -(-len(messages) // parts)
    names = [rig.write(folder / f"run_{n}.mcap", messages[n * size : n * size + size]).name for n in range(parts)]
    return f"rosbag2_bagfile_information:\n  relative_file_paths: {names}\n  custom_data: {{task: stack}}\n"


@pytest.mark.parametrize("parts", [1, 11])
def test_a_rosbag2_folder_is_one_capture_even_if_its_parts_came_first(lab, parts):
    metadata = rosbag2_folder(lab.source / "run", parts)
    lab.stages()
    (lab.source / "run/metadata.yaml").write_text(metadata)
    (lab.source / "run.json").write_text('{"success": true}')
    assert lab.stages().ok
    assert lab.episodes().select("capture_name", "steps", "task", "success").rows() == [("run", 120, "stack", True)]


def test_a_rosbag2_folder_waits_for_a_listed_part(lab):
    (lab.source / "run/metadata.yaml").parent.mkdir()
    (lab.source / "run/metadata.yaml").write_text(rosbag2_folder(lab.source / "run", 3))
    (lab.source / "run/run_2.mcap").unlink()
    assert lab.stages().waiting == ["arm/run"]


def test_a_capture_kept_in_place_is_not_copied_and_is_checked_before_use(lab):
    lab.robot["archive"] = "in-place"
    path = lab.record("a.mcap")
    lab.stages()
    assert not (lab.store / "raw").exists()
    path = path.rename(lab.source / "moved.mcap")
    lab.profile["version"] = 2
    assert lab.stages().converted == 1
    content = path.read_bytes()
    path.unlink()
    lab.profile["version"] = 3
    report = lab.stages()
    assert "changed or is gone" in report.failures["arm/a.mcap"]
    assert lab.versions() == ["v1", "v2"]
    path.write_bytes(content)
    assert lab.stages().datasets["all"].status == "published"


def test_a_robots_profile_can_change_by_date(lab):
    lab.settings["profiles"]["rerigged"] = lab.profile | {"version": 7}
    lab.robot["profile"] = [{"name": "table", "from": "2026-03-02"}, {"name": "rerigged", "from": "2026-03-10"}]
    for day in (1, 5, 12):
        lab.record(f"{day}.mcap", day=day)
    assert "before any profile of arm starts" in lab.stages().failures["arm/1.mcap"]
    assert lab.episodes()["profile"].to_list() == ["table", "rerigged"]


def test_a_renamed_robot_keeps_its_captures(lab):
    lab.record("a.mcap")
    lab.stages()
    lab.settings["robots"] = {"left": lab.robot}
    report = lab.stages()
    assert (report.ok, report.aligned) == (True, 0)
    assert lab.manifest()["robot"].to_list() == ["left"]


def test_an_unreachable_robot_holds_up_no_other(lab):
    lab.settings["robots"] = {"away": {"source": "nowhere", "profile": "table"}, "arm": lab.robot}
    lab.record("a.mcap")
    report = lab.stages()
    assert (list(report.unreachable), report.datasets["all"].status) == (["away"], "published")


def test_a_name_that_is_not_utf8_is_still_ingested(lab):
    os.rename(lab.record("a.mcap"), os.fsencode(lab.source) + b"/caf\xe9.mcap")  # noqa: PTH104
    assert lab.stages().ok
    assert lab.manifest()["capture_name"].to_list() == ["caf\\xe9.mcap"]


@pytest.mark.parametrize("order", [("repaired", "whole"), ("whole", "repaired")])
def test_a_repaired_copy_and_the_whole_file_leave_one_capture(lab, order):
    messages = rig.Rig(cameras=(), seconds=6).messages()
    cut = rig.write(lab.source / "cut.mcap", messages, compression=None)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 3])
    age(cut)
    lab.stages()
    [episode_id] = lab.episodes()["episode_id"]
    for name in order:
        rig.write(lab.source / f"{name}.mcap", messages[: None if name == "whole" else 600])
        lab.stages()
    assert lab.manifest().select("episode_id", "capture_name").rows() == [(episode_id, "whole.mcap")]


def test_a_label_file_that_comes_before_its_capture_does_not_stay_with_the_last_of_that_name(lab):
    lab.record("run.mcap")
    (lab.source / "run.yaml").write_text("{task: pick, success: false}")
    lab.stages()
    (lab.source / "run.yaml").write_text("{task: pour, success: true}")
    lab.stages()
    lab.record("run.mcap")
    lab.stages()
    assert lab.episodes().select("task", "success").rows() == [("pick", False), ("pour", True)]


def test_a_label_file_left_behind_gives_no_success_to_the_next_of_that_name(lab):
    (lab.source / "run.yaml").write_text("{task: pick, success: true}")
    age(lab.source / "run.yaml"), age(lab.record("run.mcap"))
    lab.stages()
    lab.record("run.mcap", {"success": "false"})
    lab.stages()
    assert lab.episodes().select("task", "success").rows() == [("pick", True), ("pick", False)]


def test_empty_files_pass_no_labels_between_recordings(lab):
    for name in ("a.mcap", "b.mcap"):
        (lab.source / name).touch()
        age(lab.source / name)
    (lab.source / "b.yaml").write_text("task: pour")
    lab.stages()
    lab.record("a.mcap", {"task": "pick"})
    lab.stages()
    assert lab.episodes()["task"].to_list() == ["pick"]


def test_an_upload_may_finish_after_its_robot_was_renamed(lab):
    path = lab.record("a.mcap", seconds=6)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    age(path)
    lab.stages()
    lab.settings["robots"] = {"left": lab.robot}
    path.write_bytes(content)
    assert lab.stages().ok
    assert lab.manifest().select("robot", "steps").rows() == [("left", 180)]


def test_splits_that_leave_the_source_while_later_ones_come_are_one_recording(lab, tmp_path):
    rosbag2_folder(tmp_path / "robot", 4)
    lab.settings["settle_s"] = 0
    (lab.source / "run").mkdir()
    for number in range(4):
        (lab.source / f"run/run_{number - 2}.mcap").unlink(missing_ok=True)
        shutil.copy(tmp_path / f"robot/run_{number}.mcap", lab.source / "run")
        assert lab.stages().ok
    (lab.store / "derived/sightings.json").unlink()
    lab.stages()
    assert lab.episodes()["steps"].to_list() == [120]
    assert lab.mill.verify().faults == []
