"""Gives the parts of an action the form that a trainer wants, and turns that form back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bagmill.errors import DatasetError, did_you_mean, listed
from bagmill.model.columns import following, held_as, unwrapped
from bagmill.model.episode import Array, Episode, EpisodeSchema, Feature
from bagmill.model.poses import MATRIX_ROWS, POSE_NAMES, quaternion_columns, rotation
from bagmill.model.rotations import AXIS_ANGLE, MATRIX_COLUMNS, QUATERNION, RPY, as_numbers, from_numbers
from bagmill.project.action_forms import ActionForm, RotationForm

_ROTATIONS: dict[RotationForm, tuple[tuple[str, ...], str]] = {
    "rpy": (RPY, "radians about the fixed x, y and z axes: R = Rz(yaw) Ry(pitch) Rx(roll)"),
    "axis_angle": (AXIS_ANGLE, "the axis, times the angle in radians"),
    "quaternion": (QUATERNION, "x y z w; a delta has w >= 0"),
    "6d": (MATRIX_COLUMNS, "the first two columns of the rotation matrix"),
    "6d_rows": (MATRIX_ROWS, "the first two rows of the rotation matrix"),
}
_POSE_DELTAS = {
    "base": "p = p_target - p[t], R = R_target R[t]^-1",
    "tool": "p = R[t]^-1 (p_target - p[t]), R = R[t]^-1 R_target",
}


@dataclass(frozen=True)
class FormedPart:
    name: str
    form: ActionForm
    target: Feature  # the part's command, or what is measured, which is then taken at the next step
    origin: Feature | None  # what a delta starts from

    @property
    def is_pose(self) -> bool:
        return self.form.threshold is None and is_pose(self.target)

    @property
    def rotation(self) -> RotationForm:
        return self.form.rotation or "quaternion"

    @property
    def feature(self) -> Feature:
        names = (*POSE_NAMES[:3], *_ROTATIONS[self.rotation][0]) if self.is_pose else self.target.names
        names = tuple(f"delta_{name}" for name in names) if self.origin else names
        return Feature(f"action.{self.name}", "float64" if self.target.dtype == "float64" else "float32", names)

    def convention(self) -> dict[str, Any]:
        target = f"{self.target.signal}[{'t' if self.target.group == 'action' else 't + 1'}]"
        if self.form.threshold is not None:
            rule = f"1 where {target} {'<=' if self.form.invert else '>'} {self.form.threshold}, else 0"
            return {"form": "threshold", "threshold": self.form.threshold, "invert": self.form.invert, "rule": rule}
        about: dict[str, Any] = {"form": "pose", "target": target}
        if self.origin:
            about |= {"form": "joint_delta", "delta": f"{self.origin.signal}[t]", "rule": "q = q_target - q[t]"}
        if self.origin and self.is_pose:
            frame = self.form.frame or "base"
            about |= {"form": "pose_delta", "frame": frame, "rule": _POSE_DELTAS[frame]}
        if self.is_pose:
            about |= {"rotation": self.rotation, "rotation_rule": _ROTATIONS[self.rotation][1]}
        return about

    def values(self, episode: Episode) -> Array:
        signal = self.target.signal
        target = episode.values[signal] if self.target.group == "action" else following(episode, signal)
        if self.form.threshold is not None:
            _check_finite(target, signal)
            return np.asarray((target > self.form.threshold) != self.form.invert)
        target = target.astype(float)
        if self.origin is None:
            return self._written(target[:, :3], _turns(self.target, target))
        origin = episode.values[self.origin.signal].astype(float)
        if not self.is_pose:
            return np.asarray(np.diff(unwrapped(np.stack([origin, target])), axis=0)[0])
        shift, back = target[:, :3] - origin[:, :3], _turns(self.origin, origin).inv()
        turn = _turns(self.target, target)
        if self.form.frame == "tool":
            return self._written(back.apply(shift), back * turn)
        return self._written(shift, turn * back)

    def check_tools(self, tools: Mapping[str, Any]) -> None:
        """Raises DatasetError if a calibration moves only one end of a delta, which would then hold that offset."""
        if self.origin and self.is_pose and tools.get(self.origin.name) != tools.get(self.target.name):
            raise DatasetError(
                f"`actions.{self.name}` subtracts {self.origin.signal} from {self.target.signal}, but its calibration "
                f"moves them to different tools. Give one `tool` for both, as in tool: {{{self.origin.name}: [...], "
                f"{self.target.name}: [...]}}."
            )

    def targets(self, values: Array, origin: Array | None, followed: float) -> Array:
        """The inverse of `values` for a pose or a delta, for consecutive steps.

        `origin` is what was measured at the first step. By each next step, it moves the share `followed` of the delta.
        """
        if self.origin is None or origin is None:
            return _poses(self.target, values[:, :3], self._read(values[:, 3:]))
        if not self.is_pose:
            return np.asarray(origin + values + followed * (np.cumsum(values, axis=0) - values))
        position, turn, targets = origin[None, :3], _turns(self.origin, origin[None]), []
        for delta in values[:, None]:
            shift, change = delta[:, :3], self._read(delta[:, 3:])
            if self.form.frame == "tool":
                shift, change = turn.apply(shift), turn * change * turn.inv()
            targets.append(_poses(self.target, position + shift, change * turn))
            position, turn = position + followed * shift, rotation().from_rotvec(followed * change.as_rotvec()) * turn
        return np.vstack(targets)

    def followed(self, episodes: Sequence[Episode]) -> float:
        """The share of a delta that the robot moves within one step. Of a pose, the position tells."""
        if self.origin is None or self.target.group != "action":
            return 1.0
        columns = slice(3 if self.is_pose else None)
        moved = asked = 0.0
        for episode in episodes:
            origin, target = (episode.values[part.signal][:, columns] for part in (self.origin, self.target))
            delta, move = (
                np.diff(unwrapped(np.stack([origin, target])), axis=0)[0, :-1],
                np.diff(unwrapped(origin), axis=0),
            )
            moved, asked = moved + np.sum(delta * move), asked + np.sum(delta**2)
        return max(0.0, float(moved / asked)) if asked else 1.0

    def spread(self, command: Feature | None, episodes: Sequence[Episode]) -> float:
        """How many times as far as a measured target the recorded command moves. Far from 1, their units differ."""
        if command is None or len(command.names) != len(self.target.names):
            return 1.0
        asked, moved = (
            np.median(np.ptp(np.vstack([episode.values[part.signal] for episode in episodes]).astype(float), axis=0))
            for part in (command, self.target)
        )
        return float(asked / moved) if asked > 0 and moved > 0 else 1.0

    def levels(self, episodes: Sequence[Episode]) -> list[list[float | None]]:
        """For a threshold, each value's median where it is written as 0, and as 1. None if it never is."""
        recorded = np.vstack([episode.values[self.target.signal] for episode in episodes]).astype(float)
        is_one = (recorded > self.form.threshold) != self.form.invert
        sides = ([column[ones == side] for column, ones in zip(recorded.T, is_one.T, strict=True)] for side in (0, 1))
        return [[float(np.median(values)) if len(values) else None for values in side] for side in sides]

    def stamps(self, episode: Episode) -> Array:
        stamps = episode.stamps[self.target.signal]
        return stamps if self.target.group == "action" else np.append(stamps[1:], stamps[-1])

    def _written(self, position: Array, turn: Any) -> Array:
        return np.hstack([position, as_numbers(turn, _ROTATIONS[self.rotation][0], canonical=self.origin is not None)])

    def _read(self, numbers: Array) -> Any:
        return from_numbers(numbers, _ROTATIONS[self.rotation][0])


