"""Records a rig that sends JSON messages."""

import json

from mcap.writer import Writer

from messages import at, ticks


def record(folder, **topics):
    """Each topic is a function of time, sent at 50 Hz."""
    path = folder / "My Arm/run.mcap"
    path.parent.mkdir()
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        channels = {topic: writer.register_channel(f"/{topic}", "json", 0) for topic in topics}
        for t in ticks(50, 2):
            for topic, make in topics.items():
                writer.add_message(channels[topic], at(t), json.dumps(make(t)).encode(), at(t))
        writer.finish()
    return path
