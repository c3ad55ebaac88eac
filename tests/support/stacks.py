"""Simulated recordings of teleoperation stacks, with the topics and types that their sources publish."""

import re
import string
from itertools import chain

import numpy as np
from rosbags.typesys import get_types_from_msg
from scipy.interpolate import PchipInterpolator
from scipy.signal import lfilter

import rig
from messages import JOINTS, at, ticks
from rig import Sent

SECONDS = 6
GRID = np.arange(-1, SECONDS + 1, 0.002)
HEADER = "std_msgs/Header header"
TYPES = {
    "interbotix_xs_msgs/msg/JointGroupCommand": "string name\nfloat32[] cmd",
    "interbotix_xs_msgs/msg/JointSingleCommand": "string name\nfloat32 cmd",
    "arx5_arm_msg/msg/RobotStatus": f"{HEADER}\nfloat64[6] end_pos\nfloat64[7] joint_pos\nfloat64[7] joint_vel",
    "kortex_driver/msg/ActuatorFeedback": "uint32 command_id\nfloat32 position\nfloat32 voltage",
    "kortex_driver/msg/BaseFeedback": "\n".join(
        f"float32 {kind}tool_pose_{axis}" for kind in ("", "commanded_") for axis in "xyz"
    ),
    "kortex_driver/msg/BaseCyclic_Feedback": "uint32 frame_id\nBaseFeedback base\nActuatorFeedback[] actuators",
    "kortex_driver/msg/Twist": "\n".join(f"float32 {kind}_{axis}" for kind in ("linear", "angular") for axis in "xyz"),
    "kortex_driver/msg/TwistCommand": "uint32 reference_frame\nTwist twist\nuint32 duration",
    "unitree_hg/msg/Motor": "uint8 mode\nfloat32 q\nfloat32 dq\nfloat32 kp",
    "unitree_hg/msg/LowState": "uint32 tick\nMotor[] motor_state\nuint32 crc",
    "unitree_hg/msg/LowCmd": "Motor[] motor_cmd\nuint32 crc",
    "franka_gripper/msg/Goal": "float64 width\nfloat64 speed",
    "franka_gripper/msg/MoveActionGoal": f"{HEADER}\nGoal goal",
    "franka_msgs/msg/FrankaState": f"{HEADER}\nfloat64[7] q\nfloat64[7] q_d",
    "kuavo_msgs/msg/JointData": f"{HEADER}\nfloat64[] joint_q\nfloat64[] joint_v",
    "kuavo_msgs/msg/HandPosition": "float64[] left_hand_position\nfloat64[] right_hand_position",
    "rm_ros_interfaces/msg/Jointpos": "float32[] joint\nbool follow\nuint8 dof",
    "rm_ros_interfaces/msg/Gripperset": "uint16 position\nbool block\nuint16 timeout",
    "baxter_core_msgs/msg/JointCommand": "int32 mode\nfloat64[] command\nstring[] names",
    "baxter_core_msgs/msg/EndpointState": f"{HEADER}\ngeometry_msgs/Pose pose\ngeometry_msgs/Twist twist",
    "kinova_msgs/msg/PoseVelocity": "\n".join(
        f"float32 twist_{k}_{axis}" for k in ("linear", "angular") for axis in "xyz"
    ),
    "flexiv_msgs/msg/RobotStates": f"{HEADER}\nfloat64[] q\nfloat64[] theta\nfloat64[] dq\nfloat64[] dtheta",
    "dsr_msgs2/msg/ServojStream": "float64[6] pos\nfloat64[6] vel\nfloat64[6] acc\nfloat64 time",
    "brics_actuator/msg/JointValue": "string joint_uri\nstring unit\nfloat64 value",
    "brics_actuator/msg/JointPositions": "JointValue[] positions",
    "astribot_msgs/msg/RobotJointController": f"{HEADER}\nint8 mode\nstring[] name\nfloat64[] command",
    "aero_hand_open_msgs/msg/JointControl": f"{HEADER}\nfloat32[16] target_positions",
    "aero_hand_open_msgs/msg/ActuatorStates": f"{HEADER}\nfloat32[7] actuations\nfloat32[7] actuator_temperatures",
    "bodyctrl_msgs/msg/Motor": "uint16 name\nfloat32 pos\nfloat32 spd",
    "bodyctrl_msgs/msg/MotorStatusMsg": f"{HEADER}\nMotor[] status",
    "bodyctrl_msgs/msg/CmdSetMotorPosition": f"{HEADER}\nMotor[] cmds",
    "robotiq_2f_gripper_control/msg/Robotiq2FGripperRobotInput": "uint8 gACT\nuint8 gOBJ\nuint8 gPR\nuint8 gPO",
    "robotiq_2f_gripper_control/msg/Robotiq2FGripperRobotOutput": "uint8 rACT\nuint8 rPR\nuint8 rSP\nuint8 rFR",
}
for _name, _text in TYPES.items():
    rig.typestore(2).register(get_types_from_msg(_text, _name))


