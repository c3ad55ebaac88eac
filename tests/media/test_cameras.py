import tracemalloc

import numpy as np
import pytest

import rig
from aligned import Aligned
from bagmill.readers.captures import read_pictures
from rig import Rig


@pytest.mark.parametrize("encoding", ["rgb8", "bgr8", "mono8", "png"])
def test_lossless_pictures_come_back_exactly_from_padded_rows(tmp_path, encoding):
    found = Aligned(Rig(encoding=encoding, size=(97, 65)).write(tmp_path / "run.mcap"))
    expected = rig.picture_at(0.013, (97, 65))
    assert np.array_equal(found.pictures(found.only)[0], expected[..., [0, 0, 0]] if encoding == "mono8" else expected)


def test_a_jpeg_that_ros_stored_as_rgb_is_swapped_back(tmp_path):
    messages = Rig().messages()
    for each in (each for each in messages if each.topic == "/top/image"):
        each.fields.update(format="rgb8; jpeg compressed rgb8", data=rig.encoded(rig.picture_at(0)[..., ::-1].copy()))
    found = Aligned(rig.write(tmp_path / "run.mcap", messages))
    assert np.allclose(found.pictures(found.only)[0][56, 20], (220, 20, 20), atol=4)


def test_another_size_is_padded_and_never_stretched(tmp_path):
    profile = rig.profile()
    profile["cameras"]["top"]["size"] = [48, 48]
    found = Aligned(Rig(encoding="rgb8").write(tmp_path / "run.mcap"), profile)
    pixels = found.pictures(found.only)[0]
    assert pixels.shape == (48, 48, 3)
    assert not pixels[:8].any()
    assert not pixels[40:].any()
    assert pixels[36, 10].tolist() == [220, 20, 20]


def test_frames_are_streamed(tmp_path):
    path = Rig(encoding="rgb8", size=(640, 480), seconds=3).write(tmp_path / "run.mcap")
    Aligned(path)
    tracemalloc.start()
    found = Aligned(path)
    shown = sum(
        1 for _ in read_pictures([path], found.reading.streams["cameras.top"], found.only.episode.frames["cameras.top"])
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shown == 90
    assert peak < 10 * 640 * 480 * 3
