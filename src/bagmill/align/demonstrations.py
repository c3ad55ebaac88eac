"""Where in a capture each demonstration lies, by the topic that marks them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from bagmill.errors import CaptureError, listed
from bagmill.model.units import SECOND
from bagmill.project.episodes import Episodes, Event

# A start that comes again this soon is a state being repeated, not a new demonstration.
_REPEAT_NS = 2 * SECOND
_BOUNCE_NS, _TAP_NS, _KEY_DELAY_NS = SECOND // 8, SECOND // 4, SECOND * 7 // 10
_WORDS = {"true": True, "false": False, "1": True, "0": False, "": False}


class LabelMessage(NamedTuple):
    time_ns: int  # on the robot's clock
    log_ns: int
    value: Any


@dataclass(frozen=True)
class Demonstration:
    start_ns: int
    end_ns: int
    opens_log_ns: int | None = None
    start_by: str | None = None  # the rule that set the start, unless it is the capture's start
    end_by: str | None = None
    unfinished: str | None = None  # why its end is unknown


def marked(settings: Episodes, reports: dict[str, list[LabelMessage]], last_ns: int) -> list[Demonstration]:
    demonstrations: list[Demonstration] = []
    opened: LabelMessage | None = None

    def close(end_ns: int, unfinished: str | None) -> None:
        if opened:
            demonstrations.append(
                Demonstration(opened.time_ns, end_ns, opened.log_ns, "episode start", "episode stop", unfinished)
            )

    edges = _flag_edges(reports["episodes.flag"]) if "episodes.flag" in reports else _event_edges(settings, reports)
    for report, starts in edges:
        close(report.time_ns - 1, "the next one started before it was stopped" if starts else None)
        opened = report if starts else None
    close(max(last_ns, opened.time_ns if opened else 0), "the capture ends before it was stopped")
    if not demonstrations:
        topics = listed(dict.fromkeys(topic for marker in settings.markers().values() for topic in marker.topic))
        values = listed(
            dict.fromkeys(
                repr(message.value) for name in reports if name.startswith("episodes.") for message in reports[name]
            )
        )
        raise CaptureError(
            f"{topics} never starts an episode: its values are {values}. Check the profile's `episodes`."
        )
    return demonstrations


def _flag_edges(reports: list[LabelMessage]) -> Iterator[tuple[LabelMessage, bool]]:
    """The messages that start (True) or stop a demonstration.

    A flag is up while it is true or not zero, and a counter that moves on starts the next.
    """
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


def _event_edges(settings: Episodes, reports: dict[str, list[LabelMessage]]) -> Iterator[tuple[LabelMessage, bool]]:
    assert settings.start
    assert settings.stop
    starts, stops = (
        [message for message in reports[f"episodes.{name}"] if _is_event(message.value, event)]
        for name, event in (("start", settings.start), ("stop", settings.stop))
    )
    markers = settings.markers()
    if markers["start"] == markers["stop"] and any(_is_event(message.value, settings.stop) for message in starts):
        yield from _toggled_edges(reports["episodes.start"], settings.start, settings.stop)
        return
    events = [(message, False) for message in stops] + [(message, True) for message in starts]
    last_start = None
    for report, is_start in sorted(events, key=lambda event: event[0].time_ns):
        if not (is_start and last_start is not None and report.time_ns - last_start < _REPEAT_NS):
            yield report, is_start
        last_start = report.time_ns if is_start else None


def _toggled_edges(reports: list[LabelMessage], start: Event, stop: Event) -> Iterator[tuple[LabelMessage, bool]]:
    """The starts and stops where one pedal does both. A pedal that is held, or bounces, counts as pressed once."""
    presses = [
        message.time_ns for message in reports if _is_event(message.value, start) and _is_event(message.value, stop)
    ]
    tells_release = any(not (_is_event(message.value, start) or _is_event(message.value, stop)) for message in reports)
    waits = pairwise(later - earlier for earlier, later in pairwise([-(2**62), *presses, 2**63]))
    is_open = is_down = False
    for report in reports:
        starts, stops = _is_event(report.value, start), _is_event(report.value, stop)
        if starts and stops:
            since, until = next(waits)
            # A keyboard waits a moment, and then repeats its key quickly.
            is_held = (
                since < _REPEAT_NS if tells_release else since < (_KEY_DELAY_NS if until < _BOUNCE_NS else _TAP_NS)
            )
            if since > _BOUNCE_NS and not (is_down and is_held):
                is_open = not is_open
                yield report, is_open
        elif (starts or stops) and starts != is_open:
            is_open = starts
            yield report, is_open
        is_down = starts and stops


def _is_event(value: Any, event: Event) -> bool:
    return not event.value or is_one_of(value, event.value)


def is_one_of(value: Any, words: Iterable[Any]) -> bool:
    """Whether a message's value is one of those that the profile lists. Texts match in any case."""
    return any(value == word or str(value).strip().lower() == str(word).lower() for word in words)
