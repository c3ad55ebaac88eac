"""Other people's sets go through `init` and `run` with no edit, and every number equals its source."""

import io
import json

import av
import h5py
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from PIL import Image

import read_back
from lab import command
from stored import drafted

LEROBOT_SETS = ["lerobot-v21-g1", "lerobot-v20-gr1", "lerobot-v30-rebot"]


def run_unedited(source, folder):
    command("init", source, cwd=folder)
    command("run", cwd=folder)
    return folder / "store/datasets" / source.name / "latest"


def lerobot_sources(source):
    features = json.loads((source / "meta/info.json").read_text())["features"]
    for path in sorted(source.glob("data/*/*.parquet")):
        table = pq.read_table(path)
        names = {"observation.state": "state", "action": "action", "next.reward": "reward"}
        kept = (key for key in names if key in table.column_names)
        yield path, {names[key]: np.array(table[key].to_pylist(), features[key]["dtype"]) for key in kept}


def assert_same(rows, theirs):
    for name, values in theirs.items():
        assert rows[name].dtype == values.dtype, name
        assert np.array_equal(rows[name], values), name


@pytest.mark.parametrize("name", LEROBOT_SETS)
def test_a_lerobot_sets_numbers_equal_their_source(recordings, tmp_path, name):
    lab = drafted(tmp_path, ["hdf5", "lerobot"], recordings / name)
    lab.profile.pop("cameras", None)
    assert lab.stages().ok
    assert lab.episodes()["task"].str.to_lowercase().str.starts_with("pick").all()
    for read in (read_back.hdf5, read_back.lerobot):
        for (rows, _), (_, theirs) in zip(
            read(lab.latest() / read.__name__), lerobot_sources(recordings / name), strict=True
        ):
            assert_same(rows, theirs)


@pytest.mark.slow
@pytest.mark.parametrize("name", LEROBOT_SETS)
def test_a_lerobot_set_runs_unedited_and_shows_its_own_frames(recordings, tmp_path, name):
    version = run_unedited(recordings / name, tmp_path)
    for index, (path, theirs) in enumerate(lerobot_sources(recordings / name)):
        with h5py.File(version / f"hdf5/episode_{index}.hdf5") as file:
            assert_same(
                {"state": file["observations/qpos"], "action": file["action"], "reward": file["reward"]}, theirs
            )
            videos = list((recordings / name).glob(f"videos/*/*/{path.stem}.mp4"))
            assert len(videos) == len(file["observations/images"])
            for video in videos:
                ours = file["observations/images"][video.parent.name.rpartition(".")[2]]
                with av.open(video) as source:
                    for picture, frame in zip(ours, source.decode(video=0), strict=True):
                        assert abs(picture - frame.to_ndarray(format="rgb24").astype(int)).mean() < 1.5


@pytest.mark.slow
def test_bridges_records_run_unedited(recordings, tmp_path):
    version = run_unedited(recordings / "rlds-bridge", tmp_path)
    assert "The files state no rate" in (tmp_path / "bagmill.yaml").read_text()
    records = [
        each for path in sorted(recordings.glob("rlds-bridge/*/*/*.tfrecord-*")) for each in read_back.records(path)
    ]
    keys = {"state": "observation/state", "action": "action", "reward": "reward"}
    keys["observations/language_embedding"] = "language_embedding"
    formats = read_back.every_format(version)
    for episodes in formats.values():
        for (rows, facts), record in zip(episodes, records, strict=True):
            for name, key in keys.items():
                assert rows[name].ravel().tolist() == record[f"steps/{key}"]
            assert (facts.get("instruction") or "") == record["steps/language_instruction"][0].decode().strip()
    for (rows, _), (_, facts), record in zip(formats["hdf5"], formats["rlds"], records, strict=True):
        for key in ("discount", "is_terminal", *(f"observation/image_{n}" for n in range(4))):
            assert facts["record"][f"steps/{key}"] == record[f"steps/{key}"]
        theirs = [Image.open(io.BytesIO(each)) for each in record["steps/observation/image_0"]]
        assert np.array_equal(rows["images/image_0"], theirs)
    masks = pl.read_parquet(version / "manifest.parquet")["masks"].to_list()
    assert masks == [["train"]] * 25 + [["valid"]] * 25


@pytest.mark.slow
def test_openarms_tables_have_rates_of_their_own_and_so_are_aligned(recordings, tmp_path):
    source = recordings / "openarm-episodes"
    version = run_unedited(source, tmp_path)
    assert "its 3 pictures cover only" in (tmp_path / "bagmill.yaml").read_text()
    assert pl.read_parquet(tmp_path / "store/catalog/episodes.parquet").select("task", "success", "reason").rows() == [
        ("Run test.", False, None),
        ("Run test.", True, "it lasts 0.83 s, under the least of 1 s"),
    ]
    [(rows, _)] = read_back.hdf5(version / "hdf5")

    def sampled(name, column, *, is_held=False):
        table = pl.read_parquet(source / f"episodes/0/{name}.parquet")
        times = table["timestamp"].dt.epoch("ns").to_numpy() - rows["time_ns"][0]
        values, grid = np.array(table[column].to_list()).reshape(len(table), -1), rows["time_ns"] - rows["time_ns"][0]
        if is_held:
            last = np.searchsorted(times, grid, "right") - 1
            return np.where(last[:, None] < 0, np.nan, values[last]).astype("f4")
        return np.column_stack([np.interp(grid, times, each) for each in values.T])

    sides = ("left", "right")
    state = [*(sampled(f"obs/arms/{side}/state", "qpos") for side in sides), sampled("obs/lifter/elevation", "value")]
    assert np.allclose(rows["state"], np.hstack(state), rtol=1e-6, atol=1e-7)
    commands = ("arms/left/qpos", "arms/right/qpos", "lifter/elevation")
    held = np.hstack([sampled(f"action/{name}", "value", is_held=True) for name in commands])
    # The right arm's first command comes just after the first step, in which its measured position stands in.
    assert np.array_equal(rows["action"], np.where(np.isnan(held), rows["state"], held))
    assert not np.isnan(held[1:]).any()
    for side, column in ((side, column) for side in sides for column in ("qvel", "qtorque")):
        ours = rows[f"observations/arms_{side}_state_{column}"]
        assert np.allclose(ours, sampled(f"obs/arms/{side}/state", column), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("lerobot-v21-g1", ["343 steps at 30 fps", "640x480", "task: Pick up the yellow bottle"]),
        ("lerobot-v20-gr1/episode_000001", ["470 steps at 20 fps", "float64[44]"]),
        ("lerobot-v30-rebot", ["871 steps at 30 fps", "/observation.state"]),
        ("rlds-bridge", ["10 steps at a rate that it does not state", "64x64 jpeg"]),
        ("openarm-episodes/episodes/3", ["2026-02-25", "/obs/arms/left/state/qpos", "250"]),
    ],
)
def test_inspect_explains_each(recordings, name, words):
    said = command("inspect", name, cwd=recordings).stdout
    assert [each for each in words if each not in said] == [], said
