"""Finds the lag at which the joints' motion best explains the pictures'."""

from dataclasses import dataclass

import numpy as np

from bagmill.episode import Array, Times
from bagmill.units import SECOND


@dataclass(frozen=True)
class Estimate:
    latency_s: float  # a frame shows the joints as they were this long before its time
    uncertainty_s: float  # half of a 95% interval


def episode_latency(glimpses: Array, frame_ns: Times, state: Array, step_ns: Times) -> Estimate | None:
    """None where the motion cannot tell. `frame_ns` is each step's frame's time, on the clock of `step_ns`."""
    count = min(len(glimpses), 450)
    if count < 60 or not np.isfinite(state[:count]).all():
        return None
    frame_s, step_s = ((each[:count] - step_ns[0]) / SECOND for each in (frame_ns, step_ns))
    change = (np.diff(glimpses[:count].astype(np.float32), axis=0) ** 2).mean(axis=(1, 2))
    lags, errors = np.arange(-0.3, 0.301, 0.02), []
    for lag in lags:
        moved = np.diff([np.interp(frame_s - lag, step_s, joint) for joint in state[:count].T[:8]]).T
        terms = np.c_[np.ones(count - 1), (moved[:, :, None] * moved[:, None]).reshape(count - 1, -1)]
        fitted = terms @ np.linalg.solve(terms.T @ terms + 1e-12 * np.eye(terms.shape[1]), terms.T @ change)
        errors.append(np.mean((change - fitted) ** 2))
    best = int(np.argmin(errors))
    return Estimate(float(lags[best]), 0.05) if errors[best] < min(0.2 * change.var(), 0.5 * max(errors)) else None
