"""A dataset's `fps`: every n-th step of an episode, with what happens over a step gathered over the longer one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from bagmill.errors import DatasetError, listed
from bagmill.model.episode import Array, Episode, EpisodeSchema, Feature
from bagmill.model.language import is_event
from bagmill.model.rotations import FORMS, as_numbers, from_numbers

_TOLERANCE = 4e-4  # takes 3.333 for 10 / 3, but not 30 for 29.97
_REDUCERS: dict[str, np.ufunc] = {"max": np.maximum, "min": np.minimum, "product": np.multiply}

# How each value of a signal is gathered: "first" and "last" of the longer step; its "sum", "product", "mean", "max" or
# "min"; "delta" and "tool_delta", which are sums that chain rotations; or "outcome", which is "max" but ends on "last".
Rules = Mapping[str, tuple[str, ...]]


def stride_of(rate: Fraction, fps: float) -> int:
    """Raises DatasetError unless every n-th step gives this `fps`."""
    stride = max(1, round(rate / fps))
    if abs(rate / stride / fps - 1) > _TOLERANCE:
        below = max(1, int(rate / fps))
        near = " or ".join(f"{float(rate / count):.6g}" for count in (below, below + 1)[: 1 + (rate > fps)])
        raise DatasetError(
            f"the dataset's `fps` is {fps:g}, but it has {float(rate):.6g} steps a second, which is no whole multiple "
            f"of that. Give the dataset an `fps` of {near}, or its profile an `fps` that is a multiple of {fps:g}."
        )
    return stride


def fractional(schema: EpisodeSchema, rules: Rules) -> dict[str, str]:
    """The dtype of each signal of integers or booleans whose sums or means its own dtype could not hold."""
    exact = {"first", "last", "max", "min", "outcome"}
    return {
        part.signal: "float32"
        for part in schema.features
        if np.dtype(part.dtype).kind != "f" and not exact.issuperset(rules.get(part.signal, ()))
    }


@dataclass(frozen=True)
class Thinning:
    stride: int
    features: tuple[Feature, ...]  # as the episodes have them, with the dtypes that they get
    rules: Rules  # by signal; the others take the "first"

    def steps(self, steps: int) -> int:
        return -(-steps // self.stride)

    def __call__(self, episode: Episode) -> Episode:
        starts = np.arange(0, len(episode), self.stride)
        lasts = np.minimum(starts + self.stride, len(episode)) - 1
        values, stamps, frames = (
            {signal: column[starts] for signal, column in columns.items()}
            for columns in (episode.values, episode.stamps, episode.frames)
        )
        for part in (part for part in self.features if part.signal in self.rules):
            rows, rules = episode.values[part.signal], self.rules[part.signal]
            if set(rules) == {"last"}:
                values[part.signal], stamps[part.signal] = rows[lasts], episode.stamps[part.signal][lasts]
            elif part.group in ("state", "observations"):
                # A measurement covers the time since the step before, and so holds nothing from the future.
                since = np.append(0, starts[:-1] + 1)
                values[part.signal] = _gathered(rows[: starts[-1] + 1], since, rules, part).astype(part.dtype)
            else:
                values[part.signal] = _gathered(rows, starts, rules, part).astype(part.dtype)
        annotations = {name: _said(name, column, starts) for name, column in episode.annotations.items()}
        return Episode(episode.time_ns[starts], values, stamps, frames, episode.final, annotations)


def _said(name: str, values: Array, starts: Array) -> Array:
    """An event happens at one step, so the longer step gets the first that falls within it."""
    kept = values[starts]
    if values.dtype.kind == "U" and is_event(name):
        for step in np.flatnonzero(values != "")[::-1]:
            kept[np.searchsorted(starts, step, "right") - 1] = values[step]
    return np.asarray(kept)


def _gathered(rows: Array, starts: Array, rules: Sequence[str], part: Feature) -> Array:
    rows, counts = rows.astype(float), np.diff(starts, append=len(rows))
    gathered = rows[starts]
    for column, rule in ((column, rule) for column, rule in enumerate(rules) if rule != "first"):
        reducer = _REDUCERS.get("max" if rule == "outcome" else rule, np.add)
        gathered[:, column] = reducer.reduceat(rows[:, column], starts) / (counts if rule == "mean" else 1)
        if rule == "outcome":
            gathered[-1, column] = rows[-1, column]
    for turn, form in rotations_in(part.names):
        if (rule := rules[turn.start]) in ("delta", "tool_delta"):
            _chain(rows, starts, counts, turn, form, gathered, in_tool=rule == "tool_delta")
        elif len(form) > 3:  # no other blend of these is a rotation
            gathered[:, turn] = rows[starts if part.group == "action" else starts + counts - 1, turn]
    return np.asarray(gathered)


def rotations_in(names: Sequence[str]) -> Iterator[tuple[slice, tuple[str, ...]]]:
    """The columns of each rotation among these values, with its form."""
    axes = tuple(re.split(r"[._/]", name)[-1].removeprefix("d") for name in names)
    for first in range(len(axes)):
        for form in (form for form in FORMS if axes[first : first + len(form)] == form):
            yield slice(first, first + len(form)), form


def _chain(
    rows: Array, starts: Array, counts: Array, turn: slice, form: tuple[str, ...], gathered: Array, *, in_tool: bool
) -> None:
    """Apply the steps' rotations one after the other. In the tool's frame, each also turns the next step's shift."""
    shift = slice(turn.start - 3, turn.start) if in_tool and turn.start >= 3 else None
    turns, whole = _read(rows[:, turn], form), _read(rows[starts, turn], form)
    if shift:
        gathered[:, shift] = rows[starts, shift]
    for offset in range(1, counts.max()):
        steps = starts[going := np.flatnonzero(counts > offset)] + offset
        if shift:
            gathered[going, shift] += whole[going].apply(rows[steps, shift])
        whole[going] = whole[going] * turns[steps] if in_tool else turns[steps] * whole[going]
    gathered[:, turn] = as_numbers(whole, form, canonical=True)


def _read(numbers: Array, form: tuple[str, ...]) -> Any:
    try:
        return from_numbers(numbers, form)
    except ValueError as error:
        raise DatasetError(
            f"`fps` chains the deltas {listed(form)} of its action, but they are not all rotations. Check its "
            "recording, and the `kind` of that part."
        ) from error
