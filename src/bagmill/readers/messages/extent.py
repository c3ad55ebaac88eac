"""When a bag was recorded and which topics it has, and from that, which bags were recorded side by side."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.dates import is_date
from bagmill.model.units import SECOND
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.message import Damage, MalformedMessageError
from bagmill.readers.messages.decoders.choice import decoder
from bagmill.readers.messages.recording import Recording
from bagmill.readers.names import same_topic

_CLOCK = "/clock"
_LEAST_OVERLAP_NS = SECOND  # one recorder may start as another stops


class Extent(NamedTuple):
    first_ns: int
    last_ns: int
    messages: int
    topics: frozenset[str]

    def shared_ns(self, other: "Extent") -> int:
        return min(self.last_ns, other.last_ns) - max(self.first_ns, other.first_ns)

    def overlaps(self, other: "Extent") -> bool:
        shorter_ns = min(self.shared_ns(self), other.shared_ns(other))
        return self.shared_ns(other) >= min(_LEAST_OVERLAP_NS, shorter_ns // 2)


def read_extent(files: ReaderInput) -> Extent | None:
    """None if the bag cannot be read, or its log times are no real dates: every boot and simulation has such times."""
    try:
        with Recording(files) as recording:
            log_range, topics = recording.outline()
            if not log_range or not is_date(log_range.first_ns) or (_CLOCK in topics and _logs_sim_time(recording)):
                return None
    except (CaptureError, Damage):
        return None
    return Extent(*log_range, frozenset(topics))


def _logs_sim_time(recording: Recording) -> bool:
    for message in recording.messages(lambda channel: same_topic(channel.topic) == _CLOCK, as_recorded=True):
        try:
            clock = decoder(message.channel)(message.data).clock
            return bool(abs(clock.sec * SECOND - message.log_ns) < 5 * SECOND)
        except (MalformedMessageError, AttributeError):
            return True
    return False


class Pairing(NamedTuple):
    """Bags by their keys."""

    companions: dict[str, list[str]]  # by leader, in order of time
    rivals: dict[str, tuple[str, str]]  # of a bag that stays alone: two bags that nothing chooses between


def pair_bags(leaders: Mapping[str, Extent], others: Mapping[str, Extent], wanted: Set[str]) -> Pairing:
    """Give each leader the other bags that overlap it, and have `wanted` topics but none of its own.

    Two bags that have one of those topics at one time are copies or two robots, so neither is joined to any.
    """
    keys = sorted(leaders, key=lambda key: (leaders[key][:3], key)) if others else []
    starts = np.array([leaders[key].first_ns for key in keys], np.int64)
    reaches = np.maximum.accumulate(np.array([leaders[key].last_ns for key in keys], np.int64))

    def overlapping(extent: Extent) -> Iterator[str]:
        near = keys[np.searchsorted(reaches, extent.first_ns) : np.searchsorted(starts, extent.last_ns, "right")]
        return (key for key in near if leaders[key].overlaps(extent))

    pairing = Pairing({}, {})
    for key in sorted(others, key=lambda key: (others[key][:3], key)):
        offered = others[key].topics & wanted
        for leader in overlapping(others[key]) if offered else ():
            if rival := next((rival for rival in overlapping(leaders[leader]) if rival != leader), None):
                pairing.rivals.setdefault(key, (leader, rival))
            elif not offered & leaders[leader].topics:
                pairing.companions.setdefault(leader, []).append(key)
    for leader, companions in list(pairing.companions.items()):
        contested = dict(_contested(companions, others, wanted))
        pairing.rivals.update(contested)
        companions[:] = (key for key in companions if key not in contested)
        if not companions:
            del pairing.companions[leader]
    return pairing


def _contested(
    keys: Sequence[str], extents: Mapping[str, Extent], wanted: Set[str]
) -> Iterator[tuple[str, tuple[str, str]]]:
    for one, other in combinations(keys, 2):
        if extents[one].overlaps(extents[other]) and extents[one].topics & extents[other].topics & wanted:
            yield from ((key, (one, other)) for key in (one, other))
