"""Episodes that other tools stored keep every row, dtype and label."""

import json
import shutil

import h5py
import numpy as np
import polars as pl
import pytest
from PIL import Image

import read_back
import stored
from bagmill.readers.datasets.episode_arrays import EpisodeArrays
from stored import drafted, numbers, pictures, shown

MIMIC, SKILL = ({"hdf5": {"layout": name}} for name in ("robomimic", "maniskill"))


def same(ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.dtype == theirs.dtype
    assert np.array_equal(ours, theirs, equal_nan=True)


def published(root, formats=("hdf5",), **profile):
    lab = drafted(root)
    lab.dataset["formats"] = formats
    lab.profile.update(profile)
    report = lab.stages()
    assert report.ok, report
    return lab


@pytest.mark.parametrize("jpeg", [False, True])
def test_acts_recordings_keep_their_numbers_order_and_colours(tmp_path, jpeg):
    paths = [stored.write_aloha(tmp_path / f"arm/episode_{n}.hdf5", n, n, jpeg) for n in (1, 9, 10)]
    lab = published(tmp_path)
    assert "fps: 50  # a guess" in (tmp_path / "draft/bagmill.yaml").read_text()
    for index, path in enumerate(paths):
        with lab.hdf5(index) as ours, h5py.File(path) as theirs:
            for name in ("observations/qpos", "observations/qvel", "observations/effort", "action"):
                same(ours[name], theirs[name])
            assert shown(ours["observations/images/cam_high"][:]) == list(range(len(theirs["action"])))


def test_robomimics_files_keep_states_masks_and_the_final_observation(tmp_path):
    path = stored.add_robomimic(tmp_path / "arm/lift.hdf5", [3, 1, *[2] * 9])
    with h5py.File(path, "a") as file:
        file.update({"mask/train": [b"demo_0", b"demo_10"], "mask/valid": [b"demo_9"], "mask/better": [b"demo_1"]})
    lab = published(tmp_path, MIMIC)
    assert lab.episodes().select("task", "fps", "return").row(0) == ("Lift", 20, 1)
    with h5py.File(lab.latest() / "hdf5/dataset.hdf5") as file, h5py.File(path) as source:
        assert {name: each[:].tolist() for name, each in file["mask"].items() if len(each)} == {
            name: each[:].tolist() for name, each in source["mask"].items()
        }
        for demo, theirs in source["data"].items():
            ours = file["data"][demo]
            for name in ("actions", "states", "rewards", "dones"):
                same(ours[name], theirs[name])
            for side in ("obs", "next_obs"):
                same(ours[f"{side}/object"], theirs[f"{side}/object"])
                same(ours[f"{side}/agentview_image"], theirs[f"{side}/agentview_image"])
                joints = [theirs[f"{side}/robot0_{part}"] for part in ("joint_pos", "gripper_qpos")]
                same(ours[f"{side}/state"], np.hstack(joints))


def test_maniskills_files_keep_nested_observations_flags_and_states(tmp_path):
    path = stored.write_maniskill(tmp_path / "arm/trajectory.h5", [[False, False, True], [False, True, False], [False]])
    lab = published(tmp_path, SKILL)
    columns = "task", "episode_seed", "success", "return", "success_once", "success_at_end", "fail_once", "fail_at_end"
    assert lab.episodes().select(columns).rows() == [
        ("PickCube-v1", 7, True, 0.75, True, True, True, False),
        ("PickCube-v1", 8, False, 0.75, True, False, True, False),
        ("PickCube-v1", 9, False, 0.25, False, False, True, True),
    ]
    assert lab.mill.episodes(where="success_once AND NOT success_at_end AND return > 0.5")["episode_seed"][0] == 8
    with h5py.File(lab.latest() / "hdf5/trajectory.h5") as file, h5py.File(path) as source:
        for ours, theirs in ((file[name], each) for name, each in source.items()):
            names = ["actions", "rewards", "success", "fail", "terminated", "truncated"]
            names += ["env_states/actors/cube", "env_states/articulations/panda"]
            names += ["obs/agent/qpos", "obs/agent/qvel", "obs/extra/tcp_pose", "obs/sensor_data/base_camera/rgb"]
            for name in names:
                same(ours[name], theirs[name])
            same(ours["obs/extra/is_grasped"][:, 0], theirs["obs/extra/is_grasped"])
            assert np.array_equal(*(each["obs/sensor_data/base_camera/depth"] for each in (ours, theirs)))


def by_way_of(root, formats):
    """The folder that holds the source, after it was published in these formats, if any."""
    if formats:
        shutil.copytree(published(root, formats).latest() / "hdf5", root / "again/arm")
    return root / "again" if formats else root


@pytest.mark.parametrize("between", [None, ["hdf5"], SKILL])
def test_robomimics_simulator_can_be_set_up_from_the_export(tmp_path, between):
    path = stored.add_robomimic(tmp_path / "arm/lift.hdf5", [2, 3], camera=False)
    with h5py.File(path, "a") as file:
        file["data/demo_1"].attrs.update(model_file="<mujoco>é</mujoco>" * 9000, ep_meta='{"layout_id": 3}')
    lab = published(by_way_of(tmp_path, between), MIMIC)
    with h5py.File(lab.latest() / "hdf5/dataset.hdf5") as file, h5py.File(path) as source:
        assert json.loads(file["data"].attrs["env_args"]) == json.loads(source["data"].attrs["env_args"])
        assert json.loads(file["data/demo_1"].attrs["ep_meta"])["layout_id"] == 3
        for demo, theirs in source["data"].items():
            assert file["data"][demo].attrs["model_file"] == theirs.attrs["model_file"]
            for name in (f"{side}/{key}" for side in ("obs", "next_obs") for key in theirs[side] if not between):
                same(file["data"][demo][name], theirs[name])


@pytest.mark.parametrize("between", [None, MIMIC])
def test_maniskills_simulator_can_be_reset_from_the_export(tmp_path, between):
    path = stored.write_maniskill(tmp_path / "arm/trajectory.h5", [[True], [False]]).with_suffix(".json")
    theirs = json.loads(path.read_text())
    for each in theirs["episodes"]:
        each.update(reset_kwargs={"seed": each["episode_seed"], "options": {}}, control_mode="pd_joint_pos")
    path.write_text(json.dumps(theirs))
    ours = json.loads((published(by_way_of(tmp_path, between), SKILL).latest() / "hdf5/trajectory.json").read_text())
    assert ours["env_info"] == theirs["env_info"]
    assert [{key: each[key] for key in theirs["episodes"][0]} for each in ours["episodes"]] == theirs["episodes"]


def test_episodes_of_two_simulators_are_not_said_to_be_of_one(tmp_path):
    stored.add_robomimic(tmp_path / "arm/lift.hdf5", [2], camera=False)
    with h5py.File(stored.add_robomimic(tmp_path / "arm/can.hdf5", [3], camera=False), "a") as file:
        file["data"].attrs["env_args"] = file["data"].attrs["env_args"].replace("Lift", "Can")
    with h5py.File(published(tmp_path, MIMIC).latest() / "hdf5/dataset.hdf5") as file:
        assert json.loads(file["data"].attrs["env_args"])["env_name"] == "all"
        own = [json.loads(each.attrs["simulator_settings"]) for each in file["data"].values()]
    assert [each["env_args"]["env_name"] for each in own] == ["Can", "Lift"]


def test_maniskills_bare_demonstrations_take_the_simulators_state_as_theirs(tmp_path):
    with h5py.File(stored.write_maniskill(tmp_path / "arm/trajectory.h5", [[True, True]]), "a") as file:
        del file["traj_0/obs"]
        file.create_group("traj_0/obs")
    with published(tmp_path).hdf5() as ours:
        same(ours["observations/qpos"], ours["sim_state"])
        assert ours["sim_state"].shape == (2, 44)


@pytest.mark.parametrize(
    ("version", "camera", "group_rows"), [("v3.0", "video", None), ("v3.0", "image", 4), ("v2.1", "image", None)]
)
def test_lerobot_episodes_are_told_apart_within_their_files(tmp_path, version, camera, group_rows):
    stored.write_lerobot(tmp_path / "arm", [5, 1, 7], version, camera, group_rows)
    episodes = read_back.hdf5(published(tmp_path).latest() / "hdf5")
    assert [shown(rows["images/top"]) for rows, _ in episodes] == [[0, 1, 2, 3, 4], [5], [6, 7, 8, 9, 10, 11, 12]]
    for index, (rows, facts) in enumerate(episodes):
        same(rows["state"], numbers(index, len(rows["step"]), 2))
        assert facts["task"] == f"task {index}"


def test_a_lerobot_set_without_its_videos_gives_its_numbers(tmp_path):
    shutil.rmtree(stored.write_lerobot(tmp_path / "arm", [3, 4]) / "videos")
    lab = published(tmp_path)
    assert "images.top: is a video that the set lacks" in (tmp_path / "draft/bagmill.yaml").read_text()
    with lab.hdf5(1) as ours:
        same(ours["action"], numbers([1, 1], 4, 2))
        assert list(ours["action"].attrs["names"]) == ["a", "b"]
    before = lab.episodes()["episode_id"].to_list()
    stored.write_lerobot(tmp_path / "arm", [3, 4])
    lab.profile["cameras"] = {"top": {"topic": "/observation.images.top"}}
    assert lab.stages().ok
    assert lab.episodes()["episode_id"].to_list() == before


@pytest.mark.parametrize(("fps", "rows"), [(10, [0, 2, 4, 6]), (40, np.arange(15) / 2)])
def test_another_rate_resamples_and_loses_no_reward_or_flag(tmp_path, fps, rows):
    with h5py.File(stored.add_robomimic(tmp_path / "arm/lift.hdf5", [8])) as file:
        theirs = {name: file[f"data/demo_0/{name}"][:] for name in ("actions", "obs/object", "rewards")}
    lab = published(tmp_path, fps=fps)
    assert lab.episodes()["flags"].to_list() == [["resampled"]]
    with lab.hdf5() as ours:
        same(ours["action"], theirs["actions"][np.array(rows, int)])
        assert np.allclose(ours["observations/object"][:, 0], np.interp(rows, range(8), theirs["obs/object"][:, 0]))
        assert np.isclose(ours["reward"][:].sum(), theirs["rewards"].sum())
        assert np.flatnonzero(ours["terminated"]).tolist() == [len(rows) - 1]
        assert np.allclose(shown(ours["observations/images/agentview_image"][:]), rows, atol=0.5)


def test_a_rate_that_was_only_guessed_can_change_without_resampling(tmp_path):
    stored.write_aloha(tmp_path / "arm/episode_0.hdf5")
    assert published(tmp_path, fps=15).episodes().select("steps", "fps", "flags").row(0) == (6, 15, [])


def test_a_function_may_turn_integers_into_fractions(tmp_path):
    (tmp_path / "arm").mkdir()
    np.savez(tmp_path / "arm/episode_0.npz", state=np.array([[1], [3]]))
    (tmp_path / "half.py").write_text("def half(row):\n    return row.data / 2\n")
    with published(tmp_path, state={"arm": {"topic": "/state", "function": "half.py:half"}}).hdf5() as ours:
        assert ours["observations/qpos"][:].tolist() == [[0.5], [1.5]]


def table(seed, steps=12):
    """A loop at about 10 Hz, which stalls once in the episode with the seed 2."""
    times = 1772000000 + 100 * seed + np.arange(steps) / 10 + numbers(seed, steps, dtype="f8") / 1000
    times[6:] += 0.5 * (seed == 2)
    values = numbers(seed, steps, 4, dtype="f8")
    columns = dict(zip(("joint_0", "joint_1", "action_0", "action_1"), values.T, strict=True))
    return pl.DataFrame({"timestamp": times, **columns, "reward": np.arange(steps), "task": f"task {seed}"}), values


def csv_and_pictures(folder, seed):
    (folder / f"episode_{seed}/wrist").mkdir(parents=True)
    table(seed)[0].write_csv(folder / f"episode_{seed}/data.csv")
    for number, frame in enumerate(pictures(12)):
        Image.fromarray(frame).save(folder / f"episode_{seed}/wrist/frame_{number}.png")


def parquet_and_video(folder, seed):
    stored.write_video(folder / f"ep{seed}_wrist.mp4", pictures(12))
    table(seed)[0].write_parquet(folder / f"ep{seed}.parquet")


def npz_with_planes(folder, seed):
    rows, values = table(seed)
    folder.mkdir(exist_ok=True)
    arrays = {"t": rows["timestamp"], "qpos": values[:, :2], "actions": values[:, 2:], "rewards": rows["reward"]}
    wrist = np.ascontiguousarray(pictures(12).transpose(0, 3, 1, 2))
    np.savez_compressed(folder / f"traj_{seed}.npz", **arrays, wrist=wrist, task=f"task {seed}", config={"a": 1})


@pytest.mark.parametrize("write", [csv_and_pictures, parquet_and_video, npz_with_planes])
def test_tables_keep_every_row_and_its_picture(tmp_path, write):
    for seed in (2, 10):
        write(tmp_path / "arm", seed)
    lab = published(tmp_path)
    assert lab.episodes().select("task", "fps", "return", "flags").rows() == [
        ("task 2", 10, 66, ["uneven_steps"]),
        ("task 10", 10, 66, []),
    ]
    for seed, (rows, _) in zip((2, 10), read_back.hdf5(lab.latest() / "hdf5"), strict=True):
        same(np.hstack([rows["state"], rows["action"]]), table(seed)[1])
        assert np.allclose(rows["stamps/state.robot"] / 1e9, table(seed)[0]["timestamp"], rtol=0, atol=1e-6)
        assert shown(rows["images/wrist"]) == list(range(12))


def test_a_table_is_resampled_by_its_own_times(tmp_path):
    (tmp_path / "arm").mkdir()
    (tmp_path / "arm/episode_0.csv").write_text("time,state\n0,0\n0.1,1\n0.2,2\n0.6,6\n0.7,7\n")
    with published(tmp_path, fps=5).hdf5() as ours:
        assert np.allclose(ours["observations/qpos"][:, 0], [0, 2, 4, 6])


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfq0,q1\r\n1.5,-2\r\n\r\n3,4.25\r\n",
        b"sep=;\nq0;q1\n1,5;-2\n3;4,25\n;\n",
        "q0\tq1\n1.5\t-2\n3\t4.25\n".encode("utf-16"),
        b'Run of Monday\n\n"q0", "q1"\n"1.5", -2\n3, 4.25',
        b"# q0,q1\n1.500000e+00,-2.000000e+00\n3.000000e+00,4.250000e+00\n",
        b",q0,q1\n0,1.5,-2\n1,3,4.25\n",
    ],
)
def test_csv_is_read_as_people_save_it(tmp_path, content):
    (path := tmp_path / "episode_0.csv").write_bytes(content)
    with EpisodeArrays([path]) as episode:
        assert [topic.numbers.tolist() for topic in episode.topics] == [[[1.5, -2], [3, 4.25]]]


