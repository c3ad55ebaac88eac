"""Writes a fleet's worth of short captures quickly, by moving the times in the bytes of a few recorded ones."""

import re
import struct
import tempfile
from pathlib import Path

import numpy as np

import rig

TASKS, IN_A_FOLDER, APART_S = 20, 1000, 10
SMALL = rig.Rig(seconds=1.25, joints_hz=50, camera_hz=10)
SMALLEST = rig.Rig(seconds=1.25, joints_hz=10, cameras=(), gripper=((0.001, 0.1), (0.205, 0.9)))


class Template:
    """An MCAP file of one uncompressed chunk. Its CRCs are 0, which the format reads as not given."""

    def __init__(self, messages, labels):
        with tempfile.TemporaryDirectory() as folder:
            path = rig.write(Path(folder, "a.mcap"), messages, metadata=labels, compression=None, chunk_size=10**9)
            content = bytearray(path.read_bytes())
        logged = {message.log_ns for message in messages}
        chunk_crc = content.index(struct.pack("<QQ", min(logged), max(logged))) + 24
        content[chunk_crc : chunk_crc + 4] = content[-12:-8] = bytes(4)
        self.content = np.frombuffer(content, np.uint8)
        self.log_times = self.places(struct.pack("<Q", time_ns) for time_ns in logged)
        stamps = {message.fields["header"]["stamp"] for message in messages}
        self.stamps = self.places(struct.pack("<iI", *divmod(stamp, rig.SECOND)) for stamp in stamps)

    def places(self, values):
        starts = [found.start() for found in re.finditer(b"|".join(map(re.escape, values)), self.content)]
        return np.add.outer(starts, np.arange(8))

    def later(self, seconds):
        content = self.content.copy()
        for places, shift in (self.log_times, seconds * rig.SECOND), (self.stamps, seconds):
            content[places] = (content[places].view("<i8") + shift).view(np.uint8)
        return content


def record(source, numbers, recording=SMALL):
    """A capture of the rig `recording` for each number, with one of twenty tasks. Four in five succeed."""
    messages = recording.messages()
    templates = [Template(messages, {"task": f"task-{task}", "success": str(task % 5 > 0)}) for task in range(TASKS)]
    for number in numbers:
        path = source / f"{number // IN_A_FOLDER}/{number}.mcap"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(templates[number % TASKS].later(number * APART_S))
