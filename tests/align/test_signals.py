"""Trajectories, poses from tf and URDFs, other message types, and users' functions."""

import json
import re

import numpy as np
import pytest
from pytransform3d.urdf import UrdfTransformManager
from scipy.spatial.transform import Rotation

import read_back
import rig
from aligned import Aligned
from bagmill.errors import CaptureError, ProjectError
from bagmill.project.urdf import read_chain
from bagmill.readers.message import Channel
from containers import write_mcap
from lab import Lab
from messages import about_z, at, joints, plan, record, seconds, state_only, tf, ticks, transform
from rig import Sent


def setpoints(tmp_path, plans, **source):
    action = {"arm": {"topic": "/plan", "field": "positions", "names": ["a"], **source}}
    found = Aligned(
        record(tmp_path, plans, [joints(t, a=0.0) for t in ticks(50, 4)]), state_only() | {"fps": 2, "action": action}
    )
    episode = found.only.episode
    assert np.all(episode.stamps["action.arm"] <= episode.time_ns)
    assert not found.only.facts.partial
    return dict(zip(seconds(found.only).tolist(), episode.values["action.arm"][:, 0].round(6).tolist(), strict=True))


RAMP = [(0, [0, 9]), (1, [1, 9]), (2, [2, 9]), (20, [20, 9])]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([], [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4]),
        ([plan(2, [(0, [9, -5]), (1, [9, -6])], names=("b", "a"))], [0, 0.5, 1, 1.5, -5, -5.5, -6, -6, -6]),
        ([plan(1, [(0, [7, 9]), (1, [8, 9])], stamp=at(3))], [0, 0.5, 1, 1.5, 2, 2.5, 7, 7.5, 8]),
        ([plan(2, [(0, [7, 9]), (2, [9, 9])], stamp=at(1))], [0, 0.5, 1, 1.5, 8, 8.5, 9, 9, 9]),
        ([plan(2, [(1, [4, 9]), (2, [5, 9])])], [0, 0.5, 1, 1.5, 2, 3, 4, 4.5, 5]),
        ([plan(2.25, [], names=())], [0, 0.5, 1, 1.5, 2, 2.25, 2.25, 2.25, 2.25]),
    ],
    ids=["alone", "replaced", "starts later", "started before it came", "leads in", "cancelled"],
)
def test_a_trajectory_gives_the_setpoint_in_force(tmp_path, later, expected):
    assert list(setpoints(tmp_path, [plan(0, RAMP), *later]).values()) == expected


def test_a_trajectory_can_be_held_point_by_point(tmp_path):
    assert list(setpoints(tmp_path, [plan(0, RAMP)], resample="hold").values()) == [0, 0, 1, 1, 2, 2, 2, 2, 2]


@pytest.mark.parametrize(
    ("plans", "source", "expected"),
    [
        ([plan(1, [(1, [4, 9])]), plan(2.5, [(1, [2, 9])])], {}, [0, 2, 4, 4, 3, 2, 2]),
        ([plan(1, [(2, [8, 9])]), plan(2, [(1, [0, 9])])], {}, [0, 2, 4, 2, 0, 0, 0]),
        ([plan(1, [(1, [4, 9]), (2, [6, 9])])], {}, [0, 2, 4, 5, 6, 6, 6]),
        ([plan(1, [(1, [4, 9])])], {"scale": 2, "offset": 1}, [0, 4.5, 9, 9, 9, 9, 9]),
        ([plan(1, [(1, [4, 9])])], {"initial": 2}, [2, 3, 4, 4, 4, 4, 4]),
    ],
    ids=["single goals", "a goal replaced", "several points", "scaled", "from its initial"],
)
def test_the_setpoint_runs_to_a_first_point_from_where_the_joint_is(tmp_path, plans, source, expected):
    assert setpoints(tmp_path, plans, **source) == dict(zip(ticks(2, 4, 1), expected, strict=True))


def test_streamed_single_points_are_commands_though_none_is_ever_due(tmp_path):
    found = setpoints(tmp_path, [plan(t, [(0.3, [t, 0])], stamp=at(t)) for t in ticks(10, 4, 1)])
    assert found == {t: t for t in ticks(2, 4, 1)}


