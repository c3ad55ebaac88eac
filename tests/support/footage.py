"""Camera messages of every kind, made from the specifications and with none of bagmill's code."""

import io
import struct
from fractions import Fraction
from functools import cache

import av
import numpy as np
from PIL import Image
from rosbags.typesys import get_types_from_msg

import rig

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
FOXGLOVE, FFMPEG = "foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
RED, BLUE = (220, 20, 20), (20, 20, 220)
TIMES = rig.Rig().ticks(30, 0.013)

_TYPES = {
    FOXGLOVE: "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format",
    FFMPEG: "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
    "bool is_bigendian\nuint8[] data",
}
for _name, _text in _TYPES.items():
    rig.typestore(2).register(get_types_from_msg(_text, _name))


def raw(encoding, rows, size, *, big=False, padding=6):
    rows = np.ascontiguousarray(rows, rows.dtype.newbyteorder(">" if big else "<")).reshape(len(rows), -1)
    padded = np.pad(rows.view(np.uint8), ((0, 0), (0, padding)), constant_values=77)
    shape = {"width": size[0], "height": size[1], "step": padded.shape[1]}
    return IMAGE, {"encoding": encoding, "is_bigendian": int(big), "data": padded.tobytes(), **shape}


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def yuv(pixels, kr=0.299, kb=0.114, *, full=False):
    red, green, blue = np.moveaxis(pixels / 255, -1, 0)
    y = kr * red + (1 - kr - kb) * green + kb * blue
    low, span, chroma = (0, 255, 255) if full else (16, 219, 224)
    planes = low + span * y, 128 + chroma * (blue - y) / (2 - 2 * kb), 128 + chroma * (red - y) / (2 - 2 * kr)
    return [each.round().clip(0, 255).astype(np.uint8) for each in planes]


def mosaic(pixels, pattern):
    samples = np.zeros(pixels.shape[:2], pixels.dtype)
    for place, colour in enumerate(pattern):
        samples[place // 2 :: 2, place % 2 :: 2] = pixels[place // 2 :: 2, place % 2 :: 2, "rgb".index(colour)]
    return samples


def rvl(pixels):
    values, numbers, at, last = pixels.astype(np.int16).ravel().tolist(), [], 0, 0
    while at < len(values):
        zeros_end = next((k for k in range(at, len(values)) if values[k]), len(values))
        end = next((k for k in range(zeros_end, len(values)) if not values[k]), len(values))
        numbers += [zeros_end - at, end - zeros_end]
        for value in values[zeros_end:end]:
            numbers.append(2 * (value - last) if value >= last else 2 * (last - value) - 1)
            last = value
        at = end
    digits = "".join(
        f"{int(digit) + 8 * (place > 0):x}"
        for number in numbers
        for place, digit in reversed(list(enumerate(f"{number:o}")))
    )
    words = np.frombuffer(bytes.fromhex(digits + "0" * (-len(digits) % 8)), ">u4")
    return struct.pack("<II", *pixels.shape[::-1]) + words.astype("<u4").tobytes()


def depth_at(t):
    """Both ends of uint16, holes, and the true time in milliseconds at the top left."""
    depth = np.random.default_rng(0).integers(0, 2**16, (21, 31)).astype(np.uint16)
    depth[5:9, 3:20], depth[0, :3] = 0, (round(t * 1000), 1, 65_535)
    return depth


@cache
def packets(codec, *, b_frames=0, key_every=10, open_gop=False, bt709=False, full=False):
    """The rig's pictures at TIMES as (frame number, bytes), in the order in which an encoder sends them."""
    x26x = f"keyint={key_every}:min-keyint={key_every}:scenecut=0:bframes={b_frames}:b-adapt=0:open-gop={open_gop:d}"
    # In low delay, the SVT-AV1 of av 15 leaves blocks that have changed as they were.
    av1_structure = 2 if b_frames or av.library_versions["libavcodec"][0] < 62 else 1
    encoder, options = {
        "h264": ("libx264", {"x264-params": x26x, "qp": "12"}),
        "h265": ("libx265", {"x265-params": f"{x26x}:log-level=none:pools=none:qp=12", "preset": "ultrafast"}),
        "av1": ("libsvtav1", {"svtav1-params": f"keyint={key_every}:lp=1:pred-struct={av1_structure}:crf=8"}),
        "vp9": ("libvpx-vp9", {"g": str(key_every), "lossless": "1", "deadline": "realtime", "lag-in-frames": "0"}),
    }[codec]
    context = av.CodecContext.create(encoder, "w")
    context.width, context.height, context.pix_fmt, context.time_base = 96, 64, "yuv420p", Fraction(1, 30)
    context.options = options | ({"preset": "8"} if codec == "av1" else {})
    tags = {"colorspace": 1 if bt709 else 2, "color_range": 2 if full else 1}
    context.colorspace, context.color_range = tags.values()
    sent = []
    for number, t in enumerate(TIMES):
        y, u, v = yuv(rig.picture_at(t), *((0.2126, 0.0722) if bt709 else ()), full=full)
        planes = np.concatenate([y.ravel(), u[::2, ::2].ravel(), v[::2, ::2].ravel()])
        frame = av.VideoFrame.from_ndarray(planes.reshape(-1, 96), format="yuv420p")
        frame.pts, frame.colorspace, frame.color_range = number, *tags.values()
        sent += context.encode(frame)
    return tuple((each.pts, bytes(each)) for each in sent + context.encode(None))


def video(sent, label, kind=FOXGLOVE, *, own_stamps=True, topic="/top/image"):
    """Messages for packets, with None for a lost one. Without `own_stamps` they are stamped as they are sent."""
    messages = []
    for t, packet in zip(TIMES, sent, strict=True):
        if packet:
            stamp = rig.Rig().ns(TIMES[packet[0]] if own_stamps else t)
            fields = {"header": {"stamp": stamp}, "timestamp": stamp, "pts": packet[0], "data": packet[1]}
            messages.append(
                rig.Sent(topic, kind, rig.Rig().ns(t + 0.12), fields | {"format": label, "encoding": label})
            )
    return messages


def stills(make, topic="/top/image", times=TIMES):
    """`make` gives a message's type and fields at a time."""
    ns = rig.Rig().ns
    made = ((t, *make(t)) for t in times)
    return [rig.Sent(topic, kind, ns(t + 0.06), {"header": {"stamp": ns(t)}} | fields) for t, kind, fields in made]


def record(path, *cameras, **options):
    messages = rig.Rig(cameras=()).messages() + [each for camera in cameras for each in camera]
    return rig.write(path, sorted(messages, key=lambda each: each.log_ns), **options)
