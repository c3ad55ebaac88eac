"""Where in a capture each demonstration lies, by the topic that marks them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from bagmill.errors import CaptureError, listed
from bagmill.project.episodes import Episodes, Event
from bagmill.units import SECOND

# A start that comes again this soon is a state being repeated, not a new demonstration.
_REPEAT_NS = 2 * SECOND
_WORDS = {"true": True, "false": False, "1": True, "0": False, "": False}


class Report(NamedTuple):
    time_ns: int  # on the robot's clock
    log_ns: int
    value: Any


@dataclass(frozen=True)
class Demonstration:
    start_ns: int
    end_ns: int
    opens_log_ns: int | None = None
    start_by: str | None = None  # what set that end, if not the capture's own
    end_by: str | None = None
    unfinished: str | None = None  # why its end is unknown


def marked(settings: Episodes, reports: dict[str, list[Report]], last_ns: int) -> list[Demonstration]:
    found: list[Demonstration] = []
    opened: Report | None = None

    def close(end_ns: int, unfinished: str | None) -> None:
        if opened:
            found.append(
                Demonstration(opened.time_ns, end_ns, opened.log_ns, "episode start", "episode stop", unfinished)
            )

    edges = _flag_edges(reports["episodes.flag"]) if "episodes.flag" in reports else _event_edges(settings, reports)
    for report, starts in edges:
        close(report.time_ns - 1, "the next one started before it was stopped" if starts else None)
        opened = report if starts else None
    close(max(last_ns, opened.time_ns if opened else 0), "the capture ends before it was stopped")
    if not found:
        topics = listed(dict.fromkeys(topic for each in settings.markers().values() for topic in each.topic))
        values = listed(
            dict.fromkeys(
                repr(each.value) for name in reports if name.startswith("episodes.") for each in reports[name]
            )
        )
        raise CaptureError(
            f"{topics} never starts an episode: its values are {values}. Check the profile's `episodes`."
        )
    return found


def _flag_edges(reports: list[Report]) -> Iterator[tuple[Report, bool]]:
    """A flag is up while it is true or not zero. A counter that moves on starts the next demonstration."""
    last: Any = False
    for report in reports:
        value = _WORDS.get(report.value.strip().lower()) if isinstance(report.value, str) else report.value or False
        if value is None:
            raise CaptureError(
                f"the topic that marks its episodes says {report.value!r:.40}, which is no flag. "
                "Name its words in the profile: episodes: {..., start: WORD, stop: WORD}"
            )
        if value != last:
            yield from [(report, False)] * bool(last) + [(report, True)] * bool(value)
        last = value


def _event_edges(settings: Episodes, reports: dict[str, list[Report]]) -> Iterator[tuple[Report, bool]]:
    events = [
        (report, starts)
        for name, event, starts in (("stop", settings.stop, False), ("start", settings.start, True))
        for report in reports[f"episodes.{name}"]
        if event and _is_event(report.value, event)
    ]
    last_start = None
    for report, starts in sorted(events, key=lambda event: event[0].time_ns):
        if not (starts and last_start is not None and report.time_ns - last_start < _REPEAT_NS):
            yield report, starts
        last_start = report.time_ns if starts else None


def _is_event(value: Any, event: Event) -> bool:
    return not event.value or any(
        value == each or str(value).strip().lower() == str(each).lower() for each in event.value
    )