def test_a_sets_metadata_file_gives_each_episode_its_labels_and_rate(tmp_path):
    for number in (0, 1):
        (folder := tmp_path / f"arm/{number}").mkdir(parents=True)
        np.savez(folder / "data.npz", state=numbers(number, 3, 2))
    about = {"fps": 15, "operator": "ann", "episodes": [{"id": 1, "success": True}]}
    (tmp_path / "arm/metadata.json").write_text(json.dumps(about))
    assert published(tmp_path).episodes().select("fps", "operator", "success").rows() == [
        (15, "ann", None),
        (15, "ann", True),
    ]


def test_poses_and_actions_can_be_derived_from_rows(tmp_path):
    stored.write_lerobot(tmp_path / "arm", [4], camera=None)
    (tmp_path / "slide.urdf").write_text(
        '<robot name="r"><link name="base"/><link name="tip"/><joint name="a" type="prismatic"><parent link="base"/>'
        '<child link="tip"/><axis xyz="1 0 0"/><limit effort="1" velocity="1"/></joint></robot>'
    )
    pose = {"pose": {"urdf": "slide.urdf", "parent": "base", "child": "tip"}}
    with published(tmp_path, observations=pose, action={"robot": {"next_state": "robot"}}).hdf5() as ours:
        same(ours["action"], numbers(0, 4, 2)[1:])
        assert np.allclose(ours["observations/pose"][:, 0], numbers(0, 4, 2)[:3, 0])


