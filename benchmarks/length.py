"""How the time and memory of a run grow with a capture's length, whichever order its messages were written in."""

import heapq
import tempfile
from pathlib import Path

import rig
from lab import Lab
from scale import show
from timing import bagmill

MINUTE = 60 * rig.SECOND


def minutes_of(messages, count):
    for shift in range(0, count * MINUTE, MINUTE):
        for each in messages:
            header = {"header": {"stamp": each.fields["header"]["stamp"] + shift}}
            yield each._replace(log_ns=each.log_ns + shift, fields=each.fields | header)


def main():
    """Joints at 500 Hz, commands at 50 Hz and a 96x64 JPEG camera at 30 fps, to HDF5 and RLDS."""
    minute = rig.Rig(seconds=59.999, joints_hz=500).messages()
    topics = [[each for each in minute if each.topic == topic] for topic in {each.topic: 0 for each in minute}]
    for order in ("in time order", "topic by topic"):
        for count in (6, 60):
            with tempfile.TemporaryDirectory() as folder:
                lab = Lab(Path(folder), formats=["hdf5", "rlds"], workers=None)
                streams = [minutes_of(each, count) for each in topics]
                merged = heapq.merge(*streams, key=lambda each: each.log_ns if order == "in time order" else 0)
                rig.write(lab.source / "long.mcap", merged, chunk_size=1 << 20)
                show(f"minutes, {order}", count, bagmill(lab, "run"))
                assert lab.episodes()["steps"].to_list() == [count * 1800]


if __name__ == "__main__":
    main()
