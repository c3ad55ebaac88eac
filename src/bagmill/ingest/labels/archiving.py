"""Keeps the label files that lie beside captures, whenever they arrive."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from bagmill.errors import LabelError
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.labels.matching import LabelFiles, match_label_files
from bagmill.ingest.labels.parsing import kept_text, read_sidecars, shown_problem
from bagmill.ingest.labels.precedence import settled_labels
from bagmill.ingest.sources import SourceScan
from bagmill.model.labels import RECORDED_AT, Labels
from bagmill.readers.discovery.folders import SourceEntry
from bagmill.readers.names import stem
from bagmill.remote.server import UnreachableError
from bagmill.report import explain
from bagmill.run import Run
from bagmill.store.records import Sidecar, now
from bagmill.yaml_files import MAX_BYTES

_READ_AT_ONCE = 8
_OF_ONE_ATTEMPT = {"success", "exclude", RECORDED_AT}


def label_files_of(index: CaptureIndex, view: SourceScan) -> LabelFiles:
    if view.label_files is None:
        present = chain(view.listing.captures, view.left_out, view.listing.unopened)
        recorded = (each for each in index.records.captures.values() if each.robot == view.robot)
        view.label_files = match_label_files(view.listing.sidecars, present, recorded)
    return view.label_files


def changed_sidecars(
    index: CaptureIndex, view: SourceScan
) -> tuple[dict[str, tuple[str, list[SourceEntry]]], dict[str, list[str]]]:
    """By name, the capture and its label files where they changed; and the sightings of all."""
    if not view.listing.sidecars and not index.records.sidecars:
        return {}, {}
    matches = label_files_of(index, view)
    pairs = [(name, capture_id, files) for name, (capture_id, files) in matches.of_wiped.items()]
    pairs += [(found.name, capture_id, matches.of_present.get(found.name, [])) for found, capture_id in view.known]

    before, changed, seen = index.scan_cache.sidecars.get(view.robot, {}), {}, {}
    for name, capture_id, files in pairs:
        # A file with no message, such as an empty one, may be the beginning of anything.
        capture = index.records.captures.get(capture_id)
        if (
            not capture
            or capture.start_ns is None
            or (capture_id := index.current(capture_id)) not in index.records.captures
        ):
            continue
        if files:
            seen[name] = [" ".join(f"{found.name}:{found.signature}" for found in files), capture_id]
        # Removing a label file takes no labels away, since robots are wiped; but it withdraws a broken one.
        withdrawn = not files and (last := index.given.sidecar(capture_id)) and last.problem and last.stem == stem(name)
        if withdrawn or (files and before.get(name) != seen[name]):
            changed[name] = capture_id, files
    return changed, seen


def take_sidecars(run: Run, view: SourceScan) -> None:
    changed, seen = changed_sidecars(run.index, view)
    by_stem: dict[str, list[str]] = defaultdict(list)
    for capture_id, history in run.index.records.sidecars.items() if changed else ():
        if history and (capture := run.index.records.captures.get(capture_id)) and capture.robot == view.robot:
            by_stem[history[-1].stem].append(capture_id)
    reads = _reads(run, view, changed)
    for name, (capture_id, _) in changed.items():
        title = f"{view.robot}/{run.index.records.captures[capture_id].name}"
        try:
            _keep(run, reads.pop(name)(), by_stem[stem(name)])
        except OSError as error:
            seen.pop(name, None)
            if isinstance(error, UnreachableError):
                run.report.unreachable[view.robot] = explain(error)
            else:
                run.report.failures[title] = f"its label file cannot be kept: {explain(error)}"
            run.report.try_again = True
            # Until it can be read, the capture is treated as if it were broken; nothing is written.
            run.index.records.sidecars[capture_id].append(
                Sidecar(capture_id, stem(name), {}, {}, explain(error), now())
            )
    # Those that an offline robot could not show need not be read again when it is back.
    unlisted = run.index.scan_cache.sidecars.get(view.robot, {}) if view.problem else {}
    run.index.scan_cache.sidecars[view.robot] = unlisted | seen


def _reads(
    run: Run, view: SourceScan, changed: dict[str, tuple[str, list[SourceEntry]]]
) -> dict[str, Callable[[], Sidecar]]:
    """Remote ones are asked for side by side, since each takes a round trip."""
    reads: dict[str, Callable[[], Sidecar]] = {
        name: partial(_read, capture_id, stem(name), files, run.store.scratch)
        for name, (capture_id, files) in changed.items()
    }
    if not run.project.settings.robots[view.robot].url:
        return reads
    with ThreadPoolExecutor(_READ_AT_ONCE) as pool:
        return {name: pool.submit(read).result for name, read in reads.items()}


def _keep(run: Run, sidecar: Sidecar, namesakes: list[str]) -> None:
    records = run.index.records
    history = [each for each in run.index.given.history(sidecar.capture_id) if each.stem == sidecar.stem]
    last = history[-1] if history else None
    if not sidecar.files:  # a broken one was removed, so the last sound one holds again
        sound = next((each for each in reversed(history) if not each.problem), sidecar)
        records.add_sidecar(replace(sound, capture_id=sidecar.capture_id, at=sidecar.at))
        return
    if last and (last.files, last.modified_s) == (sidecar.files, sidecar.modified_s):
        return
    # Where a name is reused, these very files may have been taken for an earlier capture's.
    for other in (each for each in dict.fromkeys(map(run.index.current, namesakes)) if each != sidecar.capture_id):
        *earlier, theirs = run.index.given.history(other)
        if (theirs.files, theirs.modified_s) != (sidecar.files, sidecar.modified_s):
            continue
        ours, its = (
            abs(records.captures[each.capture_id].modified_s - sidecar.modified_s) for each in (sidecar, theirs)
        )
        if ours < its or (earlier and ours < run.project.settings.settle_s):
            # They only came before their capture, as rsync's order has it.
            records.add_sidecar(
                replace(earlier[-1], at=now()) if earlier else Sidecar(other, theirs.stem, {}, {}, None, now())
            )
        else:
            # They were left behind. They may describe a series, but not when this attempt was or how it went.
            kept = {
                name: value
                for name, value in (sidecar.labels | settled_labels(sidecar.labels)[0]).items()
                if _OF_ONE_ATTEMPT.isdisjoint(settled_labels({name: value})[0])
            }
            sidecar = replace(sidecar, labels=kept)
    if last is None or (last.files, last.labels) != (sidecar.files, sidecar.labels):
        records.add_sidecar(sidecar)


def _read(capture_id: str, name: str, files: list[SourceEntry], scratch: Path) -> Sidecar:
    contents = {}
    for found in files:
        path = replace(found.remote_files[0], scratch=scratch) if found.is_remote else Path(found.paths[0])
        with path.open("rb") as file:
            contents[found.name] = file.read(MAX_BYTES + 1)
    labels: Labels = {}
    problem = None
    try:
        labels = read_sidecars(contents)
    except LabelError as error:
        problem = shown_problem(str(error))
    return Sidecar(
        capture_id,
        name,
        {file: kept_text(content, labels) for file, content in contents.items()},
        labels,
        problem,
        now(),
        max((found.modified_s for found in files), default=0),
    )
