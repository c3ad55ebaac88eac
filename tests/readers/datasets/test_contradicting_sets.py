"""What a set or a table states twice must agree."""

import json
import shutil

import h5py
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import read_back
import rig
import stored
from lab import Lab
from random_recordings import write_video

ROWS = 60


def numbers(topic):
    return {"topic": topic, "field": "data"}


def table(root, rate=30, fps=30, times=None, camera=None, **columns):
    t = np.arange(ROWS) / rate
    (root / "arm/episode_0").mkdir(parents=True, exist_ok=True)
    rows = {"time": t if times is None else times, "q_0": t, "q_1": np.sin(t)} | columns
    pl.DataFrame(rows, nan_to_null=True).write_csv(root / "arm/episode_0/data.csv")
    profile = {"fps": fps, "state": {"arm": numbers("/q")}, "cameras": {"top": {"topic": camera}} if camera else {}}
    return Lab(root, profile, ["hdf5"], settle_s=0)


def outcome(lab):
    """The published episodes, and why any is not."""
    report = lab.stages()
    episodes = [rows for rows, _ in read_back.hdf5(lab.latest() / "hdf5")] if lab.versions() else []
    return episodes, " ".join([*report.failures.values(), *lab.episodes()["reason"].drop_nulls()])


def frames_shown(rows):
    return [round(rig.time_shown(each) * 30) for each in rows["images/top"]]


@pytest.mark.parametrize(
    ("rate", "unit", "origin"),
    [(250, 1000, 0), (250, 10**6, 2000), (30, 10**6, 2000), (30, 1000, 1.77e9), (2, 1000, 0), (500, 10**9, 0)],
)
def test_a_time_columns_unit_follows_from_its_values(tmp_path, rate, unit, origin):
    lab = table(tmp_path, rate, rate, np.round((origin + np.arange(ROWS) / rate) * unit).astype(np.int64))
    [rows], _ = outcome(lab)
    assert np.allclose(rows["state"][:, 0], np.arange(ROWS) / rate)
    assert np.median(np.diff(rows["stamps/state.arm"])) == pytest.approx(1e9 / rate, rel=0.02)


def test_a_time_column_that_only_counts_keeps_every_row(tmp_path):
    [rows], _ = outcome(table(tmp_path, times=np.arange(ROWS)))
    assert len(rows["state"]) == ROWS


def test_an_hdf5_files_timestamps_outweigh_its_attribute(tmp_path):
    with h5py.File(stored.write_aloha(tmp_path / "arm/episode_0.hdf5", steps=20), "a") as file:
        file.attrs["fps"], file["timestamps"] = 50, 1.77e9 + np.arange(20) / 10
    lab = stored.drafted(tmp_path)
    assert (lab.profile["fps"], len(outcome(lab)[0][0]["state"])) == (10, 20)


@pytest.mark.parametrize(("empty", "kept"), [([7], range(ROWS)), ([0, 1, 59], range(2, 59)), (range(9, 20), None)])
def test_empty_cells_are_bridged_or_cut_off_or_keep_the_episode_out(tmp_path, empty, kept):
    values = np.sin(np.arange(ROWS) / 30)
    episodes, why = outcome(table(tmp_path, q_1=np.where(np.isin(np.arange(ROWS), empty), np.nan, values)))
    if kept:
        assert np.allclose(episodes[0]["state"][:, 1], values[kept], atol=1e-3)
    else:
        assert (episodes, "no value for q_1 in 11 of 60 rows" in why) == ([], True)


def test_rows_that_stop_for_long_split_the_episode(tmp_path):
    lab = table(tmp_path, 20, 20, np.arange(ROWS) / 20 + 2 * (np.arange(ROWS) >= 25))
    episodes, why = outcome(lab)
    assert ([len(each["state"]) for each in episodes], "its rows stop for 2.05 s" in why) == ([25, 35], True)
    assert lab.episodes()["episode_id"].str.split("-").list.last().to_list() == ["0", "1250"]


@pytest.mark.parametrize(
    ("numbered", "shown"),
    [
        ([*range(10), *range(12, ROWS)], [*range(10), 9, 12, *range(12, ROWS)]),
        (range(2, ROWS), [2, 2, *range(2, ROWS)]),
        (range(1, ROWS), None),
        ([*range(10), *range(14, ROWS + 4)], None),
    ],
    ids=["two lost", "the first two lost", "the first or the last lost", "as many, with a hole"],
)
def test_pictures_go_to_the_rows_of_their_numbers(tmp_path, numbered, shown):
    lab = table(tmp_path, camera="/top")
    (tmp_path / "arm/episode_0/top").mkdir()
    for number in numbered:
        Image.fromarray(rig.picture_at(number / 30)).save(tmp_path / f"arm/episode_0/top/{number}.png")
    episodes, why = outcome(lab)
    assert [frames_shown(each) for each in episodes] == ([shown] if shown else [])
    assert shown or f"{len(numbered)} pictures for 60 rows" in why


