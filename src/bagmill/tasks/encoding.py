"""Decodes one camera's pictures once, for its statistics and its video."""

from contextlib import ExitStack
from fractions import Fraction

from bagmill.episode import View
from bagmill.formats.contract import Clip, Content
from bagmill.media.colour import rgb_of_frame
from bagmill.media.statistics import LevelCounts, sampled_steps
from bagmill.media.video import VIDEO_FILE, FrameDecoder, VideoWriter
from bagmill.store.derived import Derived


def encode_clip(derived: Derived, content: Content, view: View, clip: Clip, steps: int, rate: Fraction | None) -> None:
    """Without a rate no video is made, but every frame is still decoded, so that a broken one is found now."""
    counts = LevelCounts(is_depth=view.is_depth)
    if view.is_depth:
        file_bytes = _count_depth(content, view, steps, counts)
    else:
        with ExitStack() as stack:
            writer = None
            if rate:
                draft = stack.enter_context(derived.making("video", clip.video))
                writer = stack.enter_context(VideoWriter(draft.folder / VIDEO_FILE, (view.width, view.height), rate))
            file_bytes = _encode_colour(content, view, steps, counts, writer)
    if not derived.has("statistics", clip.statistics):
        with derived.making("statistics", clip.statistics) as draft:
            counts.save(draft.folder)
            draft.data.update(gzip_ratio=counts.gzip_ratio, file_bytes=file_bytes)


def _encode_colour(content: Content, view: View, steps: int, counts: LevelCounts, writer: VideoWriter | None) -> int:
    """Returns roughly the bytes of its frames as JPEG files."""
    size, sampled = (view.width, view.height), sampled_steps(steps)
    decoder, last, jpeg_size, total = FrameDecoder(size), None, 0, 0
    for step, picture in enumerate(content.pictures(view.source)):
        if picture is not last:
            last, frame = picture, decoder.decode(picture)
        if step in sampled:
            counts.add(rgb_of_frame(frame))
        if step == 0 or picture.plain_jpeg(size):
            jpeg_size = len(picture.jpeg(size))
        total += jpeg_size
        if writer:
            writer.add(frame)
    return total


def _count_depth(content: Content, view: View, steps: int, counts: LevelCounts) -> int:
    """Returns roughly the bytes of its frames as PNG files."""
    size, sampled = (view.width, view.height), sampled_steps(steps)
    last, png_size, total = None, 0, 0
    for step, picture in enumerate(content.pictures(view.source)):
        if picture is not last:
            last, depth_mm = picture, picture.depth_mm(size)
        if step in sampled:
            counts.add(depth_mm)
            png_size = len(picture.depth_png(size))
        total += png_size
    return total
