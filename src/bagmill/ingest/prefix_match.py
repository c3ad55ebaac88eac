"""Finds whether a new recording begins with an archived one, as after a resumed upload, or the reverse."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from bagmill.ingest.location import CaptureLocation
from bagmill.readers.datasets.episode_ref import ReaderInput, files_in
from bagmill.readers.messages.containers.rosbag2 import METADATA_FILE
from bagmill.readers.messages.prefix_digest import PrefixDigest, begins_with, begins_with_bytes
from bagmill.readers.names import SUFFIXES, part_stems, stem
from bagmill.store.records import Capture


class PrefixMatcher:
    def __init__(self, captures: Iterable[Capture], locate: Callable[[Capture], CaptureLocation]) -> None:
        self._locate = locate
        self._by_mark: dict[object, list[Capture]] = defaultdict(list)
        self._closed: list[Capture] = []  # their signs are looked at only when an unclosed capture comes
        for capture in captures:
            self.add(capture)

    def add(self, capture: Capture) -> None:
        for mark in _parts(capture):
            self._by_mark[mark].append(capture)
        if capture.closed:
            self._closed.append(capture)
        else:
            self._add_signs(capture)

    def _add_signs(self, capture: Capture) -> None:
        for sign in _signs(capture):
            self._by_mark[capture.robot, sign, capture.closed].append(capture)

    def relatives(self, new: Capture, paths: ReaderInput) -> tuple[list[Capture], Capture | None]:
        """The archived captures that are a prefix or some splits of the new one, and one that holds the new one."""
        if not new.closed:
            for old in self._closed:
                self._add_signs(old)
            self._closed.clear()
        candidates = {old.id: old for mark in _wanted_marks(new) for old in self._by_mark.get(mark, ())}.values()
        shorter = [old for old in candidates if _is_prefix(old, new, paths)]
        others = (old for old in candidates if old not in shorter)
        longer = next((old for old in others if _is_prefix(new, old, self._locate(old).unfetched())), None)
        return shorter, longer

    def overlapping(self, new: Capture) -> list[Capture]:
        """The archived captures that share splits with the new one, where both have splits that the other lacks."""
        sharing = {old.id: old for part in _parts(new) for old in self._by_mark.get(part, ())}.values()
        return [old for old in sharing if not (_parts(old) <= _parts(new) or _parts(new) <= _parts(old))]


def _wanted_marks(capture: Capture) -> list[object]:
    """What related captures have in common: a file, or else a robot and a first log time or a name."""
    # Two recordings that were both closed are two recordings, however alike they begin.
    states = (False,) if capture.closed else (False, True)
    return [
        *_parts(capture),
        *((capture.robot, mark, closed) for mark in _signs(capture) for closed in states),
    ]


def _signs(capture: Capture) -> set[str | int | None]:
    return {capture.start_ns, stem(capture.name), *_part_stems(capture)} - {None}


def _part_stems(capture: Capture) -> list[str]:
    return part_stems(capture.name, (file.name for file in capture.files))


def _parts(capture: Capture) -> set[str]:
    return {file.sha256 for file in capture.files if file.name != METADATA_FILE and capture.start_ns is not None}


def _is_prefix(part: Capture, whole: Capture, paths: ReaderInput) -> bool:
    if _parts(part) and _parts(part) <= _parts(whole):
        return len(part.files) <= len(whole.files)
    if part.closed or not (paths := files_in(paths)):
        return False
    stems, first_stem = _part_stems(whole), next(iter(_part_stems(part)), None)
    if part.beginning:
        if part.start_ns == whole.start_ns:
            return begins_with(paths, PrefixDigest(**part.beginning))
        if first_stem not in stems[1:]:
            return False
        # It was salvaged before the earlier splits came, so it begins where its namesake does.
        starts = [number for number, file in enumerate(whole.files) if file.name.lower().endswith(SUFFIXES)]
        return begins_with(paths[starts[stems.index(first_stem)] :], PrefixDigest(**part.beginning))
    # With no message to go by, any file of its kind could continue it, so only one of the same name counts.
    first = part.files[0]
    return (stem(part.name) == stem(whole.name) or first_stem in stems) and (
        whole.start_ns is not None or begins_with_bytes(paths[0], first.size, first.sha256)
    )
