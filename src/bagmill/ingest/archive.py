"""The first stage: new captures go into the archive, each once."""

import os
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from bagmill.ingest.copying import CopyResult, hash_remote, probes_to_keep, take, take_remote, with_splits
from bagmill.ingest.copying_arrays import take_episode, take_file
from bagmill.ingest.labels.archiving import take_sidecars
from bagmill.ingest.membership import follow_moves, follow_returns
from bagmill.ingest.missing_captures import find_absences, find_gone
from bagmill.ingest.probes import keep_probes, with_probes
from bagmill.ingest.recorded_dates import read_jumps, read_own_date
from bagmill.ingest.scan_cache import ScanCache
from bagmill.ingest.sources import SourceScan, mark_of, never_seen
from bagmill.ingest.supersede import Superseder
from bagmill.project.settings import Cluster
from bagmill.readers.datasets.episode_ref import holds_arrays
from bagmill.readers.discovery.folders import SourceEntry
from bagmill.readers.files import state_of
from bagmill.remote.server import UnreachableError
from bagmill.report import explain
from bagmill.run import Run
from bagmill.store.damage import RAW, mark_damage, marked_damage
from bagmill.store.fetches import note_fetches
from bagmill.store.files import Checksum, move_into_place
from bagmill.store.keys import key_of
from bagmill.store.records import ID_LENGTH, Capture, CaptureFile, now
from bagmill.workers.contract import Task

_COPIED_AHEAD = 16


def copy_ahead(run: Run) -> None:
    """Dagster takes seconds to load. Meanwhile the workers load too, and hash and copy into the scratch folder."""
    if any(view.new for view in run.sources):
        run.archivist = Ingester(run)
        run.archivist.begin()


def archive_captures(run: Run) -> None:
    (run.archivist or Ingester(run)).take_all()
    run.archivist, index = None, run.index
    index.refresh()
    index.in_sources.update({capture_id: found for view in run.sources for found, capture_id in view.known})
    for view in run.sources:
        follow_returns(index, view)
    index.refresh()
    for view in run.sources:
        follow_moves(index, view)
    for view in run.sources:
        seen = {found.name: [found.signature, capture_id] for found, capture_id in view.known}
        _note_server(run, view, seen)
        _note_sightings(index.scan_cache, view, seen)
        take_sidecars(run, view)
        run.report.waiting += [f"{view.robot}/{found.name}" for found in view.waiting]
        view.new = [found for found in view.new if found.name not in seen]
        if view.problem:
            run.report.unreachable[view.robot] = view.problem
    index.refresh()
    _read_dates(run)
    _add_probes(run)
    run.report.absent, run.report.gone = find_absences(run), find_gone(run)
    index.scan_cache.with_bags = sorted({each.robot for each in index.records.captures.values() if not each.arrays})
    index.scan_cache.save(run.store, index.records.forgotten, index.records.forgotten_names)
    del index.scan_cache  # no later stage reads them
    run.stages_done.add("archive")


def _note_sightings(scan_cache: ScanCache, view: SourceScan, seen: dict[str, list[str]]) -> None:
    """Also of what is left out, whose files would otherwise be opened at every look to tell what they are."""
    others = {found.name: [found.signature, view.left_out_ids.get(found.name, "")] for found in view.left_out}
    others |= {found.name: before for found in view.listing.unopened if (before := view.seen(found.name))}
    view.seen = never_seen  # which frees the earlier sightings
    scan_cache.captures[view.robot] = (scan_cache.captures.get(view.robot, {}) if view.problem else {}) | others | seen
    scan_cache.notes[view.robot] = (scan_cache.notes.get(view.robot, {}) if view.problem else {}) | view.listing.notes


def _note_server(run: Run, view: SourceScan, seen: dict[str, list[str]]) -> None:
    scan_cache, url = run.index.scan_cache, run.project.settings.robots[view.robot].url
    if url is None:
        scan_cache.urls.pop(view.robot, None)
        return
    note_fetches(run.store, str(url), {name: each for name, each in seen.items() if view.seen(name) != each})
    run.report.failures |= {f"{view.robot}/{name}": why for name, why in view.listing.refused.items()}
    if not view.problem:
        before, marks = scan_cache.ahead.get(view.robot, {}), list(map(mark_of, view.ahead))
        scan_cache.ahead[view.robot] = {mark: before.get(mark, time.time()) for mark in marks}
        scan_cache.urls[view.robot] = key_of(str(url))
        run.report.try_again |= bool(marks)


