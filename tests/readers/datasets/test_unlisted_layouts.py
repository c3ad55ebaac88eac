"""Files in no known layout get one form of the state and of the action, or a draft that says what is unknown."""

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stored
from annotated import STEPS, in_hdf5, runs, write_annotated
from bagmill.draft.guess_profile import guess_profile
from bagmill.errors import BagmillError
from bagmill.overview.capture import take_overview
from bagmill.overview.given_paths import captures_at
from bagmill.project.layout import read_layouts
from lab import Lab
from scripts import hdf5, joints
from stored import pictures, shown

pytestmark = pytest.mark.slow

ROWS = 150


def arm(ahead=0, width=6, seed=0):
    return joints(width, ahead, ROWS, seed)


def grip(ahead=0):
    return np.interp(np.arange(ROWS) + ahead, [40, 48, 100, 108], [0.08, 0, 0, 0.08])[:, None]


def both(ahead=0):
    return np.hstack([arm(ahead), grip(ahead)])


def pose(ahead=0):
    turn = np.c_[np.ones(ROWS), arm(ahead)[:, [5, 3, 4]] / 2]
    return np.c_[np.sin(arm(ahead)[:, [1, 2, 0]]) / 3, turn / np.linalg.norm(turn, axis=1, keepdims=True)]


def change(values):
    return np.diff(values, axis=0, prepend=values[:1])


def every_form():
    arrays = {"measured_joint_vel": change(both()) * 30}
    for who, ahead in (("measured", 0), ("command", 3)):
        for what, values in {
            "joint_pos": both(ahead),
            "gripper_joint_pos": grip(ahead),
            "eef_pose": pose(ahead),
        }.items():
            arrays |= {f"{who}_{what}": values, f"{who}_{what}_rel": change(values)}
    return arrays


def draft(source, layouts=()):
    return guess_profile([take_overview(entry.files) for entry in captures_at(source, layouts=read_layouts(layouts))])


def taken(guess, group):
    lines = (line.settings for line in guess.groups[group].values())
    return " ".join(line["topic"][1:] + line.get("field", "").removeprefix("data") for line in lines)


