"""Draws a robot, a way of saving its recording and some faults from a seed, and knows the truth of every moment.

Joints are sums of sines. The last value of the state and of the command is the true time at which it was taken, and
each picture shows its own, so that every published step can be judged by itself.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

BAGS = ("mcap", "bag", "db3", "json")
SETS = ("lerobot-2", "lerobot-3", "aloha", "csv", "parquet")
UNITS = {"radians": (1, 0), "degrees": (180 / math.pi, 0), "ticks": (2048 / math.pi, 2048)}
ROTATIONS = ("none", "quaternion", "bare quaternion", "vector", "degrees", "0 to 2 pi")
LEAD_S = 0.08  # of a command over its joint
TURN_RATE = 0.9  # radians a second

BAG_FAULTS = (
    *("second state", "second command", "merged command", "bad state", "bad command", "lost commands", "lost joints"),
    *("state ahead", "command ahead", "camera ahead", "robot ahead", "clock jump", "bursts", "coarse clock"),
    *("lost frames", "depth unit"),
)
SET_FAULTS = ("second state", "bad state", "bad command", "stated rate", "lost frames", "extra frames", "lost rows")
_CLOCK_FAULTS = ("state ahead", "command ahead", "camera ahead", "robot ahead", "clock jump", "coarse clock")
BAD_READINGS = (math.nan, math.inf, -math.inf, 1e30, -4.7e226, 65535)


@dataclass
class RandomRig:
    seed: int
    faults: tuple = field(init=False)

    def __post_init__(self):
        self.random = random = np.random.default_rng(self.seed)
        self.container = self.choose(BAGS if random.random() < 0.6 else SETS)
        self.is_set = self.container in SETS
        self.seconds = random.uniform(3, 5)
        self.joints = int(random.integers(2, 8))
        self.unit, self.rotation = self.choose(list(UNITS)), self.choose(ROTATIONS)
        self.fps = self.choose([10, 15, 20, 30, 50])
        self.row_hz = self.fps if random.random() < 0.6 else self.choose([10, 15, 25, 30, 50])
        self.state_hz, self.command_hz = self.choose([30, 50, 100, 125, 250]), self.choose([10, 20, 50, 100])
        self.camera_hz = self.choose([10, 15, 29.97, 30])
        if self.is_set:
            self.state_hz = self.command_hz = self.camera_hz = self.row_hz
        self.has_depth = self.container in ("mcap", "bag", "db3") and random.random() < 0.4
        self.clock = self.choose(["recorder", "recorder", "far", "simulated"])
        self.camera_delay = random.uniform(0.005, 0.07)
        self.noise = self.choose([0, 0, 0.0005])
        self._waves = random.uniform([0.3, 0.6, 0, 0.05, 2, 0], [0.7, 1.8, 6, 0.25, 4, 6], (self.joints, 6)).T
        self._axis = Rotation.random(rng=random).apply([0, 0, 1])
        self.faults = self._draw_faults()

    def choose(self, choices):
        return choices[int(self.random.integers(len(choices)))]

    def _draw_faults(self):
        known = list(SET_FAULTS if self.is_set else BAG_FAULTS)
        if not self.has_depth and not self.is_set:
            known.remove("depth unit")
        if self.container == "aloha":  # it has neither times nor numbers by which any of these could show
            known = known[:3]
        faults = self.random.permutation(known)[: self.choose([0, 0, 1, 1, 1, 2, 2, 3])].tolist()
        # A clock is wrong in one way at a time, and only a recorder's own clock shows a small lead.
        clocks = [each for each in faults if each in _CLOCK_FAULTS]
        faults = [each for each in faults if each not in clocks[1:]]
        if clocks and clocks[0] != "clock jump":
            self.clock = "simulated" if clocks[0] == "coarse clock" else "recorder"
        if "coarse clock" in faults:
            self.camera_hz, faults = (
                self.choose([5, 7, 10, 12, 15, 20, 30]),
                [each for each in faults if each != "bursts"],
            )
        # Frames that are both lost and added may cancel, and then no file shows either.
        return tuple(each for each in faults if each != "extra frames" or "lost frames" not in faults)

    @property
    def names(self):
        return [*(f"j{number}" for number in range(self.joints)), "clock"]

    def radians(self, t):
        t, (a, f, p, b, g, q) = np.asarray(t)[..., None], self._waves
        return a * np.sin(f * t + p) + b * np.sin(g * t + q)

    def in_unit(self, radians):
        scale, offset = UNITS[self.unit]
        return radians * scale + offset

    def state(self, t):
        noise = self.random.normal(0, self.noise, (len(t), self.joints))
        return np.c_[self.in_unit(self.radians(t) + noise), t]

    def command(self, t):
        return np.c_[self.in_unit(self.radians(t + LEAD_S)), t]

    def turn(self, t):
        """It passes half a turn, and then a whole one, where every form but the quaternion leaps."""
        start = 5.0 if self.rotation == "0 to 2 pi" else 2.0
        axis = self._axis if self.rotation in ROTATIONS[1:4] else np.array([0, 0, 1])
        return Rotation.from_rotvec(np.outer(start + TURN_RATE * np.asarray(t), axis))

    def written_rotation(self, t):
        turn = self.turn(t)
        if "quaternion" in self.rotation:
            return turn.as_quat(canonical=True) * self.random.choice([1, -1], (len(t), 1), p=[0.9, 0.1])
        if self.rotation == "vector":
            return turn.as_rotvec()
        angles = turn.as_euler("xyz")
        return np.degrees(angles) if self.rotation == "degrees" else (angles + 1e-9) % math.tau

    def read_rotation(self, values):
        if "quaternion" in self.rotation:
            return Rotation.from_quat(values)
        if self.rotation == "vector":
            return Rotation.from_rotvec(values)
        return Rotation.from_euler("xyz", values, degrees=self.rotation == "degrees")

    def spoil(self, values, most):
        """Some readings in a row become what no joint reads."""
        first, count = int(self.random.integers(len(values))), int(self.choose([1, 1, 2, most]))
        columns = self.choose([[int(self.random.integers(self.joints))], list(range(self.joints))])
        values[first : first + count, columns] = self.choose(BAD_READINGS)

    def rival(self, t):
        """What a second publisher says: zeros, a parked pose, or another arm."""
        kind = self.choose(["zeros", "parked", "moving"])
        radians = (
            self.radians(t + 9) + 1 if kind == "moving" else np.full((len(t), self.joints), -1.2 * (kind == "parked"))
        )
        return np.c_[self.in_unit(radians), t]

    def profile(self, state, action, camera, rotation, depth=None):
        profile = {"fps": self.fps, "state": {"arm": state}, "action": {"arm": action}, "cameras": {"top": camera}}
        if self.rotation != "none":
            is_named = self.rotation == "quaternion" and self.container not in ("csv", "parquet")
            names = {"names": ["qx", "qy", "qz", "qw"]} if is_named else {}
            profile["observations"] = {"turn": rotation | names}
        return profile | ({"depth": {"top": depth}} if depth else {})
