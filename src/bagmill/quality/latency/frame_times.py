"""When each step's frame was taken, which may be half a frame from the step."""

import numpy as np

from bagmill.model.episode import Episode, Times
from bagmill.model.facts import SignalTiming
from bagmill.model.units import SECOND, to_ns


def frame_times(episode: Episode, timings: dict[str, SignalTiming], signal: str) -> Times:
    """The frames' times on the steps' clock, less any corrected latency."""
    timing, elapsed = timings[signal], episode.time_ns - episode.time_ns[0]
    period = SECOND / (timing.rate_hz or 1)
    if timing.clock == "steps":
        apart = episode.frames[signal] * period - elapsed - to_ns(timing.latency_s)
        # A lost picture shifts the indexes after it by a whole period.
        apart -= np.where(abs(apart) > 0.51 * period, np.round(apart / period) * period, 0)
        return np.asarray(episode.time_ns + np.round(apart).astype(np.int64))
    apart = episode.stamps[signal] - episode.time_ns + to_ns((timing.offset_s or 0) - timing.latency_s)
    if timing.clock != "robot":
        robot = next(state_timing for name, state_timing in timings.items() if name.startswith("state."))
        apart += np.round(elapsed * ((timing.drift_ppm or 0) - (robot.drift_ppm or 0)) * 1e-6).astype(np.int64)
    # Where a clock jumped or runs unevenly, the offset no longer holds; but each frame is the nearest to its step.
    if abs(np.median(apart)) > 0.55 * period:
        apart -= int(np.median(apart))
    if np.mean(abs(apart) > period) > 0.25 and np.mean(np.diff(episode.frames[signal]) == 0) < 0.25:
        return episode.time_ns
    return np.where(abs(apart) < SECOND, episode.time_ns + apart, episode.time_ns)
