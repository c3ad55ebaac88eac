"""Turns a policy's actions back into commands: absolute, by name, and in the robot's own units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bagmill.adapter.corrections import CorrectedSignals
from bagmill.errors import AdapterError, DatasetError, listed
from bagmill.model.episode import Array, EpisodeSchema, Feature
from bagmill.model.padding import Padding
from bagmill.model.poses import quaternion_columns
from bagmill.model.rotations import turns_in
from bagmill.project.profile import Profile
from bagmill.publish.actions import FormedPart, formed_part
from bagmill.publish.setup import Setup

Command = dict[str, dict[str, float]]


class Commander:
    def __init__(self, setup: Setup, profile: Profile, recorded: CorrectedSignals, current: CorrectedSignals) -> None:
        """`recorded` has the calibration of the set's newest episodes, and `current` that of the robot today."""
        self._setup, self._profile, self._recorded, self._current = setup, profile, recorded, current
        self._set, ordered = setup.schema_of("set"), setup.schema_of("ordered")
        self._given = {feature.signal: feature for feature in setup.schema_of("given").features}
        self._parts = setup.schema_of("formed").group("action")
        self._commands = {feature.name: feature for feature in ordered.group("action")}
        self._forms = {name: formed_part(name, part.form, ordered) for name, part in setup.forms.items()}
        self._padding = Padding.from_json(setup.padding) if setup.padding else None

    def __call__(self, action: Any, seen: Mapping[str, Any] | None) -> Command | list[Command]:
        actions = self._checked(action)
        values = self._own(_in_parts(np.atleast_2d(actions), self._set, "action"))
        parts = {part.name: self._command(part, values[part.signal], seen) for part in self._parts}
        commands = [
            {part: dict(zip(names, rows[step], strict=True)) for part, (names, rows) in parts.items()}
            for step in range(len(np.atleast_2d(actions)))
        ]
        return commands if actions.ndim == 2 else commands[0]

    def _checked(self, action: Any) -> Array:
        if not (names := self._set.names("action")):
            raise AdapterError("The set has no action, so there is no command to give.")
        if isinstance(action, Mapping):
            if missing := [name for name in self._set.parts("action") if name not in action]:
                raise AdapterError(f"The action lacks its part {listed(missing)}.")
            action = np.concatenate([_numbers(action[name]) for name in self._set.parts("action")], axis=-1)
        actions = _numbers(action)
        if actions.ndim not in (1, 2) or actions.shape[-1] != len(names):
            raise AdapterError(
                f"The action has the shape {actions.shape}, but ({len(names)},) is expected, or (steps, {len(names)}) "
                f"for a chunk: {listed(names, 20)}. Take off any axis for the batch, and any padding of the trainer's."
            )
        if not (is_finite := np.isfinite(np.atleast_2d(actions)).all(axis=0)).all():
            raise AdapterError(f"The action's {names[int(is_finite.argmin())]} is not a finite number.")
        return actions

    def _own(self, joined: dict[str, Array]) -> dict[str, Array]:
        return self._padding.unpadded(joined) if self._padding else joined

    def _command(
        self, part: Feature, values: Array, seen: Mapping[str, Any] | None
    ) -> tuple[tuple[str, ...], list[list[float]]]:
        corrected, feature = self._current, part
        if form := self._forms.get(part.name):
            feature = self._commanded(form)
            if (levels := self._setup.forms[part.name].levels) is not None:
                values, corrected = self._at_levels(form, values, levels), self._recorded
            else:
                values = self._targets(form, values, seen)
            if set(feature.names) == set(form.target.names):
                values = values[:, [form.target.names.index(name) for name in feature.names]]
        # Scales go by the order that the robot's own episodes have.
        mapping = self._profile.action.get(feature.name) if feature.group == "action" else None
        names, given = feature.names, self._given[feature.signal].names
        if given != names and set(given) == set(names):
            names, values = given, values[:, [names.index(name) for name in given]]
        signal = f"state.{mapping.next_state}" if mapping and mapping.next_state else feature.signal
        with np.errstate(divide="ignore", invalid="ignore"):
            recorded = corrected.as_recorded(signal, values)
        if not np.isfinite(recorded).all():
            raise AdapterError(f"{signal} has a `scale` of 0, so its command cannot be recovered.")
        return names, recorded.tolist()

    def _commanded(self, form: FormedPart) -> Feature:
        """The signal whose names and units a command gets: the recorded command's, if it is of the same kind."""
        command, mapping = self._commands.get(form.name), self._profile.action.get(form.name)
        if command is None or mapping is None or quaternion_columns(form.target.names):
            return form.target
        if turns_in(command.names) not in ([], form.of_target.turns):
            return form.target
        is_position = not mapping.is_rate and set(mapping.kind or ["position"]) == {"position"}
        if not is_position or len(command.names) != len(form.target.names):
            return form.target
        if _is_near_one(spread := self._setup.forms[form.name].spread):
            return command
        if _is_near_one(recorded := spread * self._scale(form.target) / self._scale(command)):
            return form.target  # only their `scale` differs
        raise AdapterError(
            f"The action is a delta of {form.target.signal}, but the recorded command {command.signal} moves "
            f"{recorded:.3g} times as far, so it has another unit. Give that part the `scale` and `offset` that put it "
            "into the state's unit, and run `bagmill run`. The deltas stay the same, so the policy does too."
        )

    def _scale(self, feature: Feature) -> float:
        aligned = self._current.signals.get(feature.signal)
        return float(np.median(abs(aligned.per_column("scale", 1)))) or 1.0 if aligned else 1.0

    def _targets(self, form: FormedPart, values: Array, seen: Mapping[str, Any] | None) -> Array:
        origin = self._origin(form.origin, seen) if form.origin else None
        try:
            return form.targets(values, origin, self._setup.forms[form.name].followed)
        except (ValueError, DatasetError) as error:
            raise AdapterError(f"The action's part {form.name} holds no rotation: {error}") from error

    def _origin(self, origin: Feature, seen: Mapping[str, Any] | None) -> Array:
        numbers: dict[str, Array] = {}
        try:
            numbers |= _in_parts(_numbers((seen or {})["state"]), self._set, "state")
            observed = (part for part in self._set.group("observations") if part.name in (seen or {}))
            numbers |= {part.signal: _numbers((seen or {})[part.name]) for part in observed}
            return self._own(numbers)[origin.signal].reshape(len(origin.names))
        except (KeyError, IndexError, ValueError) as error:
            raise AdapterError(
                f"The action is a delta from {origin.signal}, so `command` needs what `observation` gave "
                "for that step, with no axis for a batch or for earlier frames."
            ) from error

    def _at_levels(self, form: FormedPart, values: Array, levels: list[list[float | None]]) -> Array:
        chosen = np.where(values > 0.5, *np.array(levels[::-1], float))
        if np.isnan(chosen).any():
            raise AdapterError(
                f"{form.target.signal} was never recorded on that side of its threshold, so it has no such value. "
                "Check the dataset's `threshold`."
            )
        return np.asarray(chosen)


def _is_near_one(ratio: float) -> bool:
    """A gripper that stops at what it holds moves less than its command, but other units differ far more."""
    return 1 / 4 < ratio < 4


def _in_parts(joined: Array, schema: EpisodeSchema, group: str) -> dict[str, Array]:
    if joined.shape[-1] != len(schema.names(group)):
        raise ValueError(f"the {group} has another length")
    return {f"{group}.{name}": joined[..., start:end] for name, (start, end) in schema.parts(group).items()}


def _numbers(values: Any) -> Array:
    """Of an array, a list, or a torch tensor on any device."""
    return np.array(values.tolist() if hasattr(values, "tolist") else values, float, ndmin=1)
