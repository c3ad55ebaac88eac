"""Writes the containers that the rig does not: SQLite, rosbag2 folders, and MCAP of any encoding."""

import json
import shutil
import sqlite3
from contextlib import closing

import zstandard
from mcap.writer import CompressionType, Writer

import rig
from bagmill.readers.messages.recording import Recording

TABLES = """
CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT, type TEXT, serialization_format TEXT);
CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER, data BLOB);
CREATE INDEX timestamp_idx ON messages (timestamp ASC);
"""


def payload(sent):
    store = rig.typestore(2)
    return bytes(store.serialize_cdr(rig.build(store, sent.type, sent.fields), sent.type))


def write_db3(path, messages, *, in_log=0, compress=False):
    """As Humble writes it, with no definitions. The last `in_log` messages are only in the write-ahead log."""
    path.parent.mkdir(parents=True, exist_ok=True)
    live = path.with_name(".live")
    topics = {pair: number for number, pair in enumerate(dict.fromkeys((each.topic, each.type) for each in messages))}
    pack = zstandard.compress if compress else bytes
    rows = [(topics[each.topic, each.type], each.log_ns, pack(payload(each))) for each in messages]
    with closing(sqlite3.connect(live)) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;" + TABLES)
        db.executemany("INSERT INTO topics VALUES (?, ?, ?, 'cdr')", [(n, *pair) for pair, n in topics.items()])
        db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows[: len(rows) - in_log])
        db.commit()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows[len(rows) - in_log :])
        db.commit()
        shutil.copyfile(live, path)
        if in_log:
            shutil.copyfile(f"{live}-wal", f"{path}-wal")
    live.unlink()
    return path


def write_part(path, messages, **options):
    if path.suffix == ".zstd":
        plain = write_part(path.with_suffix(""), messages, **options)
        path.write_bytes(zstandard.ZstdCompressor(write_checksum=True).compress(plain.read_bytes()))
        plain.unlink()
        return path
    return (write_db3 if path.suffix == ".db3" else rig.write)(path, messages, **options)


def shares(messages, count):
    size = -(-len(messages) // count)
    return [messages[start : start + size] for start in range(0, len(messages), size)]


def write_splits(folder, pattern, messages, count=3, **options):
    return [write_part(folder / pattern.format(n), share, **options) for n, share in enumerate(shares(messages, count))]


def write_metadata(folder, names):
    path = folder / "metadata.yaml"
    path.write_text(json.dumps({"rosbag2_bagfile_information": {"relative_file_paths": list(names)}}))
    return path


def write_mcap(path, messages, *, attachment=None, metadata=None, compression="NONE", **options):
    """From pairs of a Channel and its data, a millisecond apart."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer, numbers = Writer(file, compression=CompressionType[compression], **options), {}
        writer.start()
        if attachment:
            writer.add_attachment(1, 1, "../../calibration.yaml", "text/plain", attachment)
        if metadata:
            writer.add_metadata(*metadata)
        for order, (channel, data) in enumerate(messages, 1):
            if channel not in numbers:
                schema = channel.type and writer.register_schema(channel.type, channel.schema_encoding, channel.schema)
                numbers[channel] = writer.register_channel(channel.topic, channel.encoding, schema or 0)
            writer.add_message(numbers[channel], order * 10**6, data, order * 10**6)
        writer.finish()
    return path


def read(*paths, definitions=None):
    """Each message's topic, log time and data, and the recording. Each must be the same when fetched again."""
    with Recording(paths, definitions) as recording:
        messages = list(recording.messages())
        assert all(recording.fetch(each.place) == each.data for each in reversed(messages))
        return [(each.channel.topic, each.log_ns, bytes(each.data)) for each in messages], recording
