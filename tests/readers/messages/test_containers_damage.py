"""What is kept of a damaged file, what is said about the rest, and the limits."""

import re
import struct

import pytest
import zstandard
from mcap.reader import make_reader
from rosbags.rosbag1 import Reader

import rig
from bagmill.errors import CaptureError
from bagmill.readers import limits
from bagmill.readers.message import Channel, Loss
from bagmill.readers.messages.recording import Recording
from containers import read, write_db3, write_mcap, write_metadata, write_part, write_splits

MESSAGES = rig.Rig(seconds=2).messages()
TEXT = Channel("/text", "", "json", "", b"")
TEXTS = [(TEXT, f'"message {number:03}"'.encode()) for number in range(100)]


def spoil(path, position, size=1):
    content = bytearray(path.read_bytes())
    position = content.index(position) if isinstance(position, bytes) else position
    content[position : position + size] = bytes(each ^ 0xFF for each in content[position : position + size])
    path.write_bytes(content)


def chunk_positions(path):
    if path.suffix == ".bag":
        with Reader(path) as reader:
            return sorted(reader.chunks)
    with path.open("rb") as file:
        return [index.chunk_start_offset for index in make_reader(file).get_summary().chunk_indexes]


def assert_accounted_for(whole, messages, recording):
    lost = set(whole) - set(messages)
    assert set(messages) < set(whole)
    assert recording.damage
    for topic, log_ns, _ in lost:
        assert any(
            start <= log_ns <= end and topic in (topics or [topic]) for start, end, topics, _ in recording.losses
        )
    return lost


@pytest.mark.parametrize(("suffix", "compression"), [("mcap", "zstd"), ("mcap", None), ("bag", "bz2")])
@pytest.mark.parametrize("chunk", [0, 2, -1])
@pytest.mark.parametrize("offset", [3, 150])
def test_one_bad_chunk_loses_only_itself(tmp_path, suffix, compression, chunk, offset):
    path = rig.write(tmp_path / f"run.{suffix}", MESSAGES, compression=compression)
    whole, position = read(path)[0], chunk_positions(path)[chunk]
    spoil(path, position + offset, 2)
    messages, recording = read(path)
    lost = assert_accounted_for(whole, messages, recording)
    [loss] = recording.losses
    assert loss == Loss(min(each[1] for each in lost), max(each[1] for each in lost), {each[0] for each in lost})
    assert recording.is_cut == (chunk == -1)


def test_a_bad_chunk_is_passed_in_a_file_with_no_summary(tmp_path):
    path = rig.write(tmp_path / "run.mcap", MESSAGES)
    whole, positions = read(path)[0], chunk_positions(path)
    spoil(path, positions[2] + 150)
    path.write_bytes(path.read_bytes()[:-40])
    messages, recording = read(path)
    assert_accounted_for(whole, messages, recording)
    assert (messages[-1], recording.is_cut) == (whole[-1], False)


@pytest.mark.parametrize("compressed", [True, False])
@pytest.mark.parametrize("suffix", ["mcap", "bag"])
@pytest.mark.parametrize("damage", ["a little", "past other chunks", "past the end", "zeros"])
def test_reading_goes_on_at_the_next_chunk_after_a_wrong_length_with_no_index(tmp_path, suffix, compressed, damage):
    path = rig.write(tmp_path / f"run.{suffix}", MESSAGES, compression="lz4" if compressed else None, chunk_size=6000)
    whole, positions = read(path)[0], chunk_positions(path)
    content = bytearray(path.read_bytes()[:-1500])
    place = positions[2] + (1 if suffix == "mcap" else 4 + content[positions[2]])
    if damage == "zeros":
        content[positions[2] : positions[2] + 512] = bytes(512)
    else:
        more = {"a little": 7, "past other chunks": positions[5] - positions[2] + 3, "past the end": 1 << 24}[damage]
        struct.pack_into("<I", content, place, struct.unpack_from("<I", content, place)[0] + more)
    path.write_bytes(content[: positions[2]] + content[positions[3] :])
    without = read(path)[0]
    path.write_bytes(content)
    messages, recording = read(path)
    assert 0.7 * len(whole) < len(without) < len(whole)
    assert messages in (without, whole)
    assert not recording.is_cut
    if messages != whole:
        assert_accounted_for(whole, messages, recording)


@pytest.mark.parametrize("suffix", ["mcap", "bag"])
def test_a_chunk_whose_opcode_changed_is_not_passed_over_in_silence(tmp_path, suffix):
    path = rig.write(tmp_path / f"run.{suffix}", MESSAGES)
    whole, position, content = read(path)[0], chunk_positions(path)[2], bytearray(path.read_bytes()[:-1500])
    content[position if suffix == "mcap" else content.index(b"op=", position) + 3] ^= 1
    path.write_bytes(content)
    messages, recording = read(path)
    assert messages == whole or assert_accounted_for(whole, messages, recording)


@pytest.mark.parametrize("compression", ["", "zstd"])
def test_a_chunk_that_was_being_streamed_gives_its_whole_messages(tmp_path, compression):
    path = rig.write(tmp_path / "run.mcap", MESSAGES, compression=None, chunk_size=1 << 24)
    whole, [position], content = read(path)[0], chunk_positions(path), path.read_bytes()
    records = content[position + 49 : content.index(whole[300][2]) + 5]
    if compression:
        packer = zstandard.ZstdCompressor().compressobj()
        records = packer.compress(records) + packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    head = struct.pack("<BqQQqiI", 6, -1, 0, 0, -1, -1, len(compression)) + compression.encode() + b"\xff" * 8
    path.write_bytes(content[:position] + head + records)
    messages, recording = read(path)
    assert (messages, recording.is_cut) == (whole[:300], True)