class Stack:
    """A rig's messages, and the truth about them. A signal is an array over GRID.

    `truth` has, for each measured value that belongs in the state, the recorded values that are right as its action.
    Each is a topic with a joint's name or a place.
    """

    def __init__(self, seed, nonsense=False):
        self.random, self.nonsense = np.random.default_rng(seed), nonsense
        self.sent, self.truth, self.cartesian, self._originals, self._names = [], {}, [], {}, {}

    def name(self, name):
        word = "".join(self.random.choice(list(string.ascii_lowercase), 7))
        return self._names.setdefault(name, "/" * name.startswith("/") + word if self.nonsense else name)

    def moved(self, count, resting=()):
        """Joints as a hand moves them: from pose to pose, all at once."""
        times = np.cumsum(self.random.uniform(0.6, 1.4, 20)) - 2
        poses = self.random.uniform(-1, 1, count) + self.random.uniform(-0.5, 0.5, (20, count))
        poses[:, list(resting)] = poses[0, list(resting)]
        return list(PchipInterpolator(times, poses)(GRID).T)

    def squeezed(self):
        """A trigger, from 1 to 0 and back."""
        first = self.random.uniform(1, 2)
        second = first + self.random.uniform(1.2, 3)
        return np.interp(GRID, [first, first + 0.3, second, second + 0.3], [1, 0, 0, 1])

    def follow(self, signals, lag=0.08, noise=0.0005):
        """Servos: a delay, then a first-order lag, with sag and noise."""
        keep, followed = np.exp(-0.002 / (lag / 2)), []
        for signal in signals:
            late = np.interp(GRID - lag / 2, GRID, signal) - signal[0]
            sag = self.random.normal(0, 10 * noise)
            followed.append(
                signal[0] + lfilter([1 - keep], [1, -keep], late) + self.random.normal(sag, noise, len(GRID))
            )
        return followed

    def send(self, topic, kind, hz, fields):
        """`fields` gets a function that reads signals at the message's time."""
        for t in ticks(hz, SECONDS, self.random.uniform(0, 1 / hz)):
            row = round((t + 1) * 500)
            given = fields(lambda signals, row=row: [float(signal[row]) for signal in signals])
            self.sent.append(
                Sent(
                    self.name(topic),
                    kind,
                    at(t + self.random.uniform(0.001, 0.003)),
                    {"header": {"stamp": at(t)}} | given,
                )
            )

    def joints(self, topic, hz, names, signals, field="position"):
        names = list(map(self.name, names))
        self.send(topic, JOINTS, hz, lambda now: {"name": names, field: now(signals)})
        return [(self.name(topic), name) for name in names]

    def bare(self, topic, hz, signals, kind="std_msgs/msg/Float64MultiArray", fields=lambda values: {"data": values}):
        self.send(topic, kind, hz, lambda now: fields(now(signals)))
        return [(self.name(topic), place) for place in range(len(signals))]

    def number(self, topic, hz, signal):
        return self.bare(topic, hz, [signal], "std_msgs/msg/Float32", lambda values: {"data": values[0]})

    def streamed(self, topic, hz, names, signals):
        names, kind = list(map(self.name, names)), "trajectory_msgs/msg/JointTrajectory"
        self.bare(
            topic, hz, signals, kind, lambda v: {"header": {}, "joint_names": names, "points": [{"positions": v}]}
        )
        return [(self.name(topic), name) for name in names]

    def pose(self, topic, hz, xyz):
        def fields(values):
            return {"pose": {"position": dict(zip("xyz", values, strict=True)), "orientation": {"w": 1.0}}}

        return self.bare(topic, hz, xyz, "geometry_msgs/msg/PoseStamped", fields)

    def twist(self, topic, hz, forward, turn):
        def fields(values):
            return {"twist": {"linear": {"x": values[0]}, "angular": {"z": values[1]}}}

        self.bare(topic, hz, [forward, turn], "geometry_msgs/msg/TwistStamped", fields)
        return [(self.name(topic), axis) for axis in ("linear.x", "linear.y", "angular.z")]

    def once(self, topic, kind, t, fields):
        self.sent.append(Sent(self.name(topic), kind, at(t), fields))

    def base(self, command="/cmd_vel", odometry="/odom"):
        """A mobile base, with its command and its odometry."""
        speeds = [0.3 * signal for signal in self.moved(2)]

        def twist(values):
            return {"linear": {"x": values[0]}, "angular": {"z": values[1]}}

        self.bare(command, 20, speeds, "geometry_msgs/msg/Twist", twist)
        level = {"pose": {"pose": {"orientation": {"w": 1.0}}}}
        self.bare(
            odometry,
            20,
            self.follow(speeds, 0.15),
            "nav_msgs/msg/Odometry",
            lambda v: {"twist": {"twist": twist(v)}} | level,
        )
        self.expect(
            *(
                [(self.name(topic), axis) for axis in ("linear.x", "linear.y", "angular.z")]
                for topic in (odometry, command)
            )
        )

    def expect(self, states, *commands):
        for place, state in enumerate(states):
            self.truth[state] = [command[place] for command in commands if place < len(command)]

    def copy(self, copies, originals):
        self._originals |= dict(zip(copies, originals, strict=False))

    def write(self, path):
        return rig.write(path, sorted(self.sent, key=lambda sent: sent.log_ns))

    def check(self, profile):
        """Assert that a profile has every measured value once, and the command of each, in one order."""
        state = [self._originals.get(key, key) for key, _ in self._taken(profile.state)]
        assert sorted(state, key=str) == sorted(self.truth, key=str)
        owners = {command: measured for measured, commands in self.truth.items() for command in commands}
        action = [(owners.get(key), label) for key, label in self._taken(profile.action)]
        assert [owner for owner, _ in action if owner] == [key for key in state if self.truth[key]]
        assert [key for key, _ in self._taken(profile.action) if key not in owners] == self.cartesian
        for (_, joint), label in ((owner, label) for owner, label in action if owner and label):
            assert isinstance(joint, int) or label.removesuffix("_command") == joint
        commands = {topic for topic, _ in owners}
        assert not any(commands & set(seen.topic) for seen in profile.observations.values())

    def _taken(self, parts):
        """Each value of these parts, with the name that the profile gives to a bare one."""
        known = {*self.truth, *(key for keys in self.truth.values() for key in keys), *self._originals}
        for part in parts.values():
            places = sorted(key for topic, key in known if topic == part.topic[0] and isinstance(key, int))
            if ends := re.search(r"\[(\d+):(\d+)\]", part.field):
                places = range(int(ends[1]), int(ends[2]))
            labels = part.names if places and part.names else [None] * 100
            for key, label in zip(places or part.names or [part.field], labels, strict=False):
                yield (part.topic[0], key), label


