"""Keeps the label files that lie beside captures, whenever they arrive."""

from collections import defaultdict
from pathlib import Path

from bagmill.captures.discovery import Found, stem
from bagmill.catalog.sidecars import read_sidecars
from bagmill.errors import LabelError
from bagmill.labels import Labels
from bagmill.stages.report import explain
from bagmill.stages.run import Run
from bagmill.stages.sources import SourceView
from bagmill.stages.survey import Survey
from bagmill.store.records import Sidecar, now
from bagmill.yaml_files import MAX_BYTES


def changed_sidecars(
    survey: Survey, view: SourceView
) -> tuple[dict[str, tuple[str, list[Found]]], dict[str, list[str]]]:
    """By stem, the capture and its label files where they changed; and the sightings of all."""
    if not view.listing.sidecars and not survey.records.sidecars:
        return {}, {}
    by_stem = defaultdict(list)
    for found in view.listing.sidecars:
        by_stem[found.stem].append(found)
    # A label file may come after its capture was wiped from the robot.
    recorded = sorted(
        (each for each in survey.records.captures.values() if each.robot == view.robot),
        key=lambda each: (each.archived_at, each.arrival),
    )
    owners = {
        stem(capture.name): (capture.id, [stem(capture.name)]) for capture in recorded if stem(capture.name) in by_stem
    }
    stems_of = {found.name: found.stems for found, _ in view.known}
    for names in stems_of.values():
        for name in names:
            owners.pop(name, None)
    present = {found.name for found, _ in view.known}
    for found in (found for found in view.listing.captures if found.name not in present):
        owners.pop(found.stem, None)  # they are for the file that is arriving under this name
    pairs = [(name, *owner, False) for name, owner in owners.items()]
    pairs += [(found.name, capture_id, stems_of[found.name], True) for found, capture_id in view.known]

    before, changed, seen = survey.sightings.sidecars.get(view.robot, {}), {}, {}
    for name, capture_id, stems, is_there in pairs:
        if (capture_id := survey.current(capture_id)) not in survey.records.captures:
            continue
        if files := [found for each in stems for found in by_stem.get(each, ())]:
            seen[name] = [" ".join(f"{found.name}:{found.signature}" for found in files), capture_id]
        # Removing a label file takes no labels away, since robots are wiped; but it withdraws a broken one.
        last = survey.sidecar(capture_id)
        withdrawn = not files and is_there and last and last.problem and last.stem == stems[0]
        if withdrawn or (files and before.get(name) != seen[name]):
            changed[name] = capture_id, files
    return changed, seen


def take_sidecars(run: Run, view: SourceView) -> None:
    changed, seen = changed_sidecars(run.survey, view)
    for name, (capture_id, files) in changed.items():
        title = f"{view.robot}/{run.survey.records.captures[capture_id].name}"
        try:
            sidecar = _read(capture_id, stem(name), files)
            history = run.survey.records.sidecars.get(capture_id, [])
            last = next((each for each in reversed(history) if each.stem == sidecar.stem), None)
            if last is None or last.files != sidecar.files:
                run.survey.records.add_sidecar(sidecar)
        except OSError as error:
            seen.pop(name, None)
            run.report.failures[title] = f"its label file cannot be kept: {explain(error)}"
            run.report.try_again = True
            # Until it can be read, the capture is treated as if it were broken; nothing is written.
            run.survey.records.sidecars[capture_id].append(
                Sidecar(capture_id, stem(name), {}, {}, explain(error), now())
            )
    run.survey.sightings.sidecars[view.robot] = seen


def _read(capture_id: str, name: str, files: list[Found]) -> Sidecar:
    contents = {}
    for found in files:
        with Path(found.paths[0]).open("rb") as file:
            contents[found.name] = file.read(MAX_BYTES + 1)
    labels: Labels = {}
    problem = None
    try:
        labels = read_sidecars(contents)
    except LabelError as error:
        problem = str(error)
    return Sidecar(
        capture_id,
        name,
        {file: content.decode("latin-1") for file, content in contents.items()},
        labels,
        problem,
        now(),
    )
