"""Decodes one camera's pictures once, for its statistics and its video."""

from contextlib import ExitStack
from fractions import Fraction

import numpy as np

from bagmill.episode import View
from bagmill.formats.contract import Clip, Content
from bagmill.media.statistics import HISTOGRAM_FILE, ColourCounts, sampled_steps
from bagmill.media.video import VIDEO_FILE, FrameDecoder, VideoWriter
from bagmill.store.derived import Derived


def encode_clip(derived: Derived, content: Content, view: View, clip: Clip, steps: int, rate: Fraction | None) -> None:
    """Without a rate no video is made, but every frame is still decoded, so that a broken one is found now."""
    size, sampled = (view.width, view.height), sampled_steps(steps)
    decoder, colours = FrameDecoder(size), ColourCounts()
    last, jpeg_size, jpeg_bytes = None, 0, 0
    with ExitStack() as stack:
        writer = None
        if rate:
            draft = stack.enter_context(derived.making("video", clip.video))
            writer = stack.enter_context(VideoWriter(draft.folder / VIDEO_FILE, size, rate))
        for step, picture in enumerate(content.pictures(view.source)):
            if picture is not last:
                last, frame = picture, decoder.decode(picture)
            if step in sampled:
                colours.add(decoder.rgb(frame))
            if step == 0 or picture.is_plain_jpeg(size):
                jpeg_size = len(picture.jpeg(size))
            jpeg_bytes += jpeg_size
            if writer:
                writer.add(frame)
    if not derived.has("statistics", clip.statistics):
        with derived.making("statistics", clip.statistics) as draft:
            np.save(draft.folder / HISTOGRAM_FILE, colours.histogram)
            draft.data.update(gzip_ratio=colours.gzip_ratio, jpeg_bytes=jpeg_bytes)
