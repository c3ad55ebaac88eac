"""Splits, SQLite and compression, from the robot's folder to the catalog."""

import json
import os
import tempfile

import pytest

import rig
from bagmill.readers.discovery import splits
from bagmill.readers.discovery.folders import list_source
from bagmill.readers.messages.containers.parts import RecordingPart
from containers import read, shares, write_db3, write_mcap, write_metadata, write_part, write_splits
from lab import Lab, age

MESSAGES = rig.Rig(seconds=2).messages()


@pytest.fixture
def lab(tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield Lab(tmp_path / "a #1?%20", formats=["hdf5"])
    assert not list(scratch.glob("bagmill-*"))


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("whole"), formats=["hdf5"])
    rig.write(lab.source / "run.mcap", MESSAGES)
    lab.stages()
    return lab.episodes()["steps"].item()


def episodes(lab):
    assert lab.stages().ok
    return lab.episodes().select("capture_name", "steps", "partial").rows()


def settle(lab):
    for path in lab.source.rglob("*"):
        age(path)


def names(source):
    return [(found.name, len(found.paths)) for found in list_source(source).captures]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("db3", {}), ("db3", {"compress": True}), ("db3.zstd", {}), ("mcap.zstd", {})],
)
def test_a_rosbag2_folder_converts_whatever_its_storage(lab, steps, suffix, options):
    parts = write_splits(lab.source / "run", "run_{}." + suffix, MESSAGES, **options)
    write_metadata(lab.source / "run", (f"old name/{part.name}" for part in parts))
    before = sorted(lab.source.rglob("*"))
    assert episodes(lab) == [("run", steps, False)]
    assert sorted(lab.source.rglob("*")) == before
    assert len(list(lab.store.glob("raw/*/*/*"))) == 4


@pytest.mark.parametrize("suffix", ["mcap", "db3"])
def test_splits_without_metadata_wait_and_are_then_one_capture(lab, steps, suffix):
    parts = write_splits(lab.source / "run", "run_{}." + suffix, MESSAGES, 11)
    assert lab.stages().waiting == ["arm/run"]
    settle(lab)
    assert episodes(lab) == [("run", steps, False)]
    write_metadata(lab.source / "run", (part.name for part in parts))
    assert episodes(lab) == [("run", steps, False)]


@pytest.mark.parametrize("suffix", ["mcap", "db3"])
def test_splits_with_their_number_first_are_one_capture_without_metadata(lab, steps, suffix):
    folder = lab.source / "rosbag2_2026_03_01-10_00_00"
    for number, share in enumerate(shares(MESSAGES, 11)):
        write_part(folder / f"{number}_rosbag2_2026_03_01-10_00_{number // 2:02}.{suffix}", share)
    settle(lab)
    assert episodes(lab) == [(folder.name, steps, False)]


@pytest.mark.parametrize(("pause_s", "captures"), [(0.5, 1), (3, 2)])
def test_rosbag2_may_stall_as_it_splits(tmp_path, pause_s, captures):
    first, second = shares(MESSAGES, 2)
    rig.write(tmp_path / "run/run_0.mcap", first)
    rig.write(tmp_path / "run/run_1.mcap", [each._replace(log_ns=each.log_ns + int(pause_s * 1e9)) for each in second])
    assert len(names(tmp_path)) == captures


def test_a_write_ahead_log_is_read_and_gives_way_to_the_closed_file(lab, steps):
    path = write_db3(lab.source / "run/run_0.db3", MESSAGES, in_log=150)
    settle(lab)
    assert episodes(lab) == [("run/run_0.db3", steps, True)]
    for folder in (path.parent, *lab.store.glob("raw/*/*")):
        assert sorted(os.listdir(folder)) == ["run_0.db3", "run_0.db3-wal"]  # noqa: PTH208
    path.with_name("run_0.db3-wal").write_bytes(b"")
    write_metadata(path.parent, [write_db3(path, MESSAGES).name])
    assert episodes(lab) == [("run", steps, False)]


