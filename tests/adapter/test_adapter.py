"""Replayed through the adapter, a capture gives its published steps, and their actions its recorded commands."""

import json
import math
import shutil
import subprocess
import sys
from array import array
from collections import defaultdict

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import footage
import rig
from bagmill.adapter import Adapter, AdapterError
from bagmill.training import StepDataset
from lab import Lab

HZ, STEPS = 10, 16
JOINTS, POSE = ["j1", "j2", "j3"], ["x", "y", "z", "qx", "qy", "qz", "qw"]
URDF = """<robot name="r">
<joint name="j1" type="revolute"><parent link="base"/><child link="a"/><origin xyz="0 0 1"/><axis xyz="0 0 1"/></joint>
<joint name="j2" type="revolute"><parent link="a"/><child link="tip"/><origin xyz="0.2 0 0"/><axis xyz="0 1 0"/></joint>
</robot>"""
LAB = """
import numpy as np
from bagmill import plugins

def spread(message):
    return float(np.ptp(message.position))

def degrees(message):
    return dict(zip(message.name, np.degrees(message.position)))

@plugins.picture("masked", version=1)
def mask(rgb):
    rgb[:5] = 7
    return rgb

@plugins.column("moved", version=1)
def moved(episode):
    arm = episode.values["state.arm"]
    return np.diff(arm, axis=0, prepend=arm[:1])
"""


def joints_at(t):
    return {name: 0.6 * math.sin((0.9 + 0.23 * i) * t + i) for i, name in enumerate([*JOINTS, "finger"])}


def pose_at(t):
    return [
        0.3 + 0.1 * t,
        0.1 * math.sin(t),
        0.2,
        *Rotation.from_rotvec([0.3 + 0.4 * t, 0.5 - 0.2 * t, 0.9 * t]).as_quat(),
    ]


def grip_at(t):
    return 0.07 if 0.45 < t < 1.05 else 0.01


def steps_of(seed, size=(96, 64)):
    """For each step, its messages. All are sent at the step's own time, so that none is interpolated."""
    random = np.random.default_rng(seed)
    for step in range(STEPS):
        t, stamp = step / HZ, rig.MARCH + seed * rig.DAY + step * rig.SECOND // HZ
        names, header = random.permutation(list(joints_at(t))).tolist(), {"header": {"stamp": stamp}}
        sign = random.choice([-1, 1])

        def placed(pose, keys=("position", "orientation"), sign=sign):
            return {
                keys[0]: dict(zip("xyz", pose[:3], strict=True)),
                keys[1]: dict(zip("xyzw", np.multiply(pose[3:], sign), strict=True)),
            }

        def link(parent, child, pose, stamp=stamp):
            frames = {"header": {"stamp": stamp, "frame_id": parent}, "child_frame_id": child}
            return {"transforms": [frames | {"transform": placed(pose, ("translation", "rotation"))}]}

        depth = (random.integers(300, 2000, size[::-1])).astype("<u2")
        sent = {
            "/joint_states": (
                "sensor_msgs/msg/JointState",
                {"name": names, "position": [joints_at(t)[n] for n in names]},
            ),
            "/command": (
                "sensor_msgs/msg/JointState",
                {"name": names, "position": [joints_at(t + 0.15)[n] for n in names]},
            ),
            "/grip": ("std_msgs/msg/Float64", {"data": grip_at(t)}),
            "/pose": ("geometry_msgs/msg/PoseStamped", {"pose": placed(pose_at(t))}),
            "/target": ("geometry_msgs/msg/PoseStamped", {"pose": placed(pose_at(t + 0.15))}),
            "/tf": ("tf2_msgs/msg/TFMessage", link("base", "wrist", pose_at(t))),
            "/top": rig.Rig(encoding=["jpeg", "rgb8"][seed % 2]).frame(rig.picture_at(t, size)),
            "/depth": (
                "sensor_msgs/msg/Image",
                {
                    "height": size[1],
                    "width": size[0],
                    "encoding": "16UC1",
                    "step": 2 * size[0],
                    "data": depth.tobytes(),
                },
            ),
        }
        if step == 0:
            sent["/tf_static"] = "tf2_msgs/msg/TFMessage", link("wrist", "tip", pose_at(2))
        yield [rig.Sent(topic, kind, stamp, header | fields) for topic, (kind, fields) in sent.items()]


