"""Episodes that were never a bag are read from a bucket or a robot as from a folder."""

import gc
import shutil
import threading

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import scripts
import stored
from bagmill.draft.project_file import write_draft
from bagmill.overview.given_paths import place
from bagmill.remote import files
from remote_lab import either, on_s3

pytestmark = pytest.mark.servers


def write_aloha(folder):
    for number in range(2):
        stored.write_aloha(folder / f"day/episode_{number}.hdf5", number)


def write_tables(folder):
    (folder / "metadata.yaml").write_text("fps: 10\ntask: stack")
    for number in range(2):
        (own := folder / f"episode_{number}/top").mkdir(parents=True)
        joints = stored.numbers(number, 4, 2)
        pq.write_table(pa.table({"state": list(joints)}), own.parent / "joints.parquet")
        np.savez(own.parent / "commands.npz", action=joints + 1)
        (own.parent / "force.csv").write_text("force\n1\n2\n3\n4\n")
        for step, frame in enumerate(stored.pictures(4)):
            (own / f"{step}.png").write_bytes(stored.picture_file(frame, "PNG"))


def exported(formats):
    def write(folder):
        stored.add_robomimic(folder.parent / "before/arm/lift.hdf5", [3, 4])
        lab = stored.drafted(folder.parent / "before")
        lab.dataset["formats"] = formats
        assert lab.stages().ok
        shutil.copytree(lab.latest() / next(iter(formats)), folder / "set")

    return write


WRITERS = {
    "aloha": write_aloha,
    "robomimic": exported({"hdf5": {"layout": "robomimic"}}),
    "maniskill": lambda folder: stored.write_maniskill(folder / "trajectory.h5", [[False, True], [True]]),
    "lerobot": lambda folder: stored.write_lerobot(folder, [3, 4]),
    "rlds": exported({"rlds": None}),
    "tables": write_tables,
    "zarr": scripts.real_push_t,
    "zipped-zarr": scripts.umi,
    "agibot": scripts.agibot,
    "unitree": scripts.unitree,
}


@pytest.fixture
def downloads(monkeypatch):
    names, download = [], files.RemoteFile.download
    monkeypatch.setattr(files.RemoteFile, "download", lambda self, to: names.append(str(self)) or download(self, to))
    return names


def drafted(far):
    draft = write_draft(place(far.push().robot["source"]), far.root / "draft").path.read_text()
    far.profile.clear()
    far.profile.update(*yaml.safe_load(draft)["profiles"].values())
    return far


def held(lab):
    archive = {path.relative_to(lab.store): path.read_bytes() for path in lab.store.glob("raw/**/*") if path.is_file()}
    return archive, lab.episodes().drop("recorded_at").rows()


@either
@pytest.mark.parametrize("layout", WRITERS)
def test_each_layout_gives_what_a_folder_gives_and_is_fetched_once(far, tmp_path, downloads, layout):
    WRITERS[layout](far.source)
    near = stored.drafted(tmp_path / "near", source=far.source)
    assert drafted(far).profile == near.profile
    assert near.stages().ok
    assert far.stages().ok
    assert len(far.episodes()) == (1 if layout in ("zarr", "agibot", "unitree") else 2)
    assert held(far) == held(near)
    assert len(set(downloads)) == len(downloads) > 0

    downloads.clear()
    far.reads.clear()
    assert far.mill.status().up_to_date
    assert far.stages().datasets["all"].status == "unchanged"
    assert far.reads == []
    far.wipe_disposable()
    assert far.stages().datasets["all"].status == "unchanged"
    assert downloads == []
    assert far.mill.verify().faults == []


@on_s3
def test_a_set_that_has_grown_gives_only_its_new_files(far, downloads):
    stored.write_lerobot(far.source, [3, 4], "v2.1")
    assert drafted(far).stages().ok
    downloads.clear()
    stored.write_lerobot(far.source, [3, 4, 2], "v2.1")
    assert far.push().stages().archived == 1
    assert [each.rpartition("/")[2] for each in downloads] == ["episode_000002.parquet", "episode_000002.mp4"]


@on_s3
@pytest.mark.parametrize("layout", ["maniskill", "lerobot", "tables"])
def test_a_server_that_is_lost_while_a_set_is_read_is_not_taken_for_damage(far, layout):
    WRITERS[layout](far.source)
    drafted(far).robot["settle_s"] = 0
    files._cached_block.cache_clear()
    far.line.on_request = lambda _, target: far.line.cut() if target.endswith((".h5", ".parquet", ".npz")) else None
    report = far.stages()
    assert (report.failures, list(report.unreachable), report.archived) == ({}, ["arm"], 0)
    far.line.on_request = lambda *_: None
    far.line.cut("up")
    assert far.stages().ok
    assert len(far.episodes()) == 2


@either
def test_garbage_of_h5py_does_not_hang_the_reading_of_an_hdf5_file(far, tmp_path):
    def collect_before_answering(data):
        """Frees an h5py object on another thread while the reader waits, as an automatic collection may."""
        if gc.isenabled() and garbage:
            garbage.pop()
            collector = threading.Thread(target=gc.collect, daemon=True)
            collector.start()
            collector.join(5)
            blocked.append(collector.is_alive())
        return data

    write_aloha(far.source)
    drafted(far)
    files._cached_block.cache_clear()
    with h5py.File(tmp_path / "other.hdf5", "w") as file:
        garbage, blocked = [[file.create_group(str(number))] for number in range(200)], []
        for circle in garbage:
            circle.append(circle)
        far.line.on_answer = collect_before_answering
        assert far.stages().ok
    assert (len(far.episodes()), set(blocked), gc.isenabled()) == (2, {False}, True)


@on_s3
def test_in_place_takes_single_files_and_says_that_it_takes_no_set(far):
    write_aloha(far.source)
    drafted(far).robot.update(archive="in-place", exclude="theirs/*")
    stored.write_aloha(far.source / "theirs/episode_7.hdf5", 7)
    stored.add_robomimic(far.source / "lift.hdf5", [2])
    report = far.push().stages()
    assert "Set `archive: copy`" in report.failures.pop("arm/lift.hdf5/demo_0")
    assert (report.failures, held(far)[0], "episode_7.hdf5" in far.reads) == ({}, {}, False)
    with far.hdf5(1) as ours:
        assert np.array_equal(ours["action"], stored.numbers([1, 3], 6, 14))
        assert stored.shown(ours["observations/images/cam_high"][:]) == list(range(6))
    assert far.mill.verify().faults == []