DELTAS = np.hstack([change(pose(3))[:, :6], np.sign(grip(3) - 0.04)])
# The arrays, and then the state, the action and the observations.
CASES = {
    "a gripper beside the joints": (
        {"joint_positions": arm(), "gripper_width": grip(), "action": DELTAS},
        ("joint_positions gripper_width", "action", ""),
    ),
    "only the gripper follows": (
        {"my_joints": arm(), "my_gripper_state": grip(), "my_ee": pose(), "my_action": DELTAS},
        ("my_joints my_gripper_state", "my_action", "my_ee"),
    ),
    "nameless joints beside a gripper": (
        {"winkel": arm(), "gripper": grip(), "action": DELTAS},
        ("winkel gripper", "action", ""),
    ),
    "every form": (every_form(), ("measured_joint_pos", "command_joint_pos", "measured_eef_pose measured_joint_vel")),
    "a pose is commanded": (
        {"joint_pos": arm(), "gripper_pos": grip(), "target_pose": pose(3), "target_gripper": grip(3)},
        ("joint_pos gripper_pos", "target_pose target_gripper", ""),
    ),
    "nameless joints and poses": (
        {"bb": arm(), "dd": arm(3), "ff": pose(), "hh": pose(3)},
        ("bb", "dd", "ff"),
    ),
    "a lone column called state": (
        {"state": np.arange(ROWS) // 50, "joint_angles": arm(), "action": arm(3)},
        ("joint_angles", "action", "state"),
    ),
    "a gripper's command beside the action": (
        {"pos": arm(), "gripper_state": grip(), "action": arm(3), "gripper_action": grip(3)},
        ("pos gripper_state", "action gripper_action", ""),
    ),
    "a part of the action that is saved again": (
        {"joint_pos": arm(), "actions": both(3), "datagen_info/gripper_action": np.sign(grip(3) - 0.04)},
        ("joint_pos", "actions", ""),
    ),
    "a base beside the arm": (
        {"qpos": arm(), "cmd_joint_pos": arm(3), "cmd_joint_vel": change(arm(3)), "cmd_base_vel": arm(0, 2, 5)},
        ("qpos", "cmd_joint_pos cmd_base_vel", ""),
    ),
    "deoxys": (
        {
            "proprio_joints": arm(),
            "proprio_ee": np.tile(pose(), 3)[:, :16],
            "proprio_gripper_state": grip(),
            "action": DELTAS,
        },
        ("proprio_joints proprio_gripper_state", "action", "proprio_ee"),
    ),
    "gello": (
        {
            "joint_positions": both(),
            "joint_velocities": both(),
            "ee_pos_quat": pose(),
            "gripper_position": grip(),
            "control": both(3),
        },
        ("joint_positions", "control", "ee_pos_quat joint_velocities"),
    ),
    "arx lift": (
        {"observations/qpos": both(), "observations/eef": pose(), "observations/robot_base": arm(0, 6, 4)}
        | {"action": both(3), "action_eef": pose(3), "action_base": arm(3, 6, 4)},
        ("observations/qpos", "action action_base", "observations/eef observations/robot_base"),
    ),
    "two grippers that close together": (
        {
            f"{side}_{name}": values
            for n, side in enumerate(("left", "right"))
            for name, values in {"joints": arm(0, 6, n), "gripper": grip()}.items()
        }
        | {"action": arm(3, 14)},
        ("left_joints left_gripper right_joints right_gripper", "action", ""),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_state_and_the_action_have_one_form_each(tmp_path, case):
    arrays, expected = CASES[case]
    guess = draft(hdf5(tmp_path / "episode_0.h5", arrays, {"/": {"fps": 30}}))
    assert tuple(taken(guess, group) for group in ("state", "action", "observations")) == expected
    assert (guess.doubts, guess.notes) == ([], [])


@pytest.mark.parametrize(
    "arrays",
    [
        {"states_0": arm(), "actions_0": arm(3), "states_1": arm(0, 6, 1), "actions_1": arm(3, 6, 1)},
        {"joint_pos": arm(), "action_raw": arm(0, 6, 3), "action_scaled": 2 * arm(0, 6, 3)},
        {"bb": arm(), "dd": arm(0, 5, 2), "action": DELTAS},
    ],
    ids=["two arms or two episodes", "two actions", "two states"],
)
def test_arrays_that_may_not_belong_side_by_side_are_a_doubt(tmp_path, arrays):
    guess = draft(hdf5(tmp_path / "log.h5", arrays))
    assert "cannot tell" in guess.doubts[0]
    first, second = (choice.topics("state") | choice.topics("action") for choice in (guess, guess.other_choice))
    assert first < second or second < first


@pytest.mark.parametrize(("name", "lengths"), [("{}_{}", [20] * 11), ("{}/{}", [20, 30]), ("demo_{1}_{0}", [20] * 3)])
def test_numbered_arrays_are_episodes(tmp_path, name, lengths):
    for number, rows in enumerate(lengths):
        arrays = {"states": joints(3, 0, rows, number), "actions": joints(3, 2, rows, number)}
        named = {name.format(what, number): values for what, values in arrays.items()}
        hdf5(tmp_path / "arm/demos.h5", named, {"/": {"task_desc": "route the cable"}})
    lab = stored.drafted(tmp_path)
    assert lab.stages().ok
    assert lab.manifest()["task"].to_list() == ["route the cable"] * len(lengths)
    with lab.hdf5() as file:
        assert np.allclose(file["observations/qpos"], joints(3, 0, lengths[0]))
        assert np.allclose(file["action"], joints(3, 2, lengths[0]))


def test_a_description_settles_whether_numbers_are_arms_or_episodes(tmp_path):
    source = hdf5(tmp_path / "log.h5", {"q_0": arm(), "u_0": arm(3), "q_1": arm(0, 6, 1), "u_1": arm(3, 6, 1)})
    (own := tmp_path / "own.yaml").write_text("state: {arm: q_*}\naction: {arm: u_*}")
    assert taken(draft(source, [own]), "state") == "q_0 q_1"
    own.write_text("numbered: true\nstate: {arm: q}\naction: {arm: u}")
    assert len(captures_at(source, layouts=read_layouts([own]))) == 2
    assert draft(source, [own]).groups["state"]["arm"].comment == "as described for own.yaml"
    own.write_text("state: {arm: 'q_{episode}'}")
    with pytest.raises(BagmillError, match="numbered: true"):
        read_layouts([own])


def test_robomanipbaselines_has_its_videos_and_its_task(tmp_path):
    about = {"format": "RmbData-Compact", "task_desc": "route the cable", "demo_name": "Cable"}
    arrays = {name: values[:20] for name, values in every_form().items()} | {"time": np.arange(20) * 0.032}
    folder = hdf5(tmp_path / "arm/Cable_000.rmb/main.rmb.hdf5", arrays, {"/": about}).parent
    for kind in ("rgb", "depth"):
        stored.write_video(folder / f"front_{kind}_image.rmb.mp4", pictures(20))
    lab = stored.drafted(tmp_path)
    assert lab.stages().ok
    assert lab.manifest()["task"].to_list() == ["route the cable"]
    with lab.hdf5() as file:
        assert np.allclose(file["action"], both(3)[:20])
        assert [shown(frames[:]) for frames in file["observations/images"].values()] == [list(range(20))]


def test_a_description_names_depth_videos(tmp_path):
    hdf5(tmp_path / "arm/a.h5", {"state": joints(3), "action": joints(3, 2)}, {"/": {"fps": 10}})
    stored.write_video(tmp_path / "arm/side_depth.mp4", pictures(12))
    with av.open(tmp_path / "arm/top_depth.mkv", "w") as file:
        stream = file.add_stream("ffv1", rate=10, width=32, height=24, pix_fmt="gray16le")
        for step in range(12):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((24, 32), 700 + step, "u2"), "gray16le")))
        file.mux(stream.encode())
    (tmp_path / "own.yaml").write_text("cameras: {'{camera}_depth': '{camera}_depth.*'}")
    guess = draft(tmp_path / "arm", [tmp_path / "own.yaml"])
    assert (taken(guess, "depth"), taken(guess, "cameras")) == ("top_depth", "")
    assert "16-bit grey" in guess.left_out["/side_depth"]
    profile = {"fps": 10, "state": {"arm": {"topic": "/state"}}, "depth": {"top": {"topic": "/top_depth"}}}
    lab = Lab(tmp_path, profile, ["hdf5"], settle_s=0)
    lab.robot["layout"] = "own.yaml"
    assert lab.stages().ok
    with lab.hdf5() as file:
        assert file["observations/depth/top"][:, 0, 0].tolist() == list(range(700, 712))


