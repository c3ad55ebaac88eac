"""Which message of a label's topic describes which demonstration."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from bagmill.align.demonstrations import Demonstration, LabelMessage
from bagmill.model.labels import label_name
from bagmill.model.units import SECOND

_AT_THE_END_NS = SECOND // 2
_NEVER = 2**64

Chosen = list[LabelMessage]  # the first counts, if there is any


def labels_of(reports: dict[str, list[LabelMessage]], demonstrations: list[Demonstration]) -> list[dict[str, Any]]:
    all_labels: list[dict[str, Any]] = [{} for _ in demonstrations]
    for name, said in (
        (name.removeprefix("labels."), messages) for name, messages in reports.items() if name.startswith("labels.")
    ):
        if label_name(name) == "success":
            # What the topic says before the first start is only its initial state.
            since = [message for message in said if demonstrations and message.time_ns >= demonstrations[0].start_ns]
            choices = _one_after_each(since, demonstrations) or _verdicts(said, demonstrations)
        else:
            choices = _one_after_each(said, demonstrations) or _descriptions(said, demonstrations)
        for labels, chosen in zip(all_labels, choices, strict=True):
            if chosen:
                labels[name] = chosen[0].value
    return all_labels


def _one_after_each(said: list[LabelMessage], demonstrations: list[Demonstration]) -> list[Chosen]:
    """If exactly one message follows each demonstration, it labels that one, even if the next is under way."""
    ends = [demonstration.end_ns for demonstration in demonstrations]
    fits = len(said) == len(ends) > 1 and all(
        end < report.time_ns < (end + next_end) // 2
        for report, (end, next_end) in zip(said, pairwise([*ends, _NEVER]), strict=True)
    )
    return [[message] for message in said] if fits else []


def _descriptions(said: list[LabelMessage], demonstrations: list[Demonstration]) -> Iterator[Chosen]:
    times = [report.time_ns for report in said]
    for demonstration, next_start in _with_next_starts(demonstrations):
        until = demonstration.end_ns
        if times and times[0] <= demonstrations[0].start_ns + _AT_THE_END_NS:
            # The topic announces what comes, so a message just before the next start is about the next demonstration.
            until = min(until, max(next_start - _AT_THE_END_NS, (demonstration.start_ns + until) // 2))
        ended = bisect_right(times, until)
        yield said[max(ended - 1, 0) : ended] or said[ended : min(ended + 1, bisect_left(times, next_start))]


def _verdicts(said: list[LabelMessage], demonstrations: list[Demonstration]) -> Iterator[Chosen]:
    times, first = [report.time_ns for report in said], 0
    for demonstration, next_start in _with_next_starts(demonstrations):
        last, late = (
            max(first, bisect_left(times, next_start)),
            bisect_left(times, demonstration.end_ns + _AT_THE_END_NS),
        )
        if max(first, bisect_left(times, demonstration.start_ns)) == last < late:
            last += 1  # Nothing was said since the start, so this is no reset: the next start overtook the verdict.
        ended = max(first, bisect_right(times, demonstration.end_ns))
        during, after = said[max(ended - 1, first) : ended], said[ended : min(ended + 1, last)]
        # A flag that is sent all the time may rise only once the stop is known.
        risen = [report for report in said[ended : min(last, late)] if report.value is True]
        yield risen or _verdict(during, after, demonstration.end_ns)
        first = last


def _with_next_starts(demonstrations: list[Demonstration]) -> Iterator[tuple[Demonstration, int]]:
    return zip(demonstrations, [*(later.start_ns for later in demonstrations[1:]), _NEVER], strict=False)


def _verdict(during: list[LabelMessage], after: list[LabelMessage], end_ns: int) -> Chosen:
    """The message that gives a demonstration's verdict, which comes around its end.

    A message long before or after the end is a reset.
    """
    if during and end_ns - during[0].time_ns <= _AT_THE_END_NS:
        return during
    return sorted(during + after, key=lambda report: abs(report.time_ns - end_ns))[:1]
