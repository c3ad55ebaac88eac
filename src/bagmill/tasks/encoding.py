"""Makes one camera's statistics, glimpses and videos. A long clip is made in segments, which workers share."""

import shutil
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path

from bagmill.episode import View
from bagmill.formats.selection import Clip
from bagmill.media.clips import Tally, pass_over
from bagmill.media.encoders import Encoder
from bagmill.media.glimpses import GLIMPSES_FILE, GRAIN_FILE, GlimpseWriter
from bagmill.media.joining import join_videos
from bagmill.media.statistics import sampled_steps
from bagmill.media.strips import save_strip
from bagmill.media.video import VIDEO_FILE, VideoWriter
from bagmill.store.derived import Derived
from bagmill.tasks.measuring import GLIMPSES
from bagmill.tasks.stored_episodes import StoredPiece

# Fixed, so that the bytes do not depend on the number of workers.
SEGMENT_STEPS = 600


@dataclass(frozen=True, eq=False)
class ClipTask:
    """Call `encode` for each of its segments, in any order and process, and then `keep`."""

    derived: Derived
    content: StoredPiece
    view: View
    clip: Clip
    steps: int
    rate: Fraction
    encoders: tuple[Encoder, ...]
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def segments(self) -> list[range]:
        # Each segment of a camera's own video is decoded from the key frame before it.
        if self.steps <= SEGMENT_STEPS or self.content.longest_lead_in(self.view.source) > SEGMENT_STEPS:
            return [range(self.steps)]
        return [range(first, min(first + SEGMENT_STEPS, self.steps)) for first in range(0, self.steps, SEGMENT_STEPS)]

    def whole(self) -> None:
        try:
            self.keep([self.encode(segment) for segment in self.segments])
        finally:
            self.discard()

    def encode(self, segment: range) -> Tally:
        self._folder.mkdir(exist_ok=True)
        size = self.view.width, self.view.height
        # A worker that was given up for lost may still be writing the same segment.
        drafts = {name: self._folder / uuid.uuid4().hex for name in (*range(len(self.encoders)), *self._glimpse_files)}
        with ExitStack() as stack:
            writers: list[VideoWriter | GlimpseWriter] = [
                stack.enter_context(VideoWriter(drafts[number], size, self.rate, each))
                for number, each in enumerate(self.encoders)
            ]
            if self._glimpse_files:
                writers.append(stack.enter_context(GlimpseWriter(drafts[GLIMPSES_FILE], drafts[GRAIN_FILE])))
            pictures = enumerate(self.content.pictures(self.view.source, segment), segment.start)
            tally = pass_over(pictures, self.view, sampled_steps(self.steps), writers)
        for name, draft in drafts.items():
            draft.replace(self._file(name, segment))
        return tally

    def keep(self, tallies: Sequence[Tally]) -> None:
        for number, encoder in enumerate(self.encoders):
            first, *others = files = [self._file(number, segment) for segment in self.segments]
            with self.derived.making("video", self.clip.encoded(encoder).video) as draft:
                target = draft.folder / VIDEO_FILE
                join_videos([str(each) for each in files], target, self.rate) if others else first.replace(target)
        if self._glimpse_files and not self.derived.has(GLIMPSES, self.clip.glimpses):
            with self.derived.making(GLIMPSES, self.clip.glimpses) as draft:
                for name in self._glimpse_files:
                    with (draft.folder / name).open("wb") as joined:
                        joined.writelines(self._file(name, segment).read_bytes() for segment in self.segments)
        if not self.derived.has("statistics", self.clip.statistics):
            for later in tallies[1:]:
                tallies[0].include(later)
            with self.derived.making("statistics", self.clip.statistics) as draft:
                tallies[0].counts.save(draft.folder)
                save_strip(tallies[0].tiles, draft.folder)
                draft.data.update(gzip_ratio=tallies[0].counts.gzip_ratio, file_bytes=tallies[0].file_bytes)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def _folder(self) -> Path:
        return self.derived.scratch / self.name

    @property
    def _glimpse_files(self) -> tuple[str, ...]:
        return () if self.view.is_depth else (GLIMPSES_FILE, GRAIN_FILE)

    def _file(self, name: object, segment: range) -> Path:
        """Of an encoder, by its number, or of the glimpses."""
        return self._folder / f"{segment.start}-{name}"
