"""What an action is before its first command."""

from dataclasses import dataclass

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.errors import CaptureError, listed
from bagmill.model.episode import Array, Times
from bagmill.project.mappings import CommandMapping


@dataclass(frozen=True)
class ActionPart:
    source: AlignedSignal
    initial: dict[int, float]  # by column
    measured: dict[int, tuple[str, int]]  # by column: the state part and its column that stand in

    @classmethod
    def of(cls, source: AlignedSignal, state: list[AlignedSignal]) -> "ActionPart":
        settings = source.settings
        assert isinstance(settings, CommandMapping)
        if isinstance(settings.initial, tuple):
            # `initial` is written as the robot would command it, so it is corrected like any command.
            part = cls(source, dict(enumerate(source.corrected(source.per_column("initial", 0)).tolist())), {})
        elif settings.timeout_s:
            part = cls(source, dict.fromkeys(range(len(source.names)), 0.0), {})
        else:
            part = cls(source, {}, _same_joints(source, state))
        commanded = {column for series in source.series for column in series.columns}
        never = [name for column, name in enumerate(source.names) if column not in commanded and part._waits(column)]
        if never or not (source.names or settings.tf):
            raise CaptureError(
                f"{source.name} ({listed(settings.topics)}) is never commanded"
                f"{' for ' + listed(never) if never else ''}"
                ", and no measured joint of the same name can stand in. Give it `names` and a number as `initial`."
            )
        return part

    @property
    def ready_ns(self) -> int | None:
        """When the last column that has no stand-in gets its first command."""
        return max(
            (int(each.time_ns[0]) for each in self.source.series if any(map(self._waits, each.columns))), default=None
        )

    @property
    def is_ever_commanded(self) -> bool:
        return sum(len(series.columns) for series in self.source.series) == len(self.source.names)

    def at(self, grid: Times, state: dict[str, Array]) -> tuple[Array, Times]:
        values, stamps, known = self.source.at(grid)
        for column, value in self.initial.items():
            values[~known[:, column], column] = value
        for column, (part, theirs) in self.measured.items():
            values[:, column] = np.where(known[:, column], values[:, column], state[part][:, theirs])
        return values, stamps

    def _waits(self, column: int) -> bool:
        return column not in self.initial and column not in self.measured


def before_commands(source: AlignedSignal, state: list[AlignedSignal], time_ns: int) -> Array:
    """What stands in for each column at this time, as the robot would command it; NaN where nothing does."""
    if isinstance(getattr(source.settings, "initial", None), tuple):
        return source.per_column("initial", 0)
    return np.asarray(_as_commanded(source, _same_joints(source, state), state, np.array([time_ns]))[0])


def measured_joints(source: AlignedSignal, state: list[AlignedSignal], times: Times) -> Array:
    """For each column, the joint of its name at these times, as the robot would command it; NaN where there is none."""
    values = _as_commanded(source, _same_joints(source, state), state, times)
    values[times > max(series.last_ns for each in state for series in each.series)] = np.nan
    return values


def _as_commanded(
    source: AlignedSignal, joints: dict[int, tuple[str, int]], state: list[AlignedSignal], times: Times
) -> Array:
    parts = {each.name: each.at(times)[0] for each in state if each.name in dict(joints.values())}
    values = np.full((len(times), len(source.names)), np.nan)
    for column, (part, theirs) in joints.items():
        values[:, column] = parts[part][:, theirs]
    with np.errstate(all="ignore"):
        return np.asarray((values - source.corrected(np.zeros(len(source.names)))) / source.per_column("scale", 1))


def _same_joints(source: AlignedSignal, state: list[AlignedSignal]) -> dict[int, tuple[str, int]]:
    if getattr(source.settings, "is_rate", False):
        return {}
    twin = source.name.replace("action.", "state.", 1)
    found = {}
    for column, name in enumerate(source.names):
        holders = [each for each in state if name in each.names and not getattr(each.settings, "is_rate", False)]
        holders = [each for each in holders if each.name == twin] or holders
        if len(holders) == 1:
            found[column] = holders[0].name, holders[0].names.index(name)
    return found
