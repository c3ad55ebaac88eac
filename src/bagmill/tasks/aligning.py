"""Reads and aligns a capture."""

from dataclasses import dataclass
from pathlib import Path

from bagmill.align.alignment import align
from bagmill.align.stepped import align_steps, keeps_steps
from bagmill.captures.arrays.simulator import simulator_of
from bagmill.project.calibration import Corrections
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.signals.reading import read_capture
from bagmill.store.derived import Derived
from bagmill.store.records import Capture
from bagmill.tasks.copying import check_files
from bagmill.tasks.stored_episodes import capture_paths, keep_alignment


@dataclass(frozen=True)
class AlignTask:
    derived: Derived
    capture: Capture
    files: tuple[str, ...]
    profile: Profile
    named: NamedFiles
    corrections: Corrections
    key: str | None  # None if the alignment is stored already, and only its pictures are still to be read
    check: bool  # the files' hashes, first
    decode: bool  # every picture, to find the broken ones

    def __call__(self) -> None:
        with capture_paths(self.files) as paths:
            self._align(paths)

    def _align(self, paths: list[Path]) -> None:
        if self.check:
            check_files(self.capture, paths)
        if self.key:
            reading = read_capture(paths, self.profile, self.named, decode=self.decode)
            aligner = align_steps if keeps_steps(reading, self.profile) else align
            keep_alignment(
                self.derived,
                self.key,
                self.capture.sha256,
                reading,
                aligner(reading, self.profile, self.corrections, self.named),
                simulator_of(paths),
            )