def numbered(stem, count, first=1):
    return [f"{stem}{number}" for number in range(first, first + count)]


def reached(q):
    """Six numbers that depend on the joints as a tool's pose does."""
    reach = 0.3 * np.cos(q[1]) + 0.2 * np.cos(q[1] + q[2])
    height = 0.3 * np.sin(q[1]) + 0.2 * np.sin(q[1] + q[2])
    return [reach * np.cos(q[0]), reach * np.sin(q[0]), height, q[3] + q[5], q[1] + q[2] + q[4], q[0] - q[3]]


def aloha(s):
    """Interbotix/aloha: the leaders' joints are sent on as commands, with the gripper's range mapped."""
    names = ["waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate"]
    names += ["gripper", "left_finger", "right_finger"]
    for side in ("left", "right"):
        arm, trigger = s.moved(6), s.squeezed()
        led = s.joints(
            f"/leader_{side}/joint_states",
            50,
            names,
            [*arm, 0.885 * trigger - 0.055, 0.0185 + 0.014 * trigger, -0.0185 - 0.014 * trigger],
        )
        arm, [grip] = s.follow(arm, 0.02, 0), s.follow([0.62 + trigger], 0.02, 0)
        topic, kind = f"/follower_{side}/commands/joint_", "interbotix_xs_msgs/msg/Joint{}Command"
        group = s.bare(f"{topic}group", 50, arm, kind.format("Group"), lambda v: {"name": "arm", "cmd": v})
        finger = s.name("gripper")
        s.bare(f"{topic}single", 50, [grip], kind.format("Single"), lambda v, n=finger: {"name": n, "cmd": v[0]})
        held = np.maximum(s.follow([grip], 0.12)[0], 0.9)
        fingers = [held, 0.035 + 0.014 * held, -0.035 - 0.014 * held]
        state = s.joints(f"/follower_{side}/joint_states", 50, names, [*s.follow(arm), *fingers])
        s.expect(state, [*group, (s.name(f"{topic}single"), finger)], led[:7])


def gello(s):
    """wuphilipp/gello_software on franka_ros2: the driver's joints four times over, and a gripper in percent."""
    names, fingers = numbered("fr3_joint", 7), numbered("fr3_finger_joint", 2)
    arm, trigger, broadcaster = s.moved(7), s.squeezed(), "/franka_robot_state_broadcaster"
    measured, opening = s.follow(arm, 0.15), [np.maximum(0.04 * s.follow([trigger], 0.35, 0)[0], 0.012)] * 2
    leader = s.joints("/gello/joint_states", 25, names, arm)
    percent = s.number("/gripper/gripper_client/target_gripper_width_percent", 25, trigger)
    state = s.joints("/joint_states", 30, names + fingers, s.follow(measured + opening, 0.008, 0))
    for topic in ("/franka/joint_states", f"{broadcaster}/measured_joint_states"):
        s.copy(s.joints(topic, 60, names, measured), state)
    s.copy(s.joints("/franka_gripper/joint_states", 30, fingers, opening), state[7:])
    s.joints(f"{broadcaster}/external_joint_torques", 30, names, s.moved(7), "effort")
    s.pose(f"{broadcaster}/current_pose", 30, reached(measured)[:3])
    s.expect(state, leader + percent)


def cobot_magic(s):
    """AgileX Cobot Magic: masters and puppets with the same joints' names and each its pose, on a base."""
    for side in ("left", "right"):
        arm = [*s.moved(6), 3 * s.squeezed()]
        arms = {"master": arm, "puppet": s.follow(arm, 0.05)}
        led, state = (s.joints(f"/{who}/joint_{side}", 50, numbered("joint", 7, 0), q) for who, q in arms.items())
        for who, joints in arms.items():
            s.pose(f"/{who}/end_{side}", 25, reached(joints)[:3])
        s.expect(state, led)
    s.base()


def ai_worker(s):
    """ROBOTIS AI Worker: four streams of single points, of which the head's rests, and a base."""
    groups = {
        f"joint_trajectory_command_broadcaster_{side}": (
            [*numbered(f"arm_{side[0]}_joint", 7), f"gripper_{side[0]}_joint1"],
            [*s.moved(7), s.squeezed()],
        )
        for side in ("left", "right")
    }
    groups["joystick_controller_left"] = numbered("head_joint", 2), s.moved(2, resting=(0, 1))
    groups["joystick_controller_right"] = ["lift_joint"], [0.2 * s.moved(1)[0]]
    commands = [
        key for topic, sent in groups.items() for key in s.streamed(f"/leader/{topic}/joint_trajectory", 30, *sent)
    ]
    names, signals = (list(chain(*column)) for column in zip(*groups.values(), strict=True))
    order = np.argsort(names)
    state = s.joints("/joint_states", 50, [names[n] for n in order], s.follow([signals[n] for n in order]))
    s.expect(state, [commands[n] for n in order])
    s.base()


def arx(s):
    """ARX X5: masters and slaves report one type with no names, which has the tool's pose too."""
    for side in "lr":
        arm, kind = [*s.moved(6), -3.4 * s.squeezed()], "arx5_arm_msg/msg/RobotStatus"
        led, state = (
            s.bare(f"/arm_{who}_{side}_status", 50, q, kind, lambda v: {"joint_pos": v, "end_pos": reached(v)})
            for who, q in (("master", arm), ("slave", s.follow(arm, 0.06)))
        )
        s.expect(state, led)