@pytest.mark.parametrize(
    ("kind", "fields", "source", "names", "values"),
    [
        (
            "geometry_msgs/msg/WrenchStamped",
            {"wrench": {"force": {"z": 3.0}, "torque": {"x": 1.0}}},
            {"field": "wrench"},
            "force.x force.y force.z torque.x torque.y torque.z",
            [0, 0, 3, 1, 0, 0],
        ),
        (
            "nav_msgs/msg/Odometry",
            {"pose": {"pose": {"position": {"x": 2.0}, "orientation": {"w": 1.0}}}},
            {"field": "pose"},
            "pose.x pose.y pose.z pose.qx pose.qy pose.qz pose.qw",
            [2, 0, 0, 0, 0, 0, 1],
        ),
        (
            "nav_msgs/msg/Odometry",
            {"twist": {"twist": {"angular": {"z": 4.0}}}},
            {"field": "twist.twist", "names": ["angular.z"]},
            "angular.z",
            [4],
        ),
        ("sensor_msgs/msg/Imu", {"angular_velocity": {"y": 5.0}}, {"field": "angular_velocity"}, "x y z", [0, 5, 0]),
        (
            "sensor_msgs/msg/Imu",
            {"linear_acceleration": {"z": 9.8}},
            {"names": ["linear_acceleration.z"]},
            "linear_acceleration.z",
            [9.8],
        ),
        ("sensor_msgs/msg/Joy", {"axes": [0.5, -1], "buttons": [0, 1, 0]}, {"field": "buttons[1]"}, "it", [1]),
        (
            "std_msgs/msg/Float64MultiArray",
            {"data": [1, 2, 3]},
            {"field": "data[::2]", "names": ["p", "q"]},
            "p q",
            [1, 3],
        ),
    ],
)
def test_common_message_types_give_named_numbers(tmp_path, kind, fields, source, names, values):
    stream = [Sent("/it", kind, at(t), {"header": {"stamp": at(t)}} | fields) for t in ticks(20)]
    found = Aligned(record(tmp_path, stream), {"fps": 10, "state": {"it": {"topic": "/it", **source}}})
    assert found.schema.features[0].names == tuple(names.split())
    assert np.allclose(found.values("state.it"), values)


def planar_arm():
    """A shoulder at 20 Hz and an elbow at 13 Hz, from two broadcasters; the static ones come last."""
    return [
        *(
            tf(
                t,
                transform("/base", "upper", t, (0, 0, 0), about_z(t)),
                transform("base", "wheel", t, (0, 0, 0), about_z(9 * t)),
            )
            for t in ticks(20, 3)
        ),
        *(tf(t, transform("upper", "fore", t, (1, 0, 0), about_z(2 * t))) for t in ticks(13, 3)),
        tf(2.9, transform("fore", "tool", -999, (0.5, 0, 0), about_z(0)), topic="/tf_static"),
        tf(2.95, transform("base", "table", -999, (0, 2, 0), about_z(np.pi)), topic="/tf_static"),
        *(joints(t, a=t) for t in ticks(50, 3)),
    ]


def with_tf(parent, child):
    return state_only() | {"observations": {"eef_pose": {"tf": {"parent": parent, "child": child}}}}


def test_a_pose_from_tf_is_each_link_interpolated_and_then_multiplied(tmp_path):
    path = record(tmp_path, planar_arm())
    found = Aligned(path, with_tf("table", "/tool"), tool={"eef_pose": [0.25, 0, 0]})
    t, pose = seconds(found.only), found.values("observations.eef_pose")
    x, y = np.cos(t) + 0.75 * np.cos(3 * t), np.sin(t) + 0.75 * np.sin(3 * t)
    assert np.allclose(pose[:, :3], np.c_[-x, 2 - y, 0 * t])
    assert (Rotation.from_quat(pose[:, 3:]) * about_z(3 * t - np.pi).inv()).magnitude().max() < 1e-7
    assert abs(np.diff(pose[:, 3:], axis=0)).max() < 0.1
    assert np.allclose(Aligned(path, with_tf("fore", "tool")).values("observations.eef_pose"), [0.5, 0, 0, 0, 0, 0, 1])


