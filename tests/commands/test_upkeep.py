import json
import shutil

import pytest

import rig
import stored
from bagmill.errors import StoreError
from lab import Lab, age


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path / "project")
    lab.calibrate("cal-01", 1, joint_offsets={"j1": 0.1})
    lab.record("private.mcap", {"operator": "secret-name"}, seconds=1.2)
    lab.record("b.bag", seconds=1.2)
    (lab.source / "private.json").write_text('{"scene": "secret-place"}')
    lab.stages()
    lab.mill.label(["private.mcap", "b.bag"], task="pick")
    lab.mill.label("private.mcap", secret="secret-note")
    lab.stages()
    return lab


def flip(path):
    path.chmod(0o644)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        byte = file.read(1)
        file.seek(-1, 1)
        file.write(bytes([byte[0] ^ 1]))


@pytest.mark.slow
def test_verify_finds_a_changed_byte_in_any_file_and_any_missing_file(lab, tmp_path):
    assert lab.mill.verify().faults == []
    disposable = ("derived/sightings.json", "derived/last-run.json", "catalog/inventory.json", "derived/extents.json")
    names = [name for name in lab.inodes() if name != "format.json" and not name.startswith("datasets/all/v1/")]
    # One of each kind.
    for name in {(name.split("/")[1], name.rpartition("/")[2][-7:]): name for name in names}.values():
        for damage in (flip, type(lab.store).unlink)[: 1 if name in disposable else 2]:
            shutil.copytree(lab.root, tmp_path / "copy", symlinks=True)
            damage(tmp_path / "copy/store" / name)
            copy = Lab(tmp_path / "copy")
            copy.settings = lab.settings
            paths = [fault.path for fault in copy.mill.verify().faults]
            assert str(copy.store / name) in paths or (name == "catalog/checksums.json" and paths), (name, damage)
            shutil.rmtree(tmp_path / "copy")


@pytest.mark.parametrize(
    "pattern",
    [
        "derived/video/*/*/*.mp4",
        "datasets/all/v2/hdf5/*.hdf5",
        "derived/episodes/*/*/*.npz",
        "catalog/episodes.parquet",
        "derived/ledger/*/*/*.parquet",
        "raw/*/*/b.bag",
    ],
)
def test_a_run_after_verify_mends_what_can_be_made_again(lab, pattern):
    before = lab.episodes()
    flip(next(lab.store.glob(pattern)))
    assert "has changed" in lab.command("verify", code=1).stdout
    assert lab.stages().ok
    assert lab.mill.verify().faults == []
    assert (lab.versions(), lab.episodes().equals(before)) == (["v1", "v2"], True)


def test_damage_is_never_copied_into_a_new_file(lab):
    for path in lab.store.glob("derived/*/*/*/episode.*"):
        flip(path)
    lab.mill.label(["private.mcap", "b.bag"], task="again")
    lab.stages()
    assert not [fault for fault in lab.mill.verify().faults if "/v3/" in fault.path]


def test_a_damaged_archive_is_not_converted(lab):
    shutil.rmtree(lab.source)
    flip(next(lab.store.glob("raw/*/*/b.bag")))
    lab.profile["version"] = 2
    assert "no longer matches its recorded hash" in lab.stages().failures["arm/b.bag"]


def test_a_damaged_label_stops_the_run_and_is_named(lab):
    flip(path := next(lab.store.glob("records/labels/*")))
    with pytest.raises(StoreError, match=path.name):
        lab.stages()


def test_gc_frees_only_what_nothing_needs(lab):
    lab.profile["fps"] = 10
    lab.stages()
    before = lab.inodes()
    planned = lab.mill.gc(dry_run=True)
    assert (lab.inodes(), planned.versions) == (before, [])
    assert {"episodes", "video", "hdf5"} <= {kind for kind, _ in planned.results}
    assert lab.mill.gc() == planned
    assert {name.split("/")[0] for name in before.keys() - lab.inodes().keys()} == {"derived"}
    lab.mill.label("b.bag", task="after")
    report = lab.stages()
    assert (report.aligned, report.frames_encoded) == (0, 0)


def test_gc_gives_up_the_versions_past_keep_and_no_number_comes_back(lab):
    lab.dataset["keep"] = 1
    assert "all/v1" in lab.command("gc", "--dry-run").stdout
    assert lab.versions() == ["v1", "v2"]
    assert lab.mill.gc().bytes > 0
    assert (lab.versions(), lab.mill.verify().faults) == (["v2"], [])
    assert lab.stages().datasets["all"].status == "unchanged"


