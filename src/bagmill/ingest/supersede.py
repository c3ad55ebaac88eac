"""Gives a new capture its place among those that it continues, repeats or that were forgotten."""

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
    def _kinship(self) -> PrefixMatcher:
        robots, captures = self._index.project.settings.robots, self._index.records.captures.values()
        # A capture whose robot was renamed may be continued under any name.
        known = [
            [each] if each.robot in robots else [replace(each, robot=name) for name in robots] for each in captures
        ]
        return PrefixMatcher((each for forms in known for each in forms if not each.arrays), self._index.files)

    @cached_property
    def _array_kinship(self) -> CorrectionMatcher:
        return CorrectionMatcher(self._index)

    def add(self, capture: Capture) -> None:
        (self._array_kinship if capture.arrays else self._kinship).add(capture)

    def removed_splits(self, capture: Capture) -> dict[CaptureFile, str]:
        """Where a recording's early splits were removed from the source while later ones came: their archived files."""
        found: dict[CaptureFile, str] = {}
        for old in self._kinship.overlapping(capture):
            found.update(zip(old.files, self._index.files(old).paths, strict=False))
        return {
            file: path for file, path in found.items() if file.sha256 not in {each.sha256 for each in capture.files}
        }

    def with_relatives(self, capture: Capture, paths: ReaderInput) -> Capture:
        if capture.arrays:
            return self._array_kinship.with_relatives(capture, paths)
        shorter, longer = self._kinship.relatives(capture, paths)
        # In place, the splits that the source lost are gone, and what is left of that capture would be doubled.
        shorter += [each for each in self._kinship.overlapping(capture) if each not in shorter]
        successors = self._index.records.successors() if shorter else {}
        # Something else may have continued one of them already, such as a repaired copy of a cut file.
        for rival_id in {successors[each.id] for each in shorter if each.id in successors} - {
            each.id for each in shorter
        }:
            rival = self._index.records.captures.get(rival_id)
            theirs = self._index.files(rival).unfetched() if rival else []
            if (
                rival
                and _begins(theirs, paths)
                and not (rival.closed and not capture.closed and _begins(paths, theirs))
            ):
                shorter.append(rival)
            elif rival and _begins(paths, theirs):
                longer = rival
            else:
                shorter = [each for each in shorter if successors.get(each.id) != rival_id]
        if longer:
            return replace(capture, part_of=longer.id)
        capture = replace(capture, supersedes=tuple(each.id for each in shorter))
        # It takes the first one's episode IDs and place in line, unless that never held a message.
        held = [each for each in shorter if each.start_ns is not None and not each.part_of]
        first = min(held, key=lambda each: (each.start_ns, each.arrival, each.size), default=None)
        return replace(capture, origin=first.first_id, arrival=first.arrival) if first else capture

    def forgotten_as(self, capture: Capture, paths: ReaderInput) -> str | None:
        """The ID of a forgotten capture that this is, holds, or is a shorter or longer form of."""
        if capture.arrays:  # its files may hold other episodes too
            own = {capture.sha256, capture.arrays["numbers"]}
            return next((name for name, gone in self._index.records.forgotten.items() if own & {*gone["hashes"]}), None)
        parts = [file.sha256 for file in capture.files if capture.start_ns is not None and file.name != METADATA_FILE]
        for capture_id, gone in self._index.records.forgotten.items():
            if {capture.sha256, *parts} & set(gone["hashes"]):
                return capture_id
            may_be_kin = (
                gone["opening"] and gone["start_ns"] == capture.start_ns and not (gone["closed"] and capture.closed)
            )
            if may_be_kin and begins_with(paths, PrefixDigest(gone["opening"][0], gone["opening"][1], {})):
                return capture_id
        return None


def _begins(part: ReaderInput, whole: ReaderInput) -> bool:
    beginning = prefix_digest_of(part) if part and whole else None
    return beginning is not None and begins_with(whole, replace(beginning, metadata={}))