def _read_dates(run: Run) -> None:
    """Of the captures whose date is not on record, and chooses a profile or calibration."""
    index, dating = run.index, run.index.dating
    current = (each for each in index.records.captures.values() if each.id not in index.successors)
    taken = [each for each in current if each.id not in index.left_out]
    unread, disputed = (list(filter(test, taken)) for test in (dating.is_unread, dating.is_disputed))
    for capture, found in run.workers.map((each, partial(read_own_date, index.files(each))) for each in unread):
        dating.note(capture, None if isinstance(found, Exception) else found)
    for capture, jumps in run.workers.map((each, partial(read_jumps, index.files(each))) for each in disputed):
        dating.note_jumps(capture, None if isinstance(jumps, Exception) else jumps)
    dating.save()


def _add_probes(run: Run) -> None:
    """To what release 0.1.0 archived in place, while its source still has it."""
    index = run.index
    old = [each for each in index.records.captures.values() if each.arrays and "date" not in each.arrays]
    old = [each for each in old if not each.archive and each.id in index.in_sources]
    done = with_probes(run.store) if old else set()
    tasks = ((each, partial(probes_to_keep, index.files(each).unfetched())) for each in old if each.id not in done)
    for capture, probes in run.workers.map(tasks):
        if not isinstance(probes, Exception):
            keep_probes(run.store, capture.id, probes or ([], []))


def _unseen_by_worker(found: SourceEntry) -> OSError | None:
    if not all(map(os.path.exists, found.paths)):
        return None
    return OSError(f"its worker cannot see {found.paths[0]}. Mount the robot's source on the workers, at the same path")