@pytest.mark.slow
def test_forget_shows_asks_and_leaves_no_trace(lab):
    lab.settings["datasets"]["others"] = {"where": "capture_name = 'b.bag'", "formats": ["hdf5"]}
    lab.profile["version"] = 2
    lab.run()
    before = lab.inodes()
    asked = lab.command("forget", "private.mcap", input="n\n", code=1).stdout
    assert all(each in asked for each in ("arm/private.mcap", "all/v1", "all/v3", "Nothing was erased"))
    assert "others/v1" not in asked
    assert lab.inodes() == before

    sha256 = lab.episodes()["capture_sha256"][0]
    told = lab.command("forget", "private.mcap", input="y\n").stdout
    assert str(lab.source / "private.mcap") in told
    assert str(lab.source / "private.json") in told
    assert (lab.versions(), lab.versions("others")) == ([], ["v1"])
    assert len(list(lab.store.glob("derived/video/*/*"))) == len(list(lab.store.glob("derived/episodes/*/*"))) == 1
    for name in lab.inodes():
        content = (lab.store / name).read_bytes()
        assert b"secret" not in content, name
        assert b"private" not in content, name
        assert sha256.encode() not in content or name.startswith("records/forgotten"), name
    assert lab.captures()["capture_name"].to_list() == ["b.bag"]
    assert not list(lab.store.glob("derived/ledger/*/*"))
    assert lab.mill.status().new == []
    assert lab.mill.verify().faults == []

    content = (lab.source / "private.mcap").read_bytes()
    (lab.source / "copy.mcap").write_bytes(content)
    (lab.source / "half.mcap").write_bytes(content[: len(content) // 2])
    age(lab.source / "half.mcap")
    report = lab.stages()
    assert (report.archived, report.frames_encoded, lab.versions()) == (0, 0, ["v4"])
    assert lab.manifest().select("capture_name", "task").rows() == [("b.bag", "pick")]
    assert len(list(lab.store.glob("raw/*/*"))) == 1
    assert not [name for name in lab.inodes() if b"private" in (lab.store / name).read_bytes()]
    assert lab.mill.status().up_to_date


def test_a_newer_store_is_refused_and_a_foreign_folder_is_not_taken_over(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()))
    (lab.store / "scratch/mine").mkdir(parents=True)
    with pytest.raises(StoreError, match="is no store"):
        lab.stages()
    assert (lab.store / "scratch/mine").exists()
    (lab.store / "format.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
        lab.stages()


def test_an_older_version_is_mended_from_the_newest(lab):
    next(lab.store.glob("datasets/all/v1/lerobot/videos/*/*/*.mp4")).unlink()
    assert len(lab.mill.verify().faults) == 1
    lab.stages()
    assert lab.mill.verify().faults == []


def test_damage_to_a_result_is_not_remembered_as_the_captures_failure(lab):
    shutil.rmtree(lab.store / "derived/video")
    for path in lab.store.glob("derived/episodes/*/*/*.npz"):
        path.chmod(0o644)
        path.write_bytes(b"PK")
    assert not lab.stages().ok
    lab.mill.verify()
    assert lab.stages().episodes == 2


def test_forgetting_a_cut_capture_does_not_swallow_another_that_starts_at_the_same_time(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), settle_s=0)
    cut = rig.Rig(cameras=(), seconds=4).write(lab.source / "cut.mcap")
    cut.write_bytes(cut.read_bytes()[:-3000])
    lab.stages()
    lab.mill.forget("cut.mcap", lambda _: True)
    rig.Rig(cameras=(), seconds=4).write(lab.source / "whole.mcap")
    rig.Rig(cameras=(), joints_hz=60).write(lab.source / "other.mcap")
    lab.stages()
    assert lab.episodes()["capture_name"].to_list() == ["other.mcap"]


def test_pictures_that_rotted_in_the_archive_are_never_exported(tmp_path):
    lab = Lab(tmp_path, formats=["lerobot"])
    rig.Rig(encoding="rgb8", seconds=1.1, size=(480, 320)).write(lab.source / "a.bag")
    lab.stages()
    flip(next(lab.store.glob("raw/*/*/a.bag")))
    lab.dataset["formats"].append("hdf5")
    assert "has changed since it was archived" in lab.stages().datasets["all"].reason
    lab.mill.verify()
    assert lab.stages().datasets["all"].status == "published"


def test_forgetting_a_take_erases_its_copies_in_other_sets(tmp_path):
    for name, lengths in ("a", [9, 9]), ("merged", [9, 9, 9]), ("old", [9, 9]):
        stored.write_lerobot(tmp_path / "arm" / name, lengths, "v2.1", camera=None)
        for path in (tmp_path / "arm" / name / "meta").glob("*.jsonl"):
            path.write_text(path.read_text().replace("task 1", name))
    lab = stored.drafted(tmp_path)
    lab.stages()
    lab.robot["exclude"] = "old"
    erased = lab.mill.forget("a/episode_000001", lambda _: True)
    assert list(erased.captures.values()) == [f"arm/{name}/episode_000001" for name in ("merged", "old", "a")]
    del lab.robot["exclude"]
    assert lab.stages().ok
    assert lab.manifest()["capture_name"].to_list() == ["a/episode_000000", "merged/episode_000002"]
    assert not lab.mill.verify().faults


def test_a_bag_that_holds_more_than_the_forgotten_take_is_named_and_kept_out(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    for name, seconds in ("a.mcap", 2), ("longer.mcap", 3):
        lab.record(name, start_ns=rig.MARCH, seconds=seconds, joints_hz=30)
    lab.record("other.mcap", seconds=1.2, joints_hz=30)
    lab.stages()
    erased = lab.mill.forget("a.mcap", lambda _: True)
    assert list(erased.captures.values()) == ["arm/a.mcap"]
    assert "(arm/longer.mcap)" in " ".join(erased.unreachable)
    assert lab.stages().datasets["all"].kept_out == {"exclude": 1}