def test_tf_says_which_frame_is_missing_and_a_silent_link_is_a_gap(tmp_path):
    with pytest.raises(CaptureError, match=r"no frame 'tool0'.*Did you mean 'tool'"):
        Aligned(record(tmp_path, planar_arm()), with_tf("base", "tool0"))
    stream = [each for each in planar_arm() if each.topic != "/tf" or not at(1.2) < each.log_ns < at(1.8)]
    assert "observations.eef_pose" in Aligned(record(tmp_path, stream), with_tf("base", "tool")).pieces[0].facts.reason


@pytest.mark.parametrize(
    ("file", "parent", "child", "names"),
    [
        (
            "urdf-panda/panda.urdf",
            "panda_link0",
            "panda_rightfinger",
            [*(f"panda_joint{n}" for n in range(1, 8)), "panda_finger_joint1"],
        ),
        ("urdf-panda/panda.urdf", "panda_hand", "panda_link2", [f"panda_joint{n}" for n in range(1, 8)]),
        (
            "urdf-so101/so101_new_calib.urdf",
            "base_link",
            "gripper_frame_link",
            ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"],
        ),
    ],
)
def test_forward_kinematics_agrees_with_an_independent_library(recordings, tmp_path, file, parent, child, names):
    def angles(t, lead):
        return {
            name: 0.02 + 0.01 * t if "finger" in name else -0.6 + 0.4 * np.sin((n + 1) * t + lead)
            for n, name in enumerate(names)
        }

    computed = {"urdf": str(recordings / file), "parent": parent, "child": child}
    action = {"arm": {"topic": "/command", "field": "position"}, "eef_pose": computed}
    lab = Lab(
        tmp_path, state_only() | {"fps": 10, "action": action, "observations": {"eef_pose": computed}}, formats=["hdf5"]
    )
    lab.calibrate("cal", 1, joint_offsets={names[3]: 0.1})
    record(
        lab.source,
        [joints(t, **angles(t, 0)) for t in ticks(50)],
        [joints(t, "/command", **angles(t, 1)) for t in ticks(50)],
    )
    assert lab.stages().ok
    [(rows, _)] = read_back.hdf5(lab.latest() / "hdf5")
    robot = UrdfTransformManager()
    robot.load_urdf(re.sub("<limit[^>]*>", "", (recordings / file).read_text()))  # it would clip to them
    for positions, poses in (
        (rows["state"], rows["observations/eef_pose"]),
        (rows["action"][:, :-7], rows["action"][:, -7:]),
    ):
        for position, pose in zip(positions, poses, strict=True):
            for name, value in zip(names, position, strict=True):
                robot.set_joint(name.replace("finger_joint1", "finger_joint2"), value)
            expected = robot.get_transform(child, parent)
            assert np.allclose(pose[:3], expected[:3, 3], atol=1e-5)
            assert np.allclose(Rotation.from_quat(pose[3:]).as_matrix(), expected[:3, :3], atol=1e-5)


URDF = """<robot name="r">
<joint name="j1" type="prismatic"><parent link="a"/><child link="b"/><origin xyz="0 %s 0"/></joint></robot>"""


def test_a_urdf_is_checked_at_once_and_is_part_of_the_key(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=(), observations={"tip": {"urdf": "r.urdf", "parent": "a", "child": "b"}}))
    lab.record("a.mcap")
    for height in (1, 2):
        (tmp_path / "r.urdf").write_text(URDF % height)
        assert lab.stages().aligned == 1
        with lab.hdf5() as file:
            assert np.allclose(file["observations/tip"][:, :2], np.c_[file["observations/qpos"][:, 0], [height] * 60])
    lab.profile["observations"]["tip"]["child"] = "c"
    with pytest.raises(ProjectError, match=r"bagmill.yaml, line \d+: r.urdf has no link 'c'"):
        lab.stages()


@pytest.mark.parametrize(
    "content",
    [
        b'\n<!-- a -- b -->\n<?xml version="1.0"?>' + (URDF % 2).encode(),
        (URDF % 2).replace("</robot>", "<!-- <xacro:include/> --><gazebo><sensor:camera/></gazebo></robot>").encode(),
        (URDF % 2).encode("utf-16"),
        (URDF % 2).encode("utf-8-sig"),
    ],
    ids=["a banner", "other tools' tags", "UTF-16", "a byte order mark"],
)
def test_a_urdf_is_read_as_people_leave_it(content):
    [(joint, _)] = read_chain(content, "r.urdf", "a", "b")
    assert (joint.name, joint.xyz) == ("j1", (0, 2, 0))


