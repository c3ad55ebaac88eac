"""One camera's real footage in each encoding and container. Each is made once, and kept."""

import io
from fractions import Fraction
from itertools import chain, cycle, islice

import av
import h5py
import numpy as np
from PIL import Image

import footage
import rig
import workloads
from official import ENVIRONMENTS

NO_CAMERA = rig.profile(cameras=())
_ENCODERS = {
    "h264": ("libx264", {"preset": "veryfast", "tune": "zerolatency", "g": "30"}),
    "h265": ("libx265", {"preset": "ultrafast", "tune": "zerolatency", "g": "30", "x265-params": "log-level=none"}),
    "av1": ("libsvtav1", {"preset": "12", "g": "30", "svtav1-params": "pred-struct=1"}),
}


def profile(name):
    if name in ("aloha", "lerobot"):
        topics = {"aloha": ("observations/qpos", "observations/images/top")}
        state, camera = topics.get(name, ("observation.state", "observation.images.cam_high"))
        parts = [{"arm": {"topic": f"/{topic}", "field": "data"}} for topic in (state, "action")]
        return {"fps": 30, "state": parts[0], "action": parts[1], "cameras": {"top": {"topic": f"/{camera}"}}}
    return NO_CAMERA | {"depth" if "depth" in name else "cameras": {"top": {"topic": "/top/image"}}}


def _footage(count, is_large):
    """At 720p, the picture stands beside its mirror image and over a part of both, so that it keeps its detail."""
    paths = cycle(sorted(workloads.FOOTAGE.rglob("*.mp4")))
    for frame in islice(chain.from_iterable(av.open(str(path)).decode(video=0) for path in paths), count):
        pixels = frame.to_ndarray(format="rgb24")
        wide = np.hstack([pixels, pixels[:, ::-1]]) if is_large else None
        yield np.vstack([wide, wide[:239:-1]]) if is_large else pixels


def _saved(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _message(kind, pixels):
    size = pixels.shape[1::-1]
    if kind.startswith("depth"):
        depth = 400 + pixels.sum(axis=2, dtype=np.uint16)  # made up: it has the footage's edges and noise
        if kind == "depth-raw":
            return footage.raw("16UC1", depth, size, padding=0)
        data = bytes(12) + _saved(depth, "PNG", compress_level=1)
        return footage.COMPRESSED, {"format": "16UC1; compressedDepth png", "data": data}
    if kind.startswith("jpeg"):
        data = _saved(pixels, "JPEG", quality=90, subsampling="4:2:2" if kind == "jpeg-422" else "4:2:0")
        return footage.COMPRESSED, {"format": "jpeg", "data": data}
    if kind == "png":
        return footage.COMPRESSED, {"format": "png", "data": _saved(pixels, "PNG", compress_level=1)}
    if kind == "bayer":
        return footage.raw("bayer_rggb8", footage.mosaic(pixels, "rggb"), size, padding=0)
    if kind == "yuyv":
        pixels = av.VideoFrame.from_ndarray(pixels, "rgb24").to_ndarray(format="yuyv422")
    return footage.raw(kind, pixels[..., ::-1] if kind == "bgr8" else pixels, size, padding=0)


def _packets(codec, pictures):
    context = av.CodecContext.create(_ENCODERS[codec][0], "w")
    context.options, context.pix_fmt, context.time_base = _ENCODERS[codec][1], "yuv420p", Fraction(1, 30)
    for number, pixels in enumerate(chain(pictures, [None])):
        if frame := pixels is not None and av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p"):
            frame.pts = number
            if not number:
                context.width, context.height = frame.width, frame.height
        for packet in context.encode(frame or None):
            yield footage.FOXGLOVE, {"format": codec, "data": bytes(packet)}


def source(name, count):
    if name == "lerobot":
        return workloads.FOOTAGE
    if (folder := ENVIRONMENTS / "benchmark" / f"{count}-{name}").exists():
        return folder
    (draft := folder.with_suffix(".part")).mkdir(parents=True, exist_ok=True)
    kind, pictures = name.removesuffix("-720p"), _footage(count, name.endswith("720p"))
    robot = rig.Rig(cameras=(), seconds=count / 30 + 0.2)
    if kind == "aloha":
        with h5py.File(draft / "episode_0.hdf5", "w") as file:
            joints = np.sin(np.arange(count + 2)[:, None] / 30 * np.linspace(0.3, 1.5, 14))
            file["observations/qpos"], file["action"] = joints[:-2], joints[2:]
            images = file.create_dataset("observations/images/top", (count, 480, 640, 3), "u1", chunks=(1, 480, 640, 3))
            for step, pixels in enumerate(pictures):
                images[step] = pixels
    else:
        made = _packets(kind, pictures) if kind in _ENCODERS else (_message(kind, pixels) for pixels in pictures)
        messages = robot.messages()
        for step, (message_type, fields) in enumerate(made):
            stamp = robot.ns(0.1 + step / 30)
            stamps = {"header": {"stamp": stamp}, "timestamp": stamp}
            messages.append(rig.Sent("/top/image", message_type, stamp + 30_000_000, fields | stamps))
        messages.sort(key=lambda message: message.log_ns)
        rig.write(draft / "a.mcap", messages, compression=None, chunk_size=1 << 20)
    return draft.rename(folder)
