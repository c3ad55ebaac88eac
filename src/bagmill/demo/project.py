"""Writes the demo project: its settings, its calibrations and its captures."""

from collections.abc import Callable
from pathlib import Path

from bagmill.demo.captures import ARM_1, ARM_2, CALIBRATIONS, CAPTURES, DemoCalibration, DemoRobot
from bagmill.demo.containers import write_capture


def make_project(directory: Path, on_capture: Callable[[int, int], None] = lambda done, total: None) -> None:
    """Fill an existing folder, always with the same bytes. `on_capture` gets (done, total) after each capture."""
    (directory / "calibrations").mkdir(exist_ok=True)
    for calibration in CALIBRATIONS:
        (directory / "calibrations" / f"{calibration.id}.yaml").write_text(_calibration_file(calibration))
    for done, capture in enumerate(CAPTURES, start=1):
        write_capture(capture, directory / "captures" / capture.robot.name)
        on_capture(done, len(CAPTURES))
    (directory / "bagmill.yaml").write_text(_project_file())


def is_demo(directory: Path) -> bool:
    """Whether `make_project` has filled this folder, which the user may have changed since."""
    file = directory / "bagmill.yaml"
    return file.is_file() and file.read_bytes().startswith(_project_file().partition("\n")[0].encode())


def _project_file() -> str:
    return f"""\
# Two simulated arms. Change anything here, and `bagmill status` says what `bagmill run` would redo.

robots:
  arm-1:                        # ROS 2; its labels are inside each MCAP file
    source: captures/arm-1      # searched recursively, and only ever read
    profile: tabletop
    labels: {{scene: bench-1}}    # defaults for this robot's episodes
    camera_ids: {{top: SN-0421, wrist: SN-0588}}
    calibrations:               # a capture gets the latest that starts before it
{_calibration_list(ARM_1)}
  arm-2:                        # ROS 1; its labels are in a JSON file beside each bag
    source: captures/arm-2
    profile: tabletop
    labels: {{scene: bench-2}}
    camera_ids: {{top: SN-0433, wrist: SN-0602}}
    calibrations:
{_calibration_list(ARM_2)}

{_PROFILES_AND_DATASETS}"""


_PROFILES_AND_DATASETS = """\
profiles:                       # how one kind of robot's topics become steps
  tabletop:
    version: 1                  # raise it to convert every capture again
    fps: 30
    state:                      # achieved; joints are matched by name, as the two arms order them differently
      arm:     {topic: /joint_states, field: position, names: [waist, shoulder, elbow, wrist]}
      gripper: {topic: /joint_states, field: position, names: [finger]}
    action:                     # commanded; each is held until the next
      arm:     {topic: /arm/command, field: position, names: [waist, shoulder, elbow, wrist]}
      gripper: {topic: /gripper/command, field: data, names: [finger]}
    observations:               # anything else, each under its own key
      qvel:     {topic: /joint_states, field: velocity, names: [waist, shoulder, elbow, wrist, finger]}
      eef_pose: {topic: /tool_pose, field: pose}
    cameras:                    # steps are in phase with the first
      top:   {topic: /top/image_raw/compressed}
      wrist: {topic: /wrist/image_raw/compressed}

datasets:
  demo:
    where: success              # SQL over the catalog that `bagmill episodes` shows
    formats: [hdf5, lerobot, rlds]
"""


def _calibration_list(robot: DemoRobot) -> str:
    return "\n".join(
        f"      - {{id: {calibration.id}, from: {calibration.since.date()}, file: calibrations/{calibration.id}.yaml}}"
        for calibration in CALIBRATIONS
        if calibration.robot == robot
    )


def _calibration_file(calibration: DemoCalibration) -> str:
    lines = [f"# {calibration.note}", "joint_offsets:  # radians, added to measured and commanded positions alike"]
    lines += [f"  {joint}: {offset}" for joint, offset in calibration.joint_offsets.items()]
    if calibration.wrist_latency_s:
        lines += ["latency_s:  # how much later a frame is stamped than it was taken"]
        lines += [f"  wrist: {calibration.wrist_latency_s}"]
    return "\n".join(lines) + "\n"