def test_a_vector_can_be_sliced_into_parts(tmp_path):
    stored.write_lerobot(tmp_path / "arm", [4], camera=None)
    parts = {"gripper": {"topic": "/action", "field": "data[1]"}, "arm": {"topic": "/action", "field": "data[0:1]"}}
    with published(tmp_path, action=parts).hdf5() as ours:
        same(ours["action"], numbers([0, 1], 4, 2)[:, ::-1])


def test_a_renamed_folder_of_tables_is_the_same_capture(tmp_path):
    csv_and_pictures(tmp_path / "arm", 1)
    lab = published(tmp_path)
    (lab.source / "episode_1").rename(lab.source / "episode_5")
    assert lab.stages().archived == 0
    assert len(lab.episodes()) == 1


def test_a_dated_tables_pictures_take_its_times(tmp_path):
    stored.write_video(tmp_path / "arm/episode_0_top.mp4", pictures(4))
    times = 1_700_000_000 * 10**9 + np.arange(4) * 10**8
    pl.DataFrame({"time_ns": times, "state": numbers(0, 4)}).write_parquet(tmp_path / "arm/episode_0.parquet")
    lab = published(tmp_path)
    assert "formats: [hdf5, lerobot, rlds]" in (tmp_path / "draft/bagmill.yaml").read_text()
    assert lab.episodes()["recorded_at"][0].timestamp() == 1_700_000_000
    with lab.hdf5() as ours:
        same(ours["source_ns/cameras/top"], times)


