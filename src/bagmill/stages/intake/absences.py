"""Captures that are archived in place, and that their source no longer has."""

from bagmill.stages.run import Run


def find_absences(run: Run) -> dict[str, str]:
    """By robot and name, what became of each. A source that cannot be listed tells nothing."""
    views, survey, absent = {view.robot: view for view in run.sources if not view.problem}, run.survey, {}
    arriving = {(view.robot, found.name) for view in views.values() for found in view.new + view.waiting}
    for capture in survey.records.captures.values():
        if capture.archive or capture.id in survey.in_sources or capture.robot not in views:
            continue
        is_wanted = capture.id not in survey.successors and run.project.settings.robots[capture.robot].takes(
            capture.name
        )
        if is_wanted and (capture.robot, capture.name) not in arriving and not survey.files(capture):
            absent[survey.partitions[capture.id]] = (
                f"it is archived in place, but has changed or is gone. Restore it, or `bagmill forget {capture.id}`."
            )
    return absent
