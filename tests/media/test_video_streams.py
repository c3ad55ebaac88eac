"""Cameras that send video. Every frame shows its own time, so a wrong or smeared one is seen."""

import re

import av
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

import read_back
import rig
from bagmill.errors import CaptureError
from bagmill.media.picture import BadPictureError
from bagmill.media.streams.codecs import PacketDecoder
from bagmill.project.profile import CameraMapping, Profile
from bagmill.readers.captures import read_capture, read_pictures
from bagmill.readers.messages.collectors.picture_probe import PictureProbe
from footage import BLUE, COMPRESSED, FFMPEG, FOXGLOVE, RED, TIMES, packets, record, video

CODECS = ["h264", "h265", "av1", "vp9"]
ALL = list(range(len(TIMES)))


def reading_of(path, topic="/top/image", *, decode=False):
    profile = Profile.model_construct(state={}, fps=30, cameras={"top": CameraMapping(topic=topic)})
    reading = read_capture([path], profile, decode=decode)
    return reading.signals["cameras.top"], reading.streams["cameras.top"]


def shown(path, rows=slice(None), *, decode=False):
    """The numbers of the frames that are kept, each checked against the picture that belongs to its stamp."""
    signal, stream = reading_of(path, decode=decode)
    track = signal.tracks[0].take(rows)
    times = (track.stamp_ns - rig.MARCH) / rig.SECOND
    for t, picture in zip(times, read_pictures([path], stream, track.values[:, 0]), strict=True):
        pixels = picture.rgb(picture.size)
        assert abs(pixels[8::16, 8::16].astype(int) - rig.picture_at(t)[8::16, 8::16]).max() < 25, t
    return np.round((times - TIMES[0]) * 30).astype(int).tolist(), signal.dropped


def converted(path):
    """As a conversion goes: by headers, and if a frame then proves broken, by trying all."""
    try:
        return shown(path)
    except BadPictureError:
        return shown(path, decode=True)


@pytest.fixture
def decoded(monkeypatch):
    numbers, decode = [], PacketDecoder.decode
    monkeypatch.setattr(PacketDecoder, "decode", lambda *given: numbers.append(given[1]) or decode(*given))
    return numbers


@pytest.mark.parametrize("decode", [False, True])
@pytest.mark.parametrize("codec", CODECS)
def test_frames_before_the_first_key_frame_are_missing(tmp_path, codec, decode):
    path = record(tmp_path / "a.mcap", video([None] * 3 + list(packets(codec)[3:]), codec))
    assert shown(path, decode=decode) == (ALL[10:], {"before the first key frame": 7})


@pytest.mark.parametrize(
    ("codec", "kind", "label"),
    [
        ("h264", FFMPEG, "libx264"),
        ("h264", COMPRESSED, "h264"),
        ("h265", FFMPEG, "hevc;yuv420p;bgr8;bgr8"),
        ("av1", FFMPEG, "libsvtav1"),
    ],
)
def test_each_kind_of_message_is_read_and_probed(tmp_path, codec, kind, label):
    messages, probe = video(packets(codec), label, kind), PictureProbe()
    assert shown(record(tmp_path / "a.mcap", messages)) == (ALL, {})
    for each in messages[4:12]:
        probe.add(rig.build(rig.typestore(2), each.type, each.fields))
    assert (probe.info.encoding, probe.info.width, probe.info.height, probe.info.is_depth) == (codec, 96, 64, False)


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(("codec", "heads"), [("h264", b"\x67\x68"), ("h265", b"\x40\x42\x44")])
def test_parameter_sets_may_be_sent_once(tmp_path, codec, heads, apart):
    sets = re.compile(b"\0?\0\0\1[%s].*?(?=\0?\0\0\1)" % heads, re.DOTALL)
    first = b"".join(sets.findall(packets(codec)[0][1]))
    messages = video([(number, sets.sub(b"", data)) for number, data in packets(codec)], codec)
    if apart:
        messages.insert(0, messages[0]._replace(fields=messages[0].fields | {"data": first}))
    else:
        messages[0].fields["data"] = first + messages[0].fields["data"]
    path = record(tmp_path / "a.mcap", messages)
    assert shown(path) == (ALL, {})
    assert shown(path, slice(45, None))[0] == ALL[45:]


@pytest.mark.parametrize("own_stamps", [False, True])
@pytest.mark.parametrize("open_gop", [False, True])
@pytest.mark.parametrize("codec", ["h264", "h265", "av1"])
def test_b_frames_get_their_own_stamps(tmp_path, codec, open_gop, own_stamps):
    sent = packets(codec, b_frames=3, open_gop=open_gop and codec != "av1")
    path = record(tmp_path / "a.mcap", video(sent, codec, FFMPEG, own_stamps=own_stamps))
    assert shown(path) == shown(path, decode=True) == (ALL, {})
    assert shown(path, [49, 50, 52, 21, 19, 5, 4])[0] == [49, 50, 52, 21, 19, 5, 4]
    without_pts = record(tmp_path / "b.mcap", video(sent, codec, FOXGLOVE, own_stamps=own_stamps))
    assert converted(without_pts) == (ALL, {})