def openarm(s):
    """OpenArm on ros2_control: a bare array for each arm, and both arms' joints in the broadcaster's own order."""
    names, signals, commands = [], [], []
    for side in ("left", "right"):
        arm = [*s.moved(7, resting=[4]), 0.044 * s.squeezed()]
        commands += s.bare(f"/{side}_forward_position_controller/commands", 50, arm)
        names += [*numbered(f"openarm_{side}_joint", 7), f"openarm_{side}_finger_joint1"]
        signals += s.follow(arm, noise=0.0002)
    order = s.random.permutation(16)
    state = s.joints("/joint_states", 50, [names[n] for n in order], [signals[n] for n in order])
    s.expect(state, [commands[n] for n in order])


def ur_servo(s):
    """Universal Robots with MoveIt Servo: a twist becomes a bare array, in another order than the state's."""
    names = [f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")]
    arm, order = s.moved(6), [1, 2, 3, 4, 5, 0]
    twist = [np.gradient(joint) * 100 for joint in arm[:3]]
    kind = "geometry_msgs/msg/TwistStamped"
    s.bare(
        "/servo_node/delta_twist_cmds",
        30,
        twist,
        kind,
        lambda v: {"twist": {"linear": dict(zip("xyz", v, strict=True))}},
    )
    commands, measured = s.bare("/forward_position_controller/commands", 50, arm), s.follow(arm, 0.04, 0.00005)
    state = s.joints("/joint_states", 60, [names[n] for n in order], [measured[n] for n in order])
    s.pose("/tcp_pose_broadcaster/pose", 30, reached(measured)[:3])
    s.number("/speed_scaling_state_broadcaster/speed_scaling", 30, 100 + 0 * GRID)
    s.expect(state, [commands[n] for n in order])


def kinova(s):
    """ros_kortex: the joints again in degrees among voltages and counters, and a twist of its own type."""
    arm, speeds = s.follow(s.moved(7)), [0.1 * speed for speed in s.moved(3)]
    s.expect(s.joints("/my_gen3/joint_states", 40, numbered("joint_", 7), arm))

    def feedback(values):
        tool = {
            f"{kind}tool_pose_{a}": values[n]
            for kind, first in (("", 7), ("commanded_", 10))
            for n, a in enumerate("xyz", first)
        }
        return {
            "frame_id": len(s.sent),
            "base": tool,
            "actuators": [{"position": np.degrees(q) % 360, "voltage": 24} for q in values[:7]],
        }

    aimed = [0.4 + np.cumsum(speed) / 500 for speed in speeds]
    s.bare(
        "/my_gen3/base_feedback",
        40,
        [*arm, *s.follow(aimed, 0.03, 0), *aimed],
        "kortex_driver/msg/BaseCyclic_Feedback",
        feedback,
    )
    topic, kind = "/my_gen3/in/cartesian_velocity", "kortex_driver/msg/TwistCommand"
    s.bare(topic, 40, speeds, kind, lambda v: {"twist": {f"linear_{a}": v[n] for n, a in enumerate("xyz")}})
    s.cartesian = [(s.name(topic), f"{kind}_{axis}") for kind in ("linear", "angular") for axis in "xyz"]


def stretch(s):
    """Hello Robot's Stretch: only the base's commands are on a topic, and its limits look like joints."""
    names = [
        "wrist_extension",
        "joint_lift",
        *(f"joint_arm_l{n}" for n in (3, 2, 1, 0)),
        "joint_head_pan",
        "joint_wrist_yaw",
    ]
    reach, lift, *others = s.follow(s.moved(4))
    s.expect(s.joints("/stretch/joint_states", 30, names, [reach, lift, *[reach / 4] * 4, *others]))
    s.joints("/joint_limits", 1, ["joint_arm", "joint_lift", "joint_head_pan"], [0 * GRID] * 3)
    s.bare("/is_runstopped", 30, [0 * GRID], "std_msgs/msg/Bool", lambda _: {"data": False})
    s.base()


def piper(s):
    """AgileX Piper: the command is /joint_states, and the state comes twice."""
    names, arm = [*numbered("joint", 6), "gripper"], [*s.moved(6), 0.07 * s.squeezed()]
    measured = s.follow(arm, noise=0.0002)
    state = s.joints("/joint_states_single", 60, names, measured)
    s.copy(s.joints("/joint_states_feedback", 60, names, measured), state)
    s.expect(state, s.joints("/joint_states", 50, names, arm))


def unitree(s):
    """Unitree's G1: lists of motors, some unused, beside a counter and a checksum."""
    body = [*s.moved(10, resting=(0, 1)), *[0 * GRID] * 2]

    def motors(key):
        return lambda values: {key: [{"q": q} for q in values], "tick": len(s.sent), "crc": s.random.integers(2**32)}

    state = s.bare("/lowstate", 50, s.follow(body), "unitree_hg/msg/LowState", motors("motor_state"))
    s.expect(state, s.bare("/lowcmd", 50, body, "unitree_hg/msg/LowCmd", motors("motor_cmd")))


def speeds_of(signals):
    return [500 * np.gradient(signal) for signal in signals]


def crisp(s):
    """crisp_py: the tool follows a target pose, beside a joint target that stays where the arm began."""
    names, arm, trigger = numbered("fr3_joint", 7), s.moved(7), s.squeezed()
    measured = s.follow(arm, noise=0)
    named = list(map(s.name, names))
    s.bare(
        "/joint_states",
        50,
        measured + speeds_of(measured),
        JOINTS,
        lambda v: {"name": named, "position": v[:7], "velocity": v[7:]},
    )
    s.expect([(s.name("/joint_states"), name) for name in named])
    s.joints("/target_joint", 30, names, [joint[500] + 0 * GRID for joint in measured])
    s.pose("/target_pose", 30, reached(arm)[:3])
    s.pose("/current_pose", 30, reached(measured)[:3])
    state = s.joints("/gripper/joint_states", 30, ["gripper_joint"], s.follow([trigger]))
    s.expect(state, s.bare("/gripper/gripper_position_controller/commands", 30, [trigger]))
    s.cartesian = [(s.name("/target_pose"), "pose")]


def serl(s):
    """SERL: an equilibrium pose, and a Franka hand that closes by one action and opens by another."""
    arm, fingers = s.moved(7), numbered("panda_finger_joint", 2)
    measured, opening = s.follow(arm), np.interp(GRID, [2, 2.4, 4, 4.4], [0.04, 0.015, 0.015, 0.04])
    s.expect(s.joints("/joint_states", 30, numbered("panda_joint", 7) + fingers, [*measured, opening, opening]))
    report = "/franka_state_controller/franka_states", 30, measured, "franka_msgs/msg/FrankaState"
    s.bare(*report, lambda v: {"q": v, "q_d": [joint[500] for joint in arm]})
    s.pose("/cartesian_impedance_controller/equilibrium_pose", 10, reached(arm)[:3])
    for verb, t, width in (("move", 0.1, 0.09), ("grasp", 2, 0.01), ("move", 4, 0.09)):
        s.once(f"/franka_gripper/{verb}/goal", "franka_gripper/msg/MoveActionGoal", t, {"goal": {"width": width}})


def galaxea(s):
    """Galaxea R1: nameless arms whose seventh value mirrors the gripper, on a base that reports no odometry."""
    for side in ("left", "right"):
        arm, trigger = s.moved(6), 100 * s.squeezed()
        measured, [opening] = s.follow(arm), s.follow([trigger], 0.15, 0)
        pairs = (
            ("arm", "joint_state_arm", [*measured, -0.027 * opening], arm),
            ("gripper", "position_gripper", [opening], [trigger]),
        )
        for part, target, state, command in pairs:
            s.expect(
                s.bare(f"/hdas/feedback_{part}_{side}", 40, state, JOINTS, lambda v: {"position": v}),
                s.bare(f"/motion_target/target_{target}_{side}", 40, command, JOINTS, lambda v: {"position": v}),
            )
    s.cartesian = s.twist("/motion_target/target_speed_chassis", 30, *s.moved(2))


def kuavo(s):
    """Leju Kuavo: speeds called `joint_v` in both state and command, and two hands of six joints."""
    body, kind = s.moved(10, resting=(0, 1)), "kuavo_msgs/msg/JointData"
    state, command = (
        s.bare(topic, 50, q + speeds_of(q), kind, lambda v: {"joint_q": v[:10], "joint_v": v[10:]})[:10]
        for topic, q in (("/sensors_data_raw", s.follow(body, noise=0)), ("/joint_cmd", body))
    )
    digits = ("thumb", "thumb_aux", "index", "middle", "ring", "pinky")
    hands = [50 * joint for joint in s.moved(12)]
    s.joints("/dexhand/state", 30, [f"{side}_{digit}" for side in "lr" for digit in digits], s.follow(hands))
    sent = "/control_robot_hand_position", 30, hands, "kuavo_msgs/msg/HandPosition"
    s.bare(*sent, lambda v: {"left_hand_position": v[:6], "right_hand_position": v[6:]})
    s.expect(state, command)


def realman(s):
    """RealMan: joints passed through, and a gripper that is not measured but acknowledges each command."""
    measured = s.follow(arm := s.moved(6))
    command = s.bare("/rm_driver/movej_canfd_cmd", 40, arm, "rm_ros_interfaces/msg/Jointpos", lambda v: {"joint": v})
    s.expect(s.joints("/joint_states", 40, numbered("joint", 6), measured), command)
    s.pose("/rm_driver/udp_arm_position", 40, reached(measured)[:3])
    for t, position in ((0.1, 1000), (2, 1), (4, 1000)):
        s.once("/rm_driver/set_gripper_position_cmd", "rm_ros_interfaces/msg/Gripperset", t, {"position": position})
        s.once("/rm_driver/set_gripper_position_result", "std_msgs/msg/Bool", t + 0.1, {"data": True})
    s.cartesian = [(s.name("/rm_driver/set_gripper_position_cmd"), "gripper_command")]


def baxter(s):
    """Rethink's Baxter: each limb's command names its joints, and each reports its end's pose and twist."""
    names, signals, commands = ["head_pan", "torso_t0"], [0 * GRID, 0 * GRID - 12.57], []
    for side in ("left", "right"):
        own = [f"{side}_{joint}" for joint in ("w0", "w1", "w2", "e0", "e1", "s0", "s1")]
        measured, limb, named = s.follow(arm := s.moved(7), 0.15), f"/robot/limb/{side}", list(map(s.name, own))
        sent = f"{limb}/joint_command", 40, arm, "baxter_core_msgs/msg/JointCommand"
        s.bare(*sent, lambda v, named=named: {"mode": 1, "command": v, "names": named})
        tool = reached(s.follow(arm, 0.15, 0))[:3]

        def endpoint(v):
            place, speed = (dict(zip("xyz", part, strict=True)) for part in (v[:3], v[3:]))
            return {"pose": {"position": place, "orientation": {"w": 1.0}}, "twist": {"linear": speed}}

        s.bare(f"{limb}/endpoint_state", 40, tool + speeds_of(tool), "baxter_core_msgs/msg/EndpointState", endpoint)
        s.once(f"{limb}/joint_command_timeout", "std_msgs/msg/Float64", 0.1, {"data": 0.2})
        names, signals = names + own, signals + measured
        commands += [(s.name(sent[0]), name) for name in named]
    state = s.joints("/robot/joint_states", 50, names, signals)
    s.expect(state[:2])
    s.expect(state[2:], commands)


def dvrk(s):
    """da Vinci Research Kit: a pose is servoed, the driver reports its joint setpoint, and the jaw is apart."""
    names, arm, jaw = ["yaw", "pitch", "insertion", "roll", "wrist_pitch", "wrist_yaw"], s.moved(6), s.squeezed()
    aimed, [aimed_jaw] = s.follow(arm, 0.01, 0), s.follow([jaw], 0.01, 0)
    measured = s.follow(aimed, 0.05)
    s.pose("/PSM1/servo_cp", 40, reached(arm)[:3])
    s.pose("/PSM1/measured_cp", 40, reached(measured)[:3])
    s.expect(s.joints("/PSM1/measured_js", 40, names, measured), s.joints("/PSM1/setpoint_js", 40, names, aimed))
    s.expect(
        s.joints("/PSM1/jaw/measured_js", 40, ["jaw"], s.follow([aimed_jaw], 0.05)),
        s.bare("/PSM1/jaw/servo_jp", 40, [jaw], JOINTS, lambda v: {"position": v}),
        s.joints("/PSM1/jaw/setpoint_js", 40, ["jaw"], [aimed_jaw]),
    )


def lekiwi(s):
    """LeKiwi on ROS 2: an SO-101 on a base, whose three speeds stand in the `velocity` of the arm's six joints."""
    names = [f"arm_{name}" for name in ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll")]
    arm, (forward, turn) = [*(60 * joint for joint in s.moved(5)), 100 * s.squeezed()], s.moved(2)
    command = s.joints("/lekiwi/arm_joint_commands", 30, [*names, "arm_gripper"], arm)
    named, measured = [name for _, name in command], s.follow([*arm, forward, 0 * GRID, turn])
    s.bare(
        "/lekiwi/joint_states", 30, measured, JOINTS, lambda v: {"name": named, "position": v[:6], "velocity": v[6:]}
    )
    s.expect([(s.name("/lekiwi/joint_states"), name) for name in named], command)
    s.cartesian = s.twist("/lekiwi/cmd_vel", 30, forward, turn)


def holo_dex(s):
    """Holo-Dex: an Allegro hand whose driver repeats its command, on a Jaco that takes a twist of its own type."""
    names, hand = [f"joint_{number}.0" for number in range(16)], s.moved(16)
    state = s.joints("/allegroHand/joint_states", 60, names, s.follow(hand))
    sent = s.bare("/allegroHand/joint_cmd", 30, hand, JOINTS, lambda v: {"position": v})
    s.expect(state, sent, s.joints("/allegroHand/commanded_joint_states", 60, names, s.follow(hand, 0.016, 0)))
    s.joints("/allegroHand/grav_comp_torques", 30, names, s.moved(16), "effort")
    arm, driver = s.follow(s.moved(6)), "/j2n6s300_driver"
    s.expect(s.joints(f"{driver}/out/joint_state", 30, numbered("j2n6s300_joint_", 6), arm))
    s.pose(f"{driver}/out/tool_pose", 30, tool := reached(arm)[:3])
    s.bare(f"{driver}/hand_gravity_vector", 30, [9.8 * np.sin(joint) for joint in arm[3:]])
    axes = [f"twist_{kind}_{axis}" for kind in ("linear", "angular") for axis in "xyz"]
    sent = f"{driver}/in/cartesian_velocity", 50, speeds_of(s.follow(tool, 0.1, 0)), "kinova_msgs/msg/PoseVelocity"
    s.bare(*sent, lambda v: dict(zip(axes, v, strict=False)))
    s.cartesian = [(s.name(sent[0]), axis) for axis in axes]


def flexiv(s):
    """Flexiv's Rizon: a report has the joints twice more, by the links' and by the motors' encoders."""
    names, arm = numbered("joint", 7), s.moved(7)
    measured, motors = s.follow(arm, noise=0), s.follow(arm, 0.06, 0)
    state = s.joints("/joint_states", 50, names, measured)
    s.expect(state, s.streamed("/rizon_arm_controller/joint_trajectory", 30, names, arm))
    signals, fields = [*measured, *motors, *speeds_of(measured), *speeds_of(motors)], ("q", "theta", "dq", "dtheta")
    report = "/Rizon4_123456/flexiv_robot_states", 50, signals, "flexiv_msgs/msg/RobotStates"
    s.bare(*report, lambda v: {field: v[7 * n : 7 * n + 7] for n, field in enumerate(fields)})
    s.pose("/Rizon4_123456/tcp_pose", 30, reached(measured)[:3])


def keyboard_kinova(s):
    """A Kinova under a keyboard: bare joints, a bare Cartesian velocity with its mask, and an unmeasured gripper."""
    arm = s.follow(s.moved(7), noise=0)
    s.expect(s.bare("/kinova/current_joint_state", 40, arm))
    s.pose("/kinova/pose_tool_in_base", 40, reached(arm)[:3])
    s.bare("/kinova_demo/cart_vel_cmd", 40, speeds_of(reached(arm)))
    s.bare("/kinova_demo/cart_vel_sel", 40, [1 + 0 * GRID] * 6)
    for t, closed in ((0.1, 0.0), (2, 1.0), (4, 0.0)):
        s.once("/siemens_demo/gripper_cmd", "std_msgs/msg/Float32", t, {"data": closed})
    s.cartesian = [
        (s.name("/kinova_demo/cart_vel_cmd"), "data"),
        (s.name("/siemens_demo/gripper_cmd"), "gripper_command"),
    ]


def ridgeback_ur(s):
    """UTIAS's mobile UR10: joints' speeds as single points, a topic that adds the base's place, and motion capture."""
    names, arm, (forward, turn) = numbered("ur10_arm_joint", 6), s.moved(6), s.moved(2)
    measured, place = s.follow(arm), [np.cumsum(speed) / 500 for speed in (forward, forward * turn, turn)]
    state = s.joints("/mm_joint_states", 50, ["x", "y", "theta", *names], place + measured)
    s.copy(s.joints("/ur10_joint_states", 50, names, measured), state[3:])
    kind = "trajectory_msgs/msg/JointTrajectory"
    sent = s.bare("/ur_driver/joint_speed", 50, speeds_of(arm), kind, lambda v: {"points": [{"velocities": v}]})
    s.expect(state[:3])
    s.expect(state[3:], sent)
    s.pose("/vicon/ThingBase2/ThingBase2", 30, [*place[:2], 0 * GRID])
    s.cartesian = s.twist("/ridgeback_velocity_controller/cmd_vel", 30, forward, turn)


def hsr(s):
    """Toyota's HSR: a controller each for arm, head and hand, joints that mimic them, and a base behind a mux."""
    groups = {
        "arm_trajectory": [
            "arm_lift_joint",
            "arm_flex_joint",
            "arm_roll_joint",
            "wrist_flex_joint",
            "wrist_roll_joint",
        ],
        "head_trajectory": ["head_pan_joint", "head_tilt_joint"],
        "gripper": ["hand_motor_joint"],
    }
    sent = dict(zip(chain(*groups.values()), [*s.moved(7), 1.2 * s.squeezed()], strict=True))
    commands = [
        key
        for group, names in groups.items()
        for key in s.streamed(f"/hsrb/{group}_controller/command", 30, names, [sent[name] for name in names])
    ]
    measured = s.follow(sent.values(), 0.15)
    others = {
        "torso_lift_joint": measured[0] / 2,
        "base_roll_joint": s.moved(1)[0],
        "hand_l_spring_proximal_joint": 0 * GRID,
    }
    s.expect(s.joints("/hsrb/joint_states", 30, [*sent, *others], [*measured, *others.values()]), commands)
    s.base("/hsrb/command_velocity", "/hsrb/odom")


def doosan(s):
    """Doosan: joints streamed in degrees under no name of a command, and reported in radians and in degrees."""
    measured = s.follow(arm := s.moved(6))
    sent = "/dsr01/servoj_stream", 40, np.degrees(arm), "dsr_msgs2/msg/ServojStream"
    command = s.bare(*sent, lambda v: {"pos": v, "vel": [100.0] * 6, "acc": [200.0] * 6, "time": 0.025})
    s.expect(state := s.joints("/dsr01/joint_states", 50, numbered("joint_", 6), measured), command)
    s.copy(s.bare("/dsr01/msg/joint_state", 10, np.degrees(measured)), state)
    s.bare("/dsr01/msg/current_posx", 10, [1000 * axis for axis in reached(measured)])


def youbot(s):
    """KUKA's youBot: lists of values that each name their joint by `joint_uri`, and a base behind a safety node."""
    names, fingers = numbered("arm_joint_", 5), ["gripper_finger_joint_l", "gripper_finger_joint_r"]
    arm, grip, commands = s.moved(5), [0.0115 * s.squeezed()] * 2, []
    for part, own, signals in (("arm", names, arm), ("gripper", fingers, grip)):
        commands += s.bare(
            f"/arm_1/{part}_controller/position_command",
            30,
            signals,
            "brics_actuator/msg/JointPositions",
            lambda v, own=own: {"positions": [{"joint_uri": n, "value": q} for n, q in zip(own, v, strict=True)]},
        )
    s.expect(s.joints("/joint_states", 40, names + fingers, s.follow(arm) + s.follow(grip, 0.3, 0)), commands)
    s.base()


def astribot(s):
    """Astribot S1: a state, a command and its echo for each limb, of which the head and the chassis rest."""
    limbs = {"arm_left": s.moved(7), "arm_right": s.moved(7), "torso": s.moved(4, resting=[3])}
    limbs |= {"gripper_left": [100 * s.squeezed()], "head": s.moved(2, (0, 1)), "chassis": s.moved(3, (0, 1, 2))}
    for limb, signals in limbs.items():
        topic, names = f"/astribot_{limb}/joint_space", numbered(f"astribot_{limb}_joint_", len(signals))
        named, kind = list(map(s.name, names)), "astribot_msgs/msg/RobotJointController"
        s.bare(f"{topic}_command", 25, signals, kind, lambda v, named=named: {"mode": 1, "name": named, "command": v})
        commands = [[(s.name(f"{topic}_command"), name) for name in named]]
        if "arm" in limb:
            commands.append(s.joints(f"{topic}_command_recv", 25, names, s.follow(signals, 0.01, 0)))
            s.pose(f"/astribot_{limb}/endpoint_desired_states", 25, reached(signals)[:3])
            s.pose(f"/astribot_{limb}/endpoint_current_states", 25, reached(s.follow(signals))[:3])
        s.expect(s.joints(f"{topic}_states", 25, names, s.follow(signals)), *commands)


def aero_hand(s):
    """TetherIA: a GELLO leads the arm, and a hand of seven tendons is commanded by its sixteen joints."""
    names, arm, joints = numbered("joint", 7), s.moved(7), s.moved(16)
    s.expect(s.joints("/joint_states", 40, names, s.follow(arm)), s.joints("/right/gello_js", 40, names, arm))
    tendons = [50 * sum(joints[first : first + 3]) for first in (0, 1, 2, 4, 7, 10, 13)]
    report = "/right/actuator_states", 40, s.follow(tendons), "aero_hand_open_msgs/msg/ActuatorStates"
    s.expect(s.bare(*report, lambda v: {"actuations": v, "actuator_temperatures": [40.0] * 7}))
    s.bare(
        "/right/joint_control", 40, joints, "aero_hand_open_msgs/msg/JointControl", lambda v: {"target_positions": v}
    )
    s.cartesian = [(s.name("/right/joint_control"), "target_positions")]


def tienkung(s):
    """TienKung: motors listed by number under `status`, a head that is never commanded, and Inspire hands."""
    arms, kind = s.moved(14), "bodyctrl_msgs/msg/"

    def motors(key):
        return lambda values: {key: [{"name": 11 + n, "pos": q, "spd": 0.5} for n, q in enumerate(values)]}

    state = s.bare("/arm/status", 40, s.follow(arms), f"{kind}MotorStatusMsg", motors("status"))
    s.expect(state, s.bare("/arm/cmd_pos", 30, arms, f"{kind}CmdSetMotorPosition", motors("cmds")))
    s.expect(s.bare("/head/status", 40, s.follow(s.moved(3, (0, 2))), f"{kind}MotorStatusMsg", motors("status")))
    for side in ("left", "right"):
        hand, names = [*[s.squeezed()] * 5, 1 + 0 * GRID], numbered("", 6)
        state = s.joints(f"/inspire_hand/state/{side}_hand", 30, names, s.follow(hand, 0.2))
        s.expect(state, s.joints(f"/inspire_hand/ctrl/{side}_hand", 30, names, hand))


def vr_robotiq(s):
    """A VR controller and MoveIt Servo's pose tracking, with a Robotiq 2F that reports and takes its registers."""
    arm, trigger, kind = s.moved(7), s.squeezed(), "robotiq_2f_gripper_control/msg/Robotiq2FGripperRobot"
    s.expect(s.joints("/joint_states", 40, numbered("fr3_joint", 7), s.follow(arm, 0.12)))
    s.pose("/vr/right_controller/pose_hmd", 40, [2 * axis + 1 for axis in reached(arm)[:3]])
    s.number("/vr/right_controller/trigger", 40, trigger)
    s.pose("/moveit_servo/pose_target_cmds", 40, reached(s.follow(arm, 0.02, 0))[:3])
    asked = 255 * s.follow([trigger], 0.02, 0)[0]
    signals = [np.minimum(s.follow([asked], 0.3, 0)[0], 220), s.follow([asked], 0.04, 0)[0]]
    report = "/Robotiq2FGripperRobotInput", 30, signals, f"{kind}Input"
    state = s.bare(*report, lambda v: {"gACT": 1, "gOBJ": 2 * (v[0] > 219), "gPO": int(v[0]), "gPR": int(v[1])})
    sent = "/Robotiq2FGripperRobotOutput", 30, [asked], f"{kind}Output"
    s.expect(state[:1], s.bare(*sent, lambda v: {"rACT": 1, "rPR": int(v[0]), "rSP": 255, "rFR": 150}))
    s.cartesian = [(s.name("/moveit_servo/pose_target_cmds"), "pose")]


def two_pandas(s):
    """franka_ros's bilateral teleoperation: each arm has its joints twice, and a `q_d` that rests under torque."""
    arms = {"leader": (arm := s.moved(7)), "follower": s.follow(arm, 0.04)}
    keys = {}
    for who, joints in arms.items():
        topic, start = f"/panda_{who}/panda_{who}_state_controller", [joint[500] for joint in joints]
        keys[who] = s.joints(f"{topic}/joint_states", 60, numbered(f"panda_{who}_joint", 7), joints)
        s.bare(
            f"{topic}/franka_states", 30, joints, "franka_msgs/msg/FrankaState", lambda v, q=start: {"q": v, "q_d": q}
        )
    s.expect(keys["follower"], keys["leader"])


def flexiv_deltas(s):
    """Two Flexivs under Cartesian steps, as requested and as applied, with hands that nothing recorded commands."""
    for side in ("left", "right"):
        arm = s.moved(7)
        steps = [speed / 30 for speed in speeds_of(reached(arm))]
        s.bare(f"/isaac_flexiv/requested/{side}_delta", 30, steps)
        s.bare(f"/isaac_flexiv/applied/{side}_delta", 30, s.follow(steps, 0.01, 0))
        s.expect(s.joints(f"/flexiv/{side}/joint_states", 30, numbered("joint", 7), measured := s.follow(arm)))
        s.pose(f"/flexiv/{side}/tcp_pose", 30, reached(measured)[:3])
        s.expect(s.joints(f"/inspire/{side}/actuator_states", 30, numbered("actuator", 6), s.follow(s.moved(6))))
        s.cartesian += [(s.name(f"/isaac_flexiv/requested/{side}_delta"), "data")]


STACKS = (aloha, gello, cobot_magic, ai_worker, arx, openarm, ur_servo, kinova, stretch, piper, unitree)
MORE_STACKS = (crisp, galaxea, realman, baxter, dvrk, lekiwi)
MORE_STACKS += (holo_dex, flexiv, keyboard_kinova, ridgeback_ur, hsr, doosan, youbot)
MORE_STACKS += (astribot, aero_hand, tienkung, vr_robotiq, two_pandas, flexiv_deltas)
