"""Single pictures of every kind, against pictures that are known."""

import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

import footage
import rig
from bagmill.errors import CaptureError
from bagmill.media.geometry import Geometry
from bagmill.media.picture import BadPictureError
from bagmill.readers.messages.collectors.picture_messages import picture_of
from bagmill.readers.messages.collectors.picture_probe import PictureProbe
from footage import BLUE, COMPRESSED, RED, png, raw

SIZES = [(96, 64), (97, 65)]
DEPTH = footage.depth_at(1)


def read(message):
    return picture_of(rig.build(rig.typestore(2), *message))


def rgb(message):
    return (picture := read(message)).rgb(picture.size)


def file(label, data):
    return COMPRESSED, {"format": label, "data": data}


def png_of(width, height, bits, colour_type, rows):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    head = struct.pack(">4sIIBB3x", b"IHDR", width, height, bits, colour_type)
    body = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(head) + chunk(body) + chunk(b"IEND")


def assert_alike(found, expected):
    """Exact colours within the patches; at their edges, chroma is shared between pixels."""
    assert found.shape == expected.shape
    assert np.allclose(found[[-1, -1, -8], [0, -1, 20]], [RED, BLUE, RED], atol=2), "red stays red, to the corners"
    assert (abs(found.astype(int) - expected).max(axis=2) <= 2).mean() > 0.85


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize(
    ("encoding", "order"),
    [(f"{order}{bits}", order) for order in ("rgb", "bgr", "rgba", "bgra") for bits in (8, 16)]
    + [("8UC3", "bgr"), ("8UC4", "bgra"), ("16UC3", "bgr"), ("mono16", "r"), ("8UC1", "r")],
)
def test_packed_colour_is_exact(encoding, order, big):
    pixels = np.random.default_rng(1).integers(0, 256, (5, 7, 4), np.uint8)
    samples = pixels[..., ["rgba".index(each) for each in order]]
    samples = samples.astype(np.uint16) * 256 + 90 if "16" in encoding else samples
    expected = pixels[..., [0, 0, 0] if order == "r" else [0, 1, 2]]
    assert np.array_equal(rgb(raw(encoding, samples, (7, 5), big=big, padding=3)), expected)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize("encoding", ["uyvy", "yuv422", "yuyv", "yuv422_yuy2", "nv12", "nv21", "nv24"])
def test_yuv_keeps_its_colours(encoding, size, padding):
    pixels = rig.picture_at(0.713, size)
    y, u, v = footage.yuv(np.pad(pixels, ((0, 0), (0, size[0] % 2), (0, 0)), "edge"))
    if encoding.startswith("nv"):
        chroma = np.dstack([v, u] if encoding == "nv21" else [u, v])
        is_full = encoding == "nv24"
        kind, fields = raw(encoding, y[:, : size[0]], size, padding=padding)
        chroma = chroma[:, : size[0]] if is_full else chroma[::2, ::2]
        more = 2 * padding if is_full else max(0, padding - size[0] % 2)
        fields["data"] += raw(encoding, chroma, size, padding=more)[1]["data"]
    else:
        first, second, u, v = y[:, ::2], y[:, 1::2], u[:, ::2], v[:, ::2]
        pairs = np.dstack([first, u, second, v] if "yuy" in encoding else [u, first, v, second])
        kind, fields = raw(encoding, pairs, size, padding=padding)
    assert_alike(rgb((kind, fields)), pixels)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_is_named_by_its_top_left_pixels(pattern, size):
    pixels = rig.picture_at(0.713, size)
    samples = footage.mosaic(pixels, pattern)
    wide = samples.astype(np.uint16) * 256 + 90
    assert_alike(rgb(raw(f"bayer_{pattern}8", samples, size)), pixels)
    assert_alike(rgb(raw(f"bayer_{pattern}16", wide, size, big=True)), pixels)
    assert_alike(rgb(file(f"bayer_{pattern}8; png compressed ", png(samples))), pixels)
    assert_alike(rgb(file(f"bayer_{pattern}16; png compressed ", png(wide))), pixels)


def test_png_may_have_alpha_and_16_bits():
    pixels = np.random.default_rng(1).integers(0, 256, (5, 7, 4), np.uint8)
    wide = pixels.astype(np.uint16) * 256 + 90
    assert np.array_equal(rgb(file("png", png(pixels))), pixels[..., :3])
    assert np.array_equal(rgb(file("png", png_of(7, 5, 16, 6, wide.astype(">u2")))), pixels[..., :3])
    assert np.array_equal(rgb(file("mono16; png compressed ", png(wide[..., 0]))), pixels[..., [0, 0, 0]])


@pytest.mark.parametrize(
    "message",
    [
        raw("16UC1", DEPTH, (31, 21)),
        raw("mono16", DEPTH, (31, 21), big=True, padding=1),
        raw("32FC1", (DEPTH / 1000).astype(np.float32), (31, 21), big=True),
        file("png", png(DEPTH)),
        file("16UC1; compressedDepth", bytes(12) + png(DEPTH)),
        file("16UC1; compressedDepth rvl", bytes(12) + footage.rvl(DEPTH)),
    ],
    ids=lambda message: message[1].get("encoding") or message[1]["format"],
)
def test_depth_is_exact(message):
    found = read(message).depth_mm((31, 21))
    assert found.dtype == np.uint16
    assert np.array_equal(found, DEPTH)