@pytest.mark.parametrize("lost", [[14], [20], range(13, 23)], ids=["one", "a key frame", "a whole cycle"])
@pytest.mark.parametrize("codec", CODECS)
def test_frames_after_a_lost_packet_are_missing_until_a_key_frame(tmp_path, codec, lost):
    sent = [None if number in lost else each for number, each in enumerate(packets(codec))]
    resumes = lost[-1] // 10 * 10 + 10
    assert converted(record(tmp_path / "a.mcap", video(sent, codec)))[0] == ALL[: lost[0]] + ALL[resumes:]


@pytest.mark.parametrize("codec", ["h264", "h265", "av1"])
def test_no_loss_among_b_frames_gives_a_wrong_picture(tmp_path, codec):
    for lost in range(17, 24):
        sent = list(packets(codec, b_frames=3, open_gop=codec != "av1"))
        sent[lost] = None
        kept, _ = converted(record(tmp_path / "a.mcap", video(sent, codec, FFMPEG)))
        assert {*ALL[:10], *ALL[30:]} <= set(kept)


@pytest.mark.parametrize("codec", CODECS)
def test_packets_in_chunks_that_are_out_of_order_are_decoded_as_they_were_sent(tmp_path, codec):
    sent = video(packets(codec), codec)
    path = rig.write(tmp_path / "a.mcap", sent[33:] + sent[:14] + sent[17:33] + sent[14:17], chunk_size=1000)
    assert shown(path) == (ALL, {})


def test_packets_stay_in_file_order_where_log_time_is_what_runs_back(tmp_path):
    sent = video(packets("h264", b_frames=3), "h264", FFMPEG)
    by_showing = [each._replace(log_ns=each.fields["timestamp"]) for each in sent]
    assert shown(rig.write(tmp_path / "a.mcap", by_showing)) == (ALL, {})
    sent = video(packets("vp9"), "vp9")
    stepped = sent[:35] + [each._replace(log_ns=each.log_ns - rig.SECOND) for each in sent[35:]]
    assert shown(rig.write(tmp_path / "b.mcap", stepped)) == (ALL, {})


@pytest.mark.parametrize("broken", [10, 14])
@pytest.mark.parametrize("codec", CODECS)
def test_frames_after_a_broken_packet_are_missing_until_a_key_frame(tmp_path, codec, broken):
    sent = list(packets(codec))
    sent[broken] = broken, sent[broken][1][:-15]
    kept, dropped = converted(record(tmp_path / "a.mcap", video(sent, codec)))
    assert kept == ALL[:broken] + ALL[20:]
    assert dropped == {"broken picture": 1, "after a lost or broken packet": 19 - broken}


def test_a_broken_frame_is_found_though_only_frames_that_need_it_are_shown(tmp_path):
    sent = [(number, data[: -15 if number == 14 else None]) for number, data in packets("h264", b_frames=3)]
    path = record(tmp_path / "a.mcap", video(sent, "h264", FFMPEG))
    with pytest.raises(BadPictureError):
        list(read_pictures([path], reading_of(path)[1], reading_of(path)[0].tracks[0].values[:12, 0]))
    assert shown(path, decode=True)[0] == ALL[:11] + ALL[20:]


@pytest.mark.parametrize("codec", CODECS)
def test_fuzzed_packets_are_only_dropped(tmp_path, codec):
    random = np.random.default_rng(0)
    for _ in range(4):
        sent = [(number, bytearray(data)) for number, data in packets(codec)]
        for number in random.integers(10, 50, 6):
            sent[number][1][random.integers(min(40, len(sent[number][1])))] = random.integers(256)
        path = record(tmp_path / "a.mcap", video([(number, bytes(data)) for number, data in sent], codec))
        signal, stream = reading_of(path, decode=True)
        kept = len(list(read_pictures([path], stream, signal.tracks[0].values[:, 0])))
        assert kept >= 10
        assert kept + signal.dropped.total() <= len(TIMES)


def test_each_packet_is_decoded_once_and_only_when_needed(tmp_path, decoded):
    path = record(tmp_path / "a.mcap", video(packets("h264"), "h264"))
    signal, stream = reading_of(path)
    assert len(decoded) == 1, "for the size"
    decoded.clear()
    assert len(list(read_pictures([path], stream, signal.tracks[0].values[[25, 25, 27, 31, 34, 52], 0]))) == 6
    assert decoded == ALL[20:28] + ALL[30:35] + ALL[50:53]


