"""Finds the earlier forms of an episode that was never a bag: before its videos, its labels or its end came."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bagmill.captures.arrays.excerpt import EXCERPT_FILE, TABLE_SUFFIXES
from bagmill.captures.beginnings import begins_with_bytes
from bagmill.stages.survey import Survey
from bagmill.store.records import Capture


class ArrayKinship:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._superseded = survey, set(survey.records.successors())
        self._by_mark: dict[str, list[Capture]] = defaultdict(list)
        for capture in survey.records.captures.values():
            self.add(capture)

    def add(self, capture: Capture) -> None:
        self._superseded.update(capture.supersedes, [capture.id] if capture.part_of else [])
        for mark in {capture.name, capture.arrays["numbers"]} - {None} if capture.arrays else ():
            self._by_mark[mark].append(capture)

    def placed(self, new: Capture, paths: Sequence[Path]) -> Capture:
        assert new.arrays
        robots, marks = self._survey.project.settings.robots, (new.name, new.arrays["set"], new.arrays["numbers"])
        found = {each.id: each for mark in marks for each in self._by_mark.get(mark, ())}.values()
        earlier = [
            old
            for old in found
            if old.id not in self._superseded
            and (old.robot == new.robot or old.robot not in robots)
            and self._is_earlier(old, new, paths)
        ]
        held = [old for old in earlier if old.arrays and old.arrays["numbers"]]
        if not held:
            return replace(new, supersedes=tuple(each.id for each in earlier))
        first = min(held, key=lambda old: old.name != new.name)
        if first.arrays and first.arrays["cameras"] > new.arrays["cameras"]:
            return replace(new, part_of=first.id)  # its videos were taken away
        gone = tuple(each.id for each in earlier if each is first or each not in held)
        return replace(new, supersedes=gone, origin=first.first_id, arrival=first.arrival, start_ns=first.start_ns)

    def _is_earlier(self, old: Capture, new: Capture, paths: Sequence[Path]) -> bool:
        assert old.arrays
        assert new.arrays
        if old.arrays["numbers"] is None:
            return old.name in (new.name, new.arrays["set"])
        if old.arrays["numbers"] == new.arrays["numbers"]:
            # Under another number in its set, it has moved, unless the first is still there too.
            has_moved = old.arrays["set"] == new.arrays["set"] and old.id not in self._survey.in_sources
            return old.name == new.name or has_moved
        return bool(new.arrays["numbers"]) and old.name == new.name and _has_grown(old, new, paths)


def _has_grown(old: Capture, new: Capture, paths: Sequence[Path]) -> bool:
    """Whether tables have only gained rows or files."""
    now = {file.name: (file, path) for file, path in zip(new.files, paths, strict=True)}
    return any(file.name.lower().endswith(TABLE_SUFFIXES) for file in old.files) and all(
        file.name in now and (now[file.name][0] == file or begins_with_bytes(now[file.name][1], file.size, file.sha256))
        for file in old.files
        if file.name != EXCERPT_FILE
    )
