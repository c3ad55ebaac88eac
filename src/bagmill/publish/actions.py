"""Gives the parts of an action the form that a trainer wants, and turns that form back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bagmill.errors import DatasetError, did_you_mean, listed
from bagmill.model.columns import following, held_as, unwrapped
from bagmill.model.episode import Array, Episode, EpisodeSchema, Feature
from bagmill.model.meanings import PADDING, Meaning
from bagmill.model.poses import MATRIX_ROWS, POSE_NAMES, quaternion_columns, rotation
from bagmill.model.rotations import (
    AXIS_ANGLE,
    MATRIX_COLUMNS,
    QUATERNION,
    RPY,
    Turn,
    as_numbers,
    recorded_turns,
    split_axis,
    stated_turns,
)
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


class _Layout(NamedTuple):
    """Which of a signal's values are rotations."""

    width: int
    turns: Sequence[Turn]

    @property
    def plain(self) -> list[int]:
        taken = {column for turn in self.turns for column in range(self.width)[turn.columns]}
        return [column for column in range(self.width) if column not in taken]

    @property
    def shifts(self) -> list[slice | None]:
        """For each rotation, where its position stands among the `plain` values."""
        ends = (sum(column < turn.start for column in self.plain) for turn in self.turns)
        return [slice(end - 3, end) if turn.has_position else None for turn, end in zip(self.turns, ends, strict=True)]

    def written_as(self, form: tuple[str, ...]) -> "_Layout":
        turns, grown = [], 0
        for turn in self.turns:
            turns.append(turn._replace(start=turn.start + grown, form=form))
            grown += len(form) - len(turn.form)
        return _Layout(self.width + grown, turns)

    def split(self, rows: Array, signal: str) -> tuple[Array, list[Any]]:
        try:
            return rows[:, self.plain].astype(float), [recorded_turns(rows.astype(float), turn) for turn in self.turns]
        except ValueError as error:
            reason = str(error).removeprefix("it ")
            raise DatasetError(f"`actions` needs rotations, but {signal} {reason}") from error

    def joined(self, plain: Array, turns: Sequence[Any], *, canonical: bool = False) -> Array:
        rows = np.empty((len(plain), self.width))
        rows[:, self.plain] = plain
        for turn, rotations in zip(self.turns, turns, strict=True):
            rows[:, turn.columns] = as_numbers(rotations, turn.form, canonical=canonical)
        return rows


