"""rosbag2's SQLite files, in every version of their tables."""

import sqlite3
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bagmill.errors import CaptureError
from bagmill.readers import limits
from bagmill.readers.batch import Batch
from bagmill.readers.files import AnyFile, file_state
from bagmill.readers.message import LOOSE, Channel, Damage, LogRange, MessageLocation
from bagmill.readers.messages.containers import rosbag2
from bagmill.readers.messages.containers.scan import Scan
from bagmill.readers.messages.decoders.interfaces import interface_of

MAGIC = b"SQLite format 3\0"

_BATCH_BYTES = 1 << 20
_LAST_ROW = 1 << 40
_NOT_ITS_FAULT = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN)
# SQLite answers a row that claims an absurd size as if it were out of memory.
_MALFORMED = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)


def whole_pages(path: AnyFile) -> int | None:
    """For a cut file, the size of the pages that are whole; SQLite would fill the last one up with zeros."""
    with path.open("rb") as file:
        header = file.read(100).ljust(100, b"\0")
    (page,), (changes, pages) = struct.unpack_from(">H", header, 16), struct.unpack_from(">II", header, 24)
    page, size = max(512, 65536 if page == 1 else page), file_state(path).size
    counted = header[92:96] == changes.to_bytes(4, "big")
    return size - size % page if size % page or (counted and size < pages * page) else None


def _check_cause(error: Exception) -> None:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in _NOT_ITS_FAULT:
        raise OSError(f"SQLite cannot read the file: {error}") from error
    if code == sqlite3.SQLITE_TOOBIG:
        limits.check_message(limits.MAX_MESSAGE + 1, "a topic")


