"""StepDataset gives the recorded signals from each layout, and its options stay within an episode."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import rig
from bagmill.training import StepDataset, TrainingError
from depth_rig import depth_lab
from footage import depth_at
from lab import FORMATS, Lab
from training_sets import SUCCESS, published, scored_lab, seconds, stacked


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    return published(scored_lab(tmp_path_factory.mktemp("scored")))


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return published(depth_lab(tmp_path_factory.mktemp("deep")))


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """No signals but labels, and some episodes held out."""
    lab = Lab(tmp_path_factory.mktemp("labelled"), rig.profile(()))
    lab.dataset["valid"] = 0.5
    for number, success in enumerate(["no", "yes", None, "yes", "no", "yes"]):
        lab.record(
            f"{number}.mcap", success and {"success": success}, seconds=1.2 + number / 10, gripper=((0, number),)
        )
    return published(lab), lab.manifest()


@pytest.mark.parametrize("name", FORMATS)
def test_items_hold_the_true_signals_in_any_order(scored, tmp_path, name):
    steps = StepDataset(shutil.copytree(scored / name, tmp_path / "copy"))
    shuffled = {row: steps[row] for row in np.random.default_rng(0).permutation(len(steps))}
    assert list(steps[0]) == ["obs", "action", "terminated", "truncated", "reward", "success", "fail", "instruction"]
    assert list(steps[0]["obs"]) == ["state", "eef_pose", "top", "wrist"]
    for number, (rows, success) in enumerate(zip(steps.ranges, SUCCESS, strict=True)):
        items = stacked(shuffled[row] for row in rows)
        obs, t = items["obs"], seconds(items["obs"]["state"])
        assert np.allclose(np.diff(t), 1 / 30, atol=1e-4)
        assert np.allclose(obs["state"][:, 1], np.sin(2 * t), atol=1e-3)
        assert np.allclose(obs["eef_pose"][:, 0], t, atol=1e-4)
        assert np.allclose(items["action"][:, 2], 0.1 + number)
        assert np.allclose(items["reward"], 1 + t, atol=0.011)
        for key, when in ("success", success), ("fail", not success):
            assert np.array_equal(items[key], (t > 0.4) & when)
        for key, when in ("terminated", success), ("truncated", not success):
            assert np.array_equal(items[key], (t > 1.2) & when)
        for pictures in obs["top"], obs["wrist"][:, ::-1, ::-1]:
            assert abs([rig.time_shown(each) for each in pictures] - t).max() <= 0.5 / 30
            assert np.allclose(pictures[:, 56, 24], (220, 20, 20), atol=6), "red stays red"


@pytest.mark.parametrize("name", ["lerobot", "rlds"])
@pytest.mark.parametrize("which", ["scored", "deep"])
def test_items_are_equal_in_every_layout(request, which, name):
    version = request.getfixturevalue(which)
    ours, theirs = (stacked(StepDataset(version / each)) for each in ("hdf5", name))
    ours, theirs = ours.pop("obs") | ours, theirs.pop("obs") | theirs
    assert [(k, v.dtype, v.shape) for k, v in ours.items()] == [(k, v.dtype, v.shape) for k, v in theirs.items()]
    for key, values in ours.items():
        if values.dtype == np.uint8:
            assert abs(values.astype(int) - theirs[key]).mean(axis=(1, 2, 3)).max() < 3
        else:
            assert np.array_equal(values, theirs[key]), key


@pytest.mark.parametrize("name", FORMATS)
def test_labels_end_and_choose_episodes(labelled, name):
    version, manifest = labelled

    def captures(**options):
        steps = StepDataset(version / name, **options)
        return [int(steps[rows[0]]["action"][2]) for rows in steps.ranges]

    assert captures() == captures(load_count=99) == [0, 1, 2, 3, 4, 5]
    assert captures(load_count=2) == [0, 1]
    assert captures(success_only=True) == [1, 3, 5]
    assert captures(load_count=4, success_only=True) == [1, 3]
    for split in "train", "valid":
        assert captures(split=split) == [k for k, each in enumerate(manifest["split"]) if each == split]

    steps = StepDataset(version / name)
    items, ends = stacked(steps), np.cumsum(manifest["steps"].to_numpy()) - 1
    assert list(items) == ["obs", "action", "terminated", "truncated", "reward", "instruction"], "a success is unknown"
    assert np.flatnonzero(items["terminated"]).tolist() == ends[[0, 1, 3, 4, 5]].tolist()
    assert np.flatnonzero(items["truncated"]).tolist() == [ends[2]]
    assert np.flatnonzero(items["reward"]).tolist() == ends[[1, 3, 5]].tolist()
    assert np.flatnonzero(stacked(StepDataset(version / name, 2))["success"]).tolist() == [ends[1]]


def test_without_labels_neither_reward_nor_success_is_given(deep):
    assert list(StepDataset(deep)[-1]) == ["obs", "action", "terminated", "truncated", "instruction"]


@pytest.mark.parametrize("name", FORMATS)
def test_stacks_repeats_and_horizons_stay_within_an_episode(scored, name):
    plain = StepDataset(scored / name, cameras=["top"])
    steps = StepDataset(scored / name, cameras=["top"], frame_stack=3, action_repeat=4, action_horizon=2)
    items, every = iter(steps), list(plain)
    for rows in plain.ranges:
        windows = [[every[row] for row in rows[start : start + 4]] for start in range(0, len(rows), 4)]
        seen = [windows[0][0]["obs"]] * 2
        for number, window in enumerate(windows):
            item, is_last = next(items), number == len(windows) - 1
            seen.append(window[0]["obs"])
            np.testing.assert_equal(item["obs"], stacked(seen[-3:]))
            following = window if is_last else windows[number + 1]
            assert np.array_equal(item["action"], [window[0]["action"], following[0]["action"]])
            assert item["action_is_pad"].tolist() == [False, is_last]
            assert item["reward"] == pytest.approx(sum(each["reward"] for each in window))
            for key in "terminated", "truncated", "success", "fail":
                assert item[key] == window[-1][key]
    assert next(items, None) is None
    assert steps.fps == 7.5


def test_observations_and_actions_come_in_parts_or_joined(scored):
    whole = StepDataset(scored)[7]
    obs, parts = whole["obs"], StepDataset(scored, observations="parts", actions="parts")[7]
    np.testing.assert_equal(parts["obs"]["state"], {"arm": obs["state"][:2], "gripper": obs["state"][2:]})
    np.testing.assert_equal(parts["action"], {"arm": whole["action"][:2], "gripper": whole["action"][2:]})
    flat = np.r_[obs["state"], obs["eef_pose"]]
    assert np.array_equal(StepDataset(scored, observations="flat")[7]["obs"], flat)
    joined = StepDataset(scored, observations="joined", cameras=["wrist", "top"])[7]["obs"]
    np.testing.assert_equal(joined, {"state": flat, "rgb": np.dstack([obs["wrist"], obs["top"]])})
    assert list(StepDataset(scored, state=False)[7]["obs"]) == ["top", "wrist"]
    assert list(StepDataset(scored, rgb=False)[7]["obs"]) == ["state", "eef_pose"]


@pytest.mark.parametrize("name", FORMATS)
def test_depth_is_int32_millimetres(deep, name):
    for item in StepDataset(deep / name, rgb=False, action_repeat=7):
        depth = item["obs"]["top_depth"]
        assert depth.dtype == np.int32
        assert abs(depth[0, 0, 0] / 1000 - seconds(item["obs"]["state"])) <= 0.5 / 30
        assert np.array_equal(depth[..., 0], depth_at(depth[0, 0, 0] / 1000))


def test_depth_is_joined_apart_or_merged_with_colour(tmp_path):
    lab = depth_lab(tmp_path)
    lab.profile["depth"]["top"]["size"] = lab.profile["cameras"]["top"]["size"] = [48, 32]
    lab.dataset["formats"] = ["hdf5"]
    version = published(lab)
    obs = StepDataset(version)[3]["obs"]
    apart, merged = (StepDataset(version, observations="joined", sep_depth=each)[3]["obs"] for each in (True, False))
    np.testing.assert_equal(apart, {"state": obs["state"], "rgb": obs["top"], "depth": obs["top_depth"]})
    np.testing.assert_equal(merged, {"state": obs["state"], "rgbd": np.dstack([obs["top"], obs["top_depth"]])})
    assert list(StepDataset(version, sep_depth=False, rgb=False, state=False)[3]["obs"]) == ["depth"]


@pytest.mark.parametrize("name", FORMATS)
def test_initial_states_are_each_episodes_first(scored, name):
    steps = StepDataset(scored / name, success_only=True)
    t = np.array([seconds(steps[rows[0]]["obs"]["state"]) for rows in steps.ranges])
    true = rig.joints_at(np.floor(t * 100) / 100)  # a signal is held, not blended
    [(key, states)] = steps.initial_states().items()
    assert (key, states.shape) == ("env_states", (2, 2))
    assert np.allclose(states, np.c_[true["j2"], true["finger"]], atol=1e-3)


@pytest.mark.parametrize("name", FORMATS)
def test_it_pickles_without_pictures_and_items_are_the_callers_own(scored, name):
    steps = StepDataset(scored / name)
    before = stacked(steps)
    steps[5]["obs"]["state"][:] = steps[5]["action"][:] = steps[5]["obs"]["top"][:] = 0
    pickled = pickle.dumps(steps)
    assert len(pickled) < 2 * before["obs"]["top"][0].nbytes
    np.testing.assert_equal(stacked(pickle.loads(pickled)), before)


@pytest.mark.parametrize("name", ["hdf5", "lerobot", "rlds"])
def test_items_are_the_same_when_read_as_a_batch(scored, name):
    steps = StepDataset(scored / name, frame_stack=2, action_horizon=3, actions="parts")
    indices = [-1, 4, 0, 5, 4, steps.ranges[1][0]]
    np.testing.assert_equal(steps.__getitems__(indices), [steps[index] for index in indices])


def test_few_files_stay_open(scored):
    steps = StepDataset(scored / "lerobot")
    steps._reader._videos._most = 2
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    for rows in steps.ranges * 2:
        obs = steps[rows[3]]["obs"]
        assert abs(rig.time_shown(obs["top"]) - seconds(obs["state"])) <= 0.5 / 30
    assert len(os.listdir("/dev/fd")) <= before + 2  # noqa: PTH208


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "valid"}, "no episode in the split 'valid'"),
        ({"split": "test"}, "Give 'train', 'valid'"),
        ({"success_only": True}, "0 failed, and 2 have no `success`"),
        ({"load_count": 0}, "`load_count` is 0"),
        ({"frame_stack": 1.5}, "`frame_stack` is 1.5"),
        ({"cameras": ["tops"]}, "Did you mean 'top'"),
        ({"observations": "all"}, "named, parts, joined, flat"),
        ({"observations": "flat", "state": False}, "nothing to observe"),
        ({"observations": "parts", "sep_depth": False}, "needs `observations='joined'`"),
        ({"sep_depth": False}, "top is 96x64, top_depth is 31x21"),
    ],
)
def test_options_that_cannot_be_met_say_why(deep, options, message):
    with pytest.raises(TrainingError, match=message):
        StepDataset(deep, **options)


def test_what_is_absent_is_named(deep):
    with pytest.raises(TrainingError, match="Map `sim_state`"):
        StepDataset(deep).initial_states()
    with pytest.raises(TrainingError, match=r"holds latest, v1.*store/datasets/NAME/latest"):
        StepDataset(deep.parent)
    with pytest.raises(TrainingError, match="is no folder"):
        StepDataset(deep / "absent")


@pytest.mark.parametrize("pattern", ["hdf5/episode_1.*", "lerobot/data/*/*", "lerobot/videos/*/*/*", "rlds/*/*/*-of-*"])
def test_a_file_that_is_cut_short_is_named(scored, tmp_path, pattern):
    copy = shutil.copytree(scored, tmp_path / "copy", copy_function=shutil.copyfile)
    file = next(copy.glob(pattern))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(TrainingError, match=f"{file} is missing, damaged"):
        list(StepDataset(copy / pattern.partition("/")[0]))


@pytest.mark.parametrize("name", FORMATS)
def test_files_of_another_version_are_refused(scored, tmp_path, name):
    copy = shutil.copytree(scored / name, tmp_path / "copy", copy_function=shutil.copyfile)
    about = json.loads((file := next(copy.rglob("bagmill.json"))).read_text())
    file.write_text(json.dumps(about | {"episodes": about["episodes"][::-1]}))
    with pytest.raises(TrainingError, match="mixes the files of several versions"):
        StepDataset(copy)


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    """The same episodes in the other layouts, at a rate that is no whole number."""
    lab = Lab(tmp_path_factory.mktemp("others"), rig.profile(fps=29.97))
    lab.settings["datasets"] |= {
        "packed": {"formats": {"lerobot": {"pack": True}, "hdf5": {"images": "jpeg"}}},
        "older": {"formats": {"lerobot": {"version": "v2.1"}, "hdf5": {"layout": "maniskill"}}},
        "mimic": {"formats": {"rlds": {"layout": "robomimic"}, "hdf5": {"layout": "robomimic"}}},
    }
    for number in range(3):
        lab.record(f"{number}.mcap", seconds=1.3 + number / 30, camera_hz=29.97, gripper=((0, number),))
    return published(lab).parents[1]


def test_episodes_that_share_a_video_get_their_own_frames(others):
    assert len(list(others.glob("packed/v1/lerobot/videos/*/*/*.mp4"))) == 1
    packed, apart = StepDataset(others / "packed/latest"), StepDataset(others / "all/latest/lerobot")
    assert len(packed.ranges) == 3
    for row in np.random.default_rng(0).permutation(len(apart)):
        obs = packed[row]["obs"]
        np.testing.assert_equal(packed[row], apart[row])
        assert abs(rig.time_shown(obs["top"]) - seconds(obs["state"])) <= 0.5 / 30


@pytest.mark.parametrize(
    ("folder", "found"),
    [
        ("packed/v1/hdf5", "`images: jpeg`"),
        ("older/v1", "ManiSkill layout"),
        ("older/v1/lerobot", "LeRobot v2.1"),
        ("mimic/v1/hdf5", "robomimic or"),
        ("mimic/v1/rlds", "RLDS in the robomimic layout"),
    ],
)
def test_other_layouts_are_refused_by_name(others, folder, found):
    with pytest.raises(TrainingError, match=f"{found}.*only the default layouts"):
        StepDataset(others / folder)


def test_it_needs_no_project_and_names_the_extras_it_lacks(scored):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["dagster", "polars", "pydantic", "google_crc32c", "scipy", "torch", "torchrl"]))
from bagmill.training import StepDataset
print(*(StepDataset({str(scored)!r} + "/" + name)[0]["obs"]["top"].shape for name in {FORMATS}))
for attempt in lambda: StepDataset({str(scored)!r}, device="cpu"), lambda: __import__("bagmill.training.torchrl"):
    try:
        attempt()
    except ImportError as error:
        print(str(error).partition("Run: ")[2])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    expected = ["(64, 96, 3) (64, 96, 3) (64, 96, 3)", "pip install 'bagmill[torch]'", "pip install 'bagmill[torchrl]'"]
    assert done.stdout.splitlines() == expected, done.stderr


@pytest.mark.parametrize("name", ["lerobot", "rlds"])
def test_large_cameras_that_are_decoded_side_by_side_keep_their_own_pictures(tmp_path, name):
    lab = Lab(tmp_path, rig.profile(("top", "side")), [name])
    lab.record("a.mcap", seconds=1.2, size=(480, 320))
    steps = StepDataset(published(lab))
    for item in (steps[index] for index in (20, 3, 4, 31)):
        top, side = (rig.time_shown(item["obs"][camera]) for camera in ("top", "side"))
        assert (top, side) == pytest.approx(seconds(item["obs"]["state"]) + np.array([0, 0.011]), abs=0.002)
