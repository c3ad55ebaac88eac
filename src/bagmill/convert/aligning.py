"""The task that reads a capture, aligns its signals into episodes, and stores them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bagmill.align.assembler import Alignment, align
from bagmill.convert.plugin_columns import with_columns
from bagmill.convert.plugin_pictures import picture_changes
from bagmill.convert.stored_episodes import keep_alignment
from bagmill.errors import CaptureError, listed
from bagmill.ingest.copying import check_files
from bagmill.ingest.joins import bags_of
from bagmill.ingest.location import CaptureLocation
from bagmill.media.picture import Picture
from bagmill.model.credentials import without_credentials
from bagmill.model.spans import Span
from bagmill.plugins.plugin import Plugin
from bagmill.project.calibration import Corrections
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.captures import read_capture, read_pictures
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.datasets.simulator import simulator_of
from bagmill.readers.reading import Reading
from bagmill.store.derived import Derived
from bagmill.store.records import Capture


@dataclass(frozen=True)
class AlignTask:
    derived: Derived
    capture: Capture
    files: CaptureLocation
    profile: Profile
    named: NamedFiles
    corrections: Corrections
    plugins: dict[str, Plugin]  # by signal
    cuts: tuple[Span, ...]
    uncut_key: str
    key: str | None  # None if it is aligned already: then its files are only fetched and verified, for its pictures
    verify: bool  # whether to check the files' hashes first
    decode: bool  # whether to decode every picture, to find the broken ones

    def __call__(self) -> None:
        with self.files.on_disk() as paths:
            self._align(paths)

    def _align(self, paths: ReaderInput) -> None:
        if self.verify:
            check_files(self.capture, paths)
        if self.key:
            reading = read_capture(paths, self.profile, self.named, decode=self.decode)
            alignment, (simulator, _) = self._aligned(reading), without_credentials(simulator_of(paths))
            changes = picture_changes(alignment.schema, self.plugins)

            def pictures(signal: str, frames: Iterable[int]) -> Iterator[Picture]:
                recorded = read_pictures(paths, reading.streams[signal], frames)
                return changes[signal].of(recorded) if signal in changes else recorded

            alignment = with_columns(alignment, self.capture, self.profile, self.plugins, pictures)
            keys = self.key, self.uncut_key, self.capture.sha256
            keep_alignment(
                self.derived,
                *keys,
                reading,
                alignment,
                simulator,
                changes,
                [bag.id for bag in bags_of(self.capture)[1:]],
            )

    def _aligned(self, reading: Reading) -> Alignment:
        """Align the reading. Where damage leaves no episode, the error names the damage as the cause."""
        damage = f"it is damaged ({listed(reading.damage, 2)}), and what is left gives no episode"
        remedy = "Copy it from the robot again."
        try:
            alignment = align(reading, self.profile.without_plugin_columns(), self.corrections, self.named, self.cuts)
        except CaptureError as error:
            if not reading.damage:
                raise
            raise CaptureError(f"{damage}. {remedy} Of what is left: {error}") from error
        if reading.damage and self.capture.closed and all(piece.facts.status != "ok" for piece in alignment.pieces):
            raise CaptureError(f"{damage}. {remedy}")
        return alignment