def test_metres_that_uint16_cannot_hold_are_no_reading():
    metres = np.array([[np.nan, np.inf, -np.inf, -1, 65.536, 3e38, 0.0004, 1.2346, 65.535]], np.float32)
    assert read(raw("32FC1", metres, (9, 1))).depth_mm((9, 1)).tolist() == [[0] * 7 + [1235, 65_535]]


@pytest.mark.parametrize(("codec", "pack"), [("png", png), ("rvl", footage.rvl)])
def test_compressed_metres_are_inverse_depth(codec, pack):
    a, b = 10_100, -1009  # as ROS chooses them for 10 m
    codes = np.array([[0, a / 0.5 + b, a / 2 + b, a / 10 + b]], np.uint16)
    message = file(f"32FC1; compressedDepth {codec}", struct.pack("<iff", 0, a, b) + pack(codes))
    assert read(message).depth_mm((4, 1)).tolist() == [[0, 500, 2000, 10_000]]


def test_pictures_equal_their_raw_twins(recordings):
    messages = {}
    for path in (recordings / "camera-codecs-ros1").glob("*.bag"):
        with AnyReader([path]) as reader:
            messages |= {each.topic: reader.deserialize(data, each.msgtype) for each, _, data in reader.messages()}
    assert len(messages) == 9
    for topic, message in messages.items():
        twin, picture, probe = messages[topic.partition("/compressed")[0]], picture_of(message), PictureProbe(topic)
        probe.add(message)
        assert (probe.info.width, probe.info.height, probe.info.is_depth) == (
            twin.width,
            twin.height,
            "/depth" in topic,
        )
        if probe.info.is_depth:
            assert np.array_equal(picture.depth_mm(picture.size).ravel(), twin.data.view("<u2")), topic
        else:
            error = picture.rgb(picture.size).astype(int) - twin.data.reshape(twin.height, twin.width, -1)
            assert abs(error).mean() <= (6 if picture.encoding == "jpeg" else 0), topic
            assert abs(error.mean(axis=(0, 1))).max() < 1, topic


@pytest.mark.parametrize("fit", ["pad", "crop", "stretch"])
@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize(("crop", "size"), [(None, None), ((11, 6, 61, 43), (150, 171)), (None, (61, 33))])
def test_a_dot_lands_where_the_intrinsics_say(crop, rotate, size, fit):
    geometry, (y, x) = Geometry(crop, rotate, size, fit), np.mgrid[:65, :97]
    dot = 250 * np.exp(-((x - 44) ** 2 + (y - 29) ** 2) / 18)
    for encoding, samples in ("mono8", dot.astype(np.uint8)), ("16UC1", dot.astype(np.uint16)):
        picture, output = replace(read(raw(encoding, samples, (97, 65))), geometry=geometry), geometry.output((97, 65))
        found = picture.rgb(output)[..., 0] if encoding == "mono8" else picture.depth_mm(output)
        assert found.shape == output[::-1]
        centre = [np.average(each, weights=found) for each in np.indices(found.shape)[::-1]]
        assert np.allclose(
            centre, (geometry.matrix((97, 65)) @ [44, 29, 1])[:2], atol=0.05 + 0.2 * (encoding != "mono8")
        )
    assert set(found.ravel()) <= set(samples.ravel()), "depth is never blended"


def test_rotation_is_clockwise():
    picture = replace(read(raw("16UC1", np.array([[1, 2], [3, 4]], np.uint16), (2, 2))), geometry=Geometry(rotate=90))
    assert picture.depth_mm((2, 2)).tolist() == [[3, 1], [4, 2]]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (raw("rgb8", DEPTH, (2**31, 2**31)), "over the limit"),
        (file("png", png_of(10_000, 10_000, 8, 0, [])), "over the limit"),
        (file("png", png_of(10**6, 10**6, 8, 0, [])), "more pixels than the limit"),
        (file("16UC1; compressedDepth rvl", bytes(12) + b"\xff" * 12), "over the limit"),
        (raw("32SC2", DEPTH, (2, 2)), "encoded as '32SC2', but bagmill reads"),
        (file("bgr8; qoi compressed bgr8", b"qoif" + bytes(20)), "are qoi, but bagmill reads"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_refused_before_decoding(message, words):
    with pytest.raises(CaptureError, match=words):
        read(message)


@pytest.mark.parametrize(
    "message",
    [
        raw("nv21", np.zeros((6, 4), np.uint8), (4, 4), padding=0),
        file("16UC1; compressedDepth rvl", bytes(12) + footage.rvl(DEPTH)),
        file("16UC1; compressedDepth", bytes(12) + png(DEPTH)),
        file("jpeg", rig.encoded(rig.picture_at(0))),
    ],
    ids=range(4),
)
def test_a_picture_cut_anywhere_is_broken(message):
    kind, fields = message
    for length in range(0, len(fields["data"]) - 4, 7):
        with pytest.raises(BadPictureError):
            read((kind, fields | {"data": fields["data"][:length]})).decode()
