"""Types beyond ROS's standard ones that many robots record, for SQLite files that hold no definitions."""

_HEADER = "std_msgs/Header header"
_CONTROLLER_STATE = "control_msgs/msg/JointTrajectoryControllerState"

_UNCHANGED = {
    "ackermann_msgs/msg/AckermannDrive": [
        f"float32 {name}" for name in ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
    ],
    "ackermann_msgs/msg/AckermannDriveStamped": [_HEADER, "AckermannDrive drive"],
    "control_msgs/msg/DynamicJointState": [_HEADER, "string[] joint_names", "InterfaceValue[] interface_values"],
    "control_msgs/msg/GripperCommand": ["float64 position", "float64 max_effort"],
    "control_msgs/msg/InterfaceValue": ["string[] interface_names", "float64[] values"],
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


def versions_of(name: str) -> list[dict[str, str]]:
    """For each form that the type has had, the likeliest first, the definitions that it may need."""
    if name == _CONTROLLER_STATE:
        return [{name: "\n".join(lines)} for lines in _CONTROLLER_STATES]
    return [{type_name: "\n".join(lines) for type_name, lines in _UNCHANGED.items()}] if name in _UNCHANGED else []