class Db3File:
    def __init__(self, path: Path, number: int, *, has_log: bool, is_cut: bool) -> None:
        """With `has_log`, SQLite writes beside the file, so it must be a copy."""
        self._number, self._is_cut = number, is_cut
        try:
            uri = path.absolute().as_uri() + ("" if has_log else "?immutable=1")
            self._db = sqlite3.connect(uri, uri=True, check_same_thread=False)  # `read_ahead` takes turns with it
        except sqlite3.Error as error:
            raise OSError(f"SQLite cannot open {path}: {error}") from error
        self._db.text_factory = lambda text: text.decode(errors="replace")
        self._db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.MAX_MESSAGE)

    def close(self) -> None:
        self._db.close()

    def was_closed(self) -> bool:
        """Whether the recorder wrote its final count, as only newer ones do.

        Between two writes, an open file looks whole.
        """
        try:
            records = self._metadata(self._tables())
        except Damage:
            return False
        return not self._is_cut and bool(records) and rosbag2.from_record(records[-1]).messages > 0

    def log_range(self) -> LogRange | None:
        try:
            self._tables()
            # As separate queries, each is one look into an index.
            ends = ("min(timestamp)", "max(timestamp)", "max(id)")
            values = [self._rows(f"SELECT {end} FROM messages")[0][0] for end in ends]
        except Damage:
            return None
        return LogRange(*values) if all(isinstance(value, int) for value in values) else None

    def topics(self) -> list[str]:
        return [str(name) for (name,) in self._rows("SELECT name FROM topics")]

    def fetch(self, place: MessageLocation) -> memoryview:
        self._rows("PRAGMA writable_schema = ON")
        if not (rows := self._rows(f"SELECT data FROM messages WHERE rowid = {place.offset}")):
            raise Damage(f"row {place.offset} is gone")
        return memoryview(rows[0][0])

    def batches(self, scan: Scan) -> Iterator[Batch]:
        tables = self._tables()
        channels = {number: scan.admit(channel) for number, channel in self._channels(tables)}
        try:
            scan.metadata += [(rosbag2.METADATA_RECORD, record) for record in self._metadata(tables)]
        except Damage:
            scan.note("its metadata table is malformed")
        wanted = ", ".join(str(number) for number, channel in channels.items() if channel is not None)
        columns = f"rowid, topic_id, timestamp, CASE WHEN topic_id IN ({wanted}) THEN data END"
        content, table, most = bytearray(), list[int](), 1
        for row, number, log_ns, data in self._message_rows(f"SELECT {columns} FROM messages", scan):
            channel = channels.get(number)
            has_time = isinstance(log_ns, int) and log_ns >= 0
            if number not in channels or not has_time or (channel is not None and not isinstance(data, bytes)):
                scan.lose(f"row {row:,} is malformed")
                continue
            scan.saw(LogRange(log_ns, log_ns, 1))
            if channel is not None:
                table += channel, log_ns, len(content), len(data), row
                content += data
            if len(content) + len(table) >= most:
                yield Batch(memoryview(bytes(content)), scan.channels, table, self._number, LOOSE)
                # The first batches are small, for callers that want only the first messages.
                content, table, most = bytearray(), [], min(4 * most, _BATCH_BYTES)
        yield Batch(memoryview(bytes(content)), scan.channels, table, self._number, LOOSE)
        if self._is_cut:
            scan.lose("it ends before its last page")

    def _message_rows(self, select: str, scan: Scan) -> Iterator[Any]:
        row, held = -1, None
        try:
            # A garbled row number would fetch another message, so a row counts only once the next is seen to follow it.
            for record in self._db.execute(f"{select} ORDER BY rowid"):
                if held and record[0] <= held[0]:
                    scan.lose(f"the rows after row {max(row, 0):,} are out of order")
                    break
                if held:
                    row = held[0]
                    yield held
                held = record
            else:
                yield from [held] if held else []
                return
        except _MALFORMED as error:
            _check_cause(error)
        # A bad page ends a query, so the rest is asked for row by row, in growing steps over what is lost.
        misses = 0
        while row < _LAST_ROW:
            try:
                if not (rows := self._rows(f"{select} WHERE rowid >= {row + 1} ORDER BY rowid LIMIT 1")):
                    return
                if rows[0][0] != row + 1:
                    raise Damage
            except Damage:
                if not misses:
                    scan.lose(f"the rows after row {max(row, 0):,} cannot be read")
                step = 1 + misses // 128
                row, misses = row + step, misses + step
            else:
                row, misses = rows[0][0], 0
                yield rows[0]

    def _rows(self, query: str) -> list[Any]:
        try:
            return self._db.execute(query).fetchall()
        except _MALFORMED as error:
            _check_cause(error)
            raise Damage(f"SQLite cannot read it ({error!s:.100})") from error

    def _tables(self) -> set[str]:
        # This makes SQLite read a file that is shorter than its header says. Nothing is written.
        self._rows("PRAGMA writable_schema = ON")
        # A view could run without end, so only plain tables count.
        tables = {name for (name,) in self._rows("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%'")}
        if not tables >= {"topics", "messages"}:
            raise Damage("it is an SQLite file without rosbag2's tables `topics` and `messages`")
        return tables

    def _metadata(self, tables: set[str]) -> list[dict[str, str]]:
        rows = self._rows("SELECT metadata FROM metadata ORDER BY rowid DESC LIMIT 1") if "metadata" in tables else []
        return [{rosbag2.METADATA_KEY: str(text)} for (text,) in rows]

    def _channels(self, tables: set[str]) -> Iterator[tuple[int, Channel]]:
        schemas = {}
        if "message_definitions" in tables:
            rows = self._rows("SELECT topic_type, encoding, encoded_message_definition FROM message_definitions")
            schemas = {kind: (str(encoding), str(text).encode()) for kind, encoding, text in rows}
        for number, topic, kind, encoding in self._rows("SELECT id, name, type, serialization_format FROM topics"):
            if not isinstance(number, int):
                raise CaptureError("its table of topics is not rosbag2's. Copy it from the robot again.")
            # The definition of a service's or an action's topics is filed under that service or action.
            forms = [form for name in (kind, interface_of(str(kind))) if (form := schemas.get(name))]
            schema = next((form for form in forms if form[1]), forms[0] if forms else ("", b""))
            yield number, Channel(str(topic), str(kind), str(encoding), *schema)
