import tracemalloc

import pytest
from mcap.reader import make_reader
from rosbags.rosbag1 import Reader

import rig
from aligned import Aligned
from bagmill.errors import CaptureError
from bagmill.readers.discovery.folders import list_source
from bagmill.readers.messages.recording import Recording
from rig import Rig

CONTAINERS = [
    ("mcap", {"compression": "zstd"}),
    ("mcap", {"compression": "lz4", "ros": 1}),
    ("mcap", {"compression": None}),
    ("mcap", {"compression": None, "chunk_size": None}),
    ("bag", {"compression": None}),
    ("bag", {"compression": "bz2"}),
    ("bag", {"compression": "lz4"}),
]


def ours(path):
    with Recording([path]) as recording:
        messages = [(each.channel.topic, each.log_ns, bytes(each.data), each.place) for each in recording.messages()]
        assert all(recording.fetch(place) == data for _, _, data, place in reversed(messages))
        return [each[:3] for each in messages], recording.damage, recording.was_closed()


def theirs(path):
    if path.suffix == ".bag":
        with Reader(path) as reader:
            return [(connection.topic, time, data) for connection, time, data in reader.messages()]
    with path.open("rb") as file:
        return [(channel.topic, each.log_time, each.data) for _, channel, each in make_reader(file).iter_messages()]


@pytest.mark.parametrize(("suffix", "options"), CONTAINERS)
def test_messages_are_those_that_the_official_libraries_read(tmp_path, suffix, options):
    path = Rig().write(tmp_path / f"run.{suffix}", **options)
    messages, damage, closed = ours(path)
    assert (sorted(messages), damage, closed) == (sorted(theirs(path)), [], True)
    assert abs(Aligned(path).camera_errors()).max() < 0.001


@pytest.mark.parametrize(
    "name",
    [
        "wx200-diag-ros1/waist_diagnostics.bag",
        "pr2-joints-ros1/joint_states_indexed.bag",
        "turtlesim-lz4-ros1/example-lz4.bag",
        "unsorted-chunks-ros1/example-unsorted-chunks.bag",
        "mobile-arm-sim-mcap/rosbag2_2025_05_09-18_01_02_0.mcap",
        "foxglove-protobuf-mcap/demo.mcap",
    ],
)
def test_real_files_read_as_the_official_libraries_read_them(recordings, name):
    messages, damage, closed = ours(recordings / name)
    assert (sorted(messages), damage, closed) == (sorted(theirs(recordings / name)), [], True)


@pytest.mark.parametrize(("suffix", "options"), CONTAINERS)
def test_a_file_cut_anywhere_gives_its_first_messages_and_says_so(tmp_path, suffix, options):
    path = Rig(seconds=0.3).write(tmp_path / f"run.{suffix}", **{"chunk_size": 3000} | options)
    whole, content = ours(path)[0], path.read_bytes()
    counts = []
    for size in [*range(14, len(content), 97), len(content) - 1]:
        path.write_bytes(content[:size])
        messages, damage, closed = ours(path)
        assert messages == whole[: len(messages)]
        assert damage
        assert not closed
        counts.append(len(messages))
    assert counts == sorted(counts)
    assert counts[-1] == len(whole)


def test_a_cut_capture_is_partial_and_has_lost_its_end(tmp_path):
    path = Rig(seconds=4).write(tmp_path / "run.mcap")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    found = Aligned(path)
    assert (found.only.facts.partial, found.only.holds_end) == (True, False)
    assert found.only.facts.reason.startswith("the file is incomplete")
    assert abs(found.camera_errors()).max() < 0.001


def test_a_chunk_that_fails_its_checksum_is_not_believed(tmp_path):
    path = Rig().write(tmp_path / "run.mcap", compression=None)
    whole, content = ours(path)[0], bytearray(path.read_bytes())
    content[content.index(whole[200][2]) + 30] ^= 1
    path.write_bytes(content)
    messages, damage, _ = ours(path)
    assert set(messages) < set(whole)
    assert "fails its checksum" in damage[0]


@pytest.mark.parametrize(("content", "found"), [(b"", "it is empty"), (b"<html>404</html>", "<html>")])
def test_a_file_that_is_no_recording_says_what_it_is(tmp_path, content, found):
    (tmp_path / "run.mcap").write_bytes(content)
    with pytest.raises(CaptureError, match=f"not an MCAP file or a ROS 1 bag.*{found}"):
        Aligned(tmp_path / "run.mcap")


def test_a_listing_has_recordings_and_none_of_the_clutter_of_copying(tmp_path):
    wanted = ["a.mcap", "b.BAG", "c.bag.active", "day 2/run_9.mcap", "day 2/run_10.mcap"]
    for name in [
        *wanted,
        ".a.mcap.Xy12ab",
        "._a.mcap",
        ".rsync-partial/a.mcap",
        "a.mcap.part",
        "notes.txt",
        "store/x.mcap",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day 2/loop").symlink_to(tmp_path)
    (tmp_path / "gone.mcap").symlink_to(tmp_path / "nowhere")
    assert [each.name for each in list_source(tmp_path, skip=tmp_path / "store").captures] == wanted


@pytest.mark.parametrize("name", ["a.mcap", "a.bag"])
def test_a_closed_recording_keeps_no_chunk_for_the_cycle_collector(tmp_path, name):
    # Too large to be kept as a recent chunk.
    sent = [rig.Sent("/a", "std_msgs/msg/UInt8MultiArray", rig.MARCH, {"data": bytes(17 << 20)})]
    path = rig.write(tmp_path / name, sent, compression="lz4")
    with Recording([path]) as recording:
        [place] = [message.place for message in recording.messages()]
        tracemalloc.start()
        assert len(recording.fetch(place)) > 17 << 20
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1 << 20
