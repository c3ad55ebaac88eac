"""The rig, the faults and the seeds of the policy benchmark. Changing any of them makes it another benchmark."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from bagmill.demo.captures import DemoCapture, DemoRobot
from bagmill.demo.tasks import pick

DEMONSTRATIONS = 50
TRAINING_SEEDS = range(5)
SCENES = range(9000, 9050)
TUNING_SCENES = range(100, 130)  # the only ones by which the policy may be changed
TIME_LIMIT_S = 8  # a demonstration takes about 5
FPS, SIZE = 10, (64, 48)

# The demo's cameras arrive 60 and 48 ms late, both in the recordings and in the simulator.
ROBOT = DemoRobot("arm", 2, clock_behind_s=2.5)
SHUFFLED = replace(ROBOT, joint_order=("elbow", "finger", "shoulder", "waist", "wrist"))

PROJECT = f"""\
robots:
  arm: {{source: captures, profile: arm}}
profiles:
  arm:
    fps: {FPS}
    state:
      arm:     {{topic: /joint_states, field: position, names: [waist, shoulder, elbow, wrist]}}
      gripper: {{topic: /joint_states, field: position, names: [finger]}}
    action:
      arm:     {{topic: /arm/command, field: position, names: [waist, shoulder, elbow, wrist]}}
      gripper: {{topic: /gripper/command, field: data, names: [finger]}}
    cameras:
      top:   {{topic: /top/image_raw/compressed, size: {list(SIZE)}}}
      wrist: {{topic: /wrist/image_raw/compressed, size: {list(SIZE)}}}
datasets:
  pick: {{formats: [hdf5]}}
"""


def captures():
    """Every third lists its joints in another order, and every fifth loses the top camera for 0.6 s."""
    for number in range(DEMONSTRATIONS):
        start = datetime(2026, 3, 2, 9, tzinfo=UTC) + timedelta(minutes=number)
        silent_s = 1.2 + 0.04 * number
        dropout_s = (silent_s, silent_s + 0.6) if number % 5 == 4 else None
        yield DemoCapture(SHUFFLED if number % 3 == 2 else ROBOT, f"take-{number:02}", start, pick, "op-1", dropout_s)
