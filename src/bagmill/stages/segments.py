"""Spreads clips over the workers: a long one by its segments, and cameras that share chunks together."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

from bagmill.media.clips import Tally
from bagmill.tasks.encoding import ClipTask, side_by_side
from bagmill.workers.contract import Task, Workers

# A segment's number of steps, and its first; None for the work that completes its clip.
_Tag = tuple[ClipTask, int, int | None]

_MOST_TOGETHER = 4


def make_clips(
    workers: Workers, clips: Iterable[ClipTask], advance: Callable[[int], None]
) -> Iterator[tuple[ClipTask, Exception | None]]:
    """Each clip once, when it is stored or has failed."""
    begun: dict[ClipTask, dict[int, Tally | Exception]] = {}
    joins: deque[tuple[list[_Tag], Task]] = deque()

    def with_joins(tasks: Iterator[tuple[list[_Tag], Task]]) -> Iterator[tuple[list[_Tag], Task]]:
        while task := (joins.popleft() if joins else next(tasks, None)):
            yield task

    tasks = (task for group in _groups(clips) for task in _tasks(group))
    for _ in range(2):  # the last joins come due only when the other tasks have run out
        for (clip, steps, first), outcome in _singly(workers.map(with_joins(tasks))):
            advance(steps)
            if first is not None:
                begun.setdefault(clip, {})[first] = outcome
                if len(begun[clip]) < len(clip.segments):
                    continue
                outcomes = [each for _, each in sorted(begun.pop(clip).items())]
                tallies = [each for each in outcomes if isinstance(each, Tally)]
                if len(tallies) == len(outcomes):
                    joins.append(([(clip, 0, None)], partial(clip.keep, tallies)))
                    continue
                outcome = next(each for each in outcomes if isinstance(each, Exception))
            clip.discard()
            yield clip, outcome


def _singly(finished: Iterable[tuple[list[_Tag], Any]]) -> Iterator[tuple[_Tag, Any]]:
    for tags, outcome in finished:
        yield from zip(tags, outcome if isinstance(outcome, list) else [outcome] * len(tags), strict=True)


def _groups(clips: Iterable[ClipTask]) -> Iterator[list[ClipTask]]:
    for _, same_episode in groupby(clips, lambda clip: clip.content):
        cameras = list(same_episode)
        sharing = [clip for clip in cameras if len(cameras) > 1 and _plan(clip)[1]]
        yield from ([clip] for clip in cameras if clip not in sharing)
        for _, alike in groupby(sharing, lambda clip: clip.segments):
            group = list(alike)
            yield from (group[first : first + _MOST_TOGETHER] for first in range(0, len(group), _MOST_TOGETHER))


def _plan(clip: ClipTask) -> tuple[list[range], bool]:
    try:
        return clip.segments, clip.shares_chunks
    except Exception:
        return [], False  # a worker will meet the same error, and report it


def _tasks(group: list[ClipTask]) -> Iterator[tuple[list[_Tag], Task]]:
    segments, _ = _plan(group[0])
    if len(segments) < 2:
        yield [(clip, clip.steps, None) for clip in group], partial(side_by_side, [clip.whole for clip in group])
        return
    for each in segments:
        works = [partial(clip.encode, each) for clip in group]
        yield [(clip, len(each), each.start) for clip in group], partial(side_by_side, works)
