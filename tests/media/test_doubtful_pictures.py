"""Depth in another unit or with no reading, streams of one exposure, and a camera that never changes."""

import numpy as np
import pytest

import rig
from aligned import Aligned
from bagmill.errors import CaptureError
from lab import Lab
from rig import Rig


def with_depth(path, pixels, encoding="16UC1", lost=lambda topic, number: False, seconds=3):
    """Depth has the colour camera's stamps. `pixels` gives its value at a time."""
    messages = Rig(seconds=seconds).messages()
    colour = [each for each in messages if each.topic == "/top/image"]
    kept = [each for each in messages if each.topic != "/top/image"]
    for number, each in enumerate(colour):
        data = np.full((8, 8), pixels(each.true_s), "u2" if encoding == "16UC1" else "f4").tobytes()
        fields = {"header": each.fields["header"], "encoding": encoding, "width": 8, "height": 8, "data": data}
        depth = each._replace(topic="/depth", type="sensor_msgs/msg/Image", fields=fields)
        kept += [one for one in (each, depth) if not lost(one.topic, number)]
    return rig.write(path, sorted(kept, key=lambda each: each.log_ns))


def profile(**depth):
    return rig.profile(depth={"top": {"topic": "/depth", **depth}})


@pytest.mark.parametrize(
    ("encoding", "recorded", "scale"), [("16UC1", 6400, 0.1), ("32FC1", 640, 1), ("32FC1", 64, 10)]
)
def test_depth_takes_its_scale(tmp_path, encoding, recorded, scale):
    lab = Lab(tmp_path, profile(scale=scale), ["hdf5"])
    with_depth(lab.source / "a.mcap", lambda t: recorded, encoding, seconds=1.2)
    lab.stages()
    with lab.hdf5() as file:
        assert np.unique(file["observations/depth/top"]).tolist() == [640]


@pytest.mark.parametrize(("recorded", "cause"), [(640, "about 640"), (0, "zero or NaN"), (np.nan, "zero or NaN")])
def test_depth_that_gives_no_reading_is_refused(tmp_path, recorded, cause):
    with pytest.raises(CaptureError, match=f"depth.top.*{cause}.*`scale`"):
        Aligned(with_depth(tmp_path / "a.mcap", lambda t: recorded, "32FC1"), profile())


def test_an_episode_whose_depth_is_blank_is_kept_out(tmp_path):
    lab = Lab(tmp_path, profile(), ["hdf5"])
    with_depth(lab.source / "a.mcap", lambda t: (100 + 50 * t) * (t < 1.3), lost=lambda _, number: 40 < number < 50)
    lab.stages()
    assert lab.episodes()["flags"].list.contains("no_depth").to_list() == [False, True]
    assert len(lab.manifest()) == 1


@pytest.mark.parametrize("corrections", [{}, {"latency_s": {"top": 0.02}}])
def test_streams_that_share_their_stamps_show_one_exposure_a_step(tmp_path, corrections):
    path = with_depth(
        tmp_path / "a.mcap", lambda t: 900, lost=lambda topic, n: n % 9 == (2 if topic == "/depth" else 6)
    )
    stamps = Aligned(path, profile(), **corrections).only.episode.stamps
    assert np.array_equal(stamps["cameras.top"], stamps["depth.top"])


def test_a_partners_long_silence_is_blamed_on_it(tmp_path):
    path = with_depth(tmp_path / "a.mcap", lambda t: 900, lost=lambda topic, n: topic == "/depth" and 40 < n < 55)
    assert [each.facts.reason[:20] for each in Aligned(path, profile()).pieces] == ["depth.top was silent"] * 2


def test_a_camera_that_never_changes_is_frozen_once_another_take_shows_it_live(lab):
    lab.dataset["formats"], messages = ["hdf5"], Rig().messages()
    for each in (each for each in messages if each.topic == "/top/image"):
        each.fields["data"] = rig.encoded(rig.picture_at(1))
    rig.write(lab.source / "still.mcap", messages)
    lab.stages()
    assert (lab.episodes()["flags"].to_list(), len(lab.manifest())) == ([["still_camera"]], 1)
    lab.record("live.mcap")
    assert lab.stages().ok
    assert lab.manifest()["capture_name"].to_list() == ["live.mcap"]
    assert "live in" in lab.episodes()["findings"][0][1]["detail"]
