"""Known signals go in as recordings, and are read back from all three formats."""

import io
import json

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

import read_back
import rig
from bagmill.converters import code_version
from bagmill.formats.lerobot import export as lerobot_export
from bagmill.formats.rlds import tfrecord
from bagmill.project.datasets import Dataset
from lab import Lab

CAMERAS = ("top", "wrist")
LABELS = {
    "task": "pick",
    "instruction": "Pick up the “red” cube",
    "success": "true",
    "objects": "cube, bowl",
    "grip": "3",
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    profile = rig.profile(CAMERAS, observations={"eef_pose": {"topic": "/tool_pose", "field": "pose"}})
    lab = Lab(tmp_path_factory.mktemp("formats"), profile, workers=2)
    lab.robot |= {"labels": {"scene": "bench"}, "camera_ids": {"top": "SN-1"}}
    lab.calibrate("cal-01", 1, cameras={"wrist": {"id": "SN-2"}})
    lab.record("a.mcap", LABELS, pose=True, shuffle=True, jitter=0.004)
    lab.record("b.bag", pose=True, encoding="bgr8", seconds=1.5)
    lab.record("c.mcap", {"task": "push", "success": "no"}, pose=True, encoding="png")
    assert lab.run().ok
    return lab, read_back.every_format(lab.latest())


@pytest.mark.parametrize("name", ["hdf5", "lerobot", "rlds"])
def test_each_format_holds_the_true_signals(made, name):
    lab, formats = made
    assert len(formats[name]) == 3
    for number, (rows, _) in enumerate(formats[name], 1):
        t = (rows["time_ns"] - rig.MARCH - number * 3600 * rig.SECOND) / 1e9
        sent = (rows["stamps/action.arm"] - rig.MARCH - number * 3600 * rig.SECOND) / 1e9
        assert rows["step"].tolist() == list(range(lab.episodes()["steps"][number - 1]))
        assert np.allclose(rows["state"], np.array(list(rig.joints_at(t).values())).T, atol=1e-4)
        assert np.allclose(rows["action"][:, :2], np.array(list(rig.command_at(sent).values())).T, atol=1e-6)
        assert np.all((sent <= t) & (t - sent < 0.02))
        sign = np.sign(rows["observations/eef_pose"][0, 6])
        assert np.allclose(
            rows["observations/eef_pose"],
            np.c_[t, 2 + 0 * t, 0 * t, 0 * t, 0 * t, sign * np.sin(t), sign * np.cos(t)],
            atol=1e-5,
        )
        for camera in CAMERAS:
            shown = np.array([rig.time_shown(each) for each in rows[f"images/{camera}"]])
            assert abs(shown - rows["state"][:, 0] / rig.RAMP).max() <= 0.5 / 30
            assert abs(shown - t - (rows[f"stamps/cameras.{camera}"] - rows["time_ns"]) / 1e9).max() <= 0.001
            assert np.allclose(rows[f"images/{camera}"][:, 56, 24], (220, 20, 20), atol=5), "red stays red"
            assert np.allclose(rows[f"images/{camera}"][:, 56, 72], (20, 20, 220), atol=5)


@pytest.mark.parametrize("name", ["lerobot", "rlds"])
def test_all_formats_hold_the_same_rows(made, name):
    for (ours, _), (theirs, _) in zip(made[1]["hdf5"], made[1][name], strict=True):
        assert ours.keys() == theirs.keys()
        for key in (key for key in ours if not key.startswith("images/")):
            assert ours[key].dtype == theirs[key].dtype
            assert np.array_equal(ours[key], theirs[key]), key


@pytest.mark.parametrize("name", ["hdf5", "lerobot", "rlds"])
def test_each_format_carries_labels_and_lineage(made, name):
    lab, formats = made
    for (_, facts), row in zip(formats[name], lab.episodes().to_dicts(), strict=True):
        for key in ("episode_id", "episode_key", "capture_sha256", "calibration_id", "converter_version", "scene"):
            assert facts[key] == row[key] != None  # noqa: E711
        assert json.loads(facts["camera_ids"]) == {"top": "SN-1", "wrist": "SN-2"}
        assert code_version(name) in facts["format_version"]
    picked, unknown, failed = (facts for _, facts in formats[name])
    assert (picked["task"], picked["instruction"]) == ("pick", LABELS["instruction"])
    assert json.loads(picked["labels"]) == {"grip": 3}
    assert list(json.loads(picked["objects"]) if name == "rlds" else picked["objects"]) == ["cube", "bowl"]
    assert (bool(picked["success"]), bool(failed["success"])) == (True, False)
    assert not unknown["success_known"] if name == "rlds" else unknown.get("success") is None
    assert [rows["reward"].tolist()[-2:] for rows, _ in formats[name]] == [[0, 1], [0, 0], [0, 0]]


def test_only_an_episode_whose_success_is_known_is_terminal(made):
    assert [facts["record"]["steps/is_terminal"][-2:] for _, facts in made[1]["rlds"]] == [[0, 1], [0, 0], [0, 1]]


def test_camera_jpegs_pass_into_rlds_untouched(made):
    stored = made[1]["rlds"][0][1]["record"]["steps/observation/top"]
    assert stored[3] == rig.encoded(rig.picture_at(0.013 + 4 / 30)), "the episode starts with the second frame"


def test_hdf5_has_what_the_aloha_loader_needs(made):
    with made[0].hdf5(1) as file:
        images, velocity = file["observations/images/top"], file["observations/qvel"]
        assert (images.chunks, images.compression, images.dtype) == ((1, 64, 96, 3), "gzip", np.uint8)
        assert np.array_equal(images[0], rig.picture_at(0.013 + 1 / 30))
        assert file.attrs["sim"] is np.False_
        assert velocity.attrs["derived"]
        assert np.allclose(velocity[:, 0], rig.RAMP, atol=1e-5)
        assert list(file["observations/qpos"].attrs["names"]) == ["j1", "j2", "finger"]


def test_video_is_full_range_with_a_key_frame_every_six(made):
    for path in made[0].latest().glob("lerobot/videos/*/*/*.mp4"):
        with av.open(path) as video:
            frames = list(video.decode(video=0))
        assert {(frame.format.name, frame.color_range) for frame in frames} == {("yuvj420p", 2)}
        assert [frame.key_frame for frame in frames[:12]] == [True, *[False] * 5] * 2


def test_lerobot_statistics_are_those_of_all_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr(lerobot_export, "SHARD_EPISODES", 2)
    lab = Lab(tmp_path, formats=["lerobot"])
    for number in range(3):
        lab.record(f"{number}.mcap", {"task": f"task {number % 2}"}, seconds=1.2 + number)
    lab.stages()
    folder = lab.latest() / "lerobot"
    episodes, stats = read_back.lerobot(folder), json.loads((folder / "meta/stats.json").read_text())
    state = np.concatenate([rows["state"] for rows, _ in episodes]).astype(float)
    expected = {"min": state.min(0), "max": state.max(0), "mean": state.mean(0), "std": state.std(0)}
    for name, values in (expected | {"q01": np.quantile(state, 0.01, 0), "count": [len(state)]}).items():
        assert np.allclose(stats["observation.state"][name], values, rtol=1e-9)
    pixels = np.concatenate([rows["images/top"] for rows, _ in episodes]) / 255
    assert np.allclose(np.ravel(stats["observation.images.top"]["mean"]), pixels.mean((0, 1, 2)), atol=0.02)
    assert np.allclose(np.ravel(stats["observation.images.top"]["std"]), pixels.std((0, 1, 2)), atol=0.02)
    assert len(list(folder.glob("data/*/*"))) == 2
    described = json.loads((folder / "meta/bagmill.json").read_text())["episodes"]
    assert [episode["episode_id"] for episode in described] == lab.manifest()["episode_id"].to_list()
    assert pq.read_table(folder / "meta/tasks.parquet")["task"].to_pylist() == ["task 0", "task 1"]
    assert [facts["tasks"] for _, facts in episodes] == [["task 0"], ["task 1"], ["task 0"]]


@pytest.mark.parametrize(("fps", "size"), [(29.97, (96, 64)), ("30000/1001", (97, 65)), (12.5, (192, 128))])
def test_any_rate_and_size_read_back_exactly(tmp_path, fps, size):
    lab = Lab(tmp_path, rig.profile(fps=fps))
    lab.record("a.mcap", camera_hz=29.97, size=size)
    lab.stages()
    for [(rows, _)] in read_back.every_format(lab.latest()).values():
        assert rows["images/top"].shape[1:] == (size[1], size[0], 3)
        shown = np.array([rig.time_shown(each) for each in rows["images/top"]])
        assert abs(shown - rows["state"][:, 0] / rig.RAMP).max() <= 0.5 / 29.97 + 0.001
        assert np.allclose(rows["images/top"][:, -6, 10], (220, 20, 20), atol=5)


def test_a_profile_may_have_one_joint_no_action_and_no_camera(tmp_path):
    lab = Lab(tmp_path, {"fps": 10, "state": {"arm": {"topic": "/joint_states", "field": "position", "names": "j1"}}})
    lab.record("a.mcap")
    assert lab.stages().ok
    for [(rows, _)] in read_back.every_format(lab.latest()).values():
        assert np.allclose(rows["state"], np.arange(21)[:, None] / 10 * rig.RAMP)
        assert "action" not in rows


def test_an_episode_too_long_for_lerobot_is_named(tmp_path):
    lab = Lab(tmp_path, rig.profile(fps=0.1), formats=["hdf5", "lerobot"])
    del lab.profile["action"]
    messages = rig.Rig(seconds=2100, joints_hz=0.1, camera_hz=0.1, gripper=()).messages()
    rig.write(lab.source / "long.mcap", [each for each in messages if each.topic != "/arm/command"])
    outcome = lab.stages().datasets["all"]
    assert "lerobot cannot find video frames past 2050 s" in outcome.reason
    assert "arm/long.mcap" in outcome.reason
    assert not (lab.store / "derived/hdf5").exists(), "it fails before any format writes"


def test_a_record_has_the_bytes_that_tensorflow_writes():
    entry, file = tfrecord.number_entry("a", np.array([1])), io.BytesIO()
    tfrecord.write_record(file, [entry], len(entry))
    assert file.getvalue().hex() == "0e00000000000000c5e5693f0a0c0a0a0a016112051a030a010139e87850"


def test_integers_of_any_size_survive_a_record(tmp_path):
    values = [0, 1, 127, 128, -1, 2**63 - 1, -(2**63), rig.MARCH]
    entry = tfrecord.number_entry("a", np.array(values))
    with (tmp_path / "record").open("wb") as file:
        tfrecord.write_record(file, [entry], len(entry))
    assert list(read_back.records(tmp_path / "record")) == [{"a": values}]


def test_the_parser_reads_what_protobuf_writes_also_unpacked_and_refuses_it_cut():
    example = read_back._example_class()()
    lists = {"integers": [0, 300, -1, 2**63 - 1], "floats": [0.5, -2.0], "bytes": [b"", b"x" * 20_000]}
    for kind, values in lists.items():
        getattr(example.features.feature.add(key=kind).value, kind).value.extend(values)
    example.features.feature.add(key="empty")
    data = example.SerializeToString()

    def read(start, end):
        return data[start:end]

    parsed = tfrecord.features(read, tfrecord.Field(0, 0, len(data)))
    assert tfrecord.byte_strings(read, parsed.pop("bytes")) == lists.pop("bytes")
    assert {kind: tfrecord.numbers(read, values).tolist() for kind, values in parsed.items()} == lists
    with pytest.raises(ValueError, match="begins no field"):
        tfrecord.features(read, tfrecord.Field(0, 0, len(data) - 1))


def test_options_go_into_keys_in_the_order_that_published_versions_have():
    given = {
        "hdf5": {"compression": 4, "images": "jpeg", "layout": "aloha", "depth": False},
        "lerobot": {"dtypes": "float32", "pack": True, "video": {"gop": 8}, "depth": True},
        "rlds": {"horizon": 9, "layout": "robomimic", "depth": True},
    }
    formats = Dataset(formats=given).formats
    assert {name: list(options.model_dump(exclude_defaults=True)) for name, options in formats.items()} == {
        "hdf5": ["depth", "layout", "images", "compression"],
        "lerobot": ["depth", "video", "pack", "dtypes"],
        "rlds": ["depth", "layout", "horizon"],
    }
