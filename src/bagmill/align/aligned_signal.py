"""A signal on the robot's clock, ready to give its value at any step."""

from dataclasses import dataclass

import numpy as np

from bagmill.align import resample
from bagmill.align.series import Series
from bagmill.errors import CaptureError
from bagmill.model.episode import Array, Times
from bagmill.model.units import to_ns
from bagmill.project.mappings import OVER_THE_STEP, CameraMapping, CommandMapping, NumberMapping
from bagmill.spool import blocks, release, rows_of


@dataclass(frozen=True)
class AlignedSignal:
    name: str
    mapping: NumberMapping | CameraMapping
    names: tuple[str, ...]
    series: list[Series]
    quaternions: tuple[int, ...]
    joint_offsets: Array | None
    has_dropped: bool = False  # some of its messages held no usable value
    step_ns: int = 0  # of the grid, for a resampling over the step
    is_default: bool = False  # the capture lacks it, so it has no series

    @property
    def dtype(self) -> np.dtype[np.generic]:
        dtypes = [series.values.dtype for series in self.series] or [np.dtype(np.float64)]
        if isinstance(self.mapping, CameraMapping):
            return dtypes[0]
        if self.is_default and all(isinstance(value, bool) for value in self.mapping.default or ()):
            dtypes = [np.dtype(bool)]
        offsets = self.joint_offsets is not None and self.joint_offsets.any()
        changed = offsets or self.mapping.scale or self.mapping.offset or self.mapping.resample in ("linear", "mean")
        return np.dtype(np.float64) if changed or isinstance(self.mapping, CommandMapping) else np.result_type(*dtypes)

    @property
    def is_by_place(self) -> bool:
        return isinstance(self.mapping, NumberMapping) and self.mapping.is_by_place

    @property
    def begins_with_default(self) -> bool:
        """A signal that is sent only on change has its `default` until it first is."""
        return isinstance(self.mapping, NumberMapping) and bool(self.mapping.default) and self.mapping.on_change

    def per_column(self, key: str, default: float) -> Array:
        given = getattr(self.mapping, key, None) or (default,)
        if len(given) not in (1, len(self.names)):
            raise CaptureError(
                f"{self.name} has {len(self.names)} values, but its `{key}` lists {len(given)}. Give one, or one each."
            )
        return np.broadcast_to(np.array(given, float), len(self.names))

    def at(self, grid: Times) -> tuple[Array, Times, Array]:
        """The values and original stamps at these times, and which values are known.

        A command is unknown until it is first sent.
        """
        values = np.zeros((len(grid), len(self.names)), self.dtype)
        stamps, known = np.zeros(len(grid), np.int64), np.zeros(values.shape, bool)
        for first, block in blocks(values):
            steps = slice(first, first + len(block))
            self._fill(grid[steps], block, stamps[steps], known[steps])
            for series in self.series:
                release(series.time_ns)
        return values, stamps, known

    def _fill(self, grid: Times, values: Array, stamps: Times, known: Array) -> None:
        best = np.full(len(grid), np.iinfo(np.int64).min)
        for series in self.series:
            columns = list(series.columns)
            rows, values[:, columns] = self._sample(series, grid)
            known[:, columns] = (
                (grid >= series.time_ns[0])[:, None] if isinstance(self.mapping, CommandMapping) else True
            )
            # Where joints were sampled apart, a step shows its stalest measurement, or its latest command.
            age = abs(grid - series.time_ns[rows])
            rank = -age if isinstance(self.mapping, CommandMapping) else age
            better = known[:, columns[0]] & (rank > best)
            stamps[better], best[better] = series.original_ns[rows[better]], rank[better]
        values[:] = self.corrected(values)
        if self.is_default:
            values[:], known[:] = self.per_column("default", 0), True
        for series in self.series if self.begins_with_default else ():
            unsent, own = np.flatnonzero(grid < series.time_ns[0]), np.array(series.columns)
            values[np.ix_(unsent, own)] = self.per_column("default", 0)[own]
            stamps[unsent] *= len(self.series) > 1
        if isinstance(self.mapping, CommandMapping) and self.mapping.timeout_s:
            for series in self.series:
                silence = grid - series.time_ns[resample.last_before(series.time_ns, grid)]
                values[np.ix_(np.flatnonzero(silence > to_ns(self.mapping.timeout_s)), np.array(series.columns))] = 0

    def corrected(self, values: Array) -> Array:
        if values.dtype.kind != "f":
            return values
        scaled: Array = values * self.per_column("scale", 1) + self.per_column("offset", 0)
        return scaled if self.joint_offsets is None else scaled + self.joint_offsets

    def uncorrected(self, values: Array) -> Array:
        """The inverse of `corrected`."""
        scaled = values if self.joint_offsets is None else values - self.joint_offsets
        return np.asarray((scaled - self.per_column("offset", 0)) / self.per_column("scale", 1))

    def _sample(self, series: Series, grid: Times) -> tuple[Times, Array]:
        mapping = self.mapping
        if isinstance(mapping, CameraMapping):
            method = "hold" if mapping.on_change else "nearest"
        else:
            held = isinstance(mapping, CommandMapping) or mapping.on_change or series.values.dtype.kind != "f"
            method = mapping.resample or ("hold" if held or self.name.startswith("signals.") else "linear")
        planned = series.planned_until_ns is not None
        method = "linear" if planned and getattr(mapping, "resample", None) != "hold" else method
        find = resample.last_before if method in ("hold", *OVER_THE_STEP) or planned else resample.nearest
        rows = np.maximum(find(series.time_ns, grid), 0)
        if method in ("hold", "nearest") or isinstance(mapping, CameraMapping):
            return rows, rows_of(series.values, rows)
        if planned:
            return rows, resample.follow_setpoints(series, grid)
        turns = np.zeros(len(series.columns))
        if not (mapping.is_rate or self.quaternions):
            turns = resample.turn_sizes(series.extents.magnitudes, self.per_column("scale", 1)[list(series.columns)])
        rotations = [series.columns.index(first) for first in self.quaternions if first in series.columns]
        if method == "linear":
            return rows, resample.interpolate(series, grid, rotations, turns, is_rate=mapping.is_rate)
        values = self._over_the_step(series, grid, method, turns)
        for rotation in (slice(first, first + 4) for first in rotations):
            values[:, rotation] = rows_of(series.values, rows)[:, rotation]
        return rows, values

    def _over_the_step(self, series: Series, grid: Times, method: str, turns: Array) -> Array:
        """What a policy sees covers the time since the step before. What it does covers the time until the next."""
        looks_ahead = self.name.startswith(("action.", "signals.")) and self.name != "signals.sim_state"
        others = grid + (self.step_ns if looks_ahead else -self.step_ns)
        # Steps differ in length by a nanosecond, and each sample must fall into just one.
        neighbours = np.roll(grid, -1 if looks_ahead else 1)
        others = np.where(abs(others - neighbours) <= 1, neighbours, others)
        starts, ends = (grid - 1, others - 1) if looks_ahead else (others, grid)
        is_held = isinstance(self.mapping, CommandMapping) or self.mapping.on_change
        values = resample.over_the_step(series, starts, ends, method, turns, is_held=is_held)
        if method != "mean" and (is_negated := self.per_column("scale", 1)[list(series.columns)] < 0).any():
            opposite = "min" if method == "max" else "max"
            values = np.where(
                is_negated, resample.over_the_step(series, starts, ends, opposite, turns, is_held=is_held), values
            )
        return values