def test_a_video_with_frames_to_spare_is_kept_out_with_both_lengths(tmp_path):
    lab = table(tmp_path, camera="/top")
    write_video(tmp_path / "arm/episode_0/top.mp4", {number: number / 30 for number in range(ROWS + 6)}, 30)
    episodes, why = outcome(lab)
    assert (episodes, "66 frames over 2.17 s" in why, "1.97 s" in why) == ([], True, True)


def test_episodes_that_claim_one_stretch_of_video_are_kept_out(tmp_path):
    folder = stored.write_lerobot(tmp_path / "arm/set", [6, 6, 6, 6])
    lab, path = stored.drafted(tmp_path), folder / "meta/episodes/chunk-000/file-000.parquet"
    rows = pq.read_table(path).to_pylist()
    rows[3] |= {name: rows[1][name] for name in rows[1] if name.endswith("_timestamp")}
    pq.write_table(pa.Table.from_pylist(rows), path)
    episodes, why = outcome(lab)
    assert [stored.shown(each["images/top"])[0] for each in episodes] == [0, 12]
    assert "which episode 1 claims too" in why


@pytest.mark.parametrize(("channels", "flags"), [(None, ["assumed_bgr"]), ("bgr", []), ("rgb", [])])
def test_the_order_of_colours_in_hdf5_jpegs_is_a_guess_until_it_is_set(tmp_path, channels, flags):
    stored.write_aloha(tmp_path / "arm/episode_0.hdf5", jpeg=True)
    camera = {"topic": "/observations/images/cam_high"} | ({"channels": channels} if channels else {})
    lab = Lab(tmp_path, {"fps": 50, "state": {"arm": numbers("/observations/qpos")}, "cameras": {"top": camera}})
    [rows], _ = outcome(lab)
    assert rows["images/top"][0, 16, 8].argmax() == (2 if channels == "rgb" else 0)
    assert lab.episodes()["flags"].to_list() == [flags]


def test_a_take_that_is_in_two_sets_is_in_a_dataset_once(tmp_path):
    stored.write_lerobot(tmp_path / "arm/first", [20, 21], camera=None)
    stored.write_lerobot(tmp_path / "arm/merged", [15, 23, 22], "v2.1", camera=None)
    lab = stored.drafted(tmp_path)
    lab.settings["datasets"]["merged"] = {"where": "capture_name LIKE 'merged%'", "formats": ["hdf5"]}
    lab.stages()
    assert lab.episodes()["flags"].list.contains("duplicate").sum() == 2
    assert (sorted(lab.manifest()["steps"]), len(lab.manifest("merged"))) == ([20, 22, 23], 3)


def test_a_take_that_one_set_holds_twice_is_not_on_both_sides(tmp_path):
    with h5py.File(stored.add_robomimic(tmp_path / "arm/lift.hdf5", [8, 9], camera=False), "a") as file:
        file.copy("data/demo_0", "data/demo_2")
    lab = stored.drafted(tmp_path)
    lab.settings["datasets"]["split"] = {"valid": 0.01, "formats": ["hdf5"]}
    lab.stages()
    assert (lab.manifest()["steps"].to_list(), lab.manifest("split")["steps"].to_list()) == ([8, 9, 8], [8, 9])


def test_a_copy_that_takes_an_excluded_takes_place_says_so(tmp_path):
    stored.write_lerobot(tmp_path / "arm/first", [20], camera=None)
    stored.write_lerobot(tmp_path / "arm/merged", [19], "v2.1", camera=None)
    (lab := stored.drafted(tmp_path)).stages()
    lab.mill.label("first/episode_000000", exclude=True)
    assert lab.stages().flagged["twin_differs"] == 1


def test_a_lerobot_sets_own_lists_give_tasks_splits_and_discards(tmp_path):
    folder = stored.write_lerobot(tmp_path / "arm/set", [6, 7, 8], "v2.1", camera=None)
    tasks, info = folder / "meta/tasks.jsonl", folder / "meta/info.json"
    tasks.write_text(tasks.read_text().replace("task 0", "corrected"))
    lists = {"splits": {"train": "0:2", "test": "2:3"}, "discarded_episode_indices": [1]}
    info.write_text(json.dumps(json.loads(info.read_text()) | lists))
    (lab := stored.drafted(tmp_path)).dataset["valid"] = 0.001
    lab.stages()
    assert lab.manifest()["instruction", "split"].rows() == [("corrected", "train"), ("task 2", "valid")]


def test_columns_that_were_scaled_by_their_place_are_not_put_in_another_order(tmp_path):
    lab = table(tmp_path)
    lab.profile["state"]["arm"]["scale"] = [1, 100]
    lab.stages()
    pl.read_csv(lab.source / "episode_0/data.csv")["q_1", "q_0", "time"][5:].write_csv(lab.source / "episode_1.csv")
    assert len(lab.stages().datasets["all"].left_out) == len(lab.manifest()) == 1


def test_the_same_motion_in_another_scene_is_no_duplicate(tmp_path):
    first = stored.write_aloha(tmp_path / "arm/a/episode_0.hdf5")
    (tmp_path / "arm/b").mkdir()
    with h5py.File(shutil.copy(first, tmp_path / "arm/b"), "a") as file:
        file["observations/images/cam_high"][:, :, :24] = 250
    assert len(outcome(stored.drafted(tmp_path))[0]) == 2
