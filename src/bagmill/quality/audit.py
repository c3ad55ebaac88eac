"""Asks of the finished steps, whichever reader made them, whether a robot could have done this."""

from collections.abc import Iterator

import numpy as np

from bagmill.align.excursions import excursions, second_track
from bagmill.episode import Array, Episode, Layout
from bagmill.quality.following import Following
from bagmill.quality.joints import Part
from bagmill.quality.spans import Span, correlation, ranked, run_around

FLAG = "impossible_values"
_LONGEST_EXCURSION = 4  # steps
_ANSWER_S = 0.3


def not_finite(episode: Episode, layout: Layout) -> Iterator[Span]:
    """As float32, which is what trainers compute in."""
    for feature in (*layout.group("state"), *layout.group("action")):
        is_bad = ~np.isfinite(episode.values[feature.source].astype(np.float32))
        if is_bad.any():
            step, column = np.argwhere(is_bad)[0].tolist()
            about = f"{feature.names[column]} is {episode.values[feature.source][step, column]:g}"
            yield Span(FLAG, feature.source, *run_around(is_bad[:, column], step), 1.0, about)


def two_tracks(part: Part) -> Iterator[Span]:
    columns = np.flatnonzero(~part.rates & ~part.grippers)
    yield from _alternation(part, part.values, columns, [part.names[each] for each in columns])
    yield from _parked(part, part.values[:, columns])


def absurd_commands(following: Following) -> Iterator[Span]:
    """Only a command that the joint otherwise follows, in the same unit, can be judged."""
    part, commands = following.state, following.commands
    values, is_arm = part.values[:, following.columns], ~(part.grippers | part.rates)[following.columns]
    spreads, errors = ranked(values, 0.9) - ranked(values, 0.1), ranked(abs(commands - values), 0.3)
    moves = is_arm & (spreads > max(0.1 * part.usual_range, 0.02))
    is_smooth = ranked(abs(np.diff(values, axis=0)), 0.9) < 0.4 * spreads
    fits = correlation(np.clip(commands, values.min(axis=0), values.max(axis=0)), values)
    if not moves.any() or np.mean((is_smooth & (errors < 0.15 * spreads) & (fits > 0.2))[moves]) <= 0.5:
        return
    columns, names = np.flatnonzero(is_arm), [part.names[each] for each in following.columns]
    yield from _alternation(part, commands, columns, [f"the command of {names[n]}" for n in columns])
    for column in columns.tolist():
        told, joint = commands[:, column], values[:, column]
        # A leader may go well past its follower's limit, but not by whole turns.
        is_far = abs(told - joint) > max(3 * part.usual_range, 2 * part.magnitude, 2 * np.pi + 1)
        spans = [run_around(is_far, int(is_far.argmax()))] if is_far.any() else []
        found = excursions(commands, column, max(0.3 * part.usual_range, 0.1 * part.magnitude, 0.2), _LONGEST_EXCURSION)
        for start, end, height in zip(*(each.tolist() for each in found), strict=True):
            answer = (joint[start : end + part.steps_in(_ANSWER_S)] - joint[start - 1]) / height
            is_own = abs(told[start - 1] - joint[start - 1]) < abs(height) / 2
            spans += [(start, end)] if is_own and answer.max() < 0.5 and end - start <= part.steps_in(0.15) else []
        for start, end in spans[:1]:
            about = f"{names[column]} is commanded to {told[start]:.4g}, but stays near {joint[start]:.4g}"
            yield Span(FLAG, part.source, start, end, 1.0, about)
            return


def _parked(part: Part, joints: Array) -> Iterator[Span]:
    """Again and again it leaps to the very same pose, and from there back to where the robot moves."""
    if joints.shape[1] < 2:
        return
    changes = abs(np.diff(joints, axis=0)).max(axis=1)
    leaps = np.flatnonzero(changes > 0.2 * part.usual_range)
    if len(leaps) < 3:
        return
    poses, counts = np.unique(joints[np.r_[leaps, leaps + 1]], axis=0, return_counts=True)
    is_there = np.asarray((joints == poses[counts.argmax()]).all(axis=1))
    edges, elsewhere = np.flatnonzero(np.diff(is_there)), changes[~(is_there[1:] | is_there[:-1])]
    if len(edges) >= 3 and len(elsewhere) >= 3 and np.median(changes[edges]) > 4 * np.median(elsewhere) > 0:
        about = f"it leaps to one fixed pose or from it {len(edges):,} times"
        yield Span(FLAG, part.source, int(edges[0]), int(edges[-1]) + 2, 1.0, about)


def _alternation(part: Part, values: Array, columns: Array, names: list[str]) -> Iterator[Span]:
    least = max(0.05 * part.usual_range, 0.005 * part.magnitude, 0.01)
    tracks = second_track(values, dict.fromkeys(columns.tolist(), least), _LONGEST_EXCURSION * min(part.stride, 3))
    for column, found in list(tracks.items())[:1]:
        about = f"{names[columns.tolist().index(column)]} alternates between two tracks, {len(found.starts):,} times"
        yield Span(FLAG, part.source, int(found.starts[0]), int(found.ends[-1]), 1.0, about)
