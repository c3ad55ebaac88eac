"""When the robot moves, for dividing a capture at its pauses and trimming still ends."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.coverage import Coverage
from bagmill.align.demonstrations import Demonstration
from bagmill.align.grid import step_times
from bagmill.align.resample import nearest
from bagmill.errors import CaptureError
from bagmill.model.episode import Array, Times
from bagmill.model.units import SECOND, to_ns
from bagmill.project.episodes import Episodes

STILL = 0.01  # the most that a still joint moves in half a second, in its own unit

_RATE, _REACH = 20, 5  # samples a second, and on each side of a moment
_MOST_NOISE = 0.02  # as a share of the range of the part's most active joint
_BY = "stillness"


class Motion:
    def __init__(self, state: list[AlignedSignal], coverage: Coverage, settings: Episodes) -> None:
        self._state, self._coverage, self._settings = state, coverage, settings
        grids = [step_times(interval.start_ns, interval.end_ns, Fraction(_RATE)) for interval in coverage.intervals]
        self._times: Times = np.concatenate(grids)
        self._moving = np.flatnonzero(np.any([self._moves(signal, grids) for signal in state], axis=0))

    def _moves(self, signal: AlignedSignal, grids: list[Times]) -> Array:
        parts = [signal.at(grid)[0].astype(float) for grid in grids]
        windows = (
            sliding_window_view(np.pad(part, ((_REACH, _REACH), (0, 0)), "edge"), 2 * _REACH + 1, 0) for part in parts
        )
        is_rate = getattr(signal.mapping, "is_rate", False)
        travel = np.concatenate(
            [abs(window).max(axis=2) / 2 if is_rate else np.ptp(window, axis=2) for window in windows]
        )
        # A sensor in degrees or ticks trembles by more than the default, which its quietest moments show.
        noise = np.minimum(
            2 * np.quantile(travel, 0.1, axis=0), _MOST_NOISE * np.ptp(np.concatenate(parts), axis=0).max(initial=0)
        )
        return np.asarray((travel > (self._settings.still or np.maximum(STILL, noise))).any(axis=1))

    def between_pauses(self) -> list[Demonstration]:
        if len(self._moving) == 0:
            raise CaptureError(
                "its state never moves, so `episodes: {by: idle}` finds none. Lower `still`, if it should."
            )
        # Counted in samples, so that a gap, in which nothing is known, is not taken for a pause.
        pause = to_ns(self._settings.idle_s) * _RATE // SECOND - 2 * _REACH
        runs = np.split(self._moving, np.flatnonzero(np.diff(self._moving) > max(pause, 1)) + 1)
        whole = Demonstration(self._coverage.first_ns, self._coverage.last_ns)
        return [replace(self._narrowed(whole, run), opens_log_ns=self._logged(run[0])) for run in runs]

    def trimmed(self, demonstration: Demonstration) -> Demonstration:
        first, last = np.searchsorted(self._times, [demonstration.start_ns, demonstration.end_ns + 1])
        rows = self._moving[np.searchsorted(self._moving, first) : np.searchsorted(self._moving, last)]
        return self._narrowed(demonstration, rows, (int(first), int(last) - 1)) if len(rows) else demonstration

    def _narrowed(
        self, demonstration: Demonstration, rows: Times, within: tuple[int, int] | None = None
    ) -> Demonstration:
        """The demonstration cut down to these moving rows.

        An end moves only where the robot was seen to be still, so that a loss there still counts.
        """
        first, last = within or (0, len(self._times) - 1)
        if rows[0] > first:
            demonstration = replace(demonstration, start_ns=int(self._times[rows[0]]), start_by=_BY)
        # Only a pause ends a demonstration. One that is merely trimmed may have gone on after a signal stopped.
        seen_still = last - rows[-1] > (0 if within else _RATE)
        is_whole = not within or demonstration.end_ns - self._times[last] <= SECOND
        if seen_still and is_whole:
            demonstration = replace(demonstration, end_ns=int(self._times[rows[-1]]), end_by=_BY)
        return demonstration

    def _logged(self, row: int) -> int:
        """The log time of the state message nearest to a row. No calibration moves it."""
        series = next(part for signal in self._state for part in signal.series)
        return int(series.log_ns[nearest(series.time_ns, self._times[row : row + 1])[0]])
