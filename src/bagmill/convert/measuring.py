"""Runs the checks on a capture's stored episodes. Only a plug-in that asks for frames opens the capture."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bagmill.convert.plugin_rows import Row, WatchedRow, values_key
from bagmill.convert.stored_episodes import StoredPiece
from bagmill.episode_data import EpisodeData
from bagmill.formats.selection import Clip
from bagmill.media.statistics import read_histogram
from bagmill.media.thumbnails import NOISE_SAMPLES_FILE, THUMBNAILS_FILE, read_noise_samples, read_thumbnails
from bagmill.model.episode import Array, CameraSpec, EpisodeSchema
from bagmill.model.facts import PieceFacts
from bagmill.project.profile import Profile
from bagmill.quality.latency.frame_times import frame_times
from bagmill.quality.measure import measure
from bagmill.quality.registry import CheckBatch
from bagmill.quality.subject import Footage, Sampling, Subject
from bagmill.store.derived import Derived
from bagmill.store.keys import key_of

KIND, THUMBNAILS = "measurements", "glimpses"


def measurements_key(batch: CheckBatch, conversion_key: str) -> str:
    return key_of(batch.version, conversion_key)


def thumbnails_of(derived: Derived, clip: Clip, camera: CameraSpec) -> Array:
    """A camera's small grey picture at each step: uint8 (steps, height, width)."""
    return read_thumbnails(
        Path(derived.folder(THUMBNAILS, clip.thumbnails), THUMBNAILS_FILE), (camera.width, camera.height)
    )


class PieceToMeasure(NamedTuple):
    content: StoredPiece
    clips: dict[str, Clip]
    facts: PieceFacts


@dataclass(frozen=True)
class MeasureTask:
    derived: Derived
    conversion_key: str
    schema: EpisodeSchema
    profile: Profile
    pieces: list[PieceToMeasure | None]  # None where one is rejected
    batches: tuple[CheckBatch, ...]
    rows: list[Row]  # by piece, for the plug-ins; empty if the project has no check plug-in

    def __call__(self) -> None:
        for batch in self.batches:
            read = set[str]()
            results = [piece and measure(self._subject(piece, read), batch) for piece in self.pieces]
            with self.derived.making(KIND, measurements_key(batch, self.conversion_key)) as draft:
                draft.data["pieces"] = results
                if read:
                    draft.data.update(read=sorted(read), read_key=values_key(self.rows, read))

    def _subject(self, piece: PieceToMeasure, read: set[str]) -> Subject:
        content, episode = piece.content, piece.content.episode()
        timings = piece.facts.timings
        cameras = {}
        for camera in self.schema.cameras:
            clip = piece.clips[camera.signal]
            cameras[camera.signal] = Footage(
                thumbnails_of(self.derived, clip, camera),
                read_noise_samples(Path(self.derived.folder(THUMBNAILS, clip.thumbnails), NOISE_SAMPLES_FILE)),
                frame_times(episode, timings, camera.signal),
                camera.is_depth and self._is_blank(clip, camera),
            )
        sampling = {
            signal: Sampling(
                timings[signal].rate_hz if signal in timings else None,
                mapping.on_change or getattr(mapping, "keeps_peaks", False),
                getattr(mapping, "is_rate", False),
                bool(getattr(mapping, "next_state", None)),
                getattr(mapping, "when", None),
            )
            for signal, mapping in self.profile.every_mapping()
        }
        row = WatchedRow(self.rows[content.number] if self.rows else {}, read)
        opened = EpisodeData(row, self.schema, lambda: episode, content.frames)
        return Subject(episode, self.schema, sampling, cameras, opened)

    def _is_blank(self, clip: Clip, camera: CameraSpec) -> bool:
        """Whether a depth camera has no reading. Statistics see only some frames, and thumbnails nothing very near."""
        counts = read_histogram(self.derived.folder("statistics", clip.statistics))
        return not counts[0, 1:].any() and not thumbnails_of(self.derived, clip, camera).any()
