"""Chunks full of small messages are listed all at once, which must change nothing."""

import random
import struct

import pytest
from mcap.writer import IndexType

from bagmill.readers.message import Channel
from bagmill.readers.messages.containers import mcap_file
from bagmill.readers.messages.recording import Recording
from containers import read, write_mcap

CHANNELS = [Channel(f"/{name}", "", "json", "", b"") for name in "abc"]


@pytest.fixture
def at_once(monkeypatch):
    answers, plain_run = [], mcap_file.plain_run
    monkeypatch.setattr(mcap_file, "plain_run", lambda *given: answers.append(plain_run(*given)) or answers[-1])
    return answers


def messages():
    """The third channel begins in a later chunk, and some messages are empty."""
    draw = random.Random(0)
    return [(draw.choice(CHANNELS[: 2 + (n > 1500)]), draw.randbytes(draw.randrange(6))) for n in range(2500)]


@pytest.mark.parametrize("options", [{"compression": "ZSTD"}, {"index_types": IndexType.NONE}])
def test_they_give_what_was_written(tmp_path, at_once, options):
    path = write_mcap(tmp_path / "a.mcap", messages(), chunk_size=12_000, **options)
    written = [(channel.topic, order * 10**6, data) for order, (channel, data) in enumerate(messages(), 1)]
    assert read(path)[0] == written
    assert sum(map(bool, at_once)) >= 4
    with Recording([path]) as recording:
        some = recording.messages(lambda channel: channel.topic == "/b")
        assert [(m.channel.topic, m.log_ns, bytes(m.data)) for m in some] == [m for m in written if m[0] == "/b"]


def test_a_changed_byte_has_the_same_outcome_either_way(tmp_path, monkeypatch):
    def outcome():
        with Recording([path]) as recording:
            found = [(m.channel.topic, m.log_ns, bytes(m.data), m.place) for m in recording.messages()]
            return found, recording.damage, recording.losses

    path = write_mcap(tmp_path / "a.mcap", messages()[:900], chunk_size=10_000, enable_crcs=False)
    whole, places = path.read_bytes(), [each[3] for each in outcome()[0]]
    damaged = 0
    entry = whole.rindex(struct.pack("<Q", 451 * 10**6))
    # Each byte of a message's head, and of its offset in the index.
    for position in (*range(places[450].offset - 31, places[450].offset), *range(entry + 8, entry + 16)):
        content = bytearray(whole)
        content[position] ^= 0x81
        path.write_bytes(content)
        quick = outcome()
        with monkeypatch.context() as patch:
            patch.setattr(mcap_file, "plain_run", lambda *_: None)
            assert outcome() == quick
        damaged += bool(quick[1])
    assert damaged >= 10
