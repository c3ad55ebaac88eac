"""Each file under a source is a capture, a part of one, a label file, or listed as ignored with a reason."""

import json
import os
import sys
from contextlib import contextmanager

import h5py
import numpy as np
import polars as pl
import pytest

import rig
import stored
from bagmill.draft.project_file import write_draft
from bagmill.ingest import sources
from bagmill.readers.datasets.wanted import ANYTHING, Wanted
from bagmill.readers.discovery.folders import list_source
from bagmill.watch import find_work
from lab import Lab
from remote_lab import either, on_sftp

PROFILE = {"fps": 10, "state": {"arm": {"topic": "/joint", "field": "data"}}}
SHEETS = {
    "labels": "capture_name,success\na.csv,true\n",
    "by file": "file,time,score\na.csv,12.5,3\nb.csv,11.0,4\n",
    "by episode": "episode,length,return\n0,200,1.5\n1,180,0.5\n",
    "offsets": "joint,offset\n1,0.01\n2,-0.02\n3,0.0\n",
    "described": ",joint_0,joint_1\nmean,0.1,0.2\nstd,1.1,0.9\n",
    "statistics": "joint_mean,joint_std\n0.1,1.1\n0.2,0.9\n",
    "intrinsics": "fx,fy,cx,cy\n600,601,320,240\n",
    "events": "time,event\n0.5,grasp\n1.5,release\n",
}


