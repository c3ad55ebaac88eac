"""Where the two cameras are, and what each films."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagmill.demo.kinematics import Floats, forward
from bagmill.demo.physics import Rollout
from bagmill.demo.rendering import PinholeCamera, render
from bagmill.demo.scene import Layer, arm, objects, table
from bagmill.demo.tasks import Script
from bagmill.model.units import MILLISECOND


def film_top(plan: Script, motion: Rollout) -> list[bytes]:
    pose = _looking(eye=(0.70, -0.58, 0.52), at=(0.18, 0.0, 0.11), up=(0, 0, 1))
    camera = PinholeCamera(np.tile(pose, (len(motion.times_s), 1, 1)), focal_px=430)
    return render(camera, [*table(plan), *objects(plan, motion), *arm(motion)])


def film_wrist(plan: Script, motion: Rollout) -> list[bytes]:
    # On the far side of the palm, which is the hand's -x, looking past the fingertips.
    hand_from_camera = _looking(eye=(-0.065, 0, 0.03), at=(-0.031, 0, 0.14), up=(-1, 0, 0))
    camera = PinholeCamera(forward(motion.joints).hand @ hand_from_camera, focal_px=190)
    return render(camera, [*table(plan), *objects(plan, motion), *arm(motion)], up_to=Layer.MOUNTS)


class DemoCamera(NamedTuple):
    topic: str
    film: Callable[[Script, Rollout], list[bytes]]
    delay_ns: int  # until a picture arrives


CAMERAS = {
    "top": DemoCamera("/top/image_raw/compressed", film_top, 60 * MILLISECOND),
    "wrist": DemoCamera("/wrist/image_raw/compressed", film_wrist, 48 * MILLISECOND),
}


def _looking(eye: tuple[float, ...], at: tuple[float, ...], up: tuple[float, ...]) -> Floats:
    """An optical frame as REP 103 has it: x right, y down, z forward."""
    ahead = np.subtract(at, eye)
    right = np.cross(ahead, up)
    axes = np.column_stack([right, np.cross(ahead, right), ahead])
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = axes / np.linalg.norm(axes, axis=0), eye
    return pose
