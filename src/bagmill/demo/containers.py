"""Writes a recording as each robot's recorder would."""

import json
from pathlib import Path

from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags.rosbag1 import Writer as BagWriter

from bagmill.demo.captures import DemoCapture
from bagmill.demo.messages import Ros
from bagmill.demo.rig import RigRecording, record


def write_capture(capture: DemoCapture, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    ros = Ros(capture.robot.ros_version)
    write, suffix = (write_bag, "bag") if ros.version == 1 else (write_mcap, "mcap")
    write(folder / f"{capture.name}.{suffix}", record(capture, ros), ros)


def write_mcap(path: Path, recording: RigRecording, ros: Ros) -> None:
    """Write a ROS 2 MCAP file, with the labels in a metadata record."""
    topics = _topics(recording)
    with path.open("wb") as stream:
        writer = McapWriter(stream, compression=CompressionType.ZSTD)
        writer.start(profile="ros2", library="bagmill demo")
        schemas = {
            name: writer.register_schema(name, "ros2msg", ros.typestore.generate_msgdef(name, 2)[0].encode())
            for name in sorted(set(topics.values()))
        }
        channels = {topic: writer.register_channel(topic, "cdr", schemas[name]) for topic, name in topics.items()}
        for log_time_ns, topic, payload in recording.messages:
            writer.add_message(channels[topic], log_time=log_time_ns, data=payload.data, publish_time=log_time_ns)
        writer.add_metadata("labels", {key: _as_text(value) for key, value in recording.labels.items()})
        writer.finish()  # type: ignore[no-untyped-call]


def write_bag(path: Path, recording: RigRecording, ros: Ros) -> None:
    """Write a ROS 1 bag, with the labels in a file beside it, since a bag has no place for them."""
    path.unlink(missing_ok=True)  # rosbags does not overwrite.
    with BagWriter(path) as writer:
        connections = {
            topic: writer.add_connection(topic, name, typestore=ros.typestore)
            for topic, name in _topics(recording).items()
        }
        for log_time_ns, topic, payload in recording.messages:
            writer.write(connections[topic], log_time_ns, payload.data)
    path.with_suffix(".json").write_text(json.dumps(recording.labels, indent=2) + "\n")


def _topics(recording: RigRecording) -> dict[str, str]:
    return {message.topic: message.payload.type_name for message in recording.messages}


def _as_text(label: str | bool | list[str]) -> str:
    if isinstance(label, bool):
        return "true" if label else "false"
    return label if isinstance(label, str) else ",".join(label)
