"""Turns a span, given in seconds of an episode, into its place in the capture, and refuses one that cannot be meant."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from bagmill.align.assembler import least_steps
from bagmill.errors import LabelError
from bagmill.model.annotations import INSTRUCTION
from bagmill.model.labels import RECORDED_AT, Labels, as_text, truth_of
from bagmill.model.spans import CUT, SPLIT, Span, StepPositions

TIME_NAMES = FROM_S, TO_S, AT_S = "from_s", "to_s", "at_s"

_FLAGS, _TEXTS = (CUT, SPLIT, "intervention", "idle"), ("subtask",)
STANDARD_SPANS = (*_FLAGS, *_TEXTS)
_OF_EPISODES = ("success", "exclude", RECORDED_AT)
_LIKE_A_TIME = re.compile(r"((cut|trim)_)?(start|end|stop|from|to|at)_s", re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z]\w{0,63}", re.ASCII)  # it becomes a key in every format
_OVERSHOOT_S = 1  # a span may end this much after its episode


class SpanLabel(NamedTuple):
    """Labels for the steps from `from_s` up to `to_s`. None is the episode's end, and equal times are one moment."""

    from_s: float
    to_s: float | None
    labels: Mapping[str, Any]

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "SpanLabel | None":
        """Take the times from among the labels. None if there are none."""
        times = {name: _seconds(name, given[name]) for name in TIME_NAMES if given.get(name) is not None}
        if AT_S in times and len(times) > 1:
            raise LabelError("A span has either one moment (--at, at_s) or two ends (--from and --to), but not both.")
        labels = {name: value for name, value in given.items() if name not in TIME_NAMES}
        return cls(times.get(AT_S, times.get(FROM_S, 0.0)), times.get(AT_S, times.get(TO_S)), labels) if times else None


def _seconds(name: str, value: object) -> float:
    with suppress(ValueError):
        if math.isfinite(seconds := float(str(value).removesuffix("s").replace(",", "."))):
            return seconds
    raise LabelError(f"{name} is {value!r:.40}, but must be seconds from the episode's first step, such as 2.5.")


def refuse_spans_without_times(labels: Labels) -> None:
    """As labels of a whole episode, these would be accepted and do nothing."""
    for name, value in labels.items():
        if (_LIKE_A_TIME.fullmatch(name) and value is not None) or (name.lower() in (CUT, SPLIT) and value is True):
            raise LabelError(
                f"{name}={as_text(value)} would only be a label, and change no step. To cut, write `--from 0 --to 0.5 "
                "cut=true`, and to split, `--at 12 split=true`. In a sheet or in Python the times are from_s and to_s."
            )


def span_values(labels: Labels) -> Labels:
    """Each label in the form that it has as a span."""
    values: Labels = {}
    for given, value in labels.items():
        name = INSTRUCTION if given == "task" else given.lower() if given.lower() in STANDARD_SPANS else given
        if name in _OF_EPISODES:
            remedy = "Write cut=true to leave these steps out." if name == "exclude" else "Give it with no times."
            raise LabelError(f"{name} is a label of a whole episode, not of a span. {remedy}")
        if name in _FLAGS:
            value = truth_of(name, value)
        elif value is not None and (name in _TEXTS or isinstance(value, list)):
            value = as_text(value)
        if not _NAME.fullmatch(name):
            raise LabelError(f"A span's name is a word of up to 64 letters, digits and '_', but this is {name!r:.80}.")
        values[name] = (value or None) if name in (CUT, SPLIT) else value
    return values


@dataclass(frozen=True)
class SpanPlacer:
    """Places spans in one episode."""

    episode_id: str
    steps: StepPositions
    rate: Fraction
    is_stepped: bool
    cuts: Sequence[Span]  # the capture's cuts and splits in force

    def place(self, from_s: float, to_s: float | None, name: str, value: object) -> Span:
        is_moment = to_s == from_s or (to_s is None and name == SPLIT)
        to_s = from_s + 1 / self.steps.fps if is_moment else self._duration_s if to_s is None else to_s
        if name in (CUT, SPLIT) and not value and from_s < to_s:
            return self._erasure(name, from_s - is_moment / self.steps.fps, to_s)
        if not (0 <= from_s < min(to_s, self._duration_s) and to_s <= self._duration_s + _OVERSHOOT_S):
            when = f"at {from_s:g} s" if is_moment else f"from {from_s:g} to {to_s:g} s"
            raise LabelError(
                f"A span {when} does not lie in {self.episode_id}, which lasts {self._duration_s:.4g} s. Give seconds "
                "from its first step, the earlier time first. With no end, a span goes on to the episode's."
            )
        span = Span(name, value, self.steps.position(from_s), self.steps.position(min(to_s, self._duration_s)))
        if name == SPLIT:
            if not is_moment:
                raise LabelError("A split lies at one moment. Write it as `--at 12 split=true`.")
            span = span._replace(end=span.start + 1)
        self._check(span)
        return span

    def notes(self, span: Span) -> Iterator[str]:
        """What a cut takes beyond its own steps."""
        for side, count in zip(("before", "after"), self._beside(span), strict=True):
            if span.name == CUT and span.value and 0 < count < self._least_steps:
                seconds = f"{count / self.steps.fps:.2g} s"
                yield f"{self.episode_id}: the {seconds} {side} the cut are too short for an episode, and go with it."

    def _check(self, span: Span) -> None:
        steps, least = self.steps.in_steps(span), f"{self._least_steps / self.steps.fps:.2g} s"
        if span.name == SPLIT:
            if min(self._beside(span)) < self._least_steps:
                raise LabelError(
                    f"That split would leave under {least} on one side of {self.episode_id}, which is too short for an "
                    "episode. Split it elsewhere, or cut that side off."
                )
        elif steps.start == steps.end:
            raise LabelError(f"That span lies between two steps of {self.episode_id}, so it holds none. Widen it.")
        elif span.name == CUT and max(self._beside(span)) < self._least_steps:
            raise LabelError(
                f"That cut would leave under {least} of {self.episode_id} in one piece. "
                "To leave the whole episode out, label it exclude=true."
            )

    def _erasure(self, name: str, from_s: float, to_s: float) -> Span:
        """Its ends go to those of a cut within a step of them, so that no sliver of that cut is left."""
        start, end = self.steps.position(from_s), self.steps.position(to_s)
        if not (met := [cut for cut in self.cuts if cut.name == name and cut.start < end and cut.end > start]):
            raise LabelError(f"{self.episode_id} has no {name} there to take back. `bagmill lineage` lists its spans.")
        earliest, latest = (self.steps.position(time_s) for time_s in (from_s - self._step_s, to_s + self._step_s))
        start = min(start, *(max(cut.start, start) if cut.start < earliest else cut.start for cut in met))
        end = max(end, *(min(cut.end, end) if cut.end > latest else cut.end for cut in met))
        return Span(name, None, start, end)

    def _beside(self, span: Span) -> tuple[int, int]:
        """The numbers of steps before and after a span."""
        steps = self.steps.in_steps(span)
        return steps.start, self.steps.steps - steps.end

    @property
    def _step_s(self) -> float:
        return 1 / self.steps.fps

    @property
    def _duration_s(self) -> float:
        return self.steps.steps / self.steps.fps

    @property
    def _least_steps(self) -> int:
        return least_steps(self.rate, is_stepped=self.is_stepped)
