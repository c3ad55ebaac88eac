"""One pass over a camera's pictures, which decodes each once for its statistics, thumbnails and every size."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import prod
from typing import IO, TypeVar

import av

from bagmill.media.colour import rgb_of_frame, rgb_sample
from bagmill.media.encoders import VideoKind
from bagmill.media.geometry import Size
from bagmill.media.picture import Picture
from bagmill.media.shrunk import Rendition, write_shrunk
from bagmill.media.statistics import LevelCounts, gzip_ratio
from bagmill.media.strips import TILE, strip_steps, tile
from bagmill.media.thumbnails import ThumbnailWriter, depth_frame
from bagmill.media.video import VideoWriter
from bagmill.model.episode import Array, CameraSpec

# A codec empties the processor's caches, after which the same Python takes three times as long. So each kind of work
# is done for a batch of pictures at a time.
_BATCH_PICTURES, _BATCH_PIXELS = 32, 6_000_000


@dataclass
class Tally:
    """What a pass over a clip has counted."""

    counts: LevelCounts
    file_bytes: int = 0  # roughly, of its frames as JPEG files, or depth as PNG files
    gzip_ratios: list[float] = field(default_factory=list)  # of a few frames
    longest_jpeg: int = 0  # of those frames, encoded anew
    has_unchanged: bool = False  # whether any picture is exported as it was recorded
    copied: dict[int, VideoKind] = field(default_factory=dict)  # by an encoder's number, if its work was spared
    tiles: list[Array] = field(default_factory=list)  # for its strip

    def include(self, later: "Tally") -> None:
        self.counts.include(later.counts)
        self.file_bytes += later.file_bytes
        self.tiles += later.tiles
        self.has_unchanged |= later.has_unchanged
        self.gzip_ratios += later.gzip_ratios
        self.longest_jpeg = max(self.longest_jpeg, later.longest_jpeg)


T = TypeVar("T")
Stepwise = Generator[None, None, T]  # work that pauses after each picture


def finished(work: Stepwise[T]) -> T:
    """Do the work to its end, and return its result."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            result: T = end.value
            return result


def decode_clip(
    pictures: Iterable[tuple[int, Picture]],
    camera: CameraSpec,
    sampled: set[int],
    writers: Sequence[VideoWriter | ThumbnailWriter] = (),
    renditions: Sequence[tuple[IO[bytes], Rendition]] = (),
) -> Stepwise[Tally]:
    """Takes each picture with its step. Pictures are decoded even without a writer, so that a broken one is found."""
    size, last, remaining = (camera.width, camera.height), None, iter(pictures)
    tallier = _Tallier(camera, sampled)
    while batch := (yield from _next_batch(remaining, size)):
        decoded, frames = [], []
        for step, picture in batch:
            if picture is not last:
                last, shown = picture, picture.as_if_recorded(camera)
                frame = shown.own_frame() if shown.own_frame else depth_frame(shown.decode())
            decoded.append((step, shown))
            frames.append(frame)
        for file, rendition in renditions:
            write_shrunk(file, rendition, decoded)
        for writer in writers:
            writer.add(frames)
        for (step, picture), (_, shown), frame in zip(batch, decoded, frames, strict=True):
            tallier.add(step, picture, shown.decode() if camera.is_depth else frame)
    return tallier.tally


class _Tallier:
    def __init__(self, camera: CameraSpec, sampled: set[int]) -> None:
        self.tally, self._size = Tally(LevelCounts(is_depth=camera.is_depth)), (camera.width, camera.height)
        self._sampled, self._tiled, self._file_bytes = sampled, strip_steps(sampled), 0
        # The pictures that are packed to learn their size. The first is often dark, or unlike the rest.
        self._weighed = sorted(sampled)[len(sampled) // 8 :: max(1, len(sampled) // 3)]

    def add(self, step: int, picture: Picture, decoded: av.VideoFrame | Array) -> None:
        """`decoded` is a frame of colour, or millimetres."""
        tally, size, is_frame = self.tally, self._size, isinstance(decoded, av.VideoFrame)
        own = picture.plain_jpeg(size) if is_frame else picture.plain_png(size)
        if step in self._weighed or not (own or self._file_bytes):
            pixels = rgb_of_frame(decoded) if isinstance(decoded, av.VideoFrame) else decoded
            anew = Picture("", size, pixels.view, "colour" if is_frame else "depth")
            self._file_bytes = len(anew.jpeg(size) if is_frame else own or anew.depth_png(size))
            if step in self._weighed:
                tally.gzip_ratios.append(gzip_ratio(pixels))
                tally.longest_jpeg = max(tally.longest_jpeg, self._file_bytes * is_frame)
        tally.has_unchanged |= picture.is_unchanged(size)
        tally.file_bytes += len(own) if own else self._file_bytes
        if step in self._sampled:
            sample = rgb_sample(decoded, 2 * TILE[0]) if isinstance(decoded, av.VideoFrame) else decoded
            tally.counts.add(sample)
            tally.tiles += [tile(sample)] if is_frame and step in self._tiled else []


def _next_batch(pictures: Iterator[tuple[int, Picture]], size: Size) -> Stepwise[list[tuple[int, Picture]]]:
    batch, pixels = [], 0
    for step, picture in islice(pictures, _BATCH_PICTURES):
        batch.append((step, picture))
        yield
        if (pixels := pixels + max(prod(picture.size), prod(size))) >= _BATCH_PIXELS:
            break
    return batch
