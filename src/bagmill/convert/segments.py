"""Spreads clips over the workers: a long one by its segments, and cameras that share chunks together."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

from bagmill.convert.encoding import ClipTask, side_by_side
from bagmill.media.clips import Tally
from bagmill.workers.backlog import Backlog
from bagmill.workers.contract import Task

# A clip, its segment's number of steps, and the segment's first step, or None for the task that completes the clip.
_Tag = tuple[ClipTask, int, int | None]

_MOST_TOGETHER = 4


class ClipWork:
    """Give `backlog` to the workers, and each of its results to `receive`."""

    def __init__(self, clips: dict[ClipTask, str], advance: Callable[[int], None]) -> None:
        """`clips` has the ID of each clip's capture."""
        self.backlog: Backlog[Any] = Backlog(task for group in _groups(clips) for task in _tasks(group))
        self._captures, self._advance, self.frames_encoded = clips, advance, 0
        self._left, self._errors = Counter(clips.values()), dict[str, Exception]()
        self._begun: dict[ClipTask, dict[int, Tally | Exception]] = {}

    def receive(self, tags: list[_Tag], outcomes: Any) -> Iterator[tuple[str, Exception | None]]:
        """Yields each capture's ID and error once, when all its clips are stored or have failed."""
        for clip, error in self._ended(tags, outcomes):
            capture_id = self._captures[clip]
            self._left[capture_id] -= 1
            if error:
                self._errors[capture_id] = error
            else:
                self.frames_encoded += clip.frames_encoded()
            if not self._left[capture_id]:
                yield capture_id, self._errors.pop(capture_id, None)

    def _ended(self, tags: list[_Tag], outcomes: Any) -> Iterator[tuple[ClipTask, Exception | None]]:
        outcomes = outcomes if isinstance(outcomes, list) else [outcomes] * len(tags)
        for (clip, steps, first), outcome in zip(tags, outcomes, strict=True):
            self._advance(steps)
            if first is not None:
                self._begun.setdefault(clip, {})[first] = outcome
                if len(self._begun[clip]) < len(clip.segments):
                    continue
                parts = [part for _, part in sorted(self._begun.pop(clip).items())]
                tallies = [part for part in parts if isinstance(part, Tally)]
                if len(tallies) == len(parts):
                    self.backlog.add([(clip, 0, None)], partial(clip.keep, tallies))
                    continue
                outcome = next(part for part in parts if isinstance(part, Exception))
            clip.discard()
            yield clip, outcome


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
    for segment in segments:
        works = [partial(clip.process_segment, segment) for clip in group]
        yield [(clip, len(segment), segment.start) for clip in group], partial(side_by_side, works)
