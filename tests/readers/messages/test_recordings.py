"""Every third-party bag and MCAP goes through `init` and a run, or is told why it holds no episode."""

import json
import shutil

import h5py
import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader
from rosbags.rosbag1 import Reader
from rosbags.typesys import Stores, get_typestore

import bagmill
from bagmill.cli.inspect import inspect
from bagmill.draft.project_file import write_draft
from bagmill.errors import BagmillError
from bagmill.readers.discovery.folders import list_source
from lab import Lab

WITHOUT_STATE = {
    "camera-codecs-ros1": "/spot/camera/frontleft/image/compressed (CompressedImage)",
    "cut-off-files": "/diagnostics_agg (DiagnosticArray)",
    "defs-db3": "/topic (String)",
    "foxglove-json-mcap": "/image/compressed (CompressedImage)",
    "h264-mcap": "/camera/video (CompressedVideo)",
    "rgb8-zstd-mcap": "/camera/image_raw (Image)",
    "split-db3": "/HHH (String)",
    "split-mcap": "/HHH (String)",
    "unsorted-chunks-ros1": "/foo (String)",
    "wx250-puppet-ros1": "/wx250/commands/joint_group (JointGroupCommand, a command)",
    "zstd-file": "/rosout (Log)",
    "zstd-message-db3": "/topic (String)",
}


def by_name(message, name):
    return message.position[message.name.index(name)]


# The topic, how to take the state's first number from its message, and the episode's length.
WITH_STATE = {
    "mobile-arm-sim-mcap": ("/joint_states", by_name, 93.3),
    "neato-cmdvel-db3": ("/odom", lambda message, _: message.twist.twist.linear.x, 25.3),
    "old-format-db3": ("/pose", lambda message, _: message.pose.position.x, 62.6),
    "pr2-joints-ros1": ("joint_states", by_name, 16.0),
    "reem-wave-ros1": ("/joint_states", by_name, 10.4),
    "sensor-msgs-mcap": ("/joint_state", by_name, 1.5),
    "turtlesim-lz4-ros1": ("/turtle1/pose", lambda message, _: message.x, 20.2),
    "wx200-diag-ros1": ("/wx200/joint_states", by_name, 104.8),
}
OTHERS = ("all-types", "foxglove-protobuf-mcap")


def converted(source, tmp_path):
    write_draft(source, tmp_path / "project")
    with (tmp_path / "project/bagmill.yaml").open("a") as file:
        file.write("workers: 0\nsettle_s: 0\n")
    mill = bagmill.open(tmp_path / "project")
    assert Lab.run_stages(mill).ok
    return mill


def first_numbers(mill):
    with h5py.File(next(mill.store_path.glob("datasets/*/latest/hdf5/episode_0.hdf5"))) as file:
        return file["time_ns"][:], file["observations/qpos"][:, 0], file["observations/qpos"].attrs["names"][0]


def independent_messages(folder, topic, tmp_path):
    [file, *_] = sorted(each for each in folder.iterdir() if each.suffix in (".bag", ".mcap", ".db3"))
    if "pr2" in folder.name:  # AnyReader refuses its old header, which has today's layout
        types = get_typestore(Stores.ROS1_NOETIC)
        with Reader(file) as reader:
            return [(log, types.deserialize_ros1(data, each.msgtype)) for each, log, data in reader.messages()]
    with AnyReader(
        [tmp_path / shutil.copy(file, tmp_path)], default_typestore=get_typestore(Stores.ROS2_FOXY)
    ) as reader:
        wanted = [each for each in reader.connections if each.topic == topic]
        return [(log, reader.deserialize(data, each.msgtype)) for each, log, data in reader.messages(wanted)]


def test_no_recording_is_left_out_here(recordings):
    holding = {
        each.parts[len(recordings.parts)]
        for suffix in ("bag", "mcap", "db3", "zstd")
        for each in recordings.rglob(f"*.{suffix}")
    }
    assert holding == {*WITHOUT_STATE, *WITH_STATE, *OTHERS}


@pytest.mark.parametrize("name", WITH_STATE)
def test_the_state_is_an_independent_interpolation(recordings, tmp_path, name):
    topic, number, seconds = WITH_STATE[name]
    mill = converted(recordings / name, tmp_path)
    assert mill.episodes().select("duration_s", "partial").row(0) == (pytest.approx(seconds, abs=0.05), False)
    times, found, joint = first_numbers(mill)
    samples = {
        (each.header.stamp.sec * 10**9 + each.header.stamp.nanosec if hasattr(each, "header") else log): number(
            each, joint
        )
        for log, each in independent_messages(recordings / name, topic, tmp_path)
    }
    stamps = np.array(sorted(samples))
    assert np.allclose(
        found, np.interp(times - times[0], stamps - times[0], [samples[each] for each in stamps]), atol=1e-5
    )


def test_a_foxglove_file_gives_its_odometry_and_camera(recordings, tmp_path):
    mill = converted(recordings / "foxglove-protobuf-mcap", tmp_path)
    times, found, name = first_numbers(mill)
    with (recordings / "foxglove-protobuf-mcap/demo.mcap").open("rb") as file:
        odometry = [(each.log_time, json.loads(each.data)) for *_, each in make_reader(file).iter_messages("/odom")]
    values = [message for _, message in odometry]
    for key in name.split("."):
        values = [each[key] for each in values]
    assert len(times) == 30
    assert np.allclose(found, np.interp(times - times[0], [log - times[0] for log, _ in odometry], values), atol=1e-5)


@pytest.mark.slow
def test_two_messages_a_topic_are_too_short_for_an_episode(recordings, tmp_path):
    assert all(
        "under the least of 1 s" in reason
        for reason in converted(recordings / "all-types", tmp_path).episodes()["reason"]
    )


@pytest.mark.parametrize("name", WITHOUT_STATE)
def test_a_recording_with_no_state_says_so_and_can_be_inspected(recordings, tmp_path, capsys, name):
    with pytest.raises(BagmillError, match="looks like a robot's measured state") as refusal:
        write_draft(recordings / name, tmp_path)
    assert WITHOUT_STATE[name] in str(refusal.value)
    for found in list_source(recordings / name).captures:
        inspect(str(found.files[0].parent if len(found.files) > 1 else found.files[0]))
    assert WITHOUT_STATE[name].split()[0] in capsys.readouterr().out
