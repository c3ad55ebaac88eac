"""Measures a capture's episodes for the checks, from their stored numbers and glimpses. It opens no capture."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bagmill.convert.stored_episodes import StoredPiece
from bagmill.converters import code_version
from bagmill.formats.selection import Clip
from bagmill.media.statistics import read_histogram
from bagmill.media.thumbnails import NOISE_SAMPLES_FILE, THUMBNAILS_FILE, read_noise_samples, read_thumbnails
from bagmill.model.episode import Array, CameraSpec, EpisodeSchema
from bagmill.project.profile import Profile
from bagmill.quality.latency.frame_times import frame_times
from bagmill.quality.measure import Footage, Subject, measure
from bagmill.store.derived import Derived
from bagmill.store.keys import key_of

KIND, THUMBNAILS = "measurements", "glimpses"


def measurements_key(conversion_key: str) -> str:
    return key_of(code_version("quality"), conversion_key)


def thumbnails_of(derived: Derived, clip: Clip, camera: CameraSpec) -> Array:
    """A camera's small grey picture at each step: uint8 (steps, height, width)."""
    return read_thumbnails(
        Path(derived.folder(THUMBNAILS, clip.thumbnails), THUMBNAILS_FILE), (camera.width, camera.height)
    )


class PieceToMeasure(NamedTuple):
    content: StoredPiece
    clips: dict[str, Clip]
    sources: str  # as in the catalog


@dataclass(frozen=True)
class MeasureTask:
    derived: Derived
    key: str
    schema: EpisodeSchema
    profile: Profile
    pieces: list[PieceToMeasure | None]  # None where one is rejected

    def __call__(self) -> None:
        found = [piece and measure(self.subject(piece)) for piece in self.pieces]
        with self.derived.making(KIND, self.key) as draft:
            draft.data["pieces"] = found

    def subject(self, piece: PieceToMeasure) -> Subject:
        episode, timings = piece.content.episode(), {each["source"]: each for each in json.loads(piece.sources)}
        cameras = {
            camera.signal: Footage(
                thumbnails_of(self.derived, piece.clips[camera.signal], camera),
                read_noise_samples(
                    Path(self.derived.folder(THUMBNAILS, piece.clips[camera.signal].thumbnails), NOISE_SAMPLES_FILE)
                ),
                frame_times(episode, timings, camera.signal),
                camera.is_depth and self._is_blank(piece.clips[camera.signal], camera),
            )
            for camera in self.schema.cameras
        }
        rates_hz = {name: each["rate_hz"] for name, each in timings.items()}
        return Subject(episode, self.schema, self.profile, rates_hz, cameras)

    def _is_blank(self, clip: Clip, camera: CameraSpec) -> bool:
        """The statistics see only some frames, and the glimpses show what is very near as black."""
        counts = read_histogram(self.derived.folder("statistics", clip.statistics))
        return not counts[0, 1:].any() and not thumbnails_of(self.derived, clip, camera).any()