@pytest.mark.parametrize(
    ("state", "action"),
    [("{}_pos", "{}_cmd"), ("{}.pos", "cmd_{}_pos"), ("follower_{}", "leader_{}"), ("q{1}", "a{1}")],
)
def test_init_tells_measured_columns_from_commanded_ones(tmp_path, state, action):
    (tmp_path / "arm").mkdir()
    joints = [("elbow", 0), ("gripper", 1)]
    values, names = numbers(0, 3, 4, dtype="f8"), [each.format(*joint) for each in (state, action) for joint in joints]
    pl.DataFrame(values, names).write_csv(tmp_path / "arm/episode_0.csv")
    with published(tmp_path).hdf5() as ours:
        same(np.hstack([ours["observations/qpos"], ours["action"]]), values)


def test_arrays_of_transitions_give_no_policy_the_next_step(tmp_path):
    (tmp_path / "arm").mkdir()
    seen, pad, last = numbers(0, 4, 2), np.arange(48, dtype="u1").reshape(3, 4, 4), np.arange(3) == 2
    arrays = {"observations": seen[:-1], "next_observations": seen[1:], "actions": seen[1:] * 2, "tactile": pad}
    np.savez(tmp_path / "arm/episode_0.npz", **arrays, terminals=~last, timeouts=last)
    with published(tmp_path).hdf5() as ours:
        assert set(ours["observations"]) == {"qpos", "qvel", "images", "tactile"}
        same(ours["observations/tactile"], pad.reshape(3, 16))
        same([ours["terminated"], ours["truncated"]], [~last, last])