def as_rosbags(sent):
    return rig.build(rig.typestore(2), sent.type, sent.fields)


def as_dict(message):
    if isinstance(message, np.ndarray):
        return message.tobytes() if message.dtype == np.uint8 else message.tolist()
    if isinstance(message, list):
        return list(map(as_dict, message))
    if not hasattr(message, "__msgtype__"):
        return message
    return {name: as_dict(value) for name, value in vars(message).items() if name != "__msgtype__"}


def as_rclpy(message):
    """rclpy's classes keep private slots, list their fields by a method, and hold sequences as `array.array`."""
    if isinstance(message, np.ndarray):
        return array(message.dtype.char, message.tobytes())
    if isinstance(message, list):
        return list(map(as_rclpy, message))
    if not hasattr(message, "__msgtype__"):
        return message
    fields = {name: as_rclpy(value) for name, value in vars(message).items() if name != "__msgtype__"}
    members = {name: property(lambda _, value=value: value) for name, value in fields.items()}
    members |= {
        "__slots__": [f"_{name}" for name in fields],
        "get_fields_and_field_types": lambda _: dict.fromkeys(fields),
    }
    return type(message.__msgtype__.rpartition("/")[2], (), members)()


def plain_profile():
    def joints(topic, names):
        return {"topic": topic, "field": "position", "names": names}

    return {
        "fps": HZ,
        "state": {"arm": joints("/joint_states", JOINTS), "gripper": joints("/joint_states", ["finger"])},
        "action": {"arm": joints("/command", JOINTS), "gripper": {"topic": "/grip", "field": "data"}},
        "cameras": {"top": {"topic": "/top"}},
    }


def published(root, profile, seed=0, calibration=None, **dataset):
    lab = Lab(root, profile, ["hdf5"], plugins=["lab.py"] * ("plugin" in json.dumps(profile)))
    lab.dataset |= dataset
    (root / "arm.urdf").write_text(URDF), (root / "lab.py").write_text(LAB)
    if calibration:
        lab.calibrate("cal", 1, **calibration)
    rig.write(lab.source / "a.mcap", [sent for step in steps_of(seed) for sent in step])
    report = lab.stages()
    assert report.ok, report.datasets["all"].reason
    return lab


def latest(step, form=lambda message: message):
    return {sent.topic: form(as_rosbags(sent)) for sent in step}


def assert_same_pose(command, expected):
    numbers = [command[name] for name in POSE]
    assert numbers[:3] == pytest.approx(expected[:3], abs=1e-5)
    assert (Rotation.from_quat(numbers[3:]) * Rotation.from_quat(expected[3:]).inv()).magnitude() < 1e-5


