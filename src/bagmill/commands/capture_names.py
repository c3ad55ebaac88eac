"""Finds the capture that a user means by an ID, the start of one, a name, or a robot and name."""

from collections.abc import Callable, Iterable
from functools import cache

from bagmill.errors import BagmillError, did_you_mean, listed
from bagmill.ingest.capture_index import CaptureIndex, grouped
from bagmill.readers.names import folded, stem
from bagmill.store.records import Capture


class CaptureNames:
    def __init__(self, index: CaptureIndex) -> None:
        self._index, self._captures = index, index.records.captures
        self._by = cache(self._grouped_by)

    def find(self, text: str) -> Capture:
        matches = self._matches(text)
        if len(matches) > 1:
            choices = listed(f"{capture.id} ({capture.robot}/{capture.name})" for capture in matches)
            raise BagmillError(f"{text!r} could be any of {choices}. Give its ID.")
        if not matches:
            hint = did_you_mean(text, [capture.name for capture in self._captures.values()][:1000])
            raise BagmillError(f"No capture has the ID or name {text!r}.{hint} `bagmill captures` lists them.")
        return matches[0]

    def _matches(self, text: str) -> list[Capture]:
        """The exact spelling goes first, then a full name before a short one, and a current capture before others."""
        if text in self._captures:
            return [self._captures[text]]
        name = text.rstrip("/")
        named = (self._by(names, spell).get(spell(name)) for spell in (str, folded) for names in (_full, _short))
        matches = next(filter(None, named), None) or [
            capture for capture in self._captures.values() if len(text) >= 6 and capture.sha256.startswith(text.lower())
        ]
        return [capture for capture in matches if capture.id not in self._index.successors] or matches

    def _grouped_by(
        self, names: Callable[[Capture], Iterable[str]], spell: Callable[[str], str]
    ) -> dict[str, list[Capture]]:
        return grouped(self._captures.values(), lambda capture: set(map(spell, names(capture))))


def _full(capture: Capture) -> list[str]:
    return [capture.name, f"{capture.robot}/{capture.name}"]


def _short(capture: Capture) -> list[str]:
    last = capture.name.rpartition("/")[2]
    return [stem(capture.name), f"{capture.robot}/{stem(capture.name)}", last, stem(last)]