@dataclass(frozen=True)
class FormedPart:
    name: str
    form: ActionForm
    target: Feature  # the part's command, or what is measured, which is then taken at the next step
    origin: Feature | None  # what a delta starts from
    of_target: _Layout
    of_origin: _Layout

    @property
    def is_pose(self) -> bool:
        """Whether it holds a rotation."""
        return bool(self.of_target.turns)

    @property
    def rotation(self) -> RotationForm | None:
        """None where the rotations keep their form and their names."""
        is_default = self.is_pose and (not self.origin or quaternion_columns(self.target.names))
        return self.form.rotation or ("quaternion" if is_default else None)

    @property
    def kind(self) -> str:
        return ("tool_delta" if self.form.frame == "tool" else "delta") if self.origin else ""

    @property
    def _written(self) -> _Layout:
        return self.of_target.written_as(_ROTATIONS[self.rotation][0]) if self.rotation else self.of_target

    @property
    def feature(self) -> Feature:
        names, turns = list(self.target.names), self.of_target.turns
        if self.rotation:
            is_one_pose = len(turns) == 1 and turns[0].has_position and len(self.of_target.plain) == 3
            names[:3] = POSE_NAMES[:3] if is_one_pose else names[:3]
            for number, turn in reversed(list(enumerate(turns))):
                prefix = (split_axis(names[turn.start])[0] or f"{number}_") if turns[1:] else ""
                names[turn.columns] = [prefix + axis for axis in _ROTATIONS[self.rotation][0]]
        dtype = "float64" if self.target.dtype == "float64" else "float32"
        return Feature(f"action.{self.name}", dtype, tuple(f"delta_{name}" if self.origin else name for name in names))

    def meanings(self, given: EpisodeSchema) -> list[Meaning]:
        """What is formed from padding is padding. A rotation that keeps its form keeps its set's word for that."""
        feature, stated = self.feature, given.stated(self.target)
        if self.rotation:
            stated = [Meaning("", "", PADDING * any(meaning.kind == PADDING for meaning in stated))] * len(
                feature.names
            )
        return [
            Meaning(feature.signal, name, PADDING if old.kind == PADDING else self.kind, old.rotation * self.is_pose)
            for name, old in zip(feature.names, stated, strict=True)
        ]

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
            form = self._written.turns[0].form
            alike = (name for name, (own, _) in _ROTATIONS.items() if set(own) == set(form))
            written = self.rotation or next(alike)
            rule = _ROTATIONS[written][1] if form == _ROTATIONS[written][0] else f"in the order {' '.join(form)}"
            about |= {"rotation": written, "rotation_rule": rule}
        return about

    def values(self, episode: Episode) -> Array:
        signal = self.target.signal
        target = episode.values[signal] if self.target.group == "action" else following(episode, signal)
        if self.form.threshold is not None:
            _check_finite(target, signal)
            return np.asarray((target > self.form.threshold) != self.form.invert)
        plain, turns = self.of_target.split(target, signal)
        if self.origin is None:
            return self._written.joined(plain, turns)
        before, turns_before = self.of_origin.split(episode.values[self.origin.signal], self.origin.signal)
        if not self.is_pose:
            return np.asarray(np.diff(unwrapped(np.stack([before, plain])), axis=0)[0])
        moves, changes, in_tool = plain - before, [], self.form.frame == "tool"
        for turn, turn_before, shift in zip(turns, turns_before, self.of_target.shifts, strict=True):
            back = turn_before.inv()
            changes.append(back * turn if in_tool else turn * back)
            if in_tool and shift:
                moves[:, shift] = back.apply(moves[:, shift])
        return self._written.joined(moves, changes, canonical=True)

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
            return self.of_target.joined(*self._written.split(values, "it"))
        if not self.is_pose:
            return np.asarray(origin + values + followed * (np.cumsum(values, axis=0) - values))
        (plain, turns), targets = self.of_origin.split(origin[None], self.origin.signal), []
        for delta in values[:, None]:
            moves, changes = self._written.split(delta, "it")
            for number, shift in enumerate(self.of_target.shifts if self.form.frame == "tool" else ()):
                changes[number] = turns[number] * changes[number] * turns[number].inv()
                if shift:
                    moves[:, shift] = turns[number].apply(moves[:, shift])
            pairs = list(zip(changes, turns, strict=True))
            targets.append(self.of_target.joined(plain + moves, [change * turn for change, turn in pairs]))
            plain = plain + followed * moves
            turns = [rotation().from_rotvec(followed * change.as_rotvec()) * turn for change, turn in pairs]
        return np.vstack(targets)

    def followed(self, episodes: Sequence[Episode]) -> float:
        """The share of a delta that the robot moves within one step. Of a pose, the position tells."""
        if self.origin is None or self.target.group != "action":
            return 1.0
        columns = next(filter(None, self.of_target.shifts), slice(None))
        moved = asked = 0.0
        for episode in episodes:
            origin = episode.values[self.origin.signal][:, self.of_origin.plain[columns]]
            target = episode.values[self.target.signal][:, self.of_target.plain[columns]]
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
    target, origin = measured if measured and not from_command else commands[name], measured if form.delta else None
    of_target, of_origin = (_layout(feature, form, schema) for feature in (target, origin or target))
    if origin and of_target.width == of_origin.width and not quaternion_columns(origin.names):
        # A command without names is written like the pose that it commands.
        of_target = of_target if of_target.turns else of_origin
    part = FormedPart(name, form, target, origin, of_target, of_origin)
    target_has = f"{target.signal} has the values {listed(target.names)}"
    if (form.pose or form.frame or form.rotation) and not part.is_pose:
        raise DatasetError(
            f"`actions.{name}` needs a pose, but {target_has}. Choose a pose, or give this one `names` in the "
            "profile: x, y, z, and then qx, qy, qz, qw in its own order, or roll, pitch, yaw, or rx, ry, rz."
        )
    if origin and not _are_alike(part, origin):
        raise DatasetError(
            f"`actions.{name}` subtracts {origin.signal}, with {listed(origin.names)}, but {target_has}. "
            "Choose a signal with the same values in the same order, or `target: next`."
        )
    return part


def _layout(feature: Feature, form: ActionForm, schema: EpisodeSchema) -> _Layout:
    count = len(feature.names)
    try:
        return _Layout(count, stated_turns(schema.stated(feature), range(count)) if form.threshold is None else [])
    except ValueError as error:
        raise DatasetError(str(error)) from error


def _are_alike(part: FormedPart, origin: Feature) -> bool:
    sides = (part.target, part.of_target), (origin, part.of_origin)
    one, other = ([feature.names[column] for column in layout.plain] for feature, layout in sides)
    is_reordered = one != other and set(one) == set(other)
    return len(one) == len(other) and not is_reordered and part.of_target.shifts == part.of_origin.shifts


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
