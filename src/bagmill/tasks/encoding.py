"""Makes one camera's statistics and videos. A long clip is made in segments, which workers share."""

import shutil
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path

from bagmill.episode import View
from bagmill.formats.contract import Clip
from bagmill.media.clips import Tally, pass_over
from bagmill.media.encoders import Encoder
from bagmill.media.joining import join_videos
from bagmill.media.statistics import sampled_steps
from bagmill.media.video import VIDEO_FILE, VideoWriter
from bagmill.store.derived import Derived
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
        drafts = {encoder: self._folder / uuid.uuid4().hex for encoder in self.encoders}
        with ExitStack() as stack:
            writers = [stack.enter_context(VideoWriter(path, size, self.rate, each)) for each, path in drafts.items()]
            pictures = enumerate(self.content.pictures(self.view.source, segment), segment.start)
            tally = pass_over(pictures, self.view, sampled_steps(self.steps), writers)
        for number, draft in enumerate(drafts.values()):
            draft.replace(self._file(number, segment))
        return tally

    def keep(self, tallies: Sequence[Tally]) -> None:
        for number, encoder in enumerate(self.encoders):
            first, *others = files = [self._file(number, segment) for segment in self.segments]
            with self.derived.making("video", self.clip.encoded(encoder).video) as draft:
                target = draft.folder / VIDEO_FILE
                join_videos([str(each) for each in files], target, self.rate) if others else first.replace(target)
        if not self.derived.has("statistics", self.clip.statistics):
            for later in tallies[1:]:
                tallies[0].include(later)
            with self.derived.making("statistics", self.clip.statistics) as draft:
                tallies[0].counts.save(draft.folder)
                draft.data.update(gzip_ratio=tallies[0].counts.gzip_ratio, file_bytes=tallies[0].file_bytes)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def _folder(self) -> Path:
        return self.derived.scratch / self.name

    def _file(self, encoder: int, segment: range) -> Path:
        return self._folder / f"{encoder}-{segment.start}.mp4"
