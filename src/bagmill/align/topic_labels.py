"""Which message of a label's topic describes which demonstration."""

from bisect import bisect_left, bisect_right
from typing import Any

from bagmill.align.demonstrations import Demonstration, Report
from bagmill.labels import label_name
from bagmill.units import SECOND

_AT_THE_END_NS = SECOND // 2


def labels_of(reports: dict[str, list[Report]], demonstrations: list[Demonstration]) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [{} for _ in demonstrations]
    next_starts = [each.start_ns for each in demonstrations[1:]] + [2**63]
    for name, said in (
        (name.removeprefix("labels."), each) for name, each in reports.items() if name.startswith("labels.")
    ):
        times = [report.time_ns for report in said]
        for number, (each, next_start) in enumerate(zip(demonstrations, next_starts, strict=True)):
            ended = bisect_right(times, each.end_ns)
            after = said[ended : min(ended + 1, bisect_left(times, next_start))]
            if label_name(name) == "success":
                during = said[max(ended - 1, bisect_left(times, each.start_ns) if number else 0) : ended]
                soon = said[ended : bisect_left(times, min(next_start, each.end_ns + _AT_THE_END_NS))]
                # A flag that is sent all the time may rise only once the stop is known.
                chosen = [report for report in soon if report.value is True] or _verdict(during, after, each.end_ns)
            else:
                chosen = said[max(ended - 1, 0) : ended] or after
            if chosen:
                found[number][name] = chosen[0].value
    return found


def _verdict(during: list[Report], after: list[Report], end_ns: int) -> list[Report]:
    """It is given around the end, and never carries over. What is said long before or after is a reset."""
    if during and end_ns - during[0].time_ns <= _AT_THE_END_NS:
        return during
    return sorted(during + after, key=lambda report: abs(report.time_ns - end_ns))[:1]