@pytest.mark.parametrize(("gone", "is_cut"), [(0, False), (1, False), (2, True)])
def test_a_missing_split_is_a_loss_or_a_cut(tmp_path, gone, is_cut):
    parts = write_splits(tmp_path, "run_{}.mcap", MESSAGES)
    metadata, whole = write_metadata(tmp_path, (part.name for part in parts)), read(*parts)[0]
    del parts[gone]
    messages, recording = read(*parts, metadata)
    assert (recording.damage, recording.is_cut) == ([f"its part run_{gone}.mcap is missing"], is_cut)
    if gone == 1:
        assert_accounted_for(whole, messages, recording)


@pytest.mark.parametrize("chunked", [True, False])
def test_what_only_the_data_checksum_covers_is_not_believed_when_it_fails(tmp_path, chunked):
    path = write_mcap(tmp_path / "a.mcap", TEXTS, use_chunking=chunked, enable_crcs=False, enable_data_crcs=True)
    assert (len(read(path)[0]), read(path)[1].damage) == (100, [])
    spoil(path, b"message 050")
    messages, recording = read(path)
    assert messages == []
    assert "data section that fails its checksum" in recording.damage[0]


@pytest.mark.parametrize(
    ("where", "said"), [(b"focal", "attachment .* fails"), (-60, "summary fails"), (b"mcap", "data section fails")]
)
def test_the_other_checksums_are_checked_and_cost_no_message(tmp_path, where, said):
    path = write_mcap(tmp_path / "a.mcap", TEXTS, attachment=b"focal: 1", enable_data_crcs=True)
    spoil(path, where)
    messages, recording = read(path)
    assert (len(messages), recording.losses, recording.is_cut) == (100, [], False)
    assert re.search(said, recording.damage[0])


@pytest.mark.parametrize("suffix", ["mcap", "bag"])
def test_zeros_after_a_power_cut_are_not_taken_for_values(tmp_path, suffix):
    path = rig.write(tmp_path / f"run.{suffix}", MESSAGES, compression=None)
    whole, content = read(path)[0], path.read_bytes()
    path.write_bytes(content[: content.index(whole[200][2]) + 40].ljust(len(content), b"\0"))
    messages, recording = read(path)
    assert (messages, recording.is_cut) == (whole[:200], True)


def test_a_cut_db3_gives_its_whole_pages(tmp_path):
    path = write_db3(tmp_path / "run.db3", MESSAGES)
    whole, content = read(path)[0], path.read_bytes()
    for size in range(30_000, len(content), 17_001):
        path.write_bytes(content[:size])
        messages, recording = read(path)
        assert messages == whole[: len(messages)]
        assert recording.is_cut
        assert len(messages) > 0.5 * len(whole) * (size - 25_000) / len(content)


def test_a_db3_is_read_past_a_bad_page(tmp_path):
    path = write_db3(tmp_path / "run.db3", MESSAGES)
    whole = read(path)[0]
    spoil(path, path.read_bytes().index(whole[200][2]) // 4096 * 4096)
    messages, recording = read(path)
    assert len(assert_accounted_for(whole, messages, recording)) < 40
    assert not recording.is_cut


def test_a_compressed_file_that_is_cut_is_not_closed_and_one_that_is_damaged_gives_nothing(tmp_path):
    path = write_part(tmp_path / "run.mcap.zstd", rig.Rig(seconds=6).messages(), compression=None)
    whole, content = read(path)[0], path.read_bytes()
    path.write_bytes(content[:-100])
    messages, recording = read(path)
    assert messages
    assert (messages, recording.is_cut, Recording([path]).was_closed()) == (whole[: len(messages)], True, False)
    path.write_bytes(content)
    spoil(path, len(content) // 2)
    assert read(path)[0] == []


@pytest.mark.parametrize(("claim", "said"), [(1 << 40, "over the limit of 512 MiB"), (10, "does not hold the 10 b")])
def test_a_chunk_is_not_unpacked_past_its_size_or_the_limit(tmp_path, claim, said):
    path = write_mcap(tmp_path / "a.mcap", [(TEXT, bytes(20 << 20))], compression="ZSTD")
    content = bytearray(path.read_bytes())
    struct.pack_into("<Q", content, chunk_positions(path)[0] + 25, claim)
    path.write_bytes(content)
    assert said in read(path)[1].damage[0]


def test_bombs_and_huge_messages_are_refused(tmp_path, monkeypatch):
    chunks = write_mcap(tmp_path / "a.mcap", [(TEXT, bytes(8 << 20))] * 2, compression="ZSTD")
    packer = zstandard.ZstdCompressor().compressobj()
    (file := tmp_path / "a.db3.zstd").write_bytes(packer.compress(bytes(16 << 20)) + packer.flush())
    monkeypatch.setattr(limits, "MAX_MESSAGE", 1 << 20)
    with pytest.raises(CaptureError, match="/text is over the limit of 1 MiB"):
        read(chunks)
    monkeypatch.setattr(limits, "FREE_UNPACKED", 1 << 20)
    for path in (chunks, file):
        with pytest.raises(CaptureError, match="unpack to more than the limit"):
            read(path)


@pytest.mark.parametrize("suffix", ["mcap", "bag"])
def test_a_file_that_lost_only_its_index_has_its_end(tmp_path, suffix):
    path = rig.write(tmp_path / f"run.{suffix}", MESSAGES)
    path.write_bytes(path.read_bytes()[:-1500])
    messages, recording = read(path)
    assert (len(messages), len(recording.damage), recording.is_cut) == (len(MESSAGES), 1, False)