def test_next_observations_that_are_no_repeat_are_not_lost_unsaid(tmp_path):
    with h5py.File(stored.add_robomimic(tmp_path / "arm/lift.hdf5", [3], camera=False), "a") as file:
        file["data/demo_0/next_obs/object"][...] = following = numbers(9, 3, 10, dtype="f8")
        file["mask/valid"] = [b"demo_0"]
    lab = published(tmp_path, observations={"after": {"topic": "/next_obs/object", "field": "data"}})
    draft = (tmp_path / "draft/bagmill.yaml").read_text()
    assert ("/next_obs/object: it shows the step after" in draft, "next_obs/robot0" in draft) == (True, False)
    assert "The files hold some episodes out" in draft
    with lab.hdf5() as ours:
        same(ours["observations/after"], following)


def test_a_missing_observation_spoils_no_statistic(tmp_path):
    for number in range(2):
        with h5py.File(stored.write_aloha(tmp_path / f"arm/episode_{number}.hdf5", number), "a") as file:
            file["observations/qvel"][2, 0], file["observations/qvel"][:, 1] = np.inf, np.nan if number else 7
            file["observations/effort"][:] = np.nan
    found = json.loads((published(tmp_path, ["lerobot"]).latest() / "lerobot/meta/stats.json").read_text())
    known = np.concatenate([np.delete(numbers([number, 1], 6, 14)[:, 0], 2) for number in range(2)])
    expected = {"min": known.min(), "max": known.max(), "mean": known.mean(), "std": known.std()}
    for name, value in (expected | {"q50": np.median(known)}).items():
        assert found["observation.qvel"][name][:2] == pytest.approx([value, 0 if name == "std" else 7], abs=1e-6)
        assert found["observation.effort"][name] == [0] * 14