def samples(path, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = pl.DataFrame(stored.numbers(seed, 4, 2, dtype="f8"), ["joint_0", "joint_1"])
    rows.with_columns(time=np.arange(4) / 10).write_csv(path)


def ignored(lab):
    return dict(lab.captures().filter(status="ignored").select("capture_name", "reason").rows())


@contextmanager
def opened_under(folder):
    """As a new process would, which remembers nothing."""
    sources._last_notes.clear()
    paths, is_on = [], [True]
    sys.addaudithook(lambda event, about: is_on and event == "open" and paths.append(str(about[0])))
    yield (found := [])
    is_on.clear()
    found += [each for each in paths if each.startswith(str(folder))]


@pytest.mark.parametrize("wanted", [ANYTHING, Wanted(("/joint",))], ids=["for init", "for a profile"])
def test_tables_are_told_from_sheets_by_what_they_hold(tmp_path, wanted):
    episodes = ["calibrate_gripper.csv", "labels.csv", "peel_label_01.csv", "summary.csv", "turn_thermostats_01.csv"]
    for name in episodes:
        samples(tmp_path / name)
    (tmp_path / "with_files.csv").write_text("filename,joint_0,joint_1\n0.png,0.1,0.2\n1.png,0.2,0.1\n")
    for number, content in enumerate(SHEETS.values()):
        (tmp_path / f"episode_{number}.csv").write_text(content)
    pl.read_csv(SHEETS["by file"].encode()).write_parquet(tmp_path / "run_1.parquet")
    np.savez(tmp_path / "run_2.npz", camera_matrix=np.eye(3), distortion=np.zeros(5))
    listing = list_source(tmp_path, wanted=wanted)
    assert [each.name for each in listing.captures] == [*episodes, "with_files.csv"]
    assert len(listing.ignored) == len(SHEETS) + 2


def test_a_stray_bag_hides_no_table_or_hdf5_file(tmp_path):
    lab = Lab(tmp_path, PROFILE, ["hdf5"], settle_s=0)
    stray = rig.Rig(seconds=0.1, cameras=()).write(lab.source / "stray.mcap")
    samples(lab.source / "a.csv")
    with h5py.File(lab.source / "b.hdf5", "w") as file:
        file.update(action=stored.numbers(1, 4, 2), joint=stored.numbers(2, 4, 2))
    (lab.source / "battery.csv").write_text("time,volts\n0,24.1\n1,24.0\n")
    assert list(lab.stages().failures) == ["arm/stray.mcap"]
    stray.unlink()
    samples(lab.source / "later/c.csv", 1)
    lab.robot["exclude"] = "*.mcap"
    report = lab.stages()
    assert (report.failures, report.earlier_failures) == ({}, {})
    assert lab.episodes()["capture_name"].to_list() == ["a.csv", "b.hdf5", "later/c.csv"]
    assert sorted(ignored(lab)) == ["battery.csv", "stray.mcap"]


def test_init_drafts_a_robot_for_tables_beside_bags_but_none_for_logs(tmp_path):
    rig.Rig(seconds=1.2, cameras=()).write(tmp_path / "arm/a.mcap")
    (tmp_path / "arm/battery.csv").write_text("time,volts\n0,24.1\n1,24.0\n2,23.9\n")
    (tmp_path / "arm/broken.parquet").write_text("cut")
    np.savez(tmp_path / "arm/handeye.npz", R=np.eye(3), t=np.arange(3.0))
    assert len(write_draft(tmp_path / "arm", tmp_path / "first").robots) == 1
    samples(tmp_path / "arm/b.csv"), samples(tmp_path / "arm/c.csv", 1)
    assert [each.include for each in write_draft(tmp_path / "arm", tmp_path / "second").robots] == [[], ["*.mcap"]]


def litter(lab):
    """Returns a word of each reason, by name."""
    lab.record("a.mcap", seconds=1.2, joints_hz=30)
    lab.record("scratch/b.mcap", seconds=1.2, joints_hz=30)
    lab.robot["exclude"] = "scratch/*"
    names = ["a.json", "lost.json", "notes.txt", ".a.mcap.Xy12", ".git/objects/1", "logs/joints.csv", "handeye.h5"]
    for name in names + [f"photos/{day}/{number}.png" for day in range(4) for number in range(10)]:
        (lab.source / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.source / name).write_text("{}")
    return {
        ".a.mcap.Xy12": "dot",
        ".git/": "dot",
        "handeye.h5": "profile",
        "logs/joints.csv": "profile",
        "lost.json": "no capture",
        "notes.txt": "suffix",
        "photos/*.png": "40 alike",
        "scratch/b.mcap": "`exclude`",
    }


def check(lab, report, expected):
    assert (report.ok, report.earlier_failures) == (True, {})
    assert report.ignored == {f"arm/{name}": why for name, why in ignored(lab).items()}
    assert {name: expected.get(name, "?") in why for name, why in ignored(lab).items()} == dict.fromkeys(expected, True)


def test_whatever_else_lies_beside_bags_is_listed_and_never_opened(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    expected = litter(lab) | {"gone.mcap": "link", "loop/": "link"}
    (lab.source / "gone.mcap").symlink_to("nowhere")
    (lab.source / "loop").symlink_to(".")
    check(lab, lab.stages(), expected)
    with opened_under(lab.source) as opened:
        check(lab, lab.stages(), expected)
    assert opened == []


@pytest.mark.servers
@either
def test_so_it_is_on_a_server(far):
    expected = litter(far)
    check(far, far.push().stages(), expected)
    far.reads.clear()
    check(far, far.stages(), expected)
    assert far.reads == []


def test_what_a_set_lacks_or_holds_in_vain_is_listed_once_and_remembered(tmp_path):
    lab = Lab(tmp_path, PROFILE, ["hdf5"], settle_s=0)
    data = stored.write_lerobot(lab.source / "set", [3, 3, 3], "v2.1", camera=None) / "data/chunk-000"
    (data / "episode_000001.parquet").rename(data / "episode_000007.parquet")
    described = stored.write_maniskill(lab.source / "sim.h5", [[True], [True]]).with_suffix(".json")
    described.write_text(described.read_text().replace('"episode_id": 1', '"episode_id": 5'))
    with h5py.File(lab.source / "depth_model.h5", "w") as file:
        file["weights"] = np.eye(3)
    for name in ("episode_0/data.csv", "episode_1.csv", "episode_1.parquet"):
        samples(lab.source / "tables" / name)
    pl.read_csv(lab.source / "tables/episode_1.csv").reverse().sort("time").write_parquet(
        lab.source / "tables/episode_1.parquet"
    )
    (lab.source / "tables/episode_0/scores.csv").write_text(SHEETS["by episode"])
    (lab.source / "tables/metadata.json").write_text(json.dumps({"episodes": [{"id": each} for each in range(3)]}))
    lab.robot["exclude"] = ["sim.h5/traj_0", "set/episode_000000", "set/episode_000002"]
    expected = dict.fromkeys(lab.robot["exclude"], "`exclude`") | {
        "set/episode_000001": "lacks",
        "set/data/chunk-000/episode_000007.parquet": "no episode",
        "sim.h5/traj_5": "lacks",
        "sim.h5/traj_1": "does not list",
        "depth_model.h5": "no episode",
        "tables/episode_1.csv": "another format",
        "tables/episode_0/scores.csv": "episodes",
        "tables/metadata.json/2": "lacks",
    }
    check(lab, lab.stages(), expected)
    with opened_under(lab.source) as opened:
        check(lab, lab.stages(), expected)
    assert opened == []


def test_the_sensor_opens_a_new_sheet_once_and_asks_for_a_run_that_lists_it(tmp_path):
    lab = Lab(tmp_path, PROFILE, ["hdf5"], settle_s=0)
    samples(lab.source / "a.csv")
    lab.stages()
    assert find_work(lab.mill.settings())[0] is None
    (lab.source / "b.csv").write_text(SHEETS["labels"])
    with opened_under(lab.source) as once:
        assert find_work(lab.mill.settings())[0] == "the ignored files changed"
    with opened_under(lab.source) as thrice:
        for _ in range(3):
            find_work(lab.mill.settings())
    assert once == thrice != []


def test_robots_that_share_a_folder_list_only_what_neither_takes(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"], settle_s=0, datasets={})
    lab.settings["profiles"]["rows"] = PROFILE
    lab.settings["robots"]["tables"] = {"source": "arm", "profile": "rows", "exclude": "*.mcap"}
    lab.record("a.mcap", seconds=1.2, joints_hz=30)
    samples(lab.source / "episode_0/data.csv"), samples(lab.source / "b.csv", 1)
    for name in ("a.json", "b.json", "notes.txt"):
        (lab.source / name).write_text("{}")
    for _ in range(2):
        check(lab, lab.stages(), {"notes.txt": "suffix"})
    assert len(lab.episodes()) == 3


def test_a_forgotten_episode_of_a_set_leaves_no_name_though_its_source_has_it(tmp_path):
    with h5py.File(path := stored.add_robomimic(tmp_path / "arm/lift.hdf5", [3, 4], camera=False), "a") as file:
        file.move("data/demo_1", "data/private_1")
    lab = stored.drafted(tmp_path)
    lab.stages()

    def naming():
        kept = [lab.store / "derived/sightings.json", *lab.store.glob("records/*/*")]
        return [each for each in kept if each.is_file() and b"private" in each.read_bytes()] + [
            each for each in lab.captures()["capture_name"] if "private" in each
        ]

    lab.mill.forget("lift.hdf5/private_1", lambda _: True)
    assert naming() == []
    with opened_under(lab.source) as opened:
        assert lab.stages().ok
    assert opened == naming() == []
    for change in (
        lambda: os.utime(path),
        lambda: lab.robot.update(include="*/demo_*"),
        lambda: lab.robot.pop("include"),
    ):
        change()
        assert (lab.stages().archived, naming(), len(lab.episodes())) == (0, [], 1)


@pytest.mark.servers
@on_sftp
@pytest.mark.parametrize("link", ["data/chunk-000/episode_000001.parquet", "data", "meta/episodes.jsonl"])
def test_a_link_on_a_robot_does_not_lead_out_of_a_set(far, tmp_path, link):
    folder = stored.write_lerobot(far.source / "set", [3, 4], "v2.1", camera=None)
    far.profile.clear()
    far.profile.update(fps=10, state={"arm": {"topic": "/observation.state", "field": "data"}})
    far.robot["settle_s"] = 0
    (folder / link).symlink_to((folder / link).rename(tmp_path / "outside"))
    failures = far.stages().failures
    assert failures
    assert all("leads out of the set" in each for each in failures.values())
    assert "episode_000001.parquet" not in far.reads
    (folder / link).unlink()
    (folder / link).symlink_to((tmp_path / "outside").rename(folder / ".inside"))
    far.robot["source"] = far.sshd.url(far.line.port, tmp_path / "alias")
    (tmp_path / "alias").symlink_to(far.source)
    assert far.stages().failures == {}
    assert sorted(far.episodes()["steps"]) == [3, 4]
