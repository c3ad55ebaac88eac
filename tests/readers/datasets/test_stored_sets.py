"""Stored episodes as they arrive, grow, break and are tended."""

import json
import os
import pickle
import shutil
import sys
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import stored
from bagmill.readers.discovery.folders import list_source
from bagmill.remote.server import ServerEntry
from bagmill.remote.urls import Url
from bagmill.store.files import move_into_place
from lab import Lab
from stored import drafted, numbers

GROWING = {
    "lerobot-2": lambda folder, count: stored.write_lerobot(folder, [3, 4, 5][:count], "v2.1"),
    "lerobot-3": lambda folder, count: stored.write_lerobot(folder, [3, 4, 5][:count], camera="image"),
    "robomimic": lambda folder, count: stored.add_robomimic(folder / "lift.hdf5", [3, 4] if count == 2 else [5]),
}


def failures(lab):
    return dict(lab.captures().filter(status="failed").select("capture_name", "reason").rows())


@pytest.mark.parametrize("kind", GROWING)
@pytest.mark.parametrize("archive", ["copy", "in-place"])
def test_a_grown_set_adds_only_its_new_episodes(tmp_path, kind, archive):
    GROWING[kind](tmp_path / "arm", 2)
    lab = drafted(tmp_path)
    lab.robot["archive"] = archive
    assert lab.stages().archived == 2
    before = lab.episodes()["episode_id"].to_list()
    lab.mill.label(before[1], scene="kitchen")
    GROWING[kind](tmp_path / "arm", 3)
    report = lab.stages()
    assert report.ok
    # In place, a file that was rewritten has to be vouched for again, for each episode that it holds.
    assert report.archived == report.aligned == (1 if archive == "copy" or kind == "lerobot-2" else 3)
    assert lab.manifest().select("steps", "scene").rows() == [(3, None), (4, "kitchen"), (5, None)]
    assert lab.manifest()["episode_id"].to_list()[:2] == before
    assert any(lab.store.glob("raw/*/*")) == (archive == "copy")
    assert not lab.mill.verify().faults
    if archive == "copy":
        shutil.rmtree(lab.source)
        lab.source.mkdir()
    lab.profile["version"] = 2
    assert lab.stages().aligned == 3
    assert lab.versions() == ["v1", "v2", "v3"]


def test_a_packed_video_that_grows_by_whole_episodes_keeps_the_earlier_ones(tmp_path):
    stored.write_lerobot(tmp_path / "arm", [3, 4])
    lab = drafted(tmp_path)
    lab.stages()
    before = lab.episodes()["episode_id"].to_list()
    stored.write_lerobot(tmp_path / "arm", [3, 4, 5])
    assert lab.stages().ok
    assert lab.manifest()["episode_id"].to_list()[:2] == before
    assert lab.manifest()["steps"].to_list() == [3, 4, 5]


def test_a_run_with_nothing_to_do_opens_no_capture(tmp_path):
    stored.write_lerobot(tmp_path / "arm", [3, 4])
    lab, opened, is_listening = drafted(tmp_path), [], [True]
    lab.stages()
    before = lab.inodes()
    sys.addaudithook(lambda event, about: is_listening and event == "open" and opened.append(str(about[0])))
    lab.stages()
    is_listening.clear()
    assert [each for each in opened if each.startswith((str(lab.source), str(lab.store / "raw")))] == []
    assert lab.inodes() == before


@pytest.mark.slow
def test_calibrations_labels_and_upkeep_work_on_episodes_that_share_a_file(tmp_path):
    path = stored.add_robomimic(tmp_path / "arm/lift.hdf5", [3, 4, 5])
    path.with_suffix(".json").write_text('{"operator": "ann", "recorded_at": "2026-03-08"}')
    lab = drafted(tmp_path)
    lab.profile["state"] = {"arm": {"topic": "/obs/robot0_gripper_qpos", "field": "data", "names": ["left", "right"]}}
    del lab.profile["action"]  # which has no names for an offset to go by
    lab.calibrate("early", 1, joint_offsets={"right": 0.5}, latency_s={"agentview_image": 0.05})
    lab.calibrate("late", 9)
    assert lab.command("status").stdout.count("3 new") >= 1
    assert lab.stages().ok
    assert lab.episodes().select("operator", "calibration_id").unique().rows() == [("ann", "early")]
    with lab.hdf5() as ours, h5py.File(path) as theirs:
        assert np.allclose(ours["observations/qpos"][:] - theirs["data/demo_0/obs/robot0_gripper_qpos"], [0, 0.5])
        assert stored.shown(ours["observations/images/agentview_image"][:]) == [1, 2, 3]
    assert len({each.stat().st_ino for each in lab.store.glob("raw/*/*/lift.hdf5")}) == 1

    erased = lab.mill.forget("lift.hdf5/demo_1", lambda _: True)
    assert any("shares with other episodes" in each for each in erased.unreachable)
    stored.add_robomimic(path, [6])
    assert lab.stages().ok
    assert lab.manifest()["steps"].to_list() == [3, 5, 6]
    lab.mill.gc()
    assert not lab.mill.verify().faults
    assert lab.stages().aligned == 0

    for choose in (max, min):  # the form that the source has, and the one before it grew
        archived = choose(lab.store.glob("raw/*/*/lift.hdf5"), key=os.path.getsize)
        archived.chmod(0o644)
        archived.write_bytes(b"damaged")
        assert lab.mill.verify().faults
        assert lab.stages().ok
        assert not lab.mill.verify().faults
    lab.wipe_disposable()
    assert lab.stages().datasets["all"].status == "unchanged"


