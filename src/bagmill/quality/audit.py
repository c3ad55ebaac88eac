"""Asks of the finished steps, whichever reader made them, whether a robot could have done this."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from bagmill.model.episode import Array, Episode, EpisodeSchema
from bagmill.model.excursions import excursions, second_track, track_switches
from bagmill.quality.arrays import correlation, ranked, run_around, runs_of
from bagmill.quality.contract import Measurement
from bagmill.quality.joints import Part
from bagmill.quality.tracking_fit import TrackingFit

_LONGEST_EXCURSION = 4  # steps
_ANSWER_S = 0.3


def not_finite(episode: Episode, schema: EpisodeSchema) -> Iterator[Measurement]:
    """Values that are not finite as float32, which is what trainers compute in."""
    for feature in (*schema.group("state"), *schema.group("action")):
        is_bad = ~np.isfinite(episode.values[feature.signal].astype(np.float32))
        if is_bad.any():
            step, column = np.argwhere(is_bad)[0].tolist()
            about = f"{feature.names[column]} is {episode.values[feature.signal][step, column]:g}"
            yield Measurement(feature.signal, *run_around(is_bad[:, column], step), 1.0, about)


def impossible_motion(part: Part) -> Iterator[Measurement]:
    columns = np.flatnonzero(~part.rates & ~part.grippers)
    yield from _alternation(part, part.values, columns, [(part.signal, name) for name in part.names])
    yield from _parked(part, part.values[:, columns])
    if part.signal.startswith("state.") and len(steps := track_switches(part.values[:, columns])):
        about = f"its joints leap from one track to another {len(steps):,} times"
        yield Measurement(part.signal, int(steps[0]), int(steps[-1]) + 2, 1.0, about)
    for column in np.flatnonzero(part.grippers & ~part.rates & (part.ranges > 0)).tolist():
        yield from _gripper_glitch(part, column)


def _gripper_glitch(part: Part, column: int) -> Iterator[Measurement]:
    """A gripper that leaps away and back far more quickly than it ever closes."""
    glitches = excursions(part.values, column, 0.3 * part.ranges[column], _LONGEST_EXCURSION)
    others = np.delete(abs(part.changes[:, column]), np.r_[glitches.starts - 1, glitches.ends - 1])
    if not len(glitches.starts) or len(others) < 20 or np.count_nonzero(others) <= 3:
        return
    is_smooth = np.median(others) <= 0.1 * np.ptp(np.quantile(part.values[:, column], [0.05, 0.95]))
    if is_smooth and abs(glitches.heights).min() > 2 * others.max():
        about = f"{part.names[column]} leaps to {part.values[glitches.starts[0], column]:.4g} and straight back"
        yield Measurement(part.signal, int(glitches.starts[0]), int(glitches.ends[0]), 1.0, about)


def impossible_commands(fit: TrackingFit, take_overs: Array) -> Iterator[Measurement]:
    """Commands that no controller would give. They are judged only where the joint otherwise follows them.

    They may leap at the steps `take_overs`.
    """
    part, commands = fit.state, fit.commands
    values, columns = (
        part.values[:, fit.columns],
        np.flatnonzero(~(part.grippers | part.rates)[fit.columns]),
    )
    is_live = np.append(True, np.diff(commands[:, columns], axis=0).any(axis=1))
    judged = (slice(None), is_live) if 10 < np.count_nonzero(is_live) < len(is_live) else (slice(None),)
    if not any(_is_followed(commands[rows][:, columns], values[rows][:, columns], part) for rows in judged):
        return
    titles = [(signal, part.names[column]) for signal, column in zip(fit.command_signals, fit.columns, strict=True)]
    leaps = np.zeros_like(commands)
    leaps[take_overs] = commands[take_overs] - commands[take_overs - 1]
    seamless = commands - np.cumsum(leaps, axis=0)
    yield from _alternation(part, seamless, columns, titles)
    for check in (partial(_absurd, seamless=seamless), _left_behind):
        problems = (
            (titles[n], problem)
            for n in columns.tolist()
            for problem in check(part, commands, values[:, n], n, is_live)
        )
        for (signal, name), (start, end, about) in islice(problems, 1):
            yield Measurement(signal, start, end, 1.0, f"{name} {about}")


def frozen_commands(fit: TrackingFit) -> Iterator[Measurement]:
    """A pose that is commanded throughout the episode, while several joints move away from it."""
    part, columns = fit.state, np.flatnonzero(~(fit.state.grippers | fit.state.rates)[fit.columns])
    commands, never = fit.commands[:, columns], np.zeros(len(fit.commands), bool)
    # One number for every joint is a placeholder or a speed, and no pose.
    if len(columns) < 2 or np.ptp(commands, axis=0).any() or not np.ptp(commands):
        return
    joints = part.values[:, fit.columns]
    gone = [n for n in columns.tolist() if any(_left_behind(part, fit.commands, joints[:, n], n, never))]
    if len(gone) > 1:
        about = (
            f"its command never changes, while {len(gone)} joints move away from it. Map the topic that drove the arm, "
            "or take `next_state` if it was guided by hand"
        )
        yield Measurement(fit.command_signals[gone[0]], 0, len(commands), 1.0, about)


def _is_followed(commands: Array, values: Array, part: Part) -> bool:
    if not values.size:
        return False
    spreads, errors = ranked(values, 0.9) - ranked(values, 0.1), ranked(abs(commands - values), 0.3)
    moves = spreads > max(0.1 * part.usual_range, 0.02)
    is_smooth = ranked(abs(np.diff(values, axis=0)), 0.9) < 0.4 * spreads
    fits = correlation(np.clip(commands, values.min(axis=0), values.max(axis=0)), values)
    return bool(moves.any() and np.mean((is_smooth & (errors < 0.15 * spreads) & (fits > 0.2))[moves]) > 0.5)


def _absurd(
    part: Part, commands: Array, joint: Array, column: int, _: Array, *, seamless: Array
) -> Iterator[tuple[int, int, str]]:
    """A command far from anywhere that the joint goes, or one that leaps away and back, and is not followed.

    `seamless` are the commands without the leaps of take-overs.
    """
    told = commands[:, column]
    # A leader may go well past its follower's limit, but not by whole turns.
    is_far = abs(told - joint) > max(3 * part.usual_range, 2.5 * part.magnitude, 2 * np.pi + 1)
    ranges = [run_around(is_far, int(is_far.argmax()))] if is_far.any() else []
    detours = excursions(seamless, column, max(0.3 * part.usual_range, 0.1 * part.magnitude, 0.2), _LONGEST_EXCURSION)
    for start, end, height in zip(*(array.tolist() for array in detours), strict=True):
        answer = (joint[start : end + part.steps_in(_ANSWER_S)] - joint[start - 1]) / height
        is_own = abs(told[start - 1] - joint[start - 1]) < abs(height) / 2
        ranges += [(start, end)] if is_own and answer.max() < 0.5 and end - start <= part.steps_in(0.15) else []
    return (
        (start, end, f"is commanded to {told[start]:.4g}, but stays near {joint[start]:.4g}") for start, end in ranges
    )


def _left_behind(
    part: Part, commands: Array, joint: Array, column: int, is_live: Array
) -> Iterator[tuple[int, int, str]]:
    """A joint that moves off while every command repeats itself, as when a loop goes on saving the last one."""
    runs, answer = runs_of(~is_live), part.steps_in(_ANSWER_S)
    for start, end in runs[runs[:, 1] - runs[:, 0] > answer + 1].tolist():
        errors = abs(joint[start:end] - commands[start, column])
        growth = (errors - np.minimum.accumulate(errors))[answer:].max()
        # After a sudden command, the joint may overshoot.
        if growth > max(0.25 * part.usual_range, 0.05 * part.magnitude, 0.1) + 0.5 * errors[0]:
            yield start, end, f"moves {growth:.3g} away from its command, which no longer changes"


def _parked(part: Part, joints: Array) -> Iterator[Measurement]:
    """A part that leaps again and again to the very same pose, and from there back to where the robot moves."""
    changes = abs(np.diff(joints, axis=0))
    columns = changes.max(axis=0, initial=0) > 0.2 * part.usual_range
    if np.count_nonzero(columns) < 2:
        return
    joints, changes = joints[:, columns], changes.max(axis=1)
    leaps = np.flatnonzero(changes > 0.2 * part.usual_range)
    if len(leaps) < 3:
        return
    poses, counts = np.unique(joints[np.r_[leaps, leaps + 1]], axis=0, return_counts=True)
    is_there = np.asarray((joints == poses[counts.argmax()]).all(axis=1))
    edges, others = np.flatnonzero(np.diff(is_there)), np.flatnonzero(~is_there)
    if len(edges) < 3 or len(np.unique(joints[others])) <= 7:  # switches go back and forth as they should
        return
    pace = np.median(abs(np.diff(joints[others], axis=0)).max(axis=1) / np.diff(others))
    if np.median(changes[edges]) > (4 if len(edges) < 10 else 3) * pace > 0:
        about = f"it leaps to one fixed pose or from it {len(edges):,} times"
        yield Measurement(part.signal, int(edges[0]), int(edges[-1]) + 2, 1.0, about)


def _alternation(part: Part, values: Array, columns: Array, titles: list[tuple[str, str]]) -> Iterator[Measurement]:
    """A value that alternates between two tracks. `titles` has each column's signal and name."""
    least = max(0.05 * part.usual_range, 0.005 * part.magnitude, 0.01)
    tracks = second_track(values, dict.fromkeys(columns.tolist(), least), _LONGEST_EXCURSION * min(part.stride, 3))
    for column, track in islice(tracks.items(), 1):
        signal, name = titles[column]
        about = f"{name} alternates between two tracks, {len(track.starts):,} times"
        yield Measurement(signal, int(track.starts[0]), int(track.ends[-1]), 1.0, about)
