"""The files of well-known collection scripts, and of a user's own, are drafted and read rightly with no edit."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

import scripts
import stored
from bagmill.draft.guess_profile import guess_profile
from bagmill.draft.project_file import write_draft
from bagmill.errors import BagmillError, CaptureError
from bagmill.overview.capture import take_overview
from bagmill.overview.given_paths import captures_at, listing_of
from bagmill.project.layout import Layout, read_layouts
from bagmill.project.profile import Profile
from bagmill.readers.captures import read_capture, read_pictures
from bagmill.readers.datasets.identity import identity_of
from bagmill.readers.datasets.wanted import ANYTHING, Wanted
from lab import Lab
from scripts import STEPS, hdf5, joints
from stored import pictures, shown


class Drafted:
    """The draft for a source, and its last episode as that reads it."""

    def __init__(self, source, layouts=()):
        self.captures = captures_at(source, layouts=read_layouts(layouts))
        self.guess, self.files = guess_profile([take_overview(self.captures[-1].files)]), self.captures[-1].files
        settings = {group: {name: line.settings for name, line in self.guess.groups[group].items()} for group in GROUPS}
        self.profile = Profile.model_validate(settings | {"fps": self.guess.fps})
        self.reading = read_capture(self.files, self.profile)

    def topics(self, group):
        return " ".join(line.settings.get("topic", "next").lstrip("/") for line in self.guess.groups[group].values())

    def values(self, group):
        signals = (signal for name, signal in self.reading.signals.items() if name.startswith(group))
        return np.hstack([signal.tracks[0].values for signal in signals])

    def frames(self, camera):
        stream = self.reading.streams[f"cameras.{camera}"]
        shots = read_pictures(self.files, stream, range(len(stream.places)))
        return np.stack([picture.rgb(picture.size) for picture in shots])


GROUPS = ("state", "action", "observations", "cameras", "depth")
SIDES = ("left", "right")
UMI = [f"robot{n}_{name}" for n in (0, 1) for name in ("eef_pos", "eef_rot_axis_angle", "gripper_width")]
G1 = ("left_arm", "right_arm", "left_ee", "right_ee")
A2D = ("joint", "effector", "head", "waist")
CASA = ("base_pos", "base_quat", "base_to_eef_pos", "base_to_eef_quat", "gripper_qpos")


def topics(template, names):
    return " ".join(map(template.format, names))


# The writer, and then: episodes, fps, state, action, observations, cameras and labels.
KNOWN = {
    "isaac-lab": (
        scripts.isaac_lab,
        (2, 50, "obs/joint_pos", "actions", "obs/actions obs/eef_pos", ["table_cam"]),
        {"task": "Isaac-Stack-v0", "success": True},
    ),
    "libero": (
        scripts.libero,
        (2, 20, "obs/joint_states obs/gripper_states", "actions", "obs/ee_states", ["agentview_rgb"]),
        {"task": "open the drawer", "instruction": "open the drawer"},
    ),
    "robosuite": (scripts.robosuite, (2, 20, "states", "actions", "", []), {"task": "Lift"}),
    "robocasa": (
        scripts.robocasa,
        (2, 20, topics("obs/robot0_{}", CASA), "actions", "obs/robot0_joint_pos", ["robot0_agentview_left_image"]),
        {"task": "PnPCounterToCab", "instruction": "pick the can"},
    ),
    "robotwin": (
        scripts.robotwin,
        (
            1,
            16.667,
            topics("joint_action/{0}_arm joint_action/{0}_gripper", SIDES),
            "next next next next",
            topics("endpose/{}_endpose", SIDES),
            ["head_camera"],
        ),
        {"task": "beat_block", "instruction": "Hit the block"},
    ),
    "xpolicylab": (
        scripts.xpolicylab,
        (
            1,
            16.667,
            *(topics(group + "/left_{}_joint_states", ("arm", "ee")) for group in ("state", "action")),
            "state/left_ee_poses",
            ["cam_head"],
        ),
        {"task": "beat_block", "instruction": "Hit the block"},
    ),
    "robomind": (
        scripts.robomind,
        (1, 30, "puppet/joint_position", "master/joint_position", "", ["camera_top"]),
        {"task": "open_drawer", "success": "success", "masks": ["val"]},
    ),
    "robomind-agilex": (
        partial(scripts.robomind, robot="agilex_3rgb"),
        (1, 30, *(topics(who + "/joint_position_{}", SIDES) for who in ("puppet", "master")), "", ["camera_top"]),
        {"embodiment": "agilex_3rgb"},
    ),
    "droid": (
        scripts.droid,
        (
            1,
            15,
            topics("observation/robot_state/{}", ("joint_positions", "gripper_position")),
            "action/joint_position action/gripper_position",
            "",
            ["exterior_1", "wrist"],
        ),
        {"task": "Put the pen in the cup", "success": "failure", "lab": "IRIS"},
    ),
    "agibot": (
        scripts.agibot,
        (1, 30, topics("state/{}/position", A2D), topics("action/{}/position", A2D), "", ["head"]),
        {"task": "Shop", "episode_id": 648642},
    ),
    "minari": (
        scripts.minari,
        (2, 30, "observations/observation", "actions", "observations/desired_goal", ["pixels"]),
        {"task": "Maze-v3"},
    ),
    "d4rl": (scripts.d4rl, (3, 30, "observations", "actions", "", []), {}),
    "unitree": (
        scripts.unitree,
        (1, 30, topics("states/{}/qpos", G1), topics("actions/{}/qpos", G1), "", ["color_0"]),
        {"task": "Stack"},
    ),
    "push-t": (scripts.push_t, (2, 10, "state", "action", "", ["img"]), {}),
    "real-push-t": (scripts.real_push_t, (1, 10, "robot_eef_pose", "action", "robot_joint", ["camera_1"]), {}),
    "umi": (
        scripts.umi,
        (2, 59.94, " ".join(UMI), " ".join(["next"] * 6), topics("robot{}_demo_start_pose", "01"), ["camera0_rgb"]),
        {},
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_layout_is_drafted_and_read_with_no_edit(tmp_path, name):
    write, expected, labels = KNOWN[name]
    write(tmp_path)
    drafted = Drafted(tmp_path)
    cameras = list(drafted.profile.cameras)
    assert (len(drafted.captures), drafted.guess.fps, *map(drafted.topics, GROUPS[:3]), cameras) == expected
    assert labels.items() <= drafted.reading.labels.items()
    assert drafted.reading.stepping.steps == STEPS
    assert not drafted.reading.guesses
    for camera in cameras:
        assert list(dict.fromkeys(shown(drafted.frames(camera))))[: STEPS - 1] == list(range(STEPS - 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", KNOWN)
def test_a_known_layout_is_published_from_the_archive_alone(tmp_path, name):
    write, (episodes, fps, _, action, *_), _ = KNOWN[name]
    write(tmp_path / "arm")
    lab = stored.drafted(tmp_path)
    assert lab.stages().ok
    before = lab.inodes()
    assert lab.stages().ok
    assert {path: state for path, state in lab.inodes().items() if path.startswith("raw/")}.items() <= before.items()
    shutil.rmtree(lab.source)
    lab.source.mkdir()
    lab.wipe_disposable()
    assert lab.stages().ok
    assert lab.manifest().height == episodes
    assert lab.episodes()["fps"].to_list() == [fps] * episodes
    with lab.hdf5() as file:
        assert len(file["action"]) == STEPS - ("next" in action)
        for frames in file.get("observations/images", {}).values():
            assert shown(frames[:])[: STEPS - 1] == list(range(STEPS - 1))


@pytest.mark.parametrize("convention", ["opengl", "opencv"])
def test_liberos_pictures_are_upright_and_not_mirrored(tmp_path, convention):
    scripts.libero(tmp_path, convention)
    frames = Drafted(tmp_path).frames("agentview_rgb")
    assert (frames[:, :4] == 255).all()
    assert np.array_equal(frames[:, 4:], pictures(STEPS)[:, 4:])


@pytest.mark.slow
def test_liberos_observations_can_be_paired_with_the_next_action(tmp_path):
    scripts.libero(tmp_path / "arm")
    lab = stored.drafted(tmp_path)
    lab.profile["action"]["command"]["latency_s"] = 0.05
    assert lab.stages().ok
    with lab.hdf5() as file:
        assert np.array_equal(file["action"][: STEPS - 1], joints(7, 2)[1:])


def test_an_empty_first_take_does_not_hide_the_layout(tmp_path):
    scripts.isaac_lab(tmp_path)
    with h5py.File(tmp_path / "dataset.hdf5", "a") as file:
        file["data/demo_0"].clear()
        del file["data/demo_1/initial_state"]
    assert "after the step" in Drafted(tmp_path).guess.left_out["/states/articulation/robot/joint_position"]


def test_episodes_that_lie_end_to_end_get_their_own_rows_and_final_observation(tmp_path):
    scripts.d4rl(tmp_path)
    drafted = Drafted(tmp_path)
    assert np.allclose(drafted.values("state"), joints(4, 2 * STEPS, STEPS + 1))
    assert np.allclose(drafted.values("action"), joints(2, 2 * STEPS + 2))


def test_a_command_that_is_kept_only_for_some_rows_holds_until_the_next(tmp_path):
    scripts.agibot(tmp_path)
    drafted = Drafted(tmp_path)
    assert np.array_equal(drafted.values("action.head"), np.repeat(joints(2, 2)[::2], 2, axis=0))
    assert list(drafted.profile.depth) == ["head"]


def test_files_of_a_layout_are_no_label_files_and_unused_ones_are_named(tmp_path):
    for write in (scripts.droid, scripts.unitree, scripts.minari):
        write(tmp_path)
    scripts.text(tmp_path / "other/data.json", {"task": "pick"})
    listing = listing_of(tmp_path, ANYTHING)
    assert [entry.name for entry in listing.sidecars] == ["other/data.json"]
    assert [name.rpartition("/")[2] for name in listing.ignored] == ["222-stereo.mp4"]


def test_a_source_without_its_layouts_videos_says_so(tmp_path):
    scripts.droid(tmp_path)
    assert "recordings/MP4" in Drafted(next(tmp_path.rglob("*.h5"))).guess.notes[0]


def test_a_camera_with_a_few_extra_frames_stays_in_the_draft(tmp_path):
    np.savez(tmp_path / "episode_0.npz", state=joints(3, 0, 20), action=joints(3, 2, 20), fps=10)
    stored.write_video(tmp_path / "episode_0_top.mp4", pictures(24))
    guess = guess_profile([take_overview(captures_at(tmp_path)[0].files)])
    assert list(guess.groups["cameras"]) == ["top"]
    assert "24 frames" in guess.notes[0]


@pytest.mark.parametrize("write", [scripts.isaac_lab, scripts.libero, scripts.robosuite])
def test_what_a_known_layout_adds_to_robomimics_leaves_the_capture_id(tmp_path, write):
    write(tmp_path)
    (tmp_path / "plain.yaml").write_text("like: robomimic")
    known, plain = (
        captures_at(tmp_path, layouts=own)[0].files for own in ((), read_layouts([tmp_path / "plain.yaml"]))
    )
    assert (known.ref.labels, known.ref.fps) != (plain.ref.labels, plain.ref.fps)
    assert identity_of(known, pictures=True) == identity_of(plain, pictures=True)


def test_zarr_3_is_read_with_its_shards(tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", attributes={"fps": 25})
    for name, values in {"data/state": joints(3), "data/action": joints(3, 2), "data/top": pictures(STEPS)}.items():
        group.create_array(name, data=values, chunks=(2, *values.shape[1:]), shards=(4, *values.shape[1:]))
    group.create_array("meta/episode_ends", data=np.array([5, STEPS]))
    drafted = Drafted(tmp_path / "a.zarr")
    assert drafted.guess.fps == 25
    assert np.array_equal(drafted.values("state"), joints(3)[5:])
    assert shown(drafted.frames("top")) == list(range(5, STEPS))


def test_a_missing_chunk_is_not_read_as_zeros(tmp_path):
    scripts.push_t(tmp_path)
    profile = Drafted(tmp_path).profile
    (tmp_path / "pusht.zarr/data/state/4.0").unlink()
    first, second = captures_at(tmp_path)
    assert read_capture(first.files, profile).stepping.steps == STEPS
    with pytest.raises(CaptureError, match="/state lacks its chunk 4"):
        read_capture(second.files, profile)


def test_pickles_are_refused_by_name_and_within_zarr(tmp_path):
    (tmp_path / "demo.pkl").write_bytes(b"\x80\x04N.")
    with pytest.raises(BagmillError, match=r"demo\.pkl: it is a pickle"):
        write_draft(tmp_path, tmp_path)
    scripts.push_t(tmp_path)
    profile, about = Drafted(tmp_path).profile, tmp_path / "pusht.zarr/data/state/.zarray"
    about.write_text(json.dumps(json.loads(about.read_text()) | {"compressor": {"id": "pickle"}}))
    with pytest.raises(CaptureError, match="/state holds pickle data"):
        read_capture(captures_at(tmp_path)[0].files, profile)


@pytest.mark.slow
def test_a_replay_buffer_that_grows_adds_only_its_new_episodes(tmp_path):
    scripts.push_t(tmp_path / "arm")
    lab = stored.drafted(tmp_path)
    lab.stages()
    before = lab.captures()["capture_id"].to_list()
    scripts.push_t(tmp_path / "arm", episodes=3)
    assert lab.stages().ok
    assert lab.captures()["capture_id"].to_list()[:-1] == before
    lab.command("verify")


def test_unknown_names_are_told_apart_by_which_follows(tmp_path):
    order, rows = [2, 0, 1, 3], 120
    arrays = {"aa": joints(4, 0, rows), "zz": joints(4, 3, rows)[:, order], "kk": np.arange(rows) + 10**7}
    arrays |= {"motor_temperature": 40 + joints(4, 0, rows, seed=9)}
    hdf5(tmp_path / "log.h5", {f"runs/take_{n}/{name}": values for name, values in arrays.items() for n in (1, 2)})
    drafted = Drafted(tmp_path)
    assert [entry.name for entry in drafted.captures] == ["log.h5/take_1", "log.h5/take_2"]
    assert np.array_equal(drafted.values("state"), joints(4, 0, rows))
    assert np.array_equal(drafted.values("action"), joints(4, 3, rows)), "in the state's order"
    assert "counter" in drafted.guess.left_out["/kk"]


@pytest.mark.parametrize("seed", range(3))
def test_two_arms_under_nonsense_names_are_told_from_their_commands(tmp_path, seed):
    random, rows = np.random.default_rng(seed), 150
    names = ["".join(random.choice(list("bdfhkmw"), 5)) for _ in range(4)]
    arrays = [joints(6, ahead, rows, arm) for arm in (0, 2) for ahead in (0, 3)]
    hdf5(tmp_path / "log.h5", {n: a + random.normal(0, 0.002, a.shape) for n, a in zip(names, arrays, strict=True)})
    drafted = Drafted(tmp_path)
    pairs = zip(drafted.topics("state").split(), drafted.topics("action").split(), strict=True)
    assert set(pairs) == {tuple(names[:2]), tuple(names[2:])}


def test_unknown_arrays_that_move_together_are_a_doubt(tmp_path):
    hdf5(tmp_path / "log.h5", {"aa": joints(4, 0, 120), "zz": joints(4, 0, 120)})
    guess = Drafted(tmp_path).guess
    assert "cannot tell" in guess.doubts[0]
    assert guess.other_choice.groups["state"]["robot"].settings == guess.groups["action"]["command"].settings


def test_a_file_with_unknown_names_is_an_episode_if_the_profile_reads_it(tmp_path):
    hdf5(tmp_path / "a.h5", {"winkel": joints(3, 0, 4)})
    hdf5(tmp_path / "calibration.h5", {"matrix": np.eye(30)})
    listing = listing_of(tmp_path, Wanted(("/winkel",)))
    assert [entry.name for entry in listing.captures] == ["a.h5"]
    assert "none of what its robot's profile reads" in listing.ignored["calibration.h5"]


MANUAL = (Path(__file__).parents[3] / "docs/layouts.md").read_text()
OWN = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_manual_has_every_key_and_every_known_layout():
    known = [path.stem for path in (Path(__file__).parents[3] / "src/bagmill/project/layouts").glob("*.yaml")]
    assert [name for name in (*Layout.model_fields, *known) if f"`{name}`" not in MANUAL] == []


def write_own(root):
    arrays = {"q": joints(3), "u": joints(3, 2), "clock/ms": 1773000000000 + 100 * np.arange(STEPS)}
    hdf5(root / "arm/wipe/day1.h5", {f"takes/7/{name}": values for name, values in arrays.items()})
    hdf5(root / "arm/wipe/day1.h5", {}, {"takes/7/result": {"ok": False}})
    stored.write_video(root / "arm/wipe/day1_7_top.mp4", pictures(STEPS))
    (root / "own.yaml").write_text(OWN)


def test_a_users_description_says_where_everything_lies(tmp_path):
    write_own(tmp_path)
    drafted = Drafted(tmp_path / "arm", [tmp_path / "own.yaml"])
    assert (drafted.guess.fps, drafted.topics("state"), drafted.topics("action")) == (10, "q", "u")
    assert drafted.reading.labels == {"task": "wipe", "success": False}
    assert shown(drafted.frames("top")) == list(range(STEPS))


@pytest.mark.slow
def test_a_changed_description_reads_the_episode_again_under_its_id(tmp_path):
    write_own(tmp_path)
    lab = Lab(tmp_path, {"fps": 10, "state": {"arm": {"topic": "/q"}}}, ["hdf5"], settle_s=0)
    lab.robot["layout"] = "own.yaml"
    lab.stages()
    [before] = lab.episodes()["episode_id"]
    (tmp_path / "own.yaml").write_text(OWN.replace('task: "{task}"', 'scene: "{task}"'))
    lab.stages()
    assert lab.episodes().select("episode_id", "scene").rows() == [(before, "wipe")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("group: data/{episode}", "line 1.*Did you mean 'groups'"),
        ("like: alhoa", "line 1.*Did you mean 'aloha'"),
        ("groups: a\nends: b", "line 2.*Remove one"),
        ("cameras: {'{name}': top.mp4}", "has no {name}"),
        ("labels: {task: 'about:task'}", "`beside` names no such file"),
    ],
)
def test_a_wrong_description_says_what_is_wrong(tmp_path, content, message):
    (tmp_path / "own.yaml").write_text(content)
    with pytest.raises(BagmillError, match=message):
        read_layouts([tmp_path / "own.yaml"])