def test_a_run_that_is_killed_while_it_copies_again_from_a_grown_file_leaves_no_damage(tmp_path, monkeypatch):
    path = stored.add_robomimic(tmp_path / "arm/lift.hdf5", [3])
    lab = drafted(tmp_path)
    assert lab.stages().ok
    shutil.rmtree(next(lab.store.glob("raw/*/*")))
    stored.add_robomimic(path, [4])

    def move_and_die(copy, folder):
        move_into_place(copy, folder)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("bagmill.ingest.archive.move_into_place", move_and_die)
        with pytest.raises(KeyboardInterrupt):
            lab.stages()
    lab.wipe_disposable()
    assert lab.stages().ok
    assert lab.manifest()["steps"].to_list() == [3, 4]
    assert not lab.mill.verify().faults


def test_the_name_of_a_forgotten_folder_of_tables_is_not_kept(tmp_path):
    for number, name in enumerate(["private_run_1", "run_2"]):
        (folder := tmp_path / "arm" / name).mkdir(parents=True)
        np.savez(folder / "state.npz", state=numbers(number, 4, 2))
        np.savez(folder / "action.npz", action=numbers([number, 1], 4, 2))
    lab = drafted(tmp_path)
    assert lab.stages().ok
    lab.mill.forget("private_run_1", lambda _: True)
    assert lab.stages().archived == 0
    assert lab.mill.status().up_to_date
    assert not [name for name in lab.inodes() if b"private" in (lab.store / name).read_bytes()]


def test_a_key_with_two_slashes_leads_no_file_of_a_set_out_of_the_store(tmp_path, monkeypatch):
    """A bucket's keys are any text, so `set/` and an absolute path make one."""
    folder, outside = stored.write_lerobot(tmp_path / "arm", [3], "v2.1"), tmp_path / "outside"
    lab = drafted(tmp_path)
    info = json.loads((folder / "meta/info.json").read_text())
    (folder / "meta/info.json").write_text(json.dumps(info | {"video_path": f"{outside}/top.mp4"}))
    objects = {
        f"set/{outside}/top.mp4" if path.suffix == ".mp4" else f"set/{path.relative_to(folder)}": path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }
    entries = {
        key: ServerEntry(Url("s3", "slashes", key), len(content), 10**9, "tag") for key, content in objects.items()
    }
    bucket = SimpleNamespace(
        walk=lambda *_: entries.values(),
        entry=lambda url: entries.get(url.path),
        read=lambda entry, start, end: objects[entry.url.path][start:end],
    )
    monkeypatch.setattr("bagmill.remote.connections._open", {})
    monkeypatch.setattr("bagmill.remote.connections.server_kind", lambda _: lambda _: bucket)
    lab.robot["source"] = "s3://slashes/set"
    report = lab.stages()
    assert not outside.exists()
    assert "two slashes in a row" in report.failures["arm/episode_000000"]


