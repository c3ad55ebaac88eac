"""How the state and its commands relate: too far apart, the very same, or not moving at all."""

from collections.abc import Iterator

import numpy as np

from bagmill.quality.joints import Part
from bagmill.quality.measured_span import MeasuredSpan, least_within, ranked, run_around
from bagmill.quality.tracking_fit import TrackingFit

_LASTING_S = 0.3  # an error counts if it lasts this long, so that the answer to a sudden command is none
_LEAST_TRAVEL = 0.1  # in the part's own unit; an arm that stands still has no large error


def tracking_error(fit: TrackingFit) -> Iterator[MeasuredSpan]:
    part, columns = fit.state, fit.columns
    judged = fit.follows & ~fit.grippers & ~part.rates[columns]
    if not judged.any():
        return
    expected, columns = fit.expected[:, judged], columns[judged]
    travel = max(float(np.ptp(expected, axis=0).max()), _LEAST_TRAVEL, 0.05 * part.magnitude)
    errors = abs(part.values[:, columns] - expected) / travel
    errors[: part.steps_in(_LASTING_S)] = 0  # it may still be on its way to the first command
    lasting = least_within(errors, part.steps_in(_LASTING_S))
    step, column = divmod(int(lasting.argmax()), len(columns))
    worst = float(lasting[step, column])
    start, end = run_around(errors[:, column] >= worst / 2, step)
    yield MeasuredSpan("tracking_error", part.signal, start, end, worst, part.names[columns[column]])


def copied_action(fit: TrackingFit) -> Iterator[MeasuredSpan]:
    """A command that is a copy of the state never leads it. One that was held may be up to a step old."""
    part, columns = fit.state, fit.columns
    if fit.grippers.all():
        return
    changes, noise = part.changes[:, columns], part.noise[columns]
    moving = (abs(changes) > np.maximum(10 * noise, 1e-3 * part.usual_range)) & ~fit.grippers
    if moving.any(axis=1).sum() < 5:
        return
    ahead = (fit.commands[1:] - part.values[1:, columns])[moving] / changes[moving]
    yield MeasuredSpan(
        "action_equals_state", part.signal, 0, len(part.values), float(((ahead > -1) & (ahead < 0.25)).mean())
    )


def motion(state: list[Part]) -> Iterator[MeasuredSpan]:
    magnitude, widest = max(part.magnitude for part in state), []
    for part in state:
        # Noise spans a few of its own steps, and an encoder may flicker by a tick.
        steps, sizes = abs(part.changes), np.maximum(abs(part.values).max(axis=0), min(part.magnitude, np.pi))
        trembling = 3 * ranked(steps, max(0.5, 1 - 5 / len(steps))) + 0.002 * sizes
        ranges = np.ptp(part.positions, axis=0) - (0 if part.is_rate else np.minimum(trembling, 0.1 * magnitude))
        widest.append(float(ranges[~part.rates | part.is_rate].max(initial=0)))
    yield MeasuredSpan("no_motion", state[int(np.argmax(widest))].signal, 0, len(state[0].values), max(widest))
