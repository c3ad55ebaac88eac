"""Video that is right already keeps its packets, and the rest is encoded to match it."""

import json
import struct
import subprocess

import av
import numpy as np
import pytest

import footage
import official
import read_back
import rig
import stored
from bagmill.training import StepDataset
from lab import Lab

SET = {
    "fps": 10,
    "state": {"arm": {"topic": "/observation.state", "field": "data"}},
    "action": {"arm": {"topic": "/action", "field": "data"}},
    "cameras": {"top": {"topic": "/observation.images.top"}},
}
CODINGS = {
    "av1": ("libsvtav1", {"g": "2", "crf": "10", "preset": "8"}),
    "h264 with B-frames": ("libx264", {"x264-params": "keyint=8:min-keyint=8:scenecut=0:bframes=2:b-adapt=0:qp=10"}),
    "h265": ("libx265", {"x265-params": "keyint=8:open-gop=0:scenecut=0:log-level=none:pools=none:qp=10"}),
}


OPEN = {
    "open h264": ("libx264", {"x264-params": "keyint=6:min-keyint=6:scenecut=0:bframes=2:b-adapt=0:open-gop=1:qp=10"}),
    "open h265": ("libx265", {"x265-params": "keyint=3:log-level=none:pools=none:qp=10"}),
}


def videos(folder):
    return sorted(folder.rglob("*.mp4"))


def packets(*paths):
    """Their ends, since a key frame of H.265 gets its parameters in front."""
    found = []
    for path in paths:
        with av.open(path) as video:
            found += [bytes(packet)[-60:] for packet in video.demux(video=0) if packet.size]
    return found


def frames(*paths):
    found = []
    for path in paths:
        with av.open(path) as video:
            found += [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    return np.array(found)


def kinds(folder):
    """Of each file, and as `info.json` states it."""
    info = json.loads((folder / "meta/info.json").read_text())["features"]["observation.images.top"]["info"]
    found = {(info["video.codec"], info["video.pix_fmt"])}
    for path in videos(folder):
        with av.open(path) as video:
            found.add((video.streams.video[0].codec.canonical_name, video.streams.video[0].pix_fmt))
    return found


def set_lab(root, lengths, coding, colorspace=2, **options):
    """A v3.0 set with all its episodes in one video."""
    [path] = videos(stored.write_lerobot(root / "arm/set", lengths))
    library, settings = (CODINGS | OPEN)[coding]
    with av.open(path, "w") as file:
        stream = file.add_stream(library, rate=10, width=stored.WIDTH, height=stored.HEIGHT, options=settings)
        stream.codec_context.colorspace = colorspace
        for picture in stored.pictures(sum(lengths)):
            y, u, v = footage.yuv(picture, *((0.2126, 0.0722) if colorspace == 1 else ()))
            planes = np.concatenate([y.ravel(), u[::2, ::2].ravel(), v[::2, ::2].ravel()])
            file.mux(stream.encode(av.VideoFrame.from_ndarray(planes.reshape(-1, stored.WIDTH), "yuv420p")))
        file.mux(stream.encode())
    lab = Lab(root, SET, settle_s=0)
    lab.dataset["formats"] = {"lerobot": options}
    return lab, path


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("coding", CODINGS)
def test_a_sets_episodes_keep_their_packets(tmp_path, coding, pack):
    lab, source = set_lab(tmp_path, [8, 8, 7], coding, pack=pack)
    assert lab.stages().frames_encoded == 0
    folder = lab.latest() / "lerobot"
    assert len(videos(folder)) == (1 if pack else 3)
    assert packets(*videos(folder)) == packets(source)
    assert len(kinds(folder)) == 1
    assert stored.shown(np.array([item["obs"]["top"] for item in StepDataset(folder)])) == list(range(23))


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("coding", CODINGS)
def test_an_episode_that_begins_between_key_frames_is_encoded_to_match(tmp_path, coding, pack):
    lab, source = set_lab(tmp_path, [8, 7, 8], coding, pack=pack)
    assert lab.stages().ok
    folder = lab.latest() / "lerobot"
    assert packets(*videos(folder))[:8] == packets(source)[:8]
    assert not set(packets(videos(folder)[-1])[-8:]) & set(packets(source))
    assert len(kinds(folder)) == 1
    assert stored.shown(frames(*videos(folder))) == list(range(23))
    lab.mill.gc()
    assert not lab.mill.status().stale
    assert lab.mill.verify().faults == []


@pytest.mark.parametrize(
    "why", [{"colorspace": 1}, {"video": {"codec": "h264"}}, {"video": {"gop": 2}}, {"flip": "vertical"}]
)
def test_a_set_is_encoded_if_a_reader_would_err_a_pixel_changes_or_its_user_says_how(tmp_path, why):
    flip = why.pop("flip", None)
    lab, _ = set_lab(tmp_path, [8], "av1", **why)
    lab.profile["cameras"]["top"]["flip"] = flip
    assert lab.stages().frames_encoded == 8
    assert kinds(lab.latest() / "lerobot") == {("h264", "yuvj420p")}
    assert stored.shown(frames(*videos(lab.latest()))) == list(range(8))


@pytest.mark.parametrize("coding", OPEN)
def test_open_groups_of_pictures_are_encoded_since_readers_cannot_seek_in_them(tmp_path, coding):
    lab, _ = set_lab(tmp_path, [20], coding)
    assert lab.stages().frames_encoded == 20
    assert stored.shown(frames(*videos(lab.latest()))) == list(range(20))


@pytest.mark.parametrize(("rotate", "turns"), [(None, 1), (0, 0), (180, 2)])
def test_a_video_is_turned_as_its_file_says_unless_the_profile_says_otherwise(tmp_path, rotate, turns):
    lab, source = set_lab(tmp_path, [8], "av1")
    content = source.read_bytes()
    upright, at = struct.pack(">5i", 1 << 16, 0, 0, 0, 1 << 16), content.index(b"tkhd")
    clockwise = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)  # as a phone held upright writes it
    source.write_bytes(content[:at] + content[at:].replace(upright, clockwise, 1))
    lab.profile["cameras"]["top"]["rotate"] = rotate
    assert lab.stages().frames_encoded == 8
    assert stored.shown(np.rot90(frames(*videos(lab.latest())), turns, axes=(1, 2))) == list(range(8))