def random_settings(random):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    def some(**options):
        return {name: value for name, value in options.items() if random.random() < 0.6}

    profile, order = plain_profile(), random.permutation(JOINTS).tolist()
    units = some(scale=pick(0.5, [1, -1, 2]), offset=0.25)
    profile["state"]["arm"] |= {"names": order} | units
    profile["action"]["arm"] |= {"names": order} | units
    profile["action"]["gripper"] |= some(scale=10)
    profile["action"]["hand"] = {"topic": "/target", "field": "pose"}
    profile["observations"] = {"hand": {"topic": "/pose", "field": "pose"}} | some(
        tip={"tf": {"parent": "base", "child": "tip"}},
        forward={"urdf": "arm.urdf", "parent": "base", "child": "tip"},
        every={"topic": "/joint_states", "field": "position[0:2]"},
        spread={"topic": "/joint_states", "function": "lab.py:spread"},
        absent={"topic": "/absent", "field": "data", "default": 3},
    )
    profile["cameras"]["top"] |= some(
        crop=[8, 4, 80, 56], rotate=pick(90, 180), size=[48, 40], fit=pick("crop", "stretch"), plugin="masked"
    )
    profile |= some(depth={"top": {"topic": "/depth", "scale": 0.5, "rotate": 270}})
    dataset = some(size=[32, 32], fps=HZ // 2, pad=True)
    if "fps" not in dataset:
        profile["observations"] |= some(moved={"plugin": "moved"})
    rotation = {"rotation": pick("rpy", "axis_angle", "quaternion", "6d", "6d_rows")}
    dataset["actions"] = some(
        arm={"delta": "arm", "target": pick("next", "command")},
        gripper={"threshold": 0.04 * profile["action"]["gripper"].get("scale", 1), "invert": pick(True, False)},
    ) | {
        "hand": rotation | pick({}, {"delta": "hand", "target": pick("next", "command"), "frame": pick("base", "tool")})
    }
    calibration = some(joint_offsets={"j2": 0.1}, tool={"hand": pose_at(1)})
    return profile, dataset, calibration


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(n, marks=pytest.mark.slow if n < 15 else pytest.mark.soak) for n in range(3, 40))]
)
def test_replaying_a_capture_gives_its_published_steps_and_its_commands(tmp_path, seed):
    profile, dataset, calibration = random_settings(np.random.default_rng(seed))
    lab = published(tmp_path / "project", profile, seed, calibration, **dataset)
    folder = shutil.copytree(lab.latest() / "hdf5", tmp_path / "copy")
    shutil.rmtree(lab.root)
    assert str(tmp_path) not in (folder / "adapter.json").read_text()
    exec(LAB, own := {"__name__": "own"})
    adapter, items = Adapter(folder, functions=[own[name] for name in ("spread", "mask", "moved")]), StepDataset(folder)
    stride, form = HZ // dataset.get("fps", HZ), [lambda message: message, as_dict, as_rclpy][seed % 3]
    assert (adapter.fps, len(items)) == (HZ / stride, STEPS // stride)
    leads = {name: stride / HZ if part.get("target") == "next" else 0.15 for name, part in dataset["actions"].items()}
    for number, step in enumerate(list(steps_of(seed))[::stride]):
        seen, item, t = adapter.observation(latest(step, form)), items[number], number * stride / HZ
        assert list(seen) == list(item["obs"])
        for name, expected in item["obs"].items():
            assert (seen[name].dtype, seen[name].shape) == (expected.dtype, expected.shape)
            assert (
                seen[name] == pytest.approx(expected, abs=1e-6)
                if expected.ndim == 1
                else (seen[name] == expected).all()
            )
        command = adapter.command(item["action"], seen)
        if number < len(items) - 1:
            assert command["arm"] == pytest.approx(
                {n: joints_at(t + leads.get("arm", 0.15))[n] for n in JOINTS}, abs=1e-5
            )
            assert command["gripper"] == pytest.approx({"gripper": grip_at(t)})
            assert_same_pose(command["hand"], pose_at(t + leads["hand"]))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    profile = plain_profile() | {"observations": {"hand": {"topic": "/pose", "field": "pose"}}}
    profile["action"]["hand"] = {"topic": "/target", "field": "pose"}
    actions = {"arm": {"delta": "arm"}, "hand": {"delta": "hand", "frame": "tool", "rotation": "6d_rows"}}
    calibration = {"joint_offsets": {"j1": 0.1}, "latency_s": {"top": 0.004}}
    return published(
        tmp_path_factory.mktemp("lab"), profile, 0, calibration, actions=actions, formats=["hdf5", "lerobot", "rlds"]
    )


@pytest.mark.parametrize("name", ["", "hdf5", "lerobot", "rlds", "rlds/all/1.0.0", "lerobot/meta/adapter.json"])
def test_a_chunk_of_deltas_adds_up_from_the_step_that_was_seen(lab, name):
    adapter = Adapter(lab.latest() / name)
    assert (adapter.latency_s, adapter.topics) == ({"top": 0.004}, ["/joint_states", "/pose", "/top"])
    seen = adapter.observation(latest(list(steps_of(0))[3]))
    chunk = StepDataset(lab.latest(), action_horizon=8, rgb=False)[3]["action"]
    with h5py.File(lab.latest() / "hdf5/episode_0.hdf5") as file:
        late_s = (file["time_ns"][0] - rig.MARCH) / rig.SECOND  # the camera's latency moves the steps
    for ahead, command in enumerate(adapter.command(chunk, StepDataset(lab.latest(), rgb=False)[3]["obs"]), 4):
        assert command["arm"] == pytest.approx({n: joints_at(late_s + ahead / HZ)[n] for n in JOINTS}, abs=1e-3)
        assert [command["hand"][name] for name in POSE[:3]] == pytest.approx(pose_at(late_s + ahead / HZ)[:3], abs=1e-3)
    assert seen["state"][0] == pytest.approx(joints_at(0.3)["j1"] + 0.1)


def test_a_newer_calibration_takes_the_place_of_the_recorded_one(lab, tmp_path):
    (tmp_path / "new.yaml").write_text("joint_offsets: {j2: -0.2}\nlatency_s: {top: 0.05}")
    adapter, true = Adapter(lab.latest(), calibration=tmp_path / "new.yaml"), joints_at(0)
    seen = adapter.observation(latest(next(steps_of(0))))
    assert seen["state"][:2] == pytest.approx([true["j1"], true["j2"] - 0.2])
    still = [0, 0, 0, 0.01, 0, 0, 0, 1, 0, 0, 0, 1, 0]
    assert adapter.command(still, seen)["arm"] == pytest.approx({name: true[name] for name in JOINTS}, abs=1e-6)
    assert adapter.latency_s == {"top": 0.05}
    (tmp_path / "new.yaml").write_text("joint_offsets: {j9: -0.2}")
    with pytest.raises(AdapterError, match="j9"):
        Adapter(lab.latest(), calibration=tmp_path / "new.yaml")


def test_what_does_not_fit_is_refused_by_name(lab, tmp_path):
    adapter, sound = Adapter(lab.latest()), latest(next(steps_of(0)), as_dict)
    arm, finger = {"name": JOINTS, "position": [0.1, 0.2, 0.3]}, {"name": ["finger"], "position": [0.4]}
    assert adapter.observation(sound | {"/joint_states": [arm, finger]})["state"] == pytest.approx([0.2, 0.2, 0.3, 0.4])
    for change, words in [
        ({"/joint_states": arm}, "finger.*give a list"),
        ({"/joint_states": [finger, arm | {"position": [0.1, math.nan, 0.3]}]}, "j2, but /joint_states gives NaN"),
        ({"/joint_states": None}, "state.arm needs a message of /joint_states"),
        ({"/top": np.zeros((48, 64, 3), np.uint8)}, "cameras.top.*64x48.*96x64"),
        ({"/top": np.zeros((64, 96, 3))}, "uint8"),
        ({"/top": sound["/top"] | {"data": sound["/top"]["data"][:700]}}, "cameras.top.*cannot be decoded"),
        ({"/joint_states": [0.1, 0.2, 0.3, 0.4]}, "a dict such as"),
        ({"/top": Image.new("RGB", (8, 8))}, "8x8"),
        ({"/top": None}, "cameras.top needs a message"),
    ]:
        with pytest.raises(AdapterError, match=words):
            adapter.observation(sound | change)
    seen = adapter.observation(sound)
    for action, given, words in [
        (np.zeros(12), seen, r"\(13,\)"),
        (np.full(13, np.nan), seen, "not a finite number"),
        (np.zeros(13), seen, "no rotation"),
        (np.ones(13), None, "needs what `observation` gave"),
    ]:
        with pytest.raises(AdapterError, match=words):
            adapter.command(action, given)
    with pytest.raises(AdapterError, match=r"holds no adapter\.json"):
        Adapter(tmp_path)


@pytest.mark.parametrize("scaled", ["state", "action", None])
def test_a_delta_of_the_state_becomes_a_command_in_the_commands_own_unit(tmp_path, scaled):
    profile = plain_profile() | {"cameras": {}}
    if scaled:
        profile[scaled]["arm"]["scale"] = 180 / math.pi
    else:
        profile["action"]["arm"] = {"topic": "/command", "function": "lab.py:degrees", "names": JOINTS}
    lab = published(tmp_path, profile, actions={"arm": {"delta": "arm"}})
    adapter, item = Adapter(lab.latest()), StepDataset(lab.latest())[2]
    if scaled:
        command = adapter.command(item["action"], item["obs"])["arm"]
        assert command == pytest.approx({name: joints_at(0.3)[name] for name in JOINTS}, abs=1e-5)
    else:
        with pytest.raises(AdapterError, match="another unit"):
            adapter.command(item["action"], item["obs"])


def test_no_delta_is_formed_between_a_pose_with_a_tool_and_one_without(tmp_path):
    profile = plain_profile() | {"cameras": {}, "observations": {"eef_pose": {"topic": "/pose", "field": "pose"}}}
    profile["action"] = {"arm": {"topic": "/target", "field": "pose"}}
    with pytest.raises(AssertionError, match="`tool` for both"):
        published(
            tmp_path, profile, 0, {"tool": pose_at(1)}, actions={"arm": {"delta": "eef_pose", "target": "command"}}
        )


def test_no_code_comes_from_the_folder(tmp_path):
    profile = plain_profile() | {"observations": {"spread": {"topic": "/joint_states", "function": "lab.py:spread"}}}
    lab = published(tmp_path, profile)
    assert not [path for path in lab.latest().rglob("*") if path.is_file() and b"np.ptp" in path.read_bytes()]
    with pytest.raises(AdapterError, match=r"functions=\[spread\]"):
        Adapter(lab.latest())


def test_each_robot_of_a_padded_mix_gets_its_own_places(tmp_path):
    lab, small = published(tmp_path, plain_profile(), pad=True), plain_profile() | {"cameras": {}}
    for group in "state", "action":
        small[group] = {"arm": small[group]["arm"] | {"names": ["j3", "j1"], "scale": [2, 1]}}
    lab.settings["profiles"]["small"], lab.settings["robots"]["small"] = small, {"source": "small", "profile": "small"}
    rig.write(tmp_path / "small/b.mcap", [sent for step in steps_of(1) for sent in step])
    assert lab.stages().ok
    with pytest.raises(AdapterError, match="arm, small"):
        Adapter(lab.latest())
    adapter, item = Adapter(lab.latest(), robot="small"), StepDataset(lab.latest())[STEPS + 2]
    seen = adapter.observation(latest(list(steps_of(1))[2]))
    assert (seen["state"].tolist(), seen["top"].any()) == (item["obs"]["state"].tolist(), False)
    assert {name: mask.tolist() for name, mask in adapter.present.items()} == {
        name: mask.tolist() for name, mask in item["present"].items()
    }
    assert adapter.command(item["action"]) == {
        "arm": pytest.approx({n: joints_at(0.35)[n] for n in ("j3", "j1")}, abs=1e-6)
    }


def test_a_video_topic_is_decoded_packet_by_packet_and_refused_after_a_loss(lab):
    adapter, others, shown = Adapter(lab.latest()), latest(next(steps_of(0))), defaultdict(list)
    for number, (_, data) in enumerate(footage.packets("h264")[:22]):
        if number != 13:
            try:
                seen = adapter.observation(others | {"/top": [{"format": "h264", "data": data}]})
                shown[abs(rig.time_shown(seen["top"]) - footage.TIMES[number]) < 0.002].append(number)
            except AdapterError:
                shown[None].append(number)
    assert shown == {True: [*range(13), 20, 21], None: list(range(14, 20))}


def test_a_sets_rows_are_taken_as_plain_arrays(tmp_path):
    profile = {"fps": 50, "state": {"arm": {"topic": "/observations/qpos", "field": "data[0:2]", "scale": 2}}}
    lab = Lab(tmp_path, profile | {"action": {"arm": {"next_state": "arm"}}}, ["hdf5"], settle_s=0)
    with h5py.File(lab.source / "episode_0.hdf5", "w") as file:
        file["observations/qpos"] = file["action"] = rows = np.sin(np.arange(180.0).reshape(60, 3) / 50)
    lab.stages()
    adapter, item = Adapter(lab.latest()), StepDataset(lab.latest())[5]
    assert (adapter.observation({"observations/qpos": rows[5]})["state"] == item["obs"]["state"]).all()
    assert list(adapter.command(item["action"])["arm"].values()) == pytest.approx(rows[6, :2])


def test_it_imports_neither_dagster_nor_the_store():
    code = "import sys, bagmill.adapter, bagmill.training; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith(("dagster", "bagmill.store", "polars"))] == []
