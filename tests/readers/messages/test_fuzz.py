"""Small recordings, cut and garbled, in a process of their own that has a cap on its memory and on each case's time."""

import os
import random
import resource
import signal
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import pytest

import rig
from aligned import Aligned
from bagmill.errors import CaptureError
from containers import read, write_part

KINDS = {
    "plain.mcap": {"compression": None, "chunk_size": 2500},
    "loose.mcap": {"compression": None, "chunk_size": None},
    "zstd.mcap": {"compression": "zstd", "chunk_size": 2500},
    "lz4.mcap": {"compression": "lz4", "chunk_size": 2500},
    "plain.bag": {"compression": None, "chunk_size": 2500},
    "lz4.bag": {"compression": "lz4", "chunk_size": 2500},
    "bz2.bag": {"compression": "bz2", "chunk_size": 2500},
    "plain.db3": {},
    "whole.mcap.zstd": {"compression": None},
}
HAS_CHECKSUMS = ("plain.mcap", "zstd.mcap", "lz4.mcap", "whole.mcap.zstd")
MORE_MEMORY = 512 << 20
SECONDS_A_CASE = 20


def garbled(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at, size = chance.randrange(len(content)), chance.choice([1, 1, 4, 8, 64])
        noise = [chance.randbytes(size), b"\xff" * size, bytes(size), b"\xff\xff\xff\x7f", bytes([content[at] ^ 1])]
        new = chance.choice(noise)
        content[at : at + (len(new) if chance.random() < 0.9 else chance.randrange(9))] = new
    return bytes(content)


def attempt(path, content):
    """The messages that are read, and the states that are aligned. Only a CaptureError may stop either."""
    signal.alarm(SECONDS_A_CASE)
    path.write_bytes(content)
    messages, pieces = [], []
    with suppress(CaptureError):
        messages, recording = read(path)
        with recording:
            recording.was_closed()
        pieces = Aligned(path).pieces
    return messages, [piece.episode.values["state.arm"] for piece in pieces if piece.episode]


def torment(folder, name, stride, rounds):
    robot = rig.Rig(seconds=0.25, joints_hz=40, camera_hz=20, size=(16, 16), encoding="png", gripper=((0.0, 0.1),))
    path = write_part(folder / name, robot.messages(), **KINDS[name])
    content = path.read_bytes()
    whole, states = attempt(path, content)
    assert len(whole) == len(robot.messages())
    assert states
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MORE_MEMORY, resource.getrlimit(resource.RLIMIT_AS)[1]))
    for size in range(0, len(content), stride):
        print(name, "cut at", size, flush=True)
        messages, states = attempt(path, content[:size])
        assert messages == whole[: len(messages)]
        for state in states:
            assert abs(state[:, 1] - rig.joints_at(state[:, 0] / rig.RAMP)["j2"]).max() < 1e-3
    for seed in range(rounds):
        print(name, "seed", seed, flush=True)
        messages, _ = attempt(path, garbled(content, random.Random(seed)))
        assert name not in HAS_CHECKSUMS or {each[1:] for each in messages} <= {each[1:] for each in whole}


def run(folder, names, stride, rounds):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    words = [sys.executable, __file__, folder, str(stride), str(rounds), *names]
    done = subprocess.run(words, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, f"{done.stdout.splitlines()[-1:]}\n{done.stderr}"


linux = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")


@linux
@pytest.mark.parametrize("names", [[name for name in KINDS if ".mcap" in name], [*KINDS][4:8]], ids=["mcap", "others"])
@pytest.mark.slow
def test_cut_and_garbled_files_never_crash_hang_or_swell(tmp_path, names):
    run(tmp_path, names, stride=131, rounds=60)


@linux
@pytest.mark.parametrize(
    ("stride", "rounds"), [pytest.param(5, 150, marks=pytest.mark.slow), pytest.param(1, 600, marks=pytest.mark.soak)]
)
@pytest.mark.parametrize("name", ["plain.mcap", "zstd.mcap", "plain.bag", "plain.db3"])
def test_a_cut_at_every_byte_and_much_garbling_do_not_either(tmp_path, name, stride, rounds):
    run(tmp_path, [name], stride=stride * (37 if name.endswith(".db3") else 1), rounds=rounds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for each in sys.argv[4:]:
        torment(Path(sys.argv[1]), each, int(sys.argv[2]), int(sys.argv[3]))
