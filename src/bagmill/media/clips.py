"""One pass over a camera's pictures, which decodes each once for its statistics, thumbnails and videos."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import prod
from typing import TypeVar

from bagmill.media.colour import rgb_of_frame, rgb_sample
from bagmill.media.geometry import Size
from bagmill.media.picture import Picture
from bagmill.media.statistics import LevelCounts, gzip_ratio
from bagmill.media.strips import TILE, strip_steps, tile
from bagmill.media.thumbnails import ThumbnailWriter, depth_frame
from bagmill.media.video import FrameDecoder, VideoWriter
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
    tiles: list[Array] = field(default_factory=list)  # for its strip

    def include(self, later: "Tally") -> None:
        self.counts.include(later.counts)
        self.file_bytes += later.file_bytes
        self.tiles += later.tiles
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
) -> Stepwise[Tally]:
    """Takes each picture with its step. Pictures are decoded even without a writer, so that a broken one is found."""
    size, tally = (camera.width, camera.height), Tally(LevelCounts(is_depth=camera.is_depth))
    if camera.is_depth:
        yield from _count_depth(pictures, camera, sampled, tally, writers)
        return tally
    decoder, last, jpeg_size, shown = FrameDecoder(size), None, 0, strip_steps(sampled)
    remaining, weighed = iter(pictures), _weighed_steps(sampled)
    while batch := (yield from _next_batch(remaining, size)):
        frames = []
        for _, picture in batch:
            if picture is not last:
                last, frame = picture, decoder.decode(picture)
            frames.append(frame)
        for writer in writers:
            writer.add(frames)
        for (step, picture), frame in zip(batch, frames, strict=True):
            if step in weighed:
                tally.gzip_ratios.append(gzip_ratio(pixels := rgb_of_frame(frame)))
                encoded = len(Picture("rgb8", size, pixels.view).jpeg(size))
                tally.longest_jpeg, jpeg_size = max(tally.longest_jpeg, encoded), encoded
            if step in sampled:
                tally.counts.add(rgb := rgb_sample(frame, 2 * TILE[0]))
                tally.tiles += [tile(rgb)] if step in shown else []
            if not jpeg_size or picture.plain_jpeg(size):
                jpeg_size = len(picture.jpeg(size))
            tally.file_bytes += jpeg_size
    return tally


def _weighed_steps(sampled: set[int]) -> list[int]:
    """The steps whose pictures are packed to learn their size. The first is often dark, or unlike the rest."""
    return sorted(sampled)[len(sampled) // 8 :: max(1, len(sampled) // 3)]


def _next_batch(pictures: Iterator[tuple[int, Picture]], size: Size) -> Stepwise[list[tuple[int, Picture]]]:
    batch, pixels = [], 0
    for step, picture in islice(pictures, _BATCH_PICTURES):
        batch.append((step, picture))
        yield
        if (pixels := pixels + max(prod(picture.size), prod(size))) >= _BATCH_PIXELS:
            break
    return batch


def _count_depth(
    pictures: Iterable[tuple[int, Picture]],
    camera: CameraSpec,
    sampled: set[int],
    tally: Tally,
    writers: Sequence[VideoWriter | ThumbnailWriter],
) -> Stepwise[None]:
    size, last, png_size, weighed = (camera.width, camera.height), None, 0, _weighed_steps(sampled)
    for step, picture in pictures:
        if picture is not last:
            last, depth_mm = picture, picture.depth_mm(size)
            frame = depth_frame(depth_mm)
        for writer in writers:
            writer.add([frame])
        if step in weighed:
            tally.gzip_ratios.append(gzip_ratio(depth_mm))
        if step in sampled:
            tally.counts.add(depth_mm)
        if step in sampled or not png_size:
            png_size = len(picture.depth_png(size))
        tally.file_bytes += png_size
        yield
