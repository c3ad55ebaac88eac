"""Which command each value of the state follows, and how late. Names only suggest it; the numbers decide."""

from dataclasses import dataclass, replace

import numpy as np

from bagmill.model.episode import Array
from bagmill.quality.arrays import correlation, ranked
from bagmill.quality.joints import Part

_LAGS_S = (-0.1, 0.6)
_MOST_LAGS = 24
_LEAST_STEPS = 20  # in fewer, unrelated values correlate by chance


@dataclass(frozen=True)
class TrackingFit:
    """The values of one part of the state that have a command."""

    state: Part
    columns: Array
    commands: Array  # (steps, columns), as they were given
    expected: Array  # the same after the lag, in the state's units
    follows: Array  # for each column, whether it is known to follow
    grippers: Array  # for each column, whether it may be a gripper's
    same_units: bool
    lag_s: float | None
    command_signals: tuple[str, ...] = ()  # for each column


def tracking_fits(state: list[Part], action: list[Part]) -> list[TrackingFit]:
    fits = []
    for part in state:
        pairs = {column: pair for column, pair in enumerate(_commands(part, state, action)) if pair}
        if pairs and len(part.values) >= _LEAST_STEPS:
            commands = np.array([command.values[:, column] for command, column in pairs.values()]).T
            signals = tuple(command.signal for command, _ in pairs.values())
            fits.append(replace(_fitted(part, np.array(list(pairs)), commands), command_signals=signals))
    return fits


def _commands(part: Part, state: list[Part], action: list[Part]) -> list[tuple[Part, int] | None]:
    """Each value's command: by name, or else by place in the action's part of that name or in the whole action."""
    alike = [command for command in action if command.is_rate == part.is_rate]
    twins = [command for command in alike if command.signal.partition(".")[2] == part.signal.partition(".")[2]]
    taken = {name for other in state if other is not part for name in other.names}
    named = {
        name: (command, column) for command in alike for column, name in enumerate(command.names) if name not in taken
    }
    named |= {name: (command, column) for command in twins for column, name in enumerate(command.names)}
    if any(name in named for name in part.names):
        return [named.get(name) for name in part.names]
    placed = [(command, column) for command in twins or alike for column in range(len(command.names))]
    before = [] if twins else state[: next(number for number, other in enumerate(state) if other is part)]
    if len(placed) != sum(len(other.names) for other in ([part] if twins else state)):
        return []
    return list(placed[sum(len(other.names) for other in before) :][: len(part.names)])


def _fitted(part: Part, columns: Array, commands: Array) -> TrackingFit:
    values = part.values[:, columns]
    lag = _lag(values, commands, part.fps)
    steps = np.arange(len(values))
    late = np.array([np.interp(steps - (lag or 0), steps, command) for command in commands.T]).T
    # Fitted only where the reading changes, so that a stuck one does not spoil its own evidence.
    live = np.diff(values, axis=0, prepend=values[:1]) != 0
    counts = np.maximum(live.sum(axis=0), 1)
    means = [(series * live).sum(axis=0) / counts for series in (values, late)]
    state_offsets, command_offsets = (values - means[0]) * live, (late - means[1]) * live
    gains = (state_offsets * command_offsets).sum(axis=0) / np.maximum(
        (command_offsets * command_offsets).sum(axis=0), 1e-300
    )
    travel = np.ptp(commands, axis=0)
    fits = abs(correlation(state_offsets, command_offsets)) * (counts >= 5)
    # Whatever its name, what is only ever told to open or to close, or to go further than it can, is a gripper.
    is_switched = ((commands == commands.min(axis=0)) | (commands == commands.max(axis=0))).all(axis=0) & (travel > 0)
    changing = (np.diff(commands, axis=0) != 0).mean(axis=0)
    is_switched |= (changing > 0) & (changing < 0.03) & (changing.max() > 0.5)
    is_switched |= (travel == 0) & (abs(means[0] - means[1]) > 0.25 * max(part.usual_range, 1)) & (counts >= 5)
    grippers = part.grippers[columns] | is_switched
    arm = ~grippers | grippers.all()
    lively = arm & (travel > 0.05 * travel[arm].max())
    near = abs(means[0] - means[1]) < np.maximum(travel[arm].max(), part.usual_range)
    # A weak or sluggish servo goes less far than it is told, from where it set out or from zero. Units differ by more.
    sets_out = np.minimum(abs(values[0] - commands[0]), abs(values[0] - gains * commands[0])) < 0.1 * travel
    falls_short = (gains > 0.2) & (gains < 1) & sets_out
    one_to_one = ((fits > 0.8) & near & (abs(gains - 1) < 0.3)) | ((fits > 0.5) & falls_short)
    same_units = bool(one_to_one[lively].any() and 2 * one_to_one[lively].sum() >= (lively & (counts >= 5)).sum())
    as_given = arm & same_units
    # A command of another kind, such as a pose or a delta, may resemble one joint, but not most of them.
    follows = (fits > 0.8) & (same_units or 2 * (fits[lively] > 0.95).sum() > lively.sum())
    # A joint that hardly moves cannot show that its command has the same zero.
    offsets = np.where(lively, 0, ranked(values - late, 0.5))
    expected = np.where(as_given, late + offsets, means[0] + gains * (late - means[1]))
    expected = np.where(as_given | follows, expected, late)
    lag_s = lag / part.fps if lag is not None and follows[lively].any() else None
    return TrackingFit(part, columns, commands, expected, follows | as_given, grippers, same_units, lag_s)


def _lag(values: Array, commands: Array, fps: float) -> float | None:
    """How many steps the values follow the commands. It compares speeds, which a fault spoils only while it lasts."""
    reach = max(1, min(round(0.1 * fps), len(values) // 4))
    state_speeds, command_speeds = (series[reach:] - series[:-reach] for series in (values, commands))
    sizes = np.sqrt((state_speeds * state_speeds).sum(axis=0) * (command_speeds * command_speeds).sum(axis=0))
    if not sizes.any():
        return None
    state_speeds = state_speeds / np.maximum(sizes, 1e-300)
    count, stride = len(state_speeds), max(1, round(fps * (_LAGS_S[1] - _LAGS_S[0]) / _MOST_LAGS))
    lags = range(-min(round(-_LAGS_S[0] * fps), count // 3), min(round(_LAGS_S[1] * fps), count // 3) + 1, stride)
    products = [
        np.einsum(
            "ij,ij->j",
            state_speeds[max(lag, 0) : count + min(lag, 0)],
            command_speeds[max(-lag, 0) : count - max(lag, 0)],
        )
        for lag in lags
    ]
    fits = (np.array(products) ** 4).sum(axis=1)
    best = int(fits.argmax())
    if not 0 < best < len(fits) - 1:
        return float(lags[best])
    before, peak, after = fits[best - 1 : best + 2].tolist()
    return float(lags[best] + stride * (after - before) / (2 * (2 * peak - before - after) or 1))
