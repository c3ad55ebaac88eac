"""Codecs and compressions that a dataset can choose, and long clips that workers share."""

import json

import av
import h5py
import numpy as np
import pytest

import read_back
import rig
from bagmill.convert.encoding import SEGMENT_STEPS
from bagmill.errors import ProjectError
from bagmill.readers.messages import compression
from lab import Lab


def video_of(lab, dataset="all"):
    [path] = lab.latest(dataset).rglob("*.mp4")
    return path


def shows_its_own_time(rows, start_ns=rig.MARCH + 3600 * rig.SECOND):
    shown = [rig.time_shown(each) for each in rows["images/top"]]
    return np.allclose(shown, (rows["stamps/cameras.top"] - start_ns) / rig.SECOND, atol=0.001)


@pytest.mark.parametrize("size", [(96, 64), (97, 65)])
@pytest.mark.parametrize("codec", ["h264", "av1"])
def test_a_codec_with_its_key_frames(lab, codec, size):
    lab.dataset["formats"] = {"lerobot": {"video": {"codec": codec, "gop": 10}}}
    lab.record("a.mcap", size=size)
    lab.stages()
    [(rows, _)] = read_back.lerobot(lab.latest() / "lerobot")
    assert shows_its_own_time(rows)
    assert rows["images/top"].shape[1:] == (size[1], size[0], 3)
    assert abs(rows["images/top"][:, 58, 20].astype(int) - (220, 20, 20)).max() < 12
    with av.open(video_of(lab)) as video:
        assert video.streams.video[0].codec_context.codec.canonical_name == codec
        keys = [number for number, each in enumerate(video.demux(video=0)) if each.is_keyframe]
    assert keys == list(range(0, len(rows["step"]), 10))
    info = json.loads((lab.latest() / "lerobot/meta/info.json").read_text())["features"]["observation.images.top"]
    assert (info["info"]["video.codec"], info["info"]["video.g"]) == (codec, 10)


def test_pictures_too_small_for_av1_stop_only_its_datasets(lab):
    av1 = {"lerobot": {"video": {"codec": "av1"}}}
    lab.profile["cameras"]["top"]["size"], lab.dataset["formats"] = [8, 8], ["lerobot"]
    lab.settings["datasets"] |= {"av1": {"formats": av1}, "smaller": {"formats": av1, "size": [4, 4]}}
    lab.record("a.mcap", seconds=1.2)
    report = lab.stages()
    assert (report.failures, report.datasets["all"].status) == ({}, "published")
    assert "are 8x8, but AV1 needs 16" in report.datasets["av1"].reason
    assert "are 4x4, but AV1 needs 16" in report.datasets["smaller"].reason


def test_av1_keeps_a_rate_above_its_encoders_limit(lab):
    lab.profile["fps"], lab.dataset["formats"] = 250, {"lerobot": {"video": {"codec": "av1", "gop": 50}}}
    lab.record("a.mcap", seconds=1.1, camera_hz=250, joints_hz=250)
    assert lab.stages().ok
    [(rows, _)] = read_back.lerobot(lab.latest() / "lerobot")
    assert shows_its_own_time(rows)
    with av.open(video_of(lab)) as video:
        assert [each.pts * each.time_base * 250 for each in video.decode(video=0)] == rows["step"].tolist()


def test_each_wanted_video_is_encoded_once_and_no_other(lab):
    lab.dataset["formats"] = {"hdf5": {}, "lerobot": {"video": {"quality": 40}}}
    lab.settings["datasets"]["small"] = {"formats": ["lerobot"], "size": [48, 32]}
    lab.record("a.mcap")
    first = lab.stages()
    [steps] = lab.episodes()["steps"]
    assert first.frames_encoded == steps
    coarse, hdf5 = video_of(lab).stat().st_size, (lab.latest() / "hdf5/episode_0.hdf5").stat().st_ino

    lab.dataset["formats"]["lerobot"]["video"]["quality"] = 10
    assert lab.mill.status().stale
    second = lab.stages()
    assert (second.aligned, second.frames_encoded, lab.versions("small")) == (0, steps, ["v1"])
    assert video_of(lab).stat().st_size > coarse
    assert (lab.latest() / "hdf5/episode_0.hdf5").stat().st_ino == hdf5
    lab.mill.gc()
    assert lab.stages().frames_encoded == 0


@pytest.mark.parametrize("layout", ["aloha", "robomimic"])
def test_hdf5_compressions_hold_the_same_pixels(lab, layout):
    lab.record("a.mcap", seconds=1.2)
    found = {}
    for choice in ("gzip", "none", "lzf", 9):
        lab.dataset["formats"] = {"hdf5": {"layout": layout, "compression": choice}}
        lab.stages()
        with h5py.File(next(lab.latest().glob("hdf5/*.hdf5"))) as file:
            pictures = file["observations/images/top" if layout == "aloha" else "data/demo_0/obs/top"]
            found[pictures.compression, pictures.compression_opts] = pictures[:]
    assert list(found) == [("gzip", 1), (None, None), ("lzf", None), ("gzip", 9)]
    assert all(np.array_equal(each, found[None, None]) for each in found.values())
    assert rig.time_shown(found[None, None][-1]) > 1


