"""The demo's captures: who recorded what and when, and what was wrong with the rig that day."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from bagmill.demo.tasks import Task, fumbled_pick, pick, push


@dataclass(frozen=True)
class DemoRobot:
    name: str
    ros_version: Literal[1, 2]
    joint_order: tuple[str, ...] = ("waist", "shoulder", "elbow", "wrist", "finger")
    arms: tuple[str, ...] = ("",)  # each one's namespace, such as "/left"
    cameras: tuple[str, ...] = ("top", "wrist")  # of each arm
    clock_behind_s: float = 0.0  # of the controller, which stamps the joints and the commands


@dataclass(frozen=True)
class DemoCalibration:
    robot: DemoRobot
    id: str
    since: datetime
    note: str
    joint_offsets: dict[str, float]  # true angle minus encoder reading, by "elbow" or "/left/elbow"
    wrist_latency_s: float = 0.0


@dataclass(frozen=True)
class DemoCapture:
    robot: DemoRobot
    name: str
    start: datetime
    task: Task
    operator: str
    top_dropout_s: tuple[float, float] | None = None
    calibration: DemoCalibration | None = None


def _march(day: int, hour: int = 0, minute: int = 0) -> datetime:
    return datetime(2026, 3, day, hour, minute, tzinfo=UTC)


ARM_1 = DemoRobot("arm-1", 2)
ARM_2 = DemoRobot("arm-2", 1, ("elbow", "finger", "shoulder", "waist", "wrist"))

CALIBRATIONS = (
    DemoCalibration(ARM_1, "cal-01", _march(1), "arm-1 as it was installed.", {"shoulder": 0.012, "elbow": -0.02}),
    DemoCalibration(
        ARM_1,
        "cal-02",
        _march(10),
        "arm-1 with a new elbow encoder and a new wrist camera.",
        {"shoulder": 0.012, "elbow": 0.045},
        wrist_latency_s=0.04,
    ),
    DemoCalibration(ARM_2, "cal-03", _march(1), "arm-2 as it was installed.", {"waist": -0.015, "wrist": 0.03}),
)

_CAL_01, _CAL_02, _CAL_03 = CALIBRATIONS

CAPTURES = (
    DemoCapture(ARM_1, "pick-001", _march(3, 9, 12), pick, "op-1", calibration=_CAL_01),
    DemoCapture(ARM_1, "pick-002", _march(3, 9, 15), fumbled_pick, "op-1", calibration=_CAL_01),
    DemoCapture(ARM_1, "push-003", _march(4, 14, 2), push, "op-2", calibration=_CAL_01),
    DemoCapture(ARM_1, "pick-004", _march(11, 10, 31), pick, "op-2", calibration=_CAL_02),
    DemoCapture(ARM_1, "pick-005", _march(11, 10, 36), pick, "op-2", top_dropout_s=(2.1, 2.7), calibration=_CAL_02),
    DemoCapture(ARM_2, "pick-001", _march(5, 11, 20), pick, "op-3", calibration=_CAL_03),
    DemoCapture(ARM_2, "push-002", _march(5, 11, 26), push, "op-3", calibration=_CAL_03),
    DemoCapture(ARM_2, "push-003", _march(12, 15, 47), push, "op-1", calibration=_CAL_03),
)

_ARM = DemoRobot("arm", 2)
_CELL_1, _CELL_2 = (DemoRobot(name, 2, arms=("/left", "/right"), cameras=("wrist",)) for name in ("cell-1", "cell-2"))
_NEW_ENCODER = DemoCalibration(_CELL_2, "new-encoder", _march(16), "A new encoder.", {"/right/elbow": 0.045})

# The recordings of the manual's tutorials, by the folder that they go into.
TUTORIALS = {
    "one-arm": {
        "": [
            DemoCapture(_ARM, f"pick-{n}", _march(3, 9, n), fumbled_pick if n == 4 else pick, "op-1")
            for n in range(1, 7)
        ]
    },
    "fleet": {
        "early/cell-1": [DemoCapture(_CELL_1, f"march-0{day}", _march(day, 9), pick, "op-1") for day in (2, 9)],
        "early/cell-2": [DemoCapture(_CELL_2, "march-03", _march(3, 9), pick, "op-2")],
        "late/cell-1": [DemoCapture(_CELL_1, "march-20", _march(20, 9), fumbled_pick, "op-1")],
        "late/cell-2": [
            DemoCapture(_CELL_2, f"march-{day}", _march(day, 9), pick, "op-2", calibration=_NEW_ENCODER)
            for day in (17, 24)
        ],
        "late/solo": [DemoCapture(ARM_2, f"march-{day}", _march(day, 9), pick, "op-3") for day in (26, 27)],
    },
}