class Ingester:
    def __init__(self, run: Run) -> None:
        self._run, self._records = run, run.index.records
        self._before = list(self._records.captures.values())
        self._arrival = max((capture.arrival for capture in self._before), default=0) + 1
        self._succession = Superseder(run.index)
        self._damaged = set(marked_damage(run.store).get(RAW, ()))
        self._begun: dict[tuple[str, str], Task] = {}  # by robot and name
        self._wanted = [(view, found) for view in run.sources for found in self._unrecorded(view)]

    def begin(self) -> None:
        first = list(islice(((view, found) for view, found in self._wanted if not found.in_set), _COPIED_AHEAD))
        tasks = self._run.workers.begin([self._task(*each) for each in first])
        self._begun = {(view.robot, found.name): task for (view, found), task in zip(first, tasks, strict=True)}

    def take_all(self) -> None:
        with self._run.progress("Archiving", len(self._wanted)) as advance:
            for (view, found), outcome in self._run.workers.in_order(
                (each, self._task(*each)) for each in self._wanted
            ):
                self._receive(view, found, outcome)
                advance(1)

    @cached_property
    def _by_size(self) -> dict[object, list[Capture]]:
        return self._grouped(lambda capture: capture.size)

    @cached_property
    def _by_name(self) -> dict[object, list[Capture]]:
        return self._grouped(lambda capture: capture.name)

    def _grouped(self, mark: Callable[[Capture], object]) -> dict[object, list[Capture]]:
        index = defaultdict(list)
        for capture in self._before:
            index[mark(capture)].append(capture)
        return index

    def _as_listed(self, robot: str, found: SourceEntry) -> str:
        namesakes = reversed(self._by_name.get(found.name, []))
        return next((each.id for each in namesakes if (each.robot, each.signature) == (robot, found.signature)), "")

    def _unrecorded(self, view: SourceScan) -> list[SourceEntry]:
        """What must be read. A run that was killed left no sightings, but its records tell the same."""
        seen = view.known + [(found, self._as_listed(view.robot, found)) for found in view.new]
        view.known, view.new = [], []
        for found, capture_id in seen:
            capture = self._records.captures.get(capture_id)
            if capture_id in self._records.forgotten or (capture and not self._lacks_copy(capture, view)):
                view.known.append((found, capture_id))
            else:
                view.new.append(found)
        # A set's earlier episodes go first, so that a new one that repeats one of them is not taken for it.
        return sorted(view.new, key=lambda found: not (found.in_set and found.name in self._by_name))

    def _copies(self, view: SourceScan) -> bool:
        return self._run.project.settings.robots[view.robot].archive == "copy"

    def _lacks_copy(self, capture: Capture, view: SourceScan) -> bool:
        return self._copies(view) and not self._has_copy(capture)

    def _has_copy(self, capture: Capture) -> bool:
        return capture.id not in self._damaged and os.path.isdir(self._folder(capture))  # noqa: PTH112

    def _folder(self, capture: Capture) -> str:
        return f"{self._run.store.raw}/{self._run.index.archive_folder(capture)}"

    def _task(self, view: SourceScan, found: SourceEntry) -> Task:
        if begun := self._begun.pop((view.robot, found.name), None):
            return begun
        if found.is_remote and self._copies(view):
            return partial(take_remote, found, self._run.store.scratch, self._archived_parts(view, found))
        if found.is_remote:
            return partial(hash_remote, found, self._run.store.scratch)
        if found.in_set:
            known = frozenset(each.sha256 for each in self._by_name.get(found.name, ()) if self._has_copy(each))
            with suppress(FileNotFoundError):  # the worker finds the same, and it waits
                found = replace(found, in_set=found.in_set.opened(found.in_set.files(found.name).ref))
            return partial(take_episode, found, self._run.store.scratch, known, copies=self._copies(view))
        taking = take_file if holds_arrays(found.files) else take
        same_size = self._by_size.get(found.size, [])
        # Hashing first spares the copy where a file was only renamed or touched.
        lookalikes = [each.sha256 for each in same_size[-100:] if not self._lacks_copy(each, view)]
        return partial(taking, found, self._run.store.scratch if self._copies(view) else None, frozenset(lookalikes))

    def _archived_parts(self, view: SourceScan, found: SourceEntry) -> dict[str, tuple[Path, Checksum]]:
        """Those of its files that an earlier form of it had, listed just as they are now."""
        listed = {file.name: file for file in found.remote_files}
        forms = (
            each for name in (found.name, f"{found.name}/{next(iter(listed))}") for each in self._by_name.get(name, ())
        )
        return {
            file.name: (Path(self._folder(old), file.name), Checksum(file.size, file.sha256))
            for old in forms
            if old.robot == view.robot and len(signatures := old.signature.split()) == len(old.files)
            for file, signature in zip(old.files, signatures, strict=True)
            if file.name in listed and state_of(listed[file.name]).signature == signature
        }

    def _receive(self, view: SourceScan, found: SourceEntry, outcome: CopyResult | Exception | None) -> None:
        if isinstance(outcome, FileNotFoundError) and isinstance(self._run.project.settings.workers, Cluster):
            outcome = _unseen_by_worker(found) or outcome
        if outcome is None or isinstance(outcome, FileNotFoundError):
            view.waiting.append(found)
            self._run.report.try_again = True
            return
        try:
            if isinstance(outcome, Exception):
                raise outcome
            view.known.append((found, self._keep(view, found, outcome)))
        except UnreachableError as error:
            self._run.report.unreachable[view.robot] = explain(error)
            self._run.report.try_again = True
        except Exception as error:
            self._run.report.failures[f"{view.robot}/{found.name}"] = f"it cannot be archived: {explain(error)}"
            self._run.report.try_again = True
        if isinstance(outcome, CopyResult) and outcome.copy:
            shutil.rmtree(outcome.copy, ignore_errors=True)

    def _keep(self, view: SourceScan, found: SourceEntry, taken: CopyResult) -> str:
        if (
            taken.copy
            and not taken.arrays
            and len(taken.files) > 1
            and (removed := self._succession.removed_splits(self._describe(view, found, taken)))
        ):
            taken = with_splits(taken, removed)
        known = self._records.captures.get(taken.sha256[:ID_LENGTH])
        capture = known or self._describe(view, found, taken)
        if not known:
            paths = [taken.copy / file.name for file in taken.files] if taken.copy else found.files
            if forgotten := self._succession.forgotten_as(capture, paths):
                return forgotten
            capture = self._succession.placed(capture, paths)
        if taken.copy and not (known and self._has_copy(known)):
            self._put_in_place(capture, taken.copy, taken.files)
        self._run.index.in_sources[capture.id] = found
        if not known:
            if taken.probes:
                keep_probes(self._run.store, capture.id, taken.probes)
            self._records.add_capture(capture)
            self._succession.add(capture)
            self._run.report.archived += 1
        return capture.id

    def _put_in_place(self, capture: Capture, copy: Path, files: tuple[CaptureFile, ...]) -> None:
        if [each.sha256 for each in capture.files] == [each.sha256 for each in files]:
            for ours, theirs in zip(capture.files, files, strict=True):
                (copy / theirs.name).replace(copy / ours.name)
        else:
            # An episode of a set is known by its rows, and the file that it shares may have grown since.
            # The record goes first: after a kill in between, the next run finds no sound copy, and takes it again.
            self._records.amend(capture, files=files)
        if (folder := Path(self._folder(capture))).exists():  # damaged, or left without a record by a killed run
            folder.replace(self._run.store.scratch / uuid.uuid4().hex)
        move_into_place(copy, folder)
        if capture.id in self._damaged:
            self._damaged.remove(capture.id)
            mark_damage(self._run.store, marked_damage(self._run.store) | {RAW: sorted(self._damaged)})
        self._run.just_hashed.add(capture.id)

    def _describe(self, view: SourceScan, found: SourceEntry, taken: CopyResult) -> Capture:
        return Capture(
            sha256=taken.sha256,
            robot=view.robot,
            name=found.name,
            files=taken.files,
            archive=f"{view.robot}/{taken.sha256[:ID_LENGTH]}" if taken.copy else None,
            arrival=self._arrival,
            archived_at=now(),
            signature=found.signature,
            start_ns=taken.start_ns,
            closed=taken.closed,
            beginning=asdict(taken.beginning) if taken.beginning else None,
            arrays=taken.arrays,
        )
