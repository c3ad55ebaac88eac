"""Pictures are decoded at the scale that is needed, once for all sizes and formats."""

import io

import numpy as np
import pytest
from PIL import Image

import footage
import read_back
import rig
from bagmill.media import picture as picture_module
from bagmill.media.compressed import compressed_picture
from bagmill.media.geometry import Geometry
from bagmill.media.picture import Picture
from bagmill.media.raw import raw_picture
from lab import FORMATS, Lab

SIZE = 640, 384
GEOMETRIES = [
    Geometry(size=(64, 64)),
    Geometry(size=(150, 90), fit="stretch"),
    Geometry(size=(60, 60), fit="crop"),
    Geometry(size=(48, 64), rotate=90),
    Geometry(size=(64, 64), crop=(128, 64, 256, 256)),
    Geometry(size=(50, 70), crop=(131, 63, 301, 255), rotate=270, fit="crop"),
    Geometry(size=(300, 300), crop=(2, 6, 500, 360), rotate=180),
]


def scene():
    """Each colour rises evenly in a direction of its own, so that a pixel's colour tells where it came from."""
    x, y = np.meshgrid(*(np.arange(side) for side in SIZE))
    return np.stack([30 + 0.3 * x, 30 + 0.5 * y, 220 - 0.15 * x - 0.2 * y], axis=2).round().astype(np.uint8)


def recorded(kind):
    if kind == "rgb8":
        return raw_picture(kind, memoryview(scene().tobytes()), SIZE, 0)
    if kind == "yuyv":
        y, u, v = footage.yuv(scene())
        rows = np.stack([y[:, ::2], u[:, ::2], y[:, 1::2], v[:, ::2]], axis=2)
        return raw_picture(kind, memoryview(rows.tobytes()), SIZE, 0)
    options = {"progressive": True} if kind == "progressive" else {"subsampling": kind}
    Image.fromarray(scene()).save(file := io.BytesIO(), "JPEG", quality=98, **options)
    return compressed_picture("jpeg", memoryview(file.getvalue()))


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("kind", ["4:2:0", "4:2:2", "4:4:4", "progressive", "rgb8", "yuyv"])
def test_each_pixel_comes_from_where_the_intrinsics_say(kind, geometry):
    given = recorded(kind)
    shown = Picture(kind, SIZE, given.decode, own_jpeg=given.own_jpeg, own_frame=given.own_frame, geometry=geometry)
    pixels, (left, top, width, height) = shown.rgb(geometry.size), geometry.placed(SIZE)
    across, down = np.meshgrid(*map(np.arange, geometry.size))
    x, y, _ = np.tensordot(np.linalg.inv(geometry.matrix(SIZE)), [across, down, np.ones_like(down)], 1)
    error = pixels - np.stack([30 + 0.3 * x, 30 + 0.5 * y, 220 - 0.15 * x - 0.2 * y], axis=2)
    inside = (across >= left) & (across < left + width) & (down >= top) & (down < top + height)
    assert not pixels[~inside].any()
    assert abs(error[inside].mean(axis=0)).max() < 1.2
    assert np.percentile(abs(error[inside]), 99) < 3


def test_a_fine_pattern_turns_grey_and_leaves_no_false_stripes():
    stripes = np.broadcast_to((np.arange(SIZE[0]) % 3 == 0)[None, :, None] * np.uint8(240), (*SIZE[::-1], 3))
    for picture in (
        raw_picture("rgb8", memoryview(stripes.tobytes()), SIZE, 0),
        compressed_picture("jpeg", memoryview(rig.encoded(np.ascontiguousarray(stripes)))),
    ):
        assert picture.rgb((100, 60))[:, 2:-2].std() < 12, "of 113"


def files(lab):
    found = (path for name in lab.settings["datasets"] for path in sorted(lab.latest(name).glob("*/**/*")))
    return [path.read_bytes() for path in found if path.suffix in (".mp4", ".hdf5") or "tfrecord" in path.name]


def test_one_decoding_serves_all_sizes_and_formats_and_gives_what_a_later_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr("bagmill.convert.encoding.SEGMENT_STEPS", 20)
    decoded, decode = [], picture_module._jpeg_frame
    monkeypatch.setattr(picture_module, "_jpeg_frame", lambda *given: decoded.append(given[1]) or decode(*given))
    at_once, later = (Lab(tmp_path / name) for name in ("at once", "later"))
    datasets = {
        "all": {"formats": FORMATS},
        "small": {"formats": FORMATS, "size": [40, 40]},
        "slow": {"formats": FORMATS, "size": [48, 32], "fps": 10},
    }
    for lab in (at_once, later):
        lab.profile["cameras"]["top"]["size"] = [96, 64]
        lab.record("a.mcap", seconds=1.5, size=(384, 256))
    at_once.settings["datasets"] = datasets
    assert at_once.stages().ok
    assert decoded == [4] * at_once.episodes()["steps"].item()
    assert not list((at_once.store / "scratch").glob("*/*"))
    later.dataset["formats"] = ["lerobot"]
    later.stages()
    later.settings["datasets"] = datasets
    assert later.stages().ok
    assert len(files(later)) == 9
    assert files(at_once) == files(later)


@pytest.mark.parametrize(("mapping", "is_own"), [({}, True), ({"scale": 0.5}, False), ({"flip": "vertical"}, False)])
def test_depth_that_is_a_png_already_passes_through(tmp_path, mapping, is_own):
    def message(t):
        file = io.BytesIO()
        Image.fromarray(footage.depth_at(t) // 2 * 2).save(file, "PNG", compress_level=0)
        return footage.COMPRESSED, {"format": "16UC1; compressedDepth png", "data": bytes(12) + file.getvalue()}

    lab = Lab(tmp_path, rig.profile(cameras=(), depth={"top": {"topic": "/depth"} | mapping}), ["rlds"])
    sent = footage.stills(message, "/depth")
    footage.record(lab.source / "a.mcap", sent)
    assert lab.stages().ok
    [record], [(rows, _)] = lab.latest().glob("rlds/**/*tfrecord*"), read_back.rlds(lab.latest() / "rlds")
    assert (sent[30].fields["data"][12:] in record.read_bytes()) == is_own
    truth = (footage.depth_at(footage.TIMES[30]) // 2 * 2 * mapping.get("scale", 1))[:: -1 if "flip" in mapping else 1]
    assert any(np.array_equal(np.squeeze(picture), truth) for picture in rows[read_back._depth_key("top")])