@pytest.mark.parametrize("clock", [{"fps": 10}, {"timestamp": 1.7e9 + np.arange(18) / 10}], ids=["rate", "times"])
@pytest.mark.parametrize(("dropped", "first"), [("last", 0), ("first", 5)])
def test_extra_frames_keep_an_episode_out_until_one_setting_places_them(tmp_path, clock, dropped, first):
    (tmp_path / "arm").mkdir()
    np.savez(tmp_path / "arm/episode_0.npz", state=joints(3, 0, 18), action=joints(3, 2, 18), **clock)
    stored.write_video(tmp_path / "arm/episode_0_top.mp4", pictures(23))
    lab = stored.drafted(tmp_path)
    lab.stages()
    assert f"`extra_frames: {dropped}`" in str(lab.captures().to_dicts())
    lab.profile["cameras"]["top"]["extra_frames"] = dropped
    assert lab.stages().ok
    with lab.hdf5() as file:
        assert shown(file["observations/images/top"][:]) == list(range(first, first + 18))
        assert np.allclose(file["observations/qpos"], joints(3, 0, 18), atol=1e-4)


def test_a_lerobot_sets_plain_columns_are_no_inputs(tmp_path):
    progress, said = (np.arange(STEPS) / 16).tolist(), runs(("a", 4), ("b", 8))
    columns = {"stage_progress_gt": progress, "response": said, "object_gt": [[0.5, 1]] * STEPS, "reward": progress}
    write_annotated(tmp_path / "arm", columns)
    lab = stored.drafted(tmp_path)
    assert ("observations" in lab.profile, lab.profile["reward"]["topic"]) == (False, "/reward")
    assert lab.stages().ok
    assert in_hdf5(lab.latest() / "hdf5/episode_0.hdf5") == {"stage_progress_gt": progress, "response": said}


def test_sarms_subtasks_are_annotations_and_a_correction_is_read(tmp_path):
    [path] = (write_annotated(tmp_path / "arm", {}) / "meta/episodes").rglob("*.parquet")
    [row], lab = pq.read_table(path).to_pylist(), stored.drafted(tmp_path)
    for end in (8, 6):
        for kind, told in {"sparse": (["a", "b"], [0, 5], [5, 12]), "dense": (["c"], [2], [end])}.items():
            row |= {f"{kind}_subtask_{what}": told[n] for n, what in enumerate(("names", "start_frames", "end_frames"))}
        pq.write_table(pa.Table.from_pylist([row]), path)
        assert lab.stages().ok
        assert in_hdf5(lab.latest() / "hdf5/episode_0.hdf5") == {
            "subtask": runs(("a", 6), ("b", 6)),
            "dense_subtask": runs(("", 2), ("c", end - 1), ("", 11 - end)),
        }
