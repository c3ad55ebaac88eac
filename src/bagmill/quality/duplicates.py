"""The same moments of one robot in two captures: the same times, and the same state at them.

Each episode has a trace, which is its state at round times of the robot's clock. Sorting all marks of all traces
brings equal ones together, so the work grows with the fleet and not with its square.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array, Times
from bagmill.model.units import CALENDAR_NS, SECOND
from bagmill.quality.joints import Part
from bagmill.quality.measurements import unpacked

_MARK_NS = SECOND // 4  # doubled until an episode has few enough
_MOST_MARKS = 32
_NEIGHBOURS = 3
_AGREEING = 0.9
_FAR_LONGER = 2


class Candidate(NamedTuple):
    capture: str
    start_ns: int
    end_ns: int  # the last step
    log_start_ns: int
    trace: str
    is_sound: bool


class Duplicate(NamedTuple):
    twin: int
    start_ns: int
    end_ns: int
    share: float


def trace_of(time_ns: Times, state: list[Part]) -> Array:
    """A hash of all values, how far a grid in another phase could move a mark, and two mixtures at each mark."""
    values = np.hstack([part.values for part in state] or [np.zeros((len(time_ns), 1))])
    digest = np.frombuffer(hashlib.sha256(np.ascontiguousarray(values).data).digest()[:6], "<u2")
    order = np.arange(1, values.shape[1] + 1)
    mixed = np.array([(values * np.cos(order * turn)).sum(axis=1) for turn in (0.7, 2.3)])
    slack = sum(
        share * abs(np.diff(mixed, degree)).max(initial=0) for degree, share in ((0, 1e-6), (1, 0.1), (2, 0.25))
    )
    start_ns, end_ns = int(time_ns[0]), int(time_ns[-1])
    marks = np.array(_marks(start_ns, end_ns)) * _MARK_NS - start_ns
    return np.concatenate(
        [digest, [slack], np.ravel([np.interp(marks, time_ns - start_ns, mixture) for mixture in mixed], "F")]
    )


def find_duplicates(ranked: Sequence[Candidate], least_share: float) -> dict[int, Duplicate]:
    """The duplicates among one robot's episodes, which come best first. A duplicate's twin is never a duplicate."""
    alike = defaultdict(set)
    for one, other in _pairs(ranked):
        alike[max(one, other)].add(min(one, other))
    duplicates: dict[int, Duplicate] = {}
    displaced = defaultdict(list)

    def against(number: int, twins: Sequence[int]) -> Duplicate | None:
        shared = [_shared(ranked[number], ranked[twin], twin) for twin in twins]
        share = min(1.0, sum(overlap.share for overlap in shared))
        return max(shared, key=lambda overlap: overlap.share)._replace(share=share) if share > least_share else None

    for number in sorted(alike):
        twins = {duplicates[other].twin if other in duplicates else other for other in alike[number]}
        twins = {twin for twin in twins if ranked[twin].capture != ranked[number].capture}
        parts = [twin for twin in sorted(twins) if _takes_place_of(ranked[number], ranked[twin], least_share)]
        if duplicate := against(number, sorted(twins - set(parts))):
            duplicates[number] = duplicate
            displaced[duplicate.twin].append(number)
            continue
        for member in [member for twin in parts for member in (twin, *displaced.pop(twin, ()))]:
            duplicates.pop(member, None)
            if duplicate := against(member, [number]):
                duplicates[member] = duplicate
                displaced[number].append(member)
    return duplicates


def _takes_place_of(later: Candidate, earlier: Candidate, least_share: float) -> bool:
    """Only a far longer episode replaces an earlier one, so that a second recording leaves a dataset as it is."""
    is_longer = later.end_ns - later.start_ns > _FAR_LONGER * (earlier.end_ns - earlier.start_ns)
    is_covered = _shared(earlier, later, 0).share > least_share
    return later.is_sound and is_covered and (is_longer or _shared(later, earlier, 0).share <= least_share)


def _shared(one: Candidate, other: Candidate, twin: int) -> Duplicate:
    start_ns, end_ns = max(one.start_ns, other.start_ns), min(one.end_ns, other.end_ns)
    return Duplicate(twin, start_ns, end_ns, max(0, end_ns - start_ns) / max(1, one.end_ns - one.start_ns))


def _marks(start_ns: int, end_ns: int) -> range:
    stride = 1 << ((end_ns - start_ns) // (_MARK_NS * _MOST_MARKS)).bit_length()
    return range(-(-start_ns // (_MARK_NS * stride)) * stride, end_ns // _MARK_NS + 1, stride)


def _pairs(episodes: Sequence[Candidate]) -> Iterator[tuple[int, int]]:
    # Every run of a simulator has the same times. There only the recorder's clock tells one run from another, and
    # where that too is simulated, only a copy of every value is a duplicate.
    timeless: dict[tuple[int, int, str], int] = {}
    clocks: tuple[list[tuple[int, int, int]], ...] = ([], [])
    for number, episode in enumerate(episodes):
        if episode.start_ns >= CALENDAR_NS:
            clocks[0].append((episode.start_ns, episode.end_ns, number))
        elif episode.log_start_ns >= CALENDAR_NS:
            clocks[1].append((episode.log_start_ns, episode.log_start_ns + episode.end_ns - episode.start_ns, number))
        elif (first := timeless.setdefault((episode.start_ns, episode.log_start_ns, episode.trace), number)) != number:
            yield first, number
    for periods in clocks:
        for group in _overlapping(periods):
            yield from ((group[one], group[other]) for one, other in _agreeing([episodes[index] for index in group]))


def _overlapping(periods: list[tuple[int, int, int]]) -> Iterator[list[int]]:
    group, latest = list[int](), 0
    for start, end, number in [*sorted(periods), (2**64, 0, 0)]:
        if start >= latest:
            if len(group) > 1:
                yield sorted(group)
            group = []
        group.append(number)
        latest = max(latest, end)


def _agreeing(episodes: list[Candidate]) -> Iterator[tuple[int, int]]:
    marks = [_marks(episode.start_ns, episode.end_ns) for episode in episodes]
    traces = [unpacked([episode.trace]) for episode in episodes]
    owners = np.repeat(np.arange(len(episodes)), [len(episode_marks) for episode_marks in marks])
    times = np.concatenate(
        [np.arange(episode_marks.start, episode_marks.stop, episode_marks.step) for episode_marks in marks]
    )
    values = np.concatenate([trace[4:] for trace in traces]).reshape(-1, 2)
    order = np.lexsort((values[:, 0], times))
    owners, times, values = owners[order], times[order], values[order]
    slack, votes = np.array([trace[3] for trace in traces])[owners], []
    for shift in range(1, _NEIGHBOURS + 1):
        apart = abs(values[shift:] - values[:-shift]).max(axis=1, initial=0)
        same = (times[shift:] == times[:-shift]) & (apart <= np.minimum(slack[shift:], slack[:-shift]))
        pairs = np.sort([owners[shift:][same], owners[:-shift][same]], axis=0)
        votes.append(pairs[0] * len(episodes) + pairs[1])
    codes, counts = np.unique(np.concatenate(votes), return_counts=True)
    ones, others = np.divmod(codes, len(episodes))
    firsts, lasts, strides = np.array(
        [(episode_marks.start, episode_marks.stop - 1, episode_marks.step) for episode_marks in marks]
    ).T
    stride = np.maximum(strides[ones], strides[others])
    common = np.minimum(lasts[ones], lasts[others]) // stride + -np.maximum(firsts[ones], firsts[others]) // stride + 1
    agree = counts >= _AGREEING * common
    yield from zip(ones[agree].tolist(), others[agree].tolist(), strict=True)
