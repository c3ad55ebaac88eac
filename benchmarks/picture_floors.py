"""The least that a converter must do with a camera: hash the capture, read it once, and do the pixel work."""

import hashlib
import io
from contextlib import ExitStack

import av
import h5py
import numpy as np
from av.video.reformatter import VideoReformatter
from isal import isal_zlib
from mcap.reader import make_reader
from PIL import Image

import rig
from bagmill.media.encoders import Encoder

_DECODERS = {"h264": "h264", "h265": "hevc", "av1": "libdav1d", "jpeg": "mjpeg"}
_RAW = {"rgb8": "rgb24", "bgr8": "bgr24", "yuyv": "yuyv422", "bayer": "bayer_rggb8", "aloha": "rgb24"}


def _recorded(name, folder):
    """Each picture's bytes. A set's video is decoded here."""
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            hashlib.file_digest(file, "sha256")
        if path.suffix == ".mp4":
            with av.open(str(path)) as video:
                video.streams.video[0].codec_context.thread_count = 1
                yield from video.decode(video=0)
        elif path.suffix == ".hdf5":
            with h5py.File(path) as file:
                yield from file["observations/images/top"]
        elif path.suffix == ".mcap":
            with path.open("rb") as file:
                for schema, _, message in make_reader(file).iter_messages(["/top/image"], log_time_order=False):
                    data = rig.typestore(2).deserialize_cdr(message.data, schema.name).data
                    yield data[12:] if name == "depth-png" else data


def _decoded(row, data, decoder):
    """A frame of av's, or an image of Pillow's where that is the quicker or the usual way."""
    kind = row.source.removesuffix("-720p")
    if kind == "lerobot":
        return data
    if kind in _RAW:
        shape = (480, 640) if kind == "bayer" else (480, 640, -1)
        return av.VideoFrame.from_ndarray(data.reshape(shape), _RAW[kind])
    if kind == "depth-raw":
        return Image.fromarray(data.view("<u2").reshape(480, 640))
    if "png" in kind or (kind.startswith("jpeg") and (row.size or row.formats == ("hdf5",))):
        image = Image.open(io.BytesIO(data))
        if row.size:
            image.draft("RGB", _inside(image, row.size))
        image.load()
        return image
    return next(iter(decoder.decode(av.Packet(bytes(data)))), None)


def _inside(picture, size):
    return size[0], round(picture.height * size[0] / picture.width / 2) * 2


def floor(row, folder, out):
    """Returns the number of pictures. It pads nothing, and writes pictures one after another into one file."""
    decoder = av.CodecContext.create(_DECODERS.get(row.source.partition("-")[0], "mjpeg"), "r")
    decoder.thread_count, to_yuv, to_rgb, encoder = 1, VideoReformatter(), VideoReformatter(), Encoder()
    passes_through = row.source in ("jpeg", "depth-png") and not row.size
    with ExitStack() as stack:
        file, video = (
            stack.enter_context((out / "pictures").open("wb")),
            stack.enter_context(av.open(f"{out}/a.mp4", "w")),
        )
        stream = video.add_stream(encoder.library, rate=30, options=encoder.options)
        for step, data in enumerate(_recorded(row.source, folder)):
            if (picture := _decoded(row, data, decoder)) is None or row.copies:
                continue
            size = _inside(picture, row.size) if row.size else (picture.width, picture.height)
            if isinstance(picture, Image.Image) and row.size:
                picture = picture.resize(size, Image.Resampling.NEAREST if "depth" in row.source else 2)
            if "lerobot" in row.formats:
                frame = av.VideoFrame.from_image(picture) if isinstance(picture, Image.Image) else picture
                pixel_format = "yuvj420p" if row.source.startswith("jpeg") else "yuv420p"
                frame = to_yuv.reformat(frame, *size, pixel_format, threads=1)
                if not stream.codec_context.is_open:
                    stream.width, stream.height, stream.pix_fmt = *size, pixel_format
                frame.pts, frame.pict_type = step, av.video.frame.PictureType.NONE
                video.mux(stream.encode(frame))
            if passes_through and row.formats == ("rlds",):
                file.write(data)
            elif row.formats != ("lerobot",):
                is_frame = isinstance(picture, av.VideoFrame)
                pixels = to_rgb.reformat(picture, *size, "rgb24", threads=1).to_ndarray() if is_frame else picture
                if "hdf5" in row.formats:
                    file.write(isal_zlib.compress(np.ascontiguousarray(pixels).data))
                if "rlds" in row.formats:
                    options = {"compress_level": 1} if "depth" in row.source else {"quality": 95, "subsampling": 0}
                    image = Image.fromarray(pixels) if is_frame else picture
                    image.save(saved := io.BytesIO(), "PNG" if "depth" in row.source else "JPEG", **options)
                    file.write(saved.getbuffer())
        if stream.codec_context.is_open:
            video.mux(stream.encode(None))
    return step + 1
