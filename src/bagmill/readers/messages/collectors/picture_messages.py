"""Tells which kind of picture a message holds, by its fields, since ROS and Foxglove name the same ones."""

from typing import Any

from bagmill.errors import CaptureError
from bagmill.media.compressed import compressed_picture
from bagmill.media.picture import BadPictureError, Picture
from bagmill.media.raw import raw_picture
from bagmill.media.streams.codecs import codec_named


def is_picture(decoded: Any) -> bool:
    if not hasattr(decoded, "data") or hasattr(decoded, "sample_rate"):
        return False
    if isinstance(getattr(decoded, "encoding", None), str):
        return hasattr(decoded, "pts") or all(hasattr(decoded, name) for name in ("width", "height", "step"))
    return isinstance(getattr(decoded, "format", None), str)


def label_of(decoded: Any) -> str:
    if not is_picture(decoded):
        kind = getattr(decoded, "__msgtype__", "other messages")
        raise CaptureError(f"it holds {kind}, not pictures. Choose an Image, CompressedImage or video topic.")
    return str(decoded.encoding if hasattr(decoded, "encoding") else decoded.format)


def codec_of(decoded: Any) -> str | None:
    """The video codec, or None if the message is a picture by itself."""
    label = label_of(decoded)
    codec = codec_named(label)
    if codec is None and hasattr(decoded, "pts") and "jpeg" not in label.lower():
        raise CaptureError(
            f"its video is encoded as {label!r:.40}, but bagmill reads H.264, H.265, AV1 and VP9. Record one of those."
        )
    return codec


def data_of(decoded: Any) -> memoryview:
    try:
        return memoryview(decoded.data).cast("B")
    except TypeError as error:
        raise BadPictureError("its data is not bytes") from error


def picture_of(decoded: Any) -> Picture:
    label, data = label_of(decoded), data_of(decoded)
    if hasattr(decoded, "step") and label.lower() not in ("jpeg", "mjpeg", "png"):
        size, big_endian = (int(decoded.width), int(decoded.height)), bool(getattr(decoded, "is_bigendian", False))
        return raw_picture(label, data, size, int(decoded.step), big_endian=big_endian)
    return compressed_picture(label, data)


def frame_id_of(decoded: Any) -> str:
    return str(getattr(getattr(decoded, "header", decoded), "frame_id", ""))
