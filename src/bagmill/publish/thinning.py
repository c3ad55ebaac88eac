"""A dataset's `fps`: every n-th step of an episode, with what happens over a step gathered over the longer one."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from bagmill.errors import DatasetError
from bagmill.model.episode import Array, Episode, EpisodeSchema, Feature
from bagmill.model.gathering import gathered
from bagmill.model.language import is_event
from bagmill.model.meanings import DELTAS, Meaning, meanings_of
from bagmill.model.rotations import stated_turns

_TOLERANCE = 4e-4  # takes 3.333 for 10 / 3, but not 30 for 29.97

Rules = Mapping[str, tuple[str, ...]]  # by signal, each value's rule for `gathered`, or "last" for all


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
    meanings: tuple[Meaning, ...] = ()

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
                values[part.signal] = self._gathered(rows[: starts[-1] + 1], since, part)
            else:
                values[part.signal] = self._gathered(rows, starts, part)
        annotations = {name: _said(name, column, starts) for name, column in episode.annotations.items()}
        return Episode(episode.time_ns[starts], values, stamps, frames, episode.final, annotations)

    def _gathered(self, rows: Array, starts: Array, part: Feature) -> Array:
        rules, stated = self.rules[part.signal], meanings_of(self.meanings, part.signal, part.names)
        deltas = [column for column, rule in enumerate(rules) if rule in DELTAS]
        try:
            turns = [] if part.group == "signals" else stated_turns(stated, needed=deltas)
            return gathered(rows, starts, rules, turns, is_action=part.group == "action").astype(part.dtype)
        except ValueError as error:
            raise DatasetError(f"`fps` chains the rotations of {part.signal}, but {error}") from error


def _said(name: str, values: Array, starts: Array) -> Array:
    """An event happens at one step, so the longer step gets the first that falls within it."""
    kept = values[starts]
    if values.dtype.kind == "U" and is_event(name):
        for step in np.flatnonzero(values != "")[::-1]:
            kept[np.searchsorted(starts, step, "right") - 1] = values[step]
    return np.asarray(kept)
