"""Captures that their source no longer has. A source that cannot be listed tells nothing."""

from collections.abc import Iterator

from bagmill.stages.run import Run
from bagmill.store.records import Capture


def find_gone(run: Run) -> dict[str, str]:
    """By ID, robot and name."""
    return {capture.id: f"{capture.robot}/{capture.name}" for capture in _not_in_sources(run)}


def find_absences(run: Run) -> dict[str, str]:
    """By robot and name, what became of those that are archived in place."""
    return {
        run.survey.partitions[capture.id]: (
            f"it is archived in place, but has changed or is gone. Restore it, or `bagmill forget {capture.id}`."
        )
        for capture in _not_in_sources(run)
        if not capture.archive and not run.survey.files(capture)
    }


def _not_in_sources(run: Run) -> Iterator[Capture]:
    views, survey = {view.robot: view for view in run.sources if not view.problem}, run.survey
    arriving = {(view.robot, found.name) for view in views.values() for found in view.new + view.waiting}
    for capture in survey.records.captures.values():
        if capture.id in survey.in_sources or capture.robot not in views or (capture.robot, capture.name) in arriving:
            continue
        if capture.id not in survey.successors and capture.id not in survey.left_out:
            yield capture
