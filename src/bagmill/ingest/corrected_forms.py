"""Finds the earlier forms of a set's or table's episode: before its videos or last rows came, or a correction.

A correction is told from a new take under a reused name by the values that were measured while the robot moved, of
which half the columns must still agree. A shared home pose or the same commands do not make two takes one.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.copying import is_known_by_bytes
from bagmill.ingest.probes import Probes, read_probes
from bagmill.readers.datasets.episode_ref import REF_FILE, TABLE_SUFFIXES, ReaderInput, files_in
from bagmill.readers.datasets.takes import is_same_take, probes_of, read_series
from bagmill.readers.messages.prefix_digest import begins_with_bytes
from bagmill.readers.names import stem
from bagmill.store.records import Capture

_MOST_COMPARED = 10  # of the latest captures that had the same name


class CorrectionMatcher:
    def __init__(self, index: CaptureIndex) -> None:
        self._index, self._later = index, index.records.successors()
        self._by_mark: dict[str, list[Capture]] = defaultdict(list)
        for capture in index.records.captures.values():
            self._grouped(capture)

    def add(self, capture: Capture) -> None:
        self._later |= dict.fromkeys(capture.supersedes, capture.id)
        self._later |= {capture.id: capture.part_of} if capture.part_of else {}
        self._grouped(capture)

    def _grouped(self, capture: Capture) -> None:
        for mark in {stem(capture.name), capture.arrays["numbers"]} - {None} if capture.arrays else ():
            self._by_mark[mark].append(capture)

    def with_relatives(self, new: Capture, paths: ReaderInput) -> Capture:
        assert new.arrays
        robots, marks = (
            self._index.project.settings.robots,
            (stem(new.name), stem(new.arrays["set"]), new.arrays["numbers"]),
        )
        marked = {old.id: old for mark in marks for old in self._by_mark.get(mark, ())}.values()
        related = [old for old in marked if old.robot == new.robot or old.robot not in robots]
        earlier = [old for old in related if old.id not in self._later and self._is_earlier(old, new, paths)]
        held = [old for old in earlier if old.arrays and old.arrays["numbers"]]
        if held:
            first = min(held, key=lambda old: old.name != new.name)
            if first.arrays and first.arrays["cameras"] > new.arrays["cameras"]:
                return replace(new, part_of=first.id)  # its videos were taken away
        elif corrected := self._corrected(related, new, paths):
            first = corrected
            if not new.closed and self._is_cut_from(new, first):
                return replace(new, part_of=first.id)
        else:
            return replace(new, supersedes=tuple(old.id for old in earlier))
        # If that one was put back, the newest form is another, which goes too.
        gone = {old.id for old in earlier if old not in held} | {first.id, *(first.put_back or ())[:1]}
        return replace(
            new, supersedes=tuple(sorted(gone)), origin=first.first_id, arrival=first.arrival, start_ns=first.start_ns
        )

    def _is_earlier(self, old: Capture, new: Capture, paths: ReaderInput) -> bool:
        assert old.arrays
        assert new.arrays
        if old.arrays["numbers"] is None:
            return old.name in (new.name, new.arrays["set"])
        if old.arrays["numbers"] == new.arrays["numbers"]:
            # Under another number in its set, it has moved, unless the first is still there too.
            has_moved = old.arrays["set"] == new.arrays["set"] and old.id not in self._index.in_sources
            return old.name == new.name or has_moved
        return bool(new.arrays["numbers"]) and old.name == new.name and _has_grown(old, new, paths)

    def _corrected(self, related: list[Capture], new: Capture, paths: ReaderInput) -> Capture | None:
        """The current form of the take that had this name, if the new one is that take."""
        namesakes = [
            old for old in related if old.arrays and old.arrays["numbers"] and stem(old.name) == stem(new.name)
        ]
        if not namesakes or not (new.arrays and new.arrays["numbers"]) or not (series := read_series(paths)):
            return None
        for old in sorted(namesakes, key=lambda old: old.archived_at, reverse=True)[:_MOST_COMPARED]:
            if (probes := self._probes(old)) and is_same_take(*probes, series):
                return self._current(old)
        return None

    def _current(self, capture: Capture) -> Capture | None:
        capture_id = capture.id
        while capture_id in self._later:
            capture_id = self._later[capture_id]
        return self._index.records.captures.get(capture_id)

    def _archived(self, capture: Capture) -> list[Path]:
        folder = Path(self._index.archive_folder(capture))
        return [folder / file.name for file in capture.files] if folder.is_dir() else []

    def _probes(self, capture: Capture) -> Probes | None:
        if (paths := self._archived(capture)) and (series := read_series(paths)):
            return probes_of(series), list(series)
        return read_probes(self._index.store, capture.id)

    def _is_cut_from(self, part: Capture, whole: Capture) -> bool:
        """Whether `part` is only the first bytes of `whole`, as when copying it again broke off."""
        return bool(paths := self._archived(whole)) and _has_grown(part, whole, paths)


def _has_grown(old: Capture, new: Capture, paths: ReaderInput) -> bool:
    """Whether tables, or a reader plug-in's file, have only gained rows or files."""
    now = {file.name: (file, path) for file, path in zip(new.files, files_in(paths), strict=True)}
    may_grow = is_known_by_bytes(old) or any(file.name.lower().endswith(TABLE_SUFFIXES) for file in old.files)
    return may_grow and all(
        file.name in now and (now[file.name][0] == file or begins_with_bytes(now[file.name][1], file.size, file.sha256))
        for file in old.files
        if file.name != REF_FILE
    )