@pytest.mark.parametrize("codec", CODECS)
def test_episodes_after_a_single_key_frame_do_not_each_decode_from_it(tmp_path, decoded, monkeypatch, codec):
    monkeypatch.setattr("bagmill.media.streams.player._FAR", 5)
    path = record(tmp_path / "a.mcap", video(packets(codec, key_every=60), codec))
    for first in (5, 25, 45):
        assert shown(path, slice(first, first + 10))[0] == ALL[first : first + 10]
    assert [number for number in decoded if number] == ALL[1:55]
    assert shown(path, slice(20, 30))[0] == ALL[20:30]


def test_two_topics_of_one_camera_are_decoded_apart(tmp_path):
    cameras = video(packets("h264"), "h264"), video(packets("h264", key_every=60), "h264", topic="/other")
    path = record(tmp_path / "a.mcap", *cameras)
    signal, stream = reading_of(path, ["/top/image", "/other"])
    for track in signal.tracks:
        pictures = read_pictures([path], stream, track.values[55:, 0])
        assert np.allclose([rig.time_shown(each.rgb(each.size)) for each in pictures], TIMES[55:], atol=1e-3)


def test_video_without_a_key_frame_says_so(tmp_path):
    path = record(tmp_path / "a.mcap", video([None, *packets("h264", key_every=60)[1:]], "h264"))
    with pytest.raises(CaptureError, match="59 before the first key frame"):
        reading_of(path)


def test_another_recorders_h264_equals_what_av_decodes(recordings):
    [path] = (recordings / "h264-mcap").glob("*.mcap")
    with AnyReader([path]) as reader:
        sent = [av.Packet(bytes(reader.deserialize(data, each.msgtype).data)) for each, _, data in reader.messages()]
    context = av.CodecContext.create("h264", "r")
    frames = [frame for packet in [*sent, None] for frame in context.decode(packet)]
    signal, stream = reading_of(path, "/camera/video")
    assert (len(frames), signal.dropped) == (20, {})
    for frame, picture in zip(frames, read_pictures([path], stream, signal.tracks[0].values[:, 0]), strict=True):
        assert np.array_equal(picture.own_frame().to_ndarray(), frame.to_ndarray())
        assert np.median(abs(picture.rgb((128, 96)).astype(int) - frame.to_ndarray(format="rgb24"))) <= 1


def test_video_reaches_every_format_on_time_and_in_its_colours(lab):
    lossy = list(packets("h265"))
    lossy[24] = None
    cameras = {
        "plain": video(packets("h264", key_every=60), "h264"),
        "bt709": video(packets("h264", bt709=True), "h264"),
        "full": video(packets("av1", full=True), "av1"),
        "both": video(packets("h265", bt709=True, full=True), "h265"),
        "lossy": video(lossy, "h265"),
    }
    lab.profile["cameras"] = {name: {"topic": f"/{name}"} for name in cameras}
    lab.profile["cameras"]["turned"] = {"topic": "/plain", "rotate": 180}
    lab.profile["cameras"]["lossy"]["max_gap_s"] = 0.5
    record(lab.source / "a.mcap", *([each._replace(topic=f"/{name}") for each in cameras[name]] for name in cameras))
    assert lab.stages().ok
    for [(rows, _)] in read_back.every_format(lab.latest()).values():
        rows["images/turned"] = rows["images/turned"][:, ::-1, ::-1]
        for name in lab.profile["cameras"]:
            pixels, stamps = rows[f"images/{name}"], (rows[f"stamps/cameras.{name}"] - rig.MARCH) / rig.SECOND
            assert np.allclose([rig.time_shown(each) for each in pixels], stamps, atol=1e-3), name
            assert np.allclose(pixels[:, 56, [24, 72]], [RED, BLUE], atol=6), name
            errors = abs(stamps - rows["state"][:, 0] / rig.RAMP)
            assert np.count_nonzero(errors > 0.5 / 30) == (6 if name == "lossy" else 0), name


def test_a_loss_splits_the_episode_and_the_later_piece_starts_at_its_key_frame(lab):
    sent = list(packets("h264", key_every=25))
    sent[15] = None
    lab.dataset["formats"] = ["hdf5"]
    lab.profile["cameras"]["top"]["max_gap_s"] = 0.1
    record(lab.source / "a.mcap", video(sent, "h264"))
    assert lab.stages().ok
    assert lab.episodes()["status"].to_list() == ["rejected", "ok"], "the first is too short"
    [(rows, _)] = read_back.hdf5(lab.latest() / "hdf5")
    found = [rig.time_shown(each) for each in rows["images/top"]]
    assert np.allclose(found, TIMES[25 : 25 + len(found)], atol=1e-3)