def test_tf_in_a_namespace_takes_the_static_transforms_beside_it(tmp_path):
    path = record(tmp_path, [each._replace(topic=each.topic.replace("/tf", "/ur/tf")) for each in planar_arm()])
    profile = with_tf("fore", "tool")
    profile["observations"]["eef_pose"]["topic"] = "/ur/tf"
    assert np.allclose(Aligned(path, profile).values("observations.eef_pose"), [0.5, 0, 0, 0, 0, 0, 1])


def test_a_foxglove_transform_that_is_sent_once_is_fixed(tmp_path):
    def link(parent, child, x):
        pose = {"translation": {"x": x, "y": 0, "z": 0}, "rotation": {"x": 0, "y": 0, "z": 0, "w": 1}}
        sent = json.dumps({"parent_frame_id": parent, "child_frame_id": child, **pose}).encode()
        return Channel("/tf", "foxglove.FrameTransform", "json", "", b""), sent

    path = write_mcap(tmp_path / "a.mcap", [link("arm", "tool", 0.5), *(link("base", "arm", x) for x in range(101))])
    found = Aligned(path, {"fps": 50, "state": {"tool": {"tf": {"parent": "base", "child": "tool"}}}})
    assert found.values("state.tool")[:, 0].tolist() == [0.5, 20.5, 40.5, 60.5, 80.5, 100.5]


def test_an_array_whose_names_say_quaternion_is_turned_and_not_blended(tmp_path):
    stream = [
        Sent("/it", "std_msgs/msg/Float64MultiArray", at(t), {"data": [t, *(-1) ** n * about_z(t).as_quat()]})
        for n, t in enumerate(ticks(20))
    ]
    source = {"topic": "/it", "field": "data", "names": ["x", "qx", "qy", "qz", "qw"]}
    values = Aligned(record(tmp_path, stream), {"fps": 30, "state": {"it": source}}).values("state.it")
    assert np.allclose(values[:, 1:], about_z(values[:, 0]).as_quat())


@pytest.mark.slow
def test_a_users_function_is_a_source_and_its_code_is_part_of_the_key(tmp_path):
    source = {"topic": "/joint_states", "function": "mine.py:reach"}
    lab = Lab(tmp_path, rig.profile(cameras=(), observations={"reach": source}), workers=1)
    lab.record("a.mcap")
    code = "def reach(message):\n    return {'far': FACTOR * dict(zip(message.name, message.position))['j1']}\n"
    for factor in (2, 3):
        (tmp_path / "mine.py").write_text(code.replace("FACTOR", str(factor)))
        assert (lab.mill.status().up_to_date, lab.stages().aligned) == (False, 1)
        with lab.hdf5() as file:
            assert np.allclose(file["observations/reach"][:, 0], factor * file["observations/qpos"][:, 0])
            assert list(file["observations/reach"].attrs["names"]) == ["far"]
    (tmp_path / "mine.py").write_text(code)
    assert "mine.py, line 2 raised NameError" in lab.stages().failures["arm/a.mcap"]
    (tmp_path / "mine.py").write_text(code.replace("reach", "raech"))
    with pytest.raises(ProjectError, match="no function 'reach'"):
        lab.stages()
    assert (
        "mine.py" in json.loads((lab.latest() / "settings.json").read_text())["content"]["profiles"]["table"]["files"]
    )


def test_a_lost_command_is_never_replaced_by_the_one_before_it(tmp_path):
    path = rig.Rig(seconds=6, gripper=((0.5, 0.1), (2.0, 0.9), (4.0, 0.2)), cameras=()).write(
        tmp_path / "run.mcap", compression=None, chunk_size=None
    )
    content = path.read_bytes()
    # With no checksum to catch it, the second command's encoding mark is spoiled.
    spoiled = content.replace(b"\0\1\0\0" + np.float64(0.9).tobytes(), b"\7\7\0\0" + np.float64(0.9).tobytes())
    path.write_bytes(spoiled)
    first, second = Aligned(path, rig.profile(cameras=())).pieces
    assert (seconds(first)[-1] < 2.001, seconds(second)[0] >= 4.0) == (True, True)
    assert "damaged" in first.facts.reason