def is_pose(feature: Feature) -> bool:
    """A position, and then a quaternion in any order: ManiSkill's has w first."""
    return bool(quaternion_columns(feature.names))


def _turns(feature: Feature, poses: Array) -> Any:
    quaternions = poses[:, quaternion_columns(feature.names)]
    lengths = np.linalg.norm(quaternions, axis=1)
    if len(unusable := np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))):
        raise DatasetError(
            f"`actions` needs rotations, but {feature.signal} has the quaternion {quaternions[unusable[0]].tolist()} "
            f"near step {unusable[0]}. Check its recording, or choose another signal."
        )
    return rotation().from_quat(quaternions)


def _poses(feature: Feature, positions: Array, turns: Any) -> Array:
    """The inverse of `_turns`: poses with the quaternion in the feature's order."""
    order = [POSE_NAMES[3:].index(name[-2:]) for name in feature.names[3:]]
    return np.hstack([positions, turns.as_quat()[:, order]])


def formed_part(name: str, form: ActionForm, schema: EpisodeSchema) -> FormedPart:
    """Raises DatasetError if these episodes lack what the form needs."""
    commands = {feature.name: feature for feature in schema.group("action")}
    # A rig that records no commands has its gripper's next state to go by.
    wanted = form.delta or form.pose or (name if form.threshold is not None and not commands else None)
    measured = _measured(name, wanted, schema) if wanted else None
    from_command = measured is None or form.target == "command"
    # Only a profile with no action gains parts, so that a mistyped name never adds one.
    if name not in commands and (commands or from_command):
        raise DatasetError(
            f"`actions` names {name!r}, but the profile's action has {listed(commands)}.{did_you_mean(name, commands)} "
            "Correct the name, or add that part to the profile."
        )
    part = FormedPart(
        name, form, measured if measured and not from_command else commands[name], measured if form.delta else None
    )
    target_has = f"{part.target.signal} has the values {listed(part.target.names)}"
    if (form.pose or form.frame or form.rotation) and not part.is_pose:
        raise DatasetError(
            f"`actions.{name}` needs a pose, but {target_has}. Choose a signal whose `names` are {listed(POSE_NAMES)}, "
            "or give it those `names`, with the quaternion's in the order that it has."
        )
    if part.origin and not _are_alike(part.origin, part.target):
        raise DatasetError(
            f"`actions.{name}` subtracts {part.origin.signal}, with {listed(part.origin.names)}, but {target_has}. "
            "Choose a signal with the same values in the same order, or `target: next`."
        )
    return part


