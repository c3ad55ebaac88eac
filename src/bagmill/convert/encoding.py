"""Makes one camera's statistics, thumbnails and videos. Workers share the segments of a long clip."""

import shutil
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from math import prod
from pathlib import Path
from statistics import fmean

from bagmill.convert.measuring import THUMBNAILS
from bagmill.convert.stored_episodes import StoredPiece
from bagmill.formats.selection import Clip
from bagmill.media.clips import Stepwise, Tally, decode_clip
from bagmill.media.encoders import Encoder
from bagmill.media.packets import join_videos
from bagmill.media.shrunk import Rendition, folder_of_shrunk
from bagmill.media.statistics import sampled_steps
from bagmill.media.strips import save_strip
from bagmill.media.thumbnails import NOISE_SAMPLES_FILE, THUMBNAILS_FILE, ThumbnailWriter
from bagmill.media.video import VIDEO_FILE, VideoWriter
from bagmill.model.episode import CameraSpec
from bagmill.store.derived import Derived

# Fixed, so that the bytes do not depend on the number of workers.
SEGMENT_STEPS = 600
_THUMBNAIL_FILES = THUMBNAILS_FILE, NOISE_SAMPLES_FILE
_LARGE_FRAME_BYTES = 200_000


@dataclass(frozen=True, eq=False)
class ClipTask:
    """The work on one clip. Call `process_segment` for each segment, in any order and process, and then `keep`."""

    derived: Derived
    content: StoredPiece
    camera: CameraSpec
    clip: Clip
    steps: int
    rate: Fraction
    encoders: tuple[Encoder, ...]
    renditions: tuple[Rendition, ...]
    least_free: int  # the bytes of the disk that shrunk pictures must leave free
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def segments(self) -> list[range]:
        # Each segment of a camera's own video is decoded from the key frame before it.
        if self.steps <= SEGMENT_STEPS or self.content.longest_lead_in(self.camera.signal) > SEGMENT_STEPS:
            return [range(self.steps)]
        return [range(first, min(first + SEGMENT_STEPS, self.steps)) for first in range(0, self.steps, SEGMENT_STEPS)]

    @cached_property
    def shares_chunks(self) -> bool:
        """Whether the frames are large, and lie in compressed chunks, which hold the other cameras' frames too."""
        is_light = all(encoder.codec == "h264" for encoder in self.encoders)
        is_large = self.camera.width * self.camera.height * 3 >= _LARGE_FRAME_BYTES
        return is_light and is_large and self.content.packed_size(self.camera.signal) >= _LARGE_FRAME_BYTES

    def whole(self) -> Stepwise[None]:
        try:
            tallies = []
            for segment in self.segments:
                tallies.append((yield from self.process_segment(segment)))
            self.keep(tallies)
        finally:
            self.discard()

    def process_segment(self, segment: range) -> Stepwise[Tally]:
        self._folder.mkdir(exist_ok=True)
        size, drafts = (self.camera.width, self.camera.height), dict[Path, Path]()

        def draft(name: object) -> Path:
            # A worker that was given up for lost may still be writing the same segment.
            return drafts.setdefault(self._file(name, segment), self._folder / uuid.uuid4().hex)

        with ExitStack() as stack:
            writers: list[VideoWriter | ThumbnailWriter] = [
                stack.enter_context(ThumbnailWriter(draft(THUMBNAILS_FILE), draft(NOISE_SAMPLES_FILE)))
            ]
            copied = {}
            for number, encoder in enumerate(self.encoders):
                with self.content.packets(self.camera.signal, encoder.copies) as packets:
                    if not packets:
                        writers.append(stack.enter_context(VideoWriter(draft(number), size, self.rate, encoder)))
                    elif segment.start == 0:  # which copies the whole clip
                        packets.write(draft(number), self.rate)
                        copied[number] = packets.kind
            small = self._worth_keeping(segment)
            renditions = [(stack.enter_context(draft(rendition).open("wb")), rendition) for rendition in small]
            pictures = enumerate(self.content.pictures(self.camera.signal, segment), segment.start)
            tally = yield from decode_clip(pictures, self.camera, sampled_steps(self.steps), writers, renditions)
        for path, written in drafts.items():
            written.replace(path)
        return replace(tally, copied=copied)

    def _worth_keeping(self, segment: range) -> list[Rendition]:
        """Those with at most half of the recorded pixels. Larger ones cost less to decode again than to keep."""
        if not self.renditions:
            return []
        _, recorded = self.content.camera(self.camera.signal)
        small = [rendition for rendition in self.renditions if 2 * prod(rendition.size) <= prod(recorded)]
        needed = sum(3 * prod(size) * len(segment) // stride for size, stride in small)
        return small if small and shutil.disk_usage(self._folder).free - needed > self.least_free else []

    def keep(self, tallies: Sequence[Tally]) -> None:
        for number, encoder in enumerate(self.encoders):
            first, *others = files = [self._file(number, segment) for segment in self.segments]
            with self.derived.making("video", self.clip.encoded(encoder).video) as draft:
                target = draft.folder / VIDEO_FILE
                if kind := tallies[0].copied.get(number):
                    others, draft.data["copied"] = [], kind
                join_videos([str(file) for file in files], target, self.rate) if others else first.replace(target)
        for rendition in self.renditions:
            self._keep_shrunk(rendition, any(tally.has_unchanged for tally in tallies))
        if not self.derived.has(THUMBNAILS, self.clip.thumbnails):
            with self.derived.making(THUMBNAILS, self.clip.thumbnails) as draft:
                for name in _THUMBNAIL_FILES:
                    with (draft.folder / name).open("wb") as joined:
                        joined.writelines(self._file(name, segment).read_bytes() for segment in self.segments)
        if not self.derived.has("statistics", self.clip.statistics):
            for later in tallies[1:]:
                tallies[0].include(later)
            with self.derived.making("statistics", self.clip.statistics) as draft:
                tallies[0].counts.save(draft.folder)
                save_strip(tallies[0].tiles, draft.folder)
                draft.data.update(gzip_ratio=fmean(tallies[0].gzip_ratios), file_bytes=tallies[0].file_bytes)
                draft.data.update(longest_jpeg=tallies[0].longest_jpeg)

    def _keep_shrunk(self, rendition: Rendition, has_unchanged: bool) -> None:
        size = None if rendition.size == (self.camera.width, self.camera.height) else rendition.size
        files = {str(segment.start): self._file(rendition, segment) for segment in self.segments}
        # An export takes an unchanged picture as the camera's own file, which bare pixels cannot give it.
        if (size or not has_unchanged) and all(file.exists() for file in files.values()):
            (gathered := self._folder / uuid.uuid4().hex).mkdir()
            for name, file in files.items():
                file.replace(gathered / name)
            with suppress(OSError):  # another clip with the same frames was first
                gathered.replace(folder_of_shrunk(self.derived.scratch, self.clip.frames_as(size, rendition.stride)))

    def frames_encoded(self) -> int:
        """Once it is kept. Copied packets do not count."""
        videos = (self.derived.get("video", self.clip.encoded(encoder).video) for encoder in self.encoders)
        return self.steps * sum("copied" not in video.data for video in videos if video)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def _folder(self) -> Path:
        return self.derived.scratch / self.name

    def _file(self, name: object, segment: range) -> Path:
        """A segment's file: an encoder's, by its number, a rendition's, or one of the thumbnails', by its name."""
        return self._folder / f"{segment.start}-{name}"


def side_by_side(works: Sequence[Callable[[], Stepwise[object]]]) -> list[object]:
    """Advance the works a picture at a time, so that a chunk is unpacked once. Returns each result or exception."""
    running, outcomes = dict(enumerate(work() for work in works)), list[object]([None] * len(works))
    while running:
        for number, work in list(running.items()):
            try:
                next(work)
            except Exception as end:
                outcomes[number] = end.value if isinstance(end, StopIteration) else end
                del running[number]
    return outcomes