def test_other_files_beside_bags_are_not_captures(tmp_path):
    lab = Lab(tmp_path, formats=["hdf5"], settle_s=0)
    lab.robot["source"] = "."  # so that the store lies within it
    bag = lab.record("a.mcap")
    (lab.source / "logs").mkdir()
    for name in ("labels.csv", "joint_states.csv", "logs/run_1.csv", "logs/broken.parquet", "a.npz", "a.h5"):
        (lab.source / name).write_text("time,joint_0\n0,1\n")
    (lab.source / "features.json").write_text("{}")
    for _ in range(2):
        assert lab.stages().ok
    bag.unlink()  # as when a robot is wiped
    (lab.source / "a.h5").unlink()
    assert lab.stages().ok
    taken, *others = lab.captures().select("capture_name", "status").rows()
    assert (taken, {status for _, status in others}) == (("arm/a.mcap", "ok"), {"ignored"})


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def scramble(path):
    content = path.read_bytes()
    start, end = content.index(b"mdat") + 4, content.index(b"moov") - 4
    path.write_bytes(content[:start] + b"\xff" * (end - start) + content[end:])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("data/chunk-000/episode_000001.parquet", cut),
        ("videos/observation.images.top/chunk-000/episode_000001.mp4", cut),
        ("videos/observation.images.top/chunk-000/episode_000001.mp4", scramble),
    ],
)
def test_a_damaged_file_fails_its_own_episode_until_it_is_copied_again(tmp_path, name, damage):
    stored.write_lerobot(tmp_path / "arm", [3, 4, 5], "v2.1")
    lab = drafted(tmp_path)
    damage(lab.source / name)
    lab.stages()
    [(capture, reason)] = failures(lab).items()
    assert capture == "episode_000001"
    assert name.rpartition("/")[2] in reason
    assert reason.endswith("Copy it again.")
    assert lab.manifest()["steps"].to_list() == [3, 5]
    stored.write_lerobot(lab.source, [3, 4, 5], "v2.1")
    assert lab.stages().ok
    assert failures(lab) == {}
    assert sorted(lab.manifest()["steps"]) == [3, 4, 5]


def test_a_file_that_is_still_arriving_waits_and_a_cut_one_fails(tmp_path):
    stored.add_robomimic(tmp_path / "arm/a.hdf5", [3])
    lab = drafted(tmp_path)
    cut(path := stored.add_robomimic(lab.source / "b.hdf5", [4, 5]))
    lab.settings["settle_s"] = 600
    assert lab.stages().waiting == ["arm/b.hdf5"]
    lab.settings["settle_s"] = 0
    lab.stages()
    assert "b.hdf5 is cut short" in failures(lab)["b.hdf5"]
    path.unlink()
    stored.add_robomimic(path, [4, 5])
    assert lab.stages().ok
    assert (failures(lab), lab.manifest()["steps"].to_list()) == ({}, [3, 4, 5])


def test_a_cut_rlds_shard_gives_its_whole_records(tmp_path):
    stored.write_lerobot(tmp_path / "first/arm", [3, 4, 5], camera=None)
    first = drafted(tmp_path / "first", ["rlds"])
    first.stages()
    shutil.copytree(first.latest() / "rlds", tmp_path / "arm")
    lab, [shard] = drafted(tmp_path), (tmp_path / "arm").rglob("*.tfrecord-*")
    shard.chmod(0o644)
    shard.write_bytes(shard.read_bytes()[:-10])
    lab.stages()
    assert [each.partition(" ")[2] for each in failures(lab).values()] == [
        "is cut short or damaged after 2 episodes. Copy it again."
    ]
    assert lab.manifest()["steps"].to_list() == [3, 4]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("time,state\n0,1\n0.1\n", "line 3 of episode_1.csv has 1 cells, but its header has 2"),
        ("time,state\n0,1\n0.1,2 mm\n0.2,3\n", "row 2 of episode_1.csv has '2 mm'"),
        ('time,state\n0,"1,234"\n', "has '1,234'"),
        ("time,state\n0,(1.5)\n", "has '(1.5)'"),
        ("time,state\n0,1\n0.1,2\n0,3\n", "its time goes back after row 2"),
        ("episode,state\n0,1\n1,2\n", "has 2 values of 'episode'"),
        ("state,state\n0,1\n", "several columns called 'state'"),
        ("0.0,1.5\n0.1,2.5\n", "holds numbers, not a header"),
        ("time,state\n", "it has no rows"),
        ("", "is empty"),
    ],
)
def test_a_table_that_is_wrong_says_how(tmp_path, content, reason):
    lab = Lab(tmp_path, {"fps": 10, "state": {"arm": {"topic": "/state", "field": "data"}}}, ["hdf5"], settle_s=0)
    (lab.source / "episode_1.csv").write_text(content)
    lab.stages()
    assert reason in failures(lab)["episode_1.csv"]


class _Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_nothing_is_unpickled(tmp_path):
    (tmp_path / "arm").mkdir()
    np.savez(tmp_path / "arm/episode_0.npz", state=numbers(0, 2, 2), extra=np.array([_Marker(tmp_path / "ran")] * 2))
    lab = drafted(tmp_path)
    assert lab.stages().ok
    lab.profile["observations"] = {"extra": {"topic": "/extra", "field": "data"}}
    lab.stages()
    assert "/extra is pickled" in failures(lab)["episode_0.npz"]
    assert not (tmp_path / "ran").exists()
    pickle.loads(pickle.dumps(_Marker(tmp_path / "ran")))
    assert (tmp_path / "ran").exists(), "unpickling would have shown"


