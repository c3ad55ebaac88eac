"""What the operator means to do: where the objects lie, and the path that the tool is told to take."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bagmill.demo.kinematics import Floats

CUBE_M = 0.04
BOWL_RADIUS_M = 0.068
TARGET_RADIUS_M = 0.048
OPEN_M = 0.07
FINGER_THICKNESS_M = 0.01
# From the tool to the cube's centre, when the back of a closed finger touches it.
CONTACT_M = CUBE_M / 2 + FINGER_THICKNESS_M


@dataclass(frozen=True)
class Script:
    """One attempt. Points are in the base frame, in metres; a waypoint is a time in seconds and a point."""

    task: str
    instruction: str
    objects: tuple[str, ...]
    cube: Floats
    cube_yaw: float
    goal: Floats
    waypoints: list[tuple[float, Floats]]
    grips: list[tuple[float, float]]  # when, and the opening asked for

    @property
    def duration_s(self) -> float:
        return self.waypoints[-1][0] + 0.25

    def lasting(self, duration_s: float) -> "Script":
        """The same attempt, after which the arm waits."""
        end_s, end = self.waypoints[-1]
        wait_s = duration_s - self.duration_s
        return replace(self, waypoints=[*self.waypoints, (end_s + wait_s, end)]) if wait_s > 0 else self

    def tool_at(self, times_s: Floats) -> Floats:
        """Minimum-jerk moves between the waypoints, overlapped so that the tool rounds the corners."""
        path: Floats = np.tile(self.waypoints[0][1], (len(times_s), 1))
        for (start_s, start), (end_s, end) in zip(self.waypoints, self.waypoints[1:], strict=False):
            phase = np.clip((times_s - start_s + 0.1) / (end_s - start_s + 0.2), 0, 1)
            path += np.outer(phase**3 * (10 - 15 * phase + 6 * phase**2), end - start)
        return path


Task = Callable[[np.random.Generator], Script]


def pick(rng: np.random.Generator) -> Script:
    return _pick(rng, release_at=3.7)


def fumbled_pick(rng: np.random.Generator) -> Script:
    """The gripper opens on the way to the bowl."""
    return _pick(rng, release_at=2.68)


def push(rng: np.random.Generator) -> Script:
    reach, pace = rng.uniform(0.27, 0.32), rng.uniform(0.92, 1.05)
    block = _on_table(reach, rng.uniform(-0.24, -0.1), CUBE_M / 2)
    target = _on_table(reach, rng.uniform(0.26, 0.38), CUBE_M / 2)
    along = (target - block) / np.linalg.norm(target - block)
    home, behind, end = _home(rng), block - along * (CONTACT_M + 0.025), target - along * CONTACT_M
    path = [
        (0.0, home),
        (0.3, home),
        (1.2, _above(behind, 0.06)),
        (1.7, behind),
        (3.4, end),
        (3.6, end),
        (4.2, _above(end - along * 0.03, 0.1)),
    ]
    return Script(
        task="push",
        instruction="push the blue block onto the target",
        objects=("blue block", "target"),
        cube=block,
        cube_yaw=float(np.arctan2(along[1], along[0])),
        goal=target,
        waypoints=[(time * pace, point) for time, point in path],
        grips=[(0.4 * pace, 0.0)],
    )


def _pick(rng: np.random.Generator, release_at: float) -> Script:
    bearing, pace = rng.uniform(-0.55, -0.2), rng.uniform(1.0, 1.15)
    cube = _on_table(rng.uniform(0.25, 0.33), bearing, CUBE_M / 2)
    bowl = _on_table(rng.uniform(0.28, 0.33), rng.uniform(0.4, 0.55), CUBE_M / 2)
    home = _home(rng)
    path = [
        (0.0, home),
        (0.3, home),
        (1.1, _above(cube, 0.07)),
        (1.6, cube),
        (2.0, cube),
        (2.5, _above(cube, 0.09)),
        (3.3, _above(bowl, 0.09)),
        (3.6, _above(bowl, 0.025)),
        (3.9, _above(bowl, 0.025)),
        (4.4, _above(bowl, 0.11)),
    ]
    return Script(
        task="pick",
        instruction="pick up the red cube and put it in the bowl",
        objects=("red cube", "bowl"),
        cube=cube,
        cube_yaw=bearing,  # The wrist cannot roll, so the cube lies square to the fingers.
        goal=bowl,
        waypoints=[(time * pace, point) for time, point in path],
        grips=[(1.7 * pace, 0.0), (release_at * pace, OPEN_M)],
    )


def _home(rng: np.random.Generator) -> Floats:
    return _on_table(rng.uniform(0.27, 0.29), rng.uniform(-0.08, 0.08), rng.uniform(0.12, 0.135))


def _on_table(reach_m: float, bearing: float, height_m: float) -> Floats:
    return np.array([reach_m * np.cos(bearing), reach_m * np.sin(bearing), height_m])


def _above(point: Floats, height_m: float) -> Floats:
    return np.array([point[0], point[1], point[2] + height_m])
