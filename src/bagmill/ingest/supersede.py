"""Decides which archived captures a new one supersedes or is a part of, and whether it was forgotten."""

from dataclasses import replace
from functools import cached_property

from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.corrected_forms import CorrectionMatcher
from bagmill.ingest.prefix_match import PrefixMatcher
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.messages.containers.rosbag2 import METADATA_FILE
from bagmill.readers.messages.prefix_digest import PrefixDigest, begins_with, prefix_digest_of
from bagmill.store.records import Capture, CaptureFile


class Superseder:
    def __init__(self, index: CaptureIndex) -> None:
        self._index = index

    @cached_property
    def _prefixes(self) -> PrefixMatcher:
        robots, captures = self._index.project.settings.robots, self._index.records.captures.values()
        # A capture whose robot was renamed may be continued under any name.
        known = [[old] if old.robot in robots else [replace(old, robot=name) for name in robots] for old in captures]
        return PrefixMatcher((old for forms in known for old in forms if not old.arrays), self._index.files)

    @cached_property
    def _corrections(self) -> CorrectionMatcher:
        return CorrectionMatcher(self._index)

    def add(self, capture: Capture) -> None:
        (self._corrections if capture.arrays else self._prefixes).add(capture)

    def removed_splits(self, capture: Capture) -> dict[CaptureFile, str]:
        """The archived files of a recording's early splits, which the source removed while later ones came."""
        archived: dict[CaptureFile, str] = {}
        for old in self._prefixes.overlapping(capture):
            archived.update(zip(old.files, self._index.files(old).paths, strict=False))
        return {
            file: path for file, path in archived.items() if file.sha256 not in {kept.sha256 for kept in capture.files}
        }

    def with_relatives(self, capture: Capture, paths: ReaderInput) -> Capture:
        """The new capture, with `supersedes` or `part_of` filled in."""
        if capture.arrays:
            return self._corrections.with_relatives(capture, paths)
        shorter, longer = self._prefixes.relatives(capture, paths)
        # In place, the splits that the source lost are gone, and what is left of that capture would be doubled.
        shorter += [old for old in self._prefixes.overlapping(capture) if old not in shorter]
        successors = self._index.records.successors() if shorter else {}
        # Something else may have continued one of them already, such as a repaired copy of a cut file.
        for rival_id in {successors[old.id] for old in shorter if old.id in successors} - {old.id for old in shorter}:
            rival = self._index.records.captures.get(rival_id)
            rival_paths = self._index.files(rival).unfetched() if rival else []
            if (
                rival
                and _begins(rival_paths, paths)
                and not (rival.closed and not capture.closed and _begins(paths, rival_paths))
            ):
                shorter.append(rival)
            elif rival and _begins(paths, rival_paths):
                longer = rival
            else:
                shorter = [old for old in shorter if successors.get(old.id) != rival_id]
        if longer:
            return replace(capture, part_of=longer.id)
        capture = replace(capture, supersedes=tuple(old.id for old in shorter))
        # It inherits the episode IDs and arrival of the first capture that it supersedes and that held a message.
        held = [old for old in shorter if old.start_ns is not None and not old.part_of]
        first = min(held, key=lambda old: (old.start_ns, old.arrival, old.size), default=None)
        return replace(capture, origin=first.first_id, arrival=first.arrival) if first else capture

    def forgotten_as(self, capture: Capture, paths: ReaderInput) -> str | None:
        """The ID of a forgotten capture of which the new one is a copy, or a shorter or longer form."""
        if capture.arrays:  # its files may hold other episodes too
            hashes = {capture.sha256, capture.arrays["numbers"]}
            return next(
                (name for name, gone in self._index.records.forgotten.items() if hashes & {*gone["hashes"]}), None
            )
        parts = [file.sha256 for file in capture.files if capture.start_ns is not None and file.name != METADATA_FILE]
        for capture_id, gone in self._index.records.forgotten.items():
            if {capture.sha256, *parts} & set(gone["hashes"]):
                return capture_id
            may_be_related = (
                gone["opening"] and gone["start_ns"] == capture.start_ns and not (gone["closed"] and capture.closed)
            )
            if may_be_related and begins_with(paths, PrefixDigest(gone["opening"][0], gone["opening"][1], {})):
                return capture_id
        return None


def _begins(part: ReaderInput, whole: ReaderInput) -> bool:
    beginning = prefix_digest_of(part) if part and whole else None
    return beginning is not None and begins_with(whole, replace(beginning, metadata={}))
