"""Records the label files that lie beside captures, whenever they arrive or change."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from bagmill.errors import LabelError, explain
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.labels.matching import LabelFiles, match_label_files
from bagmill.ingest.labels.parsing import kept_text, read_sidecars, shown_problem
from bagmill.ingest.labels.precedence import settled_labels
from bagmill.ingest.scan_cache import ScanCache
from bagmill.ingest.sources import SourceScan
from bagmill.model.labels import RECORDED_AT, Labels
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.readers.names import stem
from bagmill.remote.server import UnreachableError
from bagmill.store.records import Sidecar, now
from bagmill.yaml_files import MAX_BYTES

_READ_AT_ONCE = 8
_OF_ONE_ATTEMPT = {"success", "exclude", RECORDED_AT}
Changes = dict[str, tuple[str, list[SourceEntry]]]  # by a capture's name: its ID, and its label files


@dataclass(frozen=True)
class ArchivedLabels:
    scans: Sequence[SourceScan]  # with their label files matched
    signatures: dict[str, dict[str, list[str]]]  # for the scan cache, by robot
    failures: Mapping[str, str]
    unreachable: Mapping[str, str]


def archive_label_files(index: CaptureIndex, scan_cache: ScanCache) -> ArchivedLabels:
    scans = [replace(scan, label_files=label_files_of(index, scan)) for scan in index.scans]
    signatures, failures, unreachable = {}, {}, {}
    for scan in scans:
        changes, seen = changed_label_files(index, scan, scan_cache)
        for name, error in _record_changes(index, scan.robot, changes):
            seen.pop(name, None)
            if isinstance(error, UnreachableError):
                unreachable[scan.robot] = explain(error)
            else:
                title = f"{scan.robot}/{index.records.captures[changes[name][0]].name}"
                failures[title] = f"its label file cannot be kept: {explain(error)}"
        # The files of an unreachable robot need not be read again when it is back.
        signatures[scan.robot] = (scan_cache.sidecars.get(scan.robot, {}) if scan.problem else {}) | seen
    return ArchivedLabels(scans, signatures, failures, unreachable)


def label_files_of(index: CaptureIndex, scan: SourceScan) -> LabelFiles:
    present = chain(scan.listing.captures, scan.left_out, scan.listing.unopened)
    recorded = (capture for capture in index.records.captures.values() if capture.robot == scan.robot)
    return scan.label_files or match_label_files(scan.listing.sidecars, present, recorded)


def changed_label_files(
    index: CaptureIndex, scan: SourceScan, scan_cache: ScanCache
) -> tuple[Changes, dict[str, list[str]]]:
    """The label files that changed since the last scan, and the signatures of all."""
    if not scan.listing.sidecars and not index.records.sidecars:
        return {}, {}
    matches, captures = label_files_of(index, scan), index.records.captures
    labelled = [(name, capture_id, files) for name, (capture_id, files) in matches.of_wiped.items()]
    labelled += [(entry.name, capture_id, matches.of_present.get(entry.name, [])) for entry, capture_id in scan.known]
    before, changes, seen = scan_cache.sidecars.get(scan.robot, {}), {}, {}
    for name, capture_id, files in labelled:
        # A capture with no message, such as an empty file, may be the beginning of anything.
        capture = captures.get(capture_id)
        if not capture or capture.start_ns is None or (capture_id := index.current(capture_id)) not in captures:
            continue
        if files:
            seen[name] = [" ".join(f"{file.name}:{file.signature}" for file in files), capture_id]
        # Removing a label file takes no labels away, since robots are wiped; but it withdraws a broken one.
        last = None if files else index.given.own_sidecar(capture_id)
        if (last and last.problem and last.stem == stem(name)) or (files and before.get(name) != seen[name]):
            changes[name] = capture_id, files
    return changes, seen


def _record_changes(index: CaptureIndex, robot: str, changes: Changes) -> Iterator[tuple[str, OSError]]:
    """Yields the names of the captures whose label files could not be read or recorded."""
    records, by_stem = index.records, defaultdict[str, list[str]](list)
    for capture_id, history in records.sidecars.items() if changes else ():
        if history and (capture := records.captures.get(capture_id)) and capture.robot == robot:
            by_stem[history[-1].stem].append(capture_id)
    reads: dict[str, Callable[[], Sidecar]] = {
        name: partial(_read, capture_id, stem(name), files, index.store.scratch)
        for name, (capture_id, files) in changes.items()
    }
    if index.project.settings.robots[robot].url:
        with ThreadPoolExecutor(_READ_AT_ONCE) as pool:  # each takes a round trip
            reads = {name: pool.submit(read).result for name, read in reads.items()}
    for name, (capture_id, _) in changes.items():
        try:
            _record(index, reads.pop(name)(), by_stem[stem(name)])
        except OSError as error:
            # Until it can be read, the file counts as broken. Nothing is written.
            records.sidecars[capture_id].append(Sidecar(capture_id, stem(name), {}, {}, explain(error), now()))
            yield name, error


def _record(index: CaptureIndex, sidecar: Sidecar, namesakes: list[str]) -> None:
    records = index.records
    history = [old for old in index.given.history(sidecar.capture_id) if old.stem == sidecar.stem]
    last = history[-1] if history else None
    if not sidecar.files:  # a broken file was removed, so the last sound one holds again
        sound = next((old for old in reversed(history) if not old.problem), sidecar)
        records.add_sidecar(replace(sound, capture_id=sidecar.capture_id, at=sidecar.at))
        return
    if last and (last.files, last.modified_s) == (sidecar.files, sidecar.modified_s):
        return
    # Where a name is reused, these very files may have been recorded for an earlier capture.
    for other_id in sorted(set(map(index.current, namesakes)) - {sidecar.capture_id}):
        *earlier, other = index.given.history(other_id)
        if (other.files, other.modified_s) != (sidecar.files, sidecar.modified_s):
            continue
        gap_s, other_gap_s = (
            abs(records.captures[owner.capture_id].modified_s - sidecar.modified_s) for owner in (sidecar, other)
        )
        if gap_s < other_gap_s or (earlier and gap_s < index.project.settings.settle_s):
            # The files only came before their capture, as they do with rsync. The earlier capture gives them up.
            records.add_sidecar(
                replace(earlier[-1], at=now()) if earlier else Sidecar(other_id, other.stem, {}, {}, None, now())
            )
        else:
            # The files were left behind. They may describe a series, but not when this attempt was or how it went.
            kept = {
                name: value
                for name, value in (sidecar.labels | settled_labels(sidecar.labels)[0]).items()
                if _OF_ONE_ATTEMPT.isdisjoint(settled_labels({name: value})[0])
            }
            sidecar = replace(sidecar, labels=kept)
    if last is None or (last.files, last.labels) != (sidecar.files, sidecar.labels):
        records.add_sidecar(sidecar)


def _read(capture_id: str, name: str, entries: list[SourceEntry], scratch: Path) -> Sidecar:
    contents = {}
    for entry in entries:
        path = replace(entry.remote_files[0], scratch=scratch) if entry.is_remote else Path(entry.paths[0])
        with path.open("rb") as file:
            contents[entry.name] = file.read(MAX_BYTES + 1)
    labels: Labels = {}
    problem = None
    try:
        labels = read_sidecars(contents)
    except LabelError as error:
        problem = shown_problem(str(error))
    texts = {file: kept_text(content, labels) for file, content in contents.items()}
    modified_s = max((entry.modified_s for entry in entries), default=0)
    return Sidecar(capture_id, name, texts, labels, problem, now(), modified_s)