@pytest.mark.parametrize("way", ["link", "soft link to a link", "virtual", "storage"])
def test_hdf5_never_leads_to_another_file(tmp_path, way):
    stored.write_aloha(tmp_path / "arm/episode_0.hdf5")
    lab, other = drafted(tmp_path), str(stored.write_aloha(tmp_path / "other.hdf5"))
    with h5py.File(stored.write_aloha(lab.source / "episode_1.hdf5", 1), "a") as file:
        del file["action"]
        if way == "virtual":
            layout = h5py.VirtualLayout((6, 14), "f4")
            layout[:] = h5py.VirtualSource(other, "action", (6, 14))
            file.create_virtual_dataset("action", layout)
        elif way == "storage":
            file.create_dataset("action", (6, 14), "f4", external=other)
        else:
            file["z"] = h5py.ExternalLink(other, "/")
            file["action"] = h5py.ExternalLink(other, "action") if way == "link" else h5py.SoftLink("/z/action")
    lab.stages()
    assert "is a link to another file" in failures(lab)["episode_1.hdf5"]
    assert len(lab.manifest()) == 1


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_a_lerobot_sets_paths_never_lead_outside_it(tmp_path, way):
    stored.write_lerobot(tmp_path / "arm", [3], camera=None)
    lab, data = drafted(tmp_path), "data/chunk-000/file-000.parquet"
    other, info = stored.write_lerobot(tmp_path / "other", [3], camera=None), lab.source / "meta/info.json"
    if way == "link":
        (lab.source / data).unlink()
        (lab.source / data).symlink_to(other / data)
    else:
        template = f"{other if way == 'absolute' else '../other'}/{data}"
        info.write_text(json.dumps(json.loads(info.read_text()) | {"data_path": template}))
    lab.stages()
    [reason] = failures(lab).values()
    assert ("leads out of the set" if way == "link" else "within the set") in reason
    assert not any(lab.store.glob("raw/**/*.parquet"))


def test_a_set_in_hugging_faces_cache_is_read_through_its_links(tmp_path):
    snapshot = stored.write_lerobot(tmp_path / "snapshots/abc", [3, 4])
    (tmp_path / "blobs").mkdir()
    for number, path in enumerate([each for each in snapshot.rglob("*") if each.is_file()]):
        path.symlink_to(path.replace(tmp_path / f"blobs/{number}"))
    lab = drafted(tmp_path, source=snapshot)
    assert lab.stages().ok
    assert lab.manifest()["steps"].to_list() == [3, 4]


def test_what_is_sent_to_a_worker_does_not_grow_with_the_set(tmp_path):
    sizes = [
        len(pickle.dumps(list_source(stored.write_lerobot(tmp_path / name, [1] * count, "v2.1", None)).captures[0]))
        for name, count in (("a", 10), ("b", 99))
    ]
    assert sizes[1] - sizes[0] < 10


@pytest.mark.slow
def test_workers_read_a_set_that_is_left_in_place(tmp_path):
    stored.write_lerobot(tmp_path / "first/arm", [3, 4])
    lab = drafted(tmp_path, source=tmp_path / "first/arm")
    lab.robot["archive"], lab.settings["workers"] = "in-place", 2
    lab.command("run")
    lab.command("forget", "episode_000000", "--yes")
    lab.robot["source"] = str((tmp_path / "first/arm").rename(tmp_path / "moved"))
    lab.profile["version"] = 2
    lab.command("run")
    with lab.hdf5() as ours:
        assert stored.shown(ours["observations/images/top"][:]) == [3, 4, 5, 6]
    lab.robot["archive"] = "copy"
    lab.command("run")
    shutil.rmtree(tmp_path / "moved")
    assert lab.manifest()["steps"].to_list() == [4]
    assert not lab.mill.verify().faults


def test_a_new_episode_that_repeats_an_old_one_is_kept(tmp_path):
    with h5py.File(path := stored.add_robomimic(tmp_path / "arm/lift.hdf5", [3, 4]), "a") as file:
        file.move("data/demo_0", "data/demo_5")
    lab = drafted(tmp_path)
    lab.stages()
    with h5py.File(path, "a") as file:
        file.copy("data/demo_5", "data/demo_2")
    lab.stages()
    assert lab.manifest()["steps"].to_list() == [4, 3, 3]


def test_episodes_that_are_renumbered_are_not_doubled(tmp_path):
    path = stored.add_robomimic(tmp_path / "arm/lift.hdf5", [3, 4, 5])
    lab = drafted(tmp_path)
    lab.stages()
    before = sorted(lab.episodes()["episode_id"])
    with h5py.File(path, "a") as file:
        del file["data/demo_0"]
        for number in (1, 2):
            file.move(f"data/demo_{number}", f"data/demo_{number - 1}")
    assert lab.stages().ok
    assert sorted(lab.episodes()["episode_id"]) == before
