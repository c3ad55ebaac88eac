"""A signal on the robot's clock, ready to give its value at any step."""

from dataclasses import dataclass

import numpy as np

from bagmill.align import resample
from bagmill.align.series import Series
from bagmill.errors import CaptureError
from bagmill.model.episode import Array, Times
from bagmill.model.units import to_ns
from bagmill.project.mappings import CameraMapping, CommandMapping, NumberMapping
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

    @property
    def dtype(self) -> np.dtype[np.generic]:
        dtypes = [series.values.dtype for series in self.series] or [np.dtype(np.float64)]
        if isinstance(self.mapping, CameraMapping):
            return dtypes[0]
        offsets = self.joint_offsets is not None and self.joint_offsets.any()
        changed = offsets or self.mapping.scale or self.mapping.offset or self.mapping.resample == "linear"
        return np.dtype(np.float64) if changed or isinstance(self.mapping, CommandMapping) else np.result_type(*dtypes)

    @property
    def is_by_place(self) -> bool:
        return isinstance(self.mapping, NumberMapping) and self.mapping.is_by_place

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
        if isinstance(self.mapping, CommandMapping) and self.mapping.timeout_s:
            for series in self.series:
                silence = grid - series.time_ns[resample.last_before(series.time_ns, grid)]
                values[np.ix_(np.flatnonzero(silence > to_ns(self.mapping.timeout_s)), np.array(series.columns))] = 0

    def corrected(self, values: Array) -> Array:
        if values.dtype.kind != "f":
            return values
        scaled: Array = values * self.per_column("scale", 1) + self.per_column("offset", 0)
        return scaled if self.joint_offsets is None else scaled + self.joint_offsets

    def _sample(self, series: Series, grid: Times) -> tuple[Times, Array]:
        mapping = self.mapping
        if isinstance(mapping, CameraMapping):
            method = "hold" if mapping.on_change else "nearest"
        else:
            held = isinstance(mapping, CommandMapping) or mapping.on_change or series.values.dtype.kind != "f"
            method = mapping.resample or ("hold" if held or self.name.startswith("signals.") else "linear")
        planned = series.planned_until_ns is not None
        method = "linear" if planned and getattr(mapping, "resample", None) != "hold" else method
        find = resample.last_before if method == "hold" or planned else resample.nearest
        rows = np.maximum(find(series.time_ns, grid), 0)
        if method != "linear" or isinstance(mapping, CameraMapping):
            return rows, rows_of(series.values, rows)
        if planned:
            return rows, resample.follow_setpoints(series, grid)
        turns = np.zeros(len(series.columns))
        if not (mapping.is_rate or self.quaternions):
            turns = resample.turn_sizes(series.extents.magnitudes, self.per_column("scale", 1)[list(series.columns)])
        rotations = [series.columns.index(first) for first in self.quaternions if first in series.columns]
        return rows, resample.interpolate(series, grid, rotations, turns, is_rate=mapping.is_rate)