@pytest.mark.parametrize(
    ("formats", "words"),
    [
        ({"lerobot": {"video": {"codec": "hevc"}}}, "'h264', 'av1' or 'copy'"),
        ({"lerobot": {"video": {"codec": "av1", "range": "full"}}}, "wrong colours"),
        ({"lerobot": {"video": {"quality": 60}}}, "from 1, the finest, to 51"),
        ({"lerobot": {"video": {"crf": 20}}}, "unknown key"),
        ({"hdf5": {"compression": "zstd"}}, "gzip, lzf, none"),
        ({"hdf5": {"compression": True}}, "gzip, lzf, none"),
    ],
)
def test_a_wrong_choice_is_explained(lab, formats, words):
    lab.dataset["formats"] = formats
    with pytest.raises(ProjectError, match=words):
        lab.stages()


@pytest.mark.slow
def test_a_long_clip_is_the_same_for_any_number_of_workers(tmp_path):
    found = []
    capture = rig.Rig(seconds=41, joints_hz=20, start_ns=rig.MARCH).write(tmp_path / "in/a.mcap")
    for workers in (0, 2):
        lab = Lab(tmp_path / str(workers), formats=["lerobot"], workers=workers)
        lab.settings["datasets"]["av1"] = {"formats": {"lerobot": {"video": {"codec": "av1", "gop": 7}}}}
        lab.robot["source"] = str(capture.parent)
        lab.stages()
        files = (each for name in ("all", "av1") for each in sorted(lab.latest(name).glob("lerobot/**/*.*")))
        found.append([(each.name, each.read_bytes()) for each in files if each.is_file()])
        assert not list((lab.store / "scratch").glob("*/*"))
    assert found[0] == found[1]
    for name in ("all", "av1"):
        [(rows, _)] = read_back.lerobot(lab.latest(name) / "lerobot")
        assert len(rows["step"]) > 2 * SEGMENT_STEPS
        assert shows_its_own_time(rows, rig.MARCH)


def test_a_broken_picture_in_one_segment_counts_as_missing(lab, monkeypatch):
    monkeypatch.setattr("bagmill.convert.encoding.SEGMENT_STEPS", 20)
    messages = rig.Rig(seconds=3, start_ns=rig.MARCH).messages()
    broken = [each for each in messages if each.topic == "/top/image"][50]
    broken.fields["data"] = broken.fields["data"][:700] + b"\xff\xd9"
    rig.write(lab.source / "a.mcap", messages)
    assert lab.stages().ok
    [(rows, _)] = read_back.lerobot(lab.latest() / "lerobot")
    assert shows_its_own_time(rows, rig.MARCH)
    assert broken.fields["header"]["stamp"] not in rows["stamps/cameras.top"]


@pytest.mark.parametrize("encoding", ["jpeg", "rgb8"])
@pytest.mark.parametrize(("choice", "pixel_format"), [("full", "yuvj420p"), ("limited", "yuv420p")])
def test_either_range_shows_the_same_colours(lab, encoding, choice, pixel_format):
    lab.dataset["formats"] = {"lerobot": {"video": {"range": choice}}}
    lab.record("a.mcap", seconds=1.2, encoding=encoding)
    lab.stages()
    with av.open(video_of(lab)) as video:
        frame = next(video.decode(video=0))
    assert frame.format.name == pixel_format
    assert abs(frame.to_ndarray(format="rgb24")[58, 20].astype(int) - (220, 20, 20)).max() < 6


@pytest.mark.parametrize("segment_steps", [600, 20])
def test_large_cameras_in_compressed_chunks_unpack_each_once_for_all(tmp_path, monkeypatch, segment_steps):
    monkeypatch.setattr("bagmill.convert.encoding.SEGMENT_STEPS", segment_steps)
    sizes, unpack = [], compression._unpack
    monkeypatch.setattr(compression, "_unpack", lambda *given: sizes.append(given[2]) or unpack(*given))
    lab = Lab(tmp_path, rig.profile(cameras=("top", "side")), ["lerobot"])
    robot = rig.Rig(seconds=1.2, start_ns=rig.MARCH, cameras=("top", "side"), encoding="rgb8", size=(384, 256))
    robot.write(lab.source / "a.mcap", chunk_size=1 << 20)
    assert lab.stages().ok
    [(rows, _)] = read_back.lerobot(lab.latest() / "lerobot")
    assert shows_its_own_time(rows, rig.MARCH)
    shown = [rig.time_shown(each) for each in rows["images/side"]]
    assert np.allclose(shown, (rows["stamps/cameras.side"] - rig.MARCH) / rig.SECOND, atol=0.001)
    assert sum(sizes) < 2.3 * 2 * 36 * 384 * 256 * 3, "once to align, and once to encode"
