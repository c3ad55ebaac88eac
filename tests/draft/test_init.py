import re
from types import SimpleNamespace

import pytest
from scipy.spatial.transform import Rotation

import bagmill
import rig
from bagmill.draft import project_file
from bagmill.draft.project_file import write_draft
from bagmill.errors import BagmillError
from drafting import drafted, names_of
from lab import Lab
from messages import at, joints, plan, record, said, tf, ticks, transform
from rig import Rig, Sent


@pytest.mark.slow
def test_the_draft_finds_state_commands_pose_cameras_and_rate_and_runs(tmp_path):
    for number, gripper in enumerate([((0.5, 0.1),), ()]):
        settings = {"cameras": ("wrist", "top"), "pose": True, "shuffle": True, "gripper": gripper}
        messages = Rig(start_ns=rig.MARCH + number * rig.DAY, **settings).messages()
        noise = rig.Sent("/notes\n}: x", "std_msgs/msg/String", messages[-1].log_ns, {"data": "hello"})
        rig.write(tmp_path / f"My Arm/{number}.mcap", [*messages, noise])
    (tmp_path / "My Arm/broken.mcap").write_text("junk")
    profile, text = drafted(tmp_path)
    assert {name: part.names for name, part in profile.state.items()} == {"arm": ("j1", "j2"), "gripper": ("finger",)}
    assert {name: (*part.topic, part.field, part.initial) for name, part in profile.action.items()} == {
        "arm": ("/arm/command", "position", None),
        "gripper": ("/gripper/command", "data", "measured"),
    }
    assert (list(profile.observations), list(profile.cameras), profile.fps) == (["eef_pose"], ["top", "wrist"], 30)
    for comment in ("# commanded by", "# Left out:", "/notes?}: x: it has text", "broken.mcap was passed over"):
        assert comment in text
    outcome = bagmill.open(tmp_path).run().datasets["my-arm"]
    assert (outcome.episodes, outcome.formats) == (2, ("hdf5", "lerobot", "rlds"))


@pytest.mark.parametrize(("camera_hz", "fps"), [(29.97, 29.97), (30, 30), (14.9, 15), (7.5, 7.5), (None, 50)])
def test_the_rate_is_the_cameras_or_else_the_commands(tmp_path, camera_hz, fps):
    Rig(seconds=5, camera_hz=camera_hz, cameras=("top",) if camera_hz else (), jitter=0.01).write(tmp_path / "a.bag")
    assert drafted(tmp_path, "a.bag")[0].fps == fps


