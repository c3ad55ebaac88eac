"""Captures that their source no longer has. A source that cannot be listed tells nothing."""

from collections import Counter
from collections.abc import Iterator

from bagmill.run import Run
from bagmill.store.records import Capture


def find_gone(run: Run) -> dict[str, str]:
    """By ID, robot and name. A name that fits several captures comes with the ID."""
    if not (missing := list(_not_in_sources(run))):
        return {}
    index = run.index
    current = [capture for capture in index.records.captures.values() if capture.id not in index.successors]
    holders = Counter((capture.robot, capture.name) for capture in current)
    # What is there but cannot be read has failed, and may well be the same episode.
    unreadable = {
        (capture.robot, capture.name)
        for capture in current
        if capture.arrays and not capture.arrays["numbers"] and capture.id in index.in_sources
    }
    return {
        capture.id: f"{capture.robot}/{capture.name}" + f" ({capture.id})" * (holders[capture.robot, capture.name] > 1)
        for capture in missing
        if not (
            capture.arrays and unreadable & {(capture.robot, name) for name in (capture.name, capture.arrays["set"])}
        )
    }


def find_absences(run: Run) -> dict[str, str]:
    """By robot and name, what became of those that are archived in place."""
    return {
        run.index.partitions[capture.id]: (
            f"it is archived in place, but has changed or is gone. Restore it, or `bagmill forget {capture.id}`."
        )
        for capture in _not_in_sources(run)
        if not capture.archive and not run.index.files(capture)
    }


def _not_in_sources(run: Run) -> Iterator[Capture]:
    views, index = {view.robot: view for view in run.sources if not view.problem}, run.index
    arriving = {(view.robot, found.name) for view in views.values() for found in view.new + view.waiting}
    for capture in index.records.captures.values():
        if capture.id in index.in_sources or capture.robot not in views or (capture.robot, capture.name) in arriving:
            continue
        if capture.id not in index.successors and capture.id not in index.left_out:
            yield capture
