"""The ingest step: archives new captures and their label files, and notes what the sources no longer have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from bagmill.ingest.archive import Ingester
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.copying import probes_to_keep
from bagmill.ingest.joins import extents_task
from bagmill.ingest.label_files import archive_label_files
from bagmill.ingest.membership import follow_moves, follow_returns
from bagmill.ingest.missing_captures import find_gone, find_lost
from bagmill.ingest.probes import keep_probes, with_probes
from bagmill.ingest.recorded_dates import read_jumps, read_own_date
from bagmill.ingest.sources import never_seen, save_scans
from bagmill.model.dates import is_date
from bagmill.progress import Progress
from bagmill.workers.contract import Workers

_EXTENTS_AT_ONCE = 16


@dataclass(frozen=True)
class Ingested:
    """What the ingest step did. With only an index, it stands for a step that was not run."""

    index: CaptureIndex
    archived: int = 0
    just_hashed: frozenset[str] = frozenset()  # the IDs of captures whose hashes need no second check in this run
    failures: Mapping[str, str] = field(default_factory=dict)  # the reason, by robot and name
    waiting: Sequence[str] = ()  # captures that may still be arriving
    unreachable: Mapping[str, str] = field(default_factory=dict)  # the reason, by robot
    lost: Mapping[str, str] = field(default_factory=dict)  # archived in place, and changed or gone
    gone: Mapping[str, str] = field(default_factory=dict)  # no longer in their source: the name, by ID
    try_again: bool = False


def ingest_captures(ingester: Ingester, workers: Workers, progress: Progress) -> Ingested:
    archived = ingester.archive_new_captures(progress)
    index = follow_moves(follow_returns(archived.index))
    label_files = archive_label_files(index, ingester.scan_cache)
    save_scans(index.project, index.records, index.scans, ingester.scan_cache, label_files.signatures)
    # Dropping `seen` frees the scan cache, which no later step reads.
    index = replace(index, scans=[replace(scan, seen=never_seen) for scan in label_files.scans])
    _read_extents(index, workers)
    _read_dates(index, workers)
    _add_probes(index, workers)

    scans = index.scans
    refused = {f"{scan.robot}/{name}": why for scan in scans for name, why in scan.listing.refused.items()}
    unlisted = {scan.robot: scan.problem for scan in scans if scan.problem}
    is_settling = any(scan.ahead and index.project.settings.robots[scan.robot].url for scan in scans)
    return Ingested(
        index,
        archived.count,
        archived.just_hashed,
        failures={**archived.failures, **refused, **label_files.failures},
        waiting=[f"{scan.robot}/{entry.name}" for scan in scans for entry in scan.waiting],
        unreachable={**archived.unreachable, **label_files.unreachable, **unlisted},
        lost=find_lost(index),
        gone=find_gone(index),
        try_again=archived.try_again or is_settling or bool(label_files.failures or label_files.unreachable),
    )


def _read_extents(index: CaptureIndex, workers: Workers) -> None:
    """Open each bag once for its times and topics, if its robot has another. One on a server is not fetched for it."""
    bags = [bag for bag in index.current_bags() if is_date(bag.start_ns)]
    counts = Counter(bag.robot for bag in bags)
    unread = ((bag.id, index.files(bag)) for bag in bags if counts[bag.robot] > 1 and bag.id not in index.extents.by_id)
    local = [(key, files) for key, files in unread if files and not files.download]
    batches = (dict(local[start : start + _EXTENTS_AT_ONCE]) for start in range(0, len(local), _EXTENTS_AT_ONCE))
    for _, extents in workers.map((None, partial(extents_task, batch)) for batch in batches):
        index.extents.by_id.update({} if isinstance(extents, Exception) else extents)
    if local:
        index.extents.save()


def _read_dates(index: CaptureIndex, workers: Workers) -> None:
    """Open the captures whose date chooses a profile or calibration, and is not on record."""
    dating = index.dating
    taken = [capture for capture in index.current_captures() if capture.id not in index.left_out]
    unread, disputed = (list(filter(test, taken)) for test in (dating.is_unread, dating.is_disputed))
    for capture, date in workers.map((capture, partial(read_own_date, index.files(capture))) for capture in unread):
        dating.note(capture, None if isinstance(date, Exception) else date)
    for capture, jumps in workers.map((capture, partial(read_jumps, index.files(capture))) for capture in disputed):
        dating.note_jumps(capture, None if isinstance(jumps, Exception) else jumps)
    dating.save()


def _add_probes(index: CaptureIndex, workers: Workers) -> None:
    """Episodes that release 0.1.0 archived in place have no probes. Take them while the source has the files."""
    in_place = [
        capture
        for capture in index.records.captures.values()
        if capture.arrays and "date" not in capture.arrays and not capture.archive and capture.id in index.in_sources
    ]
    done = with_probes(index.store) if in_place else set()
    lacking = (capture for capture in in_place if capture.id not in done)
    tasks = ((capture, partial(probes_to_keep, index.files(capture).unfetched())) for capture in lacking)
    for capture, probes in workers.map(tasks):
        if not isinstance(probes, Exception):
            keep_probes(index.store, capture.id, probes or ([], []))