def test_a_bare_db3_waits_since_nothing_tells_that_it_is_closed(lab, steps):
    write_db3(lab.source / "run.db3", MESSAGES)
    assert lab.stages().waiting == ["arm/run.db3"]
    settle(lab)
    assert episodes(lab) == [("run.db3", steps, False)]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_ros1_splits_become_one_episode_in_whatever_order_they_arrive(lab, steps, order):
    for number in order:
        rig.write(lab.source / f"run_2026-03-01-00-00-0{number}_{number}.bag", shares(MESSAGES, 3)[number])
        lab.stages()
    assert episodes(lab) == [("run_2026-03-01-00-00-00_0.bag", steps, False)]


def test_a_split_that_was_salvaged_alone_is_superseded_by_its_recording(lab, steps):
    first, second = write_splits(lab.source, "run_{}.bag", MESSAGES, 2, compression=None)
    contents = first.read_bytes(), second.read_bytes()
    first.unlink()
    second.write_bytes(contents[1][: len(contents[1]) * 3 // 4])
    settle(lab)
    lab.stages()
    first.write_bytes(contents[0])
    second.write_bytes(contents[1])
    (lab.source / "run.json").write_text('{"success": true}')
    assert episodes(lab) == [("run_0.bag", steps, False)]
    assert lab.episodes()["success"].to_list() == [True]
    assert sorted(lab.captures()["status"]) == ["ok", "superseded"]


@pytest.mark.parametrize("suffix", ["mcap", "bag", "db3"])
@pytest.mark.parametrize("apart_s", [0, 1.0, 60])
def test_numbered_demonstrations_stay_separate(tmp_path, suffix, apart_s):
    for number in range(3):
        robot = rig.Rig(seconds=0.5, cameras=(), gripper=(), start_ns=rig.MARCH + int(number * apart_s * rig.SECOND))
        write_part(tmp_path / f"episode_{number}.{suffix}", robot.messages())
    assert names(tmp_path) == [(f"episode_{number}.{suffix}", 1) for number in range(3)]


def test_rosbag2s_own_record_joins_parts_across_a_missing_one(tmp_path):
    for number in (0, 2):
        listed = json.dumps({"relative_file_paths": [f"run_{each}.mcap" for each in range(number + 1)]})
        write_mcap(tmp_path / f"run_{number}.mcap", [], metadata=("rosbag2", {"serialized_metadata": listed}))
    assert names(tmp_path) == [("run_0.mcap", 2)]


def test_a_killed_recorders_empty_last_part_belongs_to_it(tmp_path):
    write_splits(tmp_path / "run", "run_{}.mcap", MESSAGES, 2)
    (tmp_path / "run/run_2.mcap").touch()
    [found] = list_source(tmp_path).captures
    messages, recording = read(*found.files)
    assert (len(messages), recording.damage, recording.is_cut) == (len(MESSAGES), ["run_2.mcap: it is empty"], True)


def test_a_wrong_list_and_copies_beside_the_parts_double_nothing(tmp_path):
    write_splits(tmp_path / "renamed", "new_{}.db3", MESSAGES, 2)
    write_metadata(tmp_path / "renamed", ["old_0.db3", "old_1.db3"])
    for name in ("run_0.db3.zstd", "run_0.db3", "converted.mcap"):
        write_part(tmp_path / "run" / name, MESSAGES)
    write_part(tmp_path / "other.db3.zstd", MESSAGES).rename(tmp_path / "run/run_0.db3.zstd")
    write_metadata(tmp_path / "run", ["run_0.db3.zstd"])
    assert names(tmp_path) == [("renamed", 3), ("run", 2), ("run/converted.mcap", 1)]
    for found in list_source(tmp_path).captures:
        messages, recording = read(*found.files)
        assert (len(messages), recording.damage) == (len(MESSAGES), [])


def test_a_run_over_unchanged_numbered_files_opens_none(lab, monkeypatch):
    write_splits(lab.source, "run_{}.bag", MESSAGES)
    write_splits(lab.source / "killed", "killed_{}.mcap", MESSAGES)
    for number in range(3):
        lab.record(f"episode_{number}.mcap", seconds=1)
    settle(lab)
    lab.stages()
    splits._summary_of.cache_clear()
    monkeypatch.setattr(RecordingPart, "open", lambda *_: pytest.fail("a recording was opened"))
    assert lab.stages().archived == 0
    assert len(lab.captures()) == 5