def _are_alike(one: Feature, other: Feature) -> bool:
    if is_pose(one) or is_pose(other):
        return is_pose(one) and is_pose(other)
    is_reordered = one.names != other.names and set(one.names) == set(other.names)
    return len(one.names) == len(other.names) and not is_reordered


def _measured(part: str, name: str, schema: EpisodeSchema) -> Feature:
    features = schema.group("observations") + schema.group("state")
    known = {feature.name: feature for feature in features} | {feature.signal: feature for feature in features}
    if name not in known:
        raise DatasetError(
            f"`actions.{part}` names {name!r}, which is no state part or observation.{did_you_mean(name, known)} "
            f"Choose from {listed(feature.name for feature in features)}."
        )
    return known[name]


def _check_finite(values: Array, what: str) -> None:
    if len(steps := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise DatasetError(
            f"`actions` needs numbers, but {what} is NaN or infinite near step {steps[0]}. Check its recording, or "
            "choose another signal."
        )


def with_actions(episode: Episode, parts: tuple[FormedPart, ...]) -> Episode:
    values = {}
    for part in parts:
        feature = part.feature
        with np.errstate(over="ignore", invalid="ignore"):
            values[feature.signal] = held_as(part.values(episode), feature.dtype, feature.signal)
        _check_finite(values[feature.signal], f"the formed {feature.signal}")
    stamps = {part.feature.signal: part.stamps(episode) for part in parts}
    return replace(episode, values=episode.values | values, stamps=episode.stamps | stamps)
