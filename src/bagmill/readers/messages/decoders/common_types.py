"""Types beyond ROS's standard ones that many robots record, for files that hold no definitions."""

from bagmill.readers.messages.decoders.interfaces import interface_of, with_derived

_HEADER = "std_msgs/Header header"
_CONTROLLER_STATE = "control_msgs/msg/JointTrajectoryControllerState"
_TRAJECTORY_ACTION = "control_msgs/action/FollowJointTrajectory"
_TOLERANCES = [f"float64 {name}" for name in ("position", "velocity", "acceleration")]
_GRIP = ["float64 position", "float64 effort", "bool stalled", "bool reached_goal"]
_GRIP_STATE = "sensor_msgs/JointState state"

_UNCHANGED = {
    "action_msgs/srv/CancelGoal": ["GoalInfo goal_info", "---", "int8 return_code", "GoalInfo[] goals_canceling"],
    "control_msgs/action/GripperCommand": ["GripperCommand command", "---", *_GRIP, "---", *_GRIP],
    "control_msgs/action/ParallelGripperCommand": [
        "sensor_msgs/JointState command",
        "---",
        _GRIP_STATE,
        *_GRIP[2:],
        "---",
        _GRIP_STATE,
    ],
    "ackermann_msgs/msg/AckermannDrive": [
        f"float32 {name}" for name in ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
    ],
    "ackermann_msgs/msg/AckermannDriveStamped": [_HEADER, "AckermannDrive drive"],
    "control_msgs/msg/DynamicJointState": [_HEADER, "string[] joint_names", "InterfaceValue[] interface_values"],
    "control_msgs/msg/GripperCommand": ["float64 position", "float64 max_effort"],
    "control_msgs/msg/InterfaceValue": ["string[] interface_names", "float64[] values"],
    "control_msgs/msg/JointComponentTolerance": ["string joint_name", "uint16 component", *_TOLERANCES],
    "control_msgs/msg/JointTolerance": ["string name", *_TOLERANCES],
    "control_msgs/msg/JointJog": [
        _HEADER,
        "string[] joint_names",
        "float64[] displacements",
        "float64[] velocities",
        "float64 duration",
    ],
    "foxglove_msgs/msg/CompressedVideo": [
        "builtin_interfaces/Time timestamp",
        "string frame_id",
        "uint8[] data",
        "string format",
    ],
    "turtlesim/msg/Pose": [f"float32 {name}" for name in ("x", "y", "theta", "linear_velocity", "angular_velocity")],
}


def _controller_state(*points: str, multi_dof: bool) -> list[str]:
    lines = [_HEADER, "string[] joint_names", *(f"trajectory_msgs/JointTrajectoryPoint {point}" for point in points)]
    more = (f"trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_{point}" for point in points)
    return [*lines, "string[] multi_dof_joint_names", *more] if multi_dof else lines


# Humble since 2023, Humble before that, and Galactic and earlier. Later distributions record their definitions.
_CONTROLLER_STATES = (
    _controller_state("reference", "feedback", "error", "output", "desired", "actual", multi_dof=True),
    _controller_state("desired", "actual", "error", multi_dof=True),
    _controller_state("desired", "actual", "error", multi_dof=False),
)


def _trajectory_action(*, multi_dof: bool = True, index: bool = False, priority: bool = False) -> list[str]:
    kinds = ("JointTolerance[] ", "JointComponentTolerance[] component_")[: 1 + multi_dof]
    goal = ["trajectory_msgs/JointTrajectory trajectory"]
    goal += ["trajectory_msgs/MultiDOFJointTrajectory multi_dof_trajectory"] * multi_dof
    goal += [f"{kind}{part}_tolerance" for part in ("path", "goal") for kind in kinds]
    goal += ["builtin_interfaces/Duration goal_time_tolerance", *["uint8 priority"] * priority]
    feedback = _controller_state("desired", "actual", "error", multi_dof=multi_dof)
    feedback = [*feedback[:5], "int32 index", *feedback[5:], "int32 multi_dof_index"] if index else feedback
    return [*goal, "---", "int32 error_code", "string error_string", "---", *feedback]


_TRAJECTORY_ACTIONS = (
    _trajectory_action(),
    _trajectory_action(index=True),
    _trajectory_action(index=True, priority=True),
    _trajectory_action(multi_dof=False),
)


def versions_of(name: str) -> list[dict[str, str]]:
    """For each form that the type has had, the likeliest first, the definitions that it may need."""
    if name == _CONTROLLER_STATE:
        return [{name: "\n".join(lines)} for lines in _CONTROLLER_STATES]
    texts = {type_name: "\n".join(lines) for type_name, lines in _UNCHANGED.items()}
    if interface_of(name) == _TRAJECTORY_ACTION:
        return [with_derived(texts | {_TRAJECTORY_ACTION: "\n".join(lines)}) for lines in _TRAJECTORY_ACTIONS]
    return [with_derived(texts)] if (interface_of(name) or name) in _UNCHANGED else []