def test_a_few_copies_do_not_choose_the_codec_of_many_others(tmp_path):
    lab, _ = set_lab(tmp_path, [2, 21], "av1")
    lab.stages()
    lab.mill.label(lab.episodes().sort("steps")["episode_id"][-1], {"cut": True}, from_s=0, to_s=0.05)
    lab.stages()
    assert lab.manifest()["steps"].sort().to_list() == [2, 20]
    assert kinds(lab.latest() / "lerobot") == {("h264", "yuvj420p")}


@pytest.mark.parametrize("name", ["lerobot-v21-g1", "lerobot-v20-gr1"])
def test_real_sets_keep_their_packets(recordings, tmp_path, name):
    lab = stored.drafted(tmp_path, ["lerobot"], recordings / name)
    assert lab.stages().frames_encoded == 0
    assert sorted(map(packets, videos(lab.latest()))) == sorted(map(packets, videos(recordings / name)))


def stream_lab(root, codec, **coding):
    lab = Lab(root, formats=["lerobot"])
    lab.dataset["formats"] = {"lerobot": {"video": {"codec": "copy"}}}
    sent = footage.packets(codec, **coding)
    footage.record(lab.source / "a.mcap", footage.video([None] * 3 + list(sent[3:]), codec))
    return lab


def shows_its_own_time(rows):
    shown = [rig.time_shown(picture) for picture in rows["images/top"]]
    return np.allclose(shown, (rows["stamps/cameras.top"] - rig.Rig().ns(0)) / rig.SECOND, atol=0.001)


@pytest.mark.parametrize("segment_steps", [600, 20])
@pytest.mark.parametrize(("codec", "coding"), [("h264", {}), ("h264", {"full": True}), ("h265", {}), ("av1", {})])
def test_a_cameras_stream_is_copied_on_request(tmp_path, monkeypatch, codec, coding, segment_steps):
    monkeypatch.setattr("bagmill.convert.encoding.SEGMENT_STEPS", segment_steps)
    lab = stream_lab(tmp_path, codec, **coding)
    assert lab.stages().frames_encoded == 0
    [(rows, _)] = read_back.lerobot(lab.latest() / "lerobot")
    assert shows_its_own_time(rows)
    sent, written = footage.packets(codec, **coding)[10:], packets(*videos(lab.latest()))
    assert len(written) == len(rows["step"])
    assert all(packet[-3:] == data[-3:] for packet, (_, data) in zip(written, sent, strict=False))


@pytest.mark.parametrize(
    ("codec", "coding", "fps"),
    [("vp9", {}, 30), ("h264", {"bt709": True}, 30), ("h264", {}, 15), ("h265", {"open_gop": True, "b_frames": 2}, 30)],
)
def test_a_stream_that_cannot_be_copied_is_encoded(tmp_path, codec, coding, fps):
    lab = stream_lab(tmp_path, codec, **coding)
    lab.profile["fps"] = fps
    assert lab.stages().frames_encoded > 0
    [(rows, _)] = read_back.lerobot(lab.latest() / "lerobot")
    assert shows_its_own_time(rows)
    assert abs(rows["images/top"][:, 58, 20].astype(int) - footage.RED).max() < 12


@pytest.mark.readers
def test_lerobot_merges_copied_and_encoded_video_and_shows_it_truly(tmp_path):
    """Each pair of sets is merged, and then read with both of lerobot's decoders."""
    pairs, expected = [], []
    for coding in CODINGS:
        pairs.append([set_lab(tmp_path / f"{coding} {n}", [8, 7, 8], coding)[0] for n in range(2)])
    pairs.append([set_lab(tmp_path / f"encoded first {n}", [7, 1, 8], "h265")[0] for n in range(2)])
    for lab in pairs[-1]:
        lab.dataset["where"] = "steps != 7"
    pairs.append([stream_lab(tmp_path / f"stream {n}", "h265", key_every=n) for n in (5, 10)])
    pairs.append([Lab(tmp_path / f"jpeg {n}", formats=["lerobot"]) for n in range(2)])
    for quality, lab in zip((20, 30), pairs[-1], strict=True):
        lab.record("a.mcap", seconds=1.2)
        lab.dataset["formats"] = {"lerobot": {"video": {"quality": quality}}}
    for labs in pairs:
        assert all(lab.stages().ok for lab in labs)
        expected.append(frames(*(path for lab in labs for path in videos(lab.latest()))))
    folders = [lab.latest() / "lerobot" for labs in pairs for lab in labs]
    words = [official.python_of("lerobot_v3"), "-B", official.SCRIPTS / "merge_lerobot.py", tmp_path, *folders]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    for number, truth in enumerate(expected):
        for backend, shown in np.load(tmp_path / f"merged-{number}.npz").items():
            assert abs(shown.astype(int) - truth).max() <= 3, (number, backend)
