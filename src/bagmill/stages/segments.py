"""Spreads clips over the workers, a long one by its segments."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from bagmill.media.clips import Tally
from bagmill.tasks.encoding import ClipTask
from bagmill.workers.contract import Task, Workers

# A segment's number of steps, and its first; None for the task that completes its clip.
_Tag = tuple[ClipTask, int, int | None]


def make_clips(
    workers: Workers, clips: Iterable[ClipTask], advance: Callable[[int], None]
) -> Iterator[tuple[ClipTask, Exception | None]]:
    """Each clip once, when it is stored or has failed."""
    begun: dict[ClipTask, dict[int, Tally | Exception]] = {}
    joins: deque[tuple[_Tag, Task]] = deque()

    def with_joins(tasks: Iterator[tuple[_Tag, Task]]) -> Iterator[tuple[_Tag, Task]]:
        while task := (joins.popleft() if joins else next(tasks, None)):
            yield task

    tasks = (task for clip in clips for task in _tasks(clip))
    for _ in range(2):  # the last joins come due only when the other tasks have run out
        for (clip, steps, first), outcome in workers.map(with_joins(tasks)):
            advance(steps)
            if first is not None:
                begun.setdefault(clip, {})[first] = outcome
                if len(begun[clip]) < len(clip.segments):
                    continue
                outcomes = [each for _, each in sorted(begun.pop(clip).items())]
                tallies = [each for each in outcomes if isinstance(each, Tally)]
                if len(tallies) == len(outcomes):
                    joins.append(((clip, 0, None), partial(clip.keep, tallies)))
                    continue
                outcome = next(each for each in outcomes if isinstance(each, Exception))
            clip.discard()
            yield clip, outcome


def _tasks(clip: ClipTask) -> list[tuple[_Tag, Task]]:
    try:
        segments = clip.segments
    except Exception:
        segments = []  # a worker will meet the same error, and report it
    if len(segments) < 2:
        return [((clip, clip.steps, None), clip.whole)]
    return [((clip, len(each), each.start), partial(clip.encode, each)) for each in segments]
