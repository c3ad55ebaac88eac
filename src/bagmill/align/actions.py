"""What an action is before its first command."""

from dataclasses import dataclass

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.errors import CaptureError, listed
from bagmill.model.episode import Array, Times
from bagmill.project.mappings import CommandMapping, SignalMapping, part_of


@dataclass(frozen=True)
class ActionPart:
    signal: AlignedSignal
    initial: dict[int, float]  # by column
    measured: dict[int, tuple[str, int]]  # by column: the state part and its column that stand in

    @classmethod
    def of(cls, signal: AlignedSignal, state: list[AlignedSignal]) -> "ActionPart":
        mapping = signal.mapping
        assert isinstance(mapping, CommandMapping)
        if signal.is_default or (signal.begins_with_default and mapping.initial is None):
            part = cls(signal, dict(enumerate(signal.per_column("default", 0).tolist())), {})
        elif isinstance(mapping.initial, tuple):
            # `initial` is written as the robot would command it, so it is corrected like any command.
            part = cls(signal, dict(enumerate(signal.corrected(signal.per_column("initial", 0)).tolist())), {})
        elif mapping.timeout_s:
            part = cls(signal, dict.fromkeys(range(len(signal.names)), 0.0), {})
        else:
            part = cls(signal, {}, _same_joints(signal, state))
        commanded = {column for series in signal.series for column in series.columns}
        never = [name for column, name in enumerate(signal.names) if column not in commanded and part._waits(column)]
        if never or not (signal.names or mapping.tf):
            raise CaptureError(
                f"{signal.name} ({listed(command_topics(mapping))}) is never commanded"
                f"{' for ' + listed(never) if never else ''}"
                ", and no measured joint of the same name can stand in. Give it `names` and a number as `initial`."
            )
        return part

    @property
    def ready_ns(self) -> int | None:
        """When the last column that has no stand-in gets its first command."""
        return max(
            (int(series.time_ns[0]) for series in self.signal.series if any(map(self._waits, series.columns))),
            default=None,
        )

    @property
    def is_ever_commanded(self) -> bool:
        return sum(len(series.columns) for series in self.signal.series) == len(self.signal.names)

    def at(self, grid: Times, state: dict[str, Array]) -> tuple[Array, Times]:
        values, stamps, known = self.signal.at(grid)
        for column, value in self.initial.items():
            values[~known[:, column], column] = value
        for column, (part, state_column) in self.measured.items():
            values[:, column] = np.where(known[:, column], values[:, column], state[part][:, state_column])
        return values, stamps

    def _waits(self, column: int) -> bool:
        return column not in self.initial and column not in self.measured


def command_topics(mapping: SignalMapping) -> list[str]:
    return [topic for way in (mapping, *getattr(mapping, "branches", {}).values()) for topic in way.topics]


def before_commands(signal: AlignedSignal, state: list[AlignedSignal], time_ns: int) -> Array:
    """What stands in for each column at this time, as the robot would command it; NaN where nothing does."""
    if isinstance(getattr(signal.mapping, "initial", None), tuple):
        return signal.per_column("initial", 0)
    return np.asarray(_as_commanded(signal, _same_joints(signal, state), state, np.array([time_ns]))[0])


def measured_joints(signal: AlignedSignal, state: list[AlignedSignal], times: Times) -> Array:
    """For each column, the joint of its name at these times, as the robot would command it; NaN where there is none."""
    values = _as_commanded(signal, _same_joints(signal, state), state, times)
    values[times > max(series.last_ns for part in state for series in part.series)] = np.nan
    return values


def _as_commanded(
    signal: AlignedSignal, joints: dict[int, tuple[str, int]], state: list[AlignedSignal], times: Times
) -> Array:
    parts = {part.name: part.at(times)[0] for part in state if part.name in dict(joints.values())}
    values = np.full((len(times), len(signal.names)), np.nan)
    for column, (part, state_column) in joints.items():
        values[:, column] = parts[part][:, state_column]
    with np.errstate(all="ignore"):
        return np.asarray((values - signal.corrected(np.zeros(len(signal.names)))) / signal.per_column("scale", 1))


def _same_joints(signal: AlignedSignal, state: list[AlignedSignal]) -> dict[int, tuple[str, int]]:
    if getattr(signal.mapping, "is_rate", False):
        return {}
    twin = f"state.{part_of(signal.name)}"
    joints = {}
    for column, name in enumerate(signal.names):
        holders = [part for part in state if name in part.names and not getattr(part.mapping, "is_rate", False)]
        holders = [part for part in holders if part.name == twin] or holders
        if len(holders) == 1:
            joints[column] = holders[0].name, holders[0].names.index(name)
    return joints