@pytest.mark.slow
def test_a_format_that_would_crowd_the_disk_is_left_out_with_its_size(tmp_path, monkeypatch):
    path = Rig(size=(1920, 1280)).write(tmp_path / "My Arm/a.mcap")
    free = path.stat().st_size + 2 * 3_500_000
    monkeypatch.setattr(project_file.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    text = drafted(tmp_path)[1]
    assert "formats: [hdf5, lerobot]" in text
    assert "# rlds is left out: it would take about" in text


def test_a_project_file_is_never_overwritten(tmp_path):
    Rig().write(tmp_path / "a.mcap")
    (tmp_path / "bagmill.yaml").write_text("mine")
    with pytest.raises(BagmillError, match="never overwritten"):
        write_draft(tmp_path, tmp_path)
    assert (tmp_path / "bagmill.yaml").read_text() == "mine"


def test_a_folder_with_nothing_to_convert_says_so(tmp_path):
    with pytest.raises(BagmillError, match="holds no"):
        write_draft(tmp_path, tmp_path)
    rig.write(tmp_path / "a.mcap", [each for each in Rig().messages() if "command" in each.topic])
    with pytest.raises(BagmillError, match=r"measured state.*/arm/command \(JointState, a command\)"):
        write_draft(tmp_path, tmp_path)
    assert not (tmp_path / "bagmill.yaml").exists()


@pytest.mark.slow
def test_a_project_in_its_captures_folder_does_not_ingest_its_own_store(tmp_path):
    Rig(cameras=()).write(tmp_path / "a.mcap")
    write_draft(tmp_path, tmp_path)
    mill = bagmill.open(tmp_path)
    mill.run()
    assert mill.status().up_to_date


@pytest.mark.slow
def test_a_two_armed_rig_on_a_mobile_base_gets_its_parts(tmp_path):
    arms = {f"{side}_{joint}": 0.0 for side in ("right", "left") for joint in ("waist", "elbow", "left_finger")}
    tips = [
        transform(parent, child, 0, (0, 0, 1), Rotation.identity())
        for side in ("left", "right")
        for parent, child in (("base_link", f"{side}_tool0"), (f"{side}_tool0", f"{side}_tcp"))
    ]
    odometry = {"pose": {"pose": {"orientation": {"w": 1.0}}}}
    streams = [
        [joints(t, **arms) for t in ticks(50, 4)],
        [plan(1, [(0, [0, 0]), (1, [1, 1])], names=("left_elbow", "left_waist"))],
        [Sent("/right/arm/commands", "std_msgs/msg/Float64MultiArray", at(t), {"data": [0, 1]}) for t in ticks(20, 4)],
        [Sent("/odom", "nav_msgs/msg/Odometry", at(t), odometry) for t in ticks(20, 4)],
        [
            Sent(topic, "geometry_msgs/msg/Twist", at(t), {})
            for topic, hz in (("/cmd_vel", 10), ("/cmd_vel_raw", 5))
            for t in ticks(hz, 4)
        ],
        [Sent("/move_base/goal", "geometry_msgs/msg/PoseStamped", at(1), {})],
        [tf(0, *tips, topic="/tf_static")],
        said("/recording", (0.5, True), (2, False), (2.5, True), (3.9, False)) + said("/task", (0, "fold")),
    ]
    record(tmp_path / "My Arm", *streams)
    profile, text = drafted(tmp_path)
    assert names_of(profile.state) == {
        **{f"{side}_arm": (f"{side}_waist", f"{side}_elbow") for side in ("left", "right")},
        **{f"{side}_gripper": (f"{side}_left_finger",) for side in ("left", "right")},
        "base": ("linear.x", "linear.y", "angular.z"),
    }
    assert {name: part.topic[0] for name, part in profile.action.items()} == {
        "left_arm": "/plan",
        "right_arm": "/right/arm/commands",
        "base": "/cmd_vel",
    }
    assert {name: each.tf and each.tf.child for name, each in profile.observations.items()} == {
        "base_pose": None,
        "left_tcp_pose": "left_tcp",
        "right_tcp_pose": "right_tcp",
    }
    assert "/cmd_vel_raw: the same joints are commanded by /cmd_vel" in text
    mill = bagmill.open(tmp_path)
    assert Lab.run_stages(mill).ok
    assert mill.episodes()["task"].to_list() == ["fold", "fold"]


@pytest.mark.slow
def test_unlike_captures_get_their_own_robots_profiles_and_datasets(tmp_path):
    kinds = {"desk_1.mcap": ("top",), "desk_2.bag": ("top",), "lab/a.mcap": ("top", "wrist"), "mobile_01.mcap": ()}
    for day, (name, cameras) in enumerate(kinds.items()):
        Rig(start_ns=rig.MARCH + day * rig.DAY, cameras=cameras, seconds=1.2).write(tmp_path / "in" / name)
    rig.write(tmp_path / "in/log [1].mcap", said("/note", (0, "nothing to convert")))
    assert "looks like a robot's state: log [[]" in write_draft(tmp_path / "in", tmp_path).notes[-1]
    Rig(start_ns=rig.MARCH + 9 * rig.DAY, cameras=(), seconds=1.2).write(tmp_path / "in/mobile_02.mcap")
    report = Lab.run_stages(bagmill.open(tmp_path))
    assert report.ok
    assert {name: each.episodes for name, each in report.datasets.items()} == {"desk": 2, "lab": 1, "mobile": 2}


def test_a_subtask_and_a_take_over_flag_are_drafted_as_annotations(tmp_path):
    streams = [
        [joints(t, elbow=t, wrist=t * t) for t in ticks(50, 3)],
        said("/robot/subtask", (0, "reach"), (2, "grasp")),
        said("/is_intervention", *((t, 1 < t < 2) for t in ticks(30, 3))),
        said("/mood", (0, "calm")),
    ]
    record(tmp_path / "My Arm", *streams)
    profile, text = drafted(tmp_path)
    assert {name: (mapping.topic, mapping.default) for name, mapping in profile.annotations.items()} == {
        "subtask": (("/robot/subtask",), ""),
        "intervention": (("/is_intervention",), False),
    }
    assert (profile.observations, profile.action) == ({}, {})
    assert re.search(r"/mood.*`annotations`", text)
