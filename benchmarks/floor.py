"""floor.py CAPTURES OUT: av alone at bagmill's encoder settings, a clip at a time on every core. Prints its seconds.

The JPEG files are in memory before the clock starts.
"""

import multiprocessing
import sys
import time
from pathlib import Path

import av
import loky
from mcap.reader import make_reader

from bagmill.media.encoders import Encoder

CLIPS = []


def jpeg_clips(path):
    clips = {}
    with path.open("rb") as file:
        for _, channel, message in make_reader(file).iter_messages():
            if channel.topic.endswith("/image"):
                clips.setdefault(channel.topic, []).append(message.data[message.data.index(b"\xff\xd8\xff") :])
    return clips


def encode(number):
    decoder, encoder = av.CodecContext.create("mjpeg", "r"), Encoder()
    decoder.thread_count = 1
    with av.open(f"{sys.argv[2]}/{number}.mp4", "w") as file:
        stream = file.add_stream(encoder.library, rate=30, options=encoder.options)
        stream.width, stream.height, stream.pix_fmt = 640, 480, "yuvj420p"
        for step, jpeg in enumerate(CLIPS[number]):
            [frame] = decoder.decode(av.Packet(jpeg))
            frame.pts, frame.pict_type = step, av.video.frame.PictureType.NONE
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir()
    for path in Path(sys.argv[1]).glob("*.mcap"):
        CLIPS += jpeg_clips(path).values()
    with multiprocessing.get_context("fork").Pool(loky.cpu_count()) as pool:
        began = time.monotonic()
        pool.map(encode, range(len(CLIPS)), chunksize=1)
        print(time.monotonic() - began)
