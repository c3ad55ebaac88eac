"""Measures a capture's episodes for the checks, from their stored numbers and glimpses. It opens no capture."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bagmill.converters import code_version
from bagmill.episode import Array, Layout, View
from bagmill.formats.selection import Clip
from bagmill.media.glimpses import GLIMPSES_FILE, GRAIN_FILE, read_glimpses, read_grain
from bagmill.media.statistics import read_histogram
from bagmill.project.profile import Profile
from bagmill.quality.latency.frame_times import frame_times
from bagmill.quality.measure import Footage, Subject, measure
from bagmill.store.derived import Derived
from bagmill.store.keys import key_of
from bagmill.tasks.stored_episodes import StoredPiece

KIND, GLIMPSES = "measurements", "glimpses"


def measurements_key(conversion_key: str) -> str:
    return key_of(code_version("quality"), conversion_key)


def glimpses_of(derived: Derived, clip: Clip, view: View) -> Array:
    """A camera's small grey picture at each step: uint8 (steps, height, width)."""
    return read_glimpses(Path(derived.folder(GLIMPSES, clip.glimpses), GLIMPSES_FILE), (view.width, view.height))


class Piece(NamedTuple):
    content: StoredPiece
    clips: dict[str, Clip]
    sources: str  # as in the catalog


@dataclass(frozen=True)
class MeasureTask:
    derived: Derived
    key: str
    layout: Layout
    profile: Profile
    pieces: list[Piece | None]  # None where one is rejected

    def __call__(self) -> None:
        found = [piece and measure(self.subject(piece)) for piece in self.pieces]
        with self.derived.making(KIND, self.key) as draft:
            draft.data["pieces"] = found

    def subject(self, piece: Piece) -> Subject:
        episode, timings = piece.content.episode(), {each["source"]: each for each in json.loads(piece.sources)}
        cameras = {
            view.source: Footage(
                glimpses_of(self.derived, piece.clips[view.source], view),
                read_grain(Path(self.derived.folder(GLIMPSES, piece.clips[view.source].glimpses), GRAIN_FILE)),
                frame_times(episode, timings, view.source),
                view.is_depth and self._is_blank(piece.clips[view.source], view),
            )
            for view in self.layout.views
        }
        rates_hz = {name: each["rate_hz"] for name, each in timings.items()}
        return Subject(episode, self.layout, self.profile, rates_hz, cameras)

    def _is_blank(self, clip: Clip, view: View) -> bool:
        """The statistics see only some frames, and the glimpses show what is very near as black."""
        counts = read_histogram(self.derived.folder("statistics", clip.statistics))
        return not counts[0, 1:].any() and not glimpses_of(self.derived, clip, view).any()
