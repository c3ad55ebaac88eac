"""One array of an open episode, under the name by which a profile maps it."""

import json
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bagmill.readers.datasets.contents import Array, ArrayColumn, PictureColumn, translated
from bagmill.readers.datasets.row_times import sample_times
from bagmill.readers.message import Channel
from bagmill.readers.structure import Structure, time_of

TYPE_PREFIX = "array/"


@dataclass(frozen=True)
class ArrayTopic:
    name: str
    number: int  # among the episode's topics
    column: ArrayColumn | PictureColumn
    unread: str | None  # why the reader left the array out; `column` then has one empty row
    elapsed_ns: Array | None  # the times of the episode's rows, unless they are `period_ns` apart
    period_ns: float
    file: str  # for errors

    @property
    def has_pictures(self) -> bool:
        return isinstance(self.column, PictureColumn)

    @property
    def problem(self) -> str | None:
        return self.unread or (self.column.problem if isinstance(self.column, PictureColumn) else None)

    @cached_property
    def numbers(self) -> Array | None:
        """The values with the shape (rows, width), or None if the rows hold text or pictures."""
        if isinstance(self.column, PictureColumn) or self.column.values.dtype.kind not in "fiub":
            return None
        values = self.column.values
        return values.reshape(len(values), int(np.prod(values.shape[1:])))

    @cached_property
    def names(self) -> list[str] | None:
        """The names of a row's numbers, if the file gives each number a different one."""
        if self.numbers is None or isinstance(self.column, PictureColumn) or not (names := self.column.names):
            return None
        return list(names) if len(names) == len(set(names)) == self.numbers.shape[1] else None

    @cached_property
    def type(self) -> str:
        if self.numbers is not None:
            return f"{TYPE_PREFIX}{self.numbers.dtype.name}[{self.numbers.shape[1]}]"
        return TYPE_PREFIX + ("unread" if self.unread else "pictures" if self.has_pictures else "text")

    @cached_property
    def log_ns(self) -> Array:
        """Each row's own time, or else the time since the episode's first row."""
        if (times := self.column.times_ns) is None:
            elapsed_ns = np.zeros(1, np.int64) if self.elapsed_ns is None else self.elapsed_ns
            times = sample_times(self.column, elapsed_ns, self.period_ns)
        return times[: self.column.count].astype(np.int64)

    @cached_property
    def stamp_ns(self) -> Array:
        """Each row's own time, or else zero."""
        return np.zeros_like(self.log_ns) if self.column.times_ns is None else self.log_ns.copy()

    @property
    def description(self) -> Channel:
        """Stored streams hold this, and archived episodes are identified by it, so its form must stay."""
        stamped = {"stamped": self.column.times_ns is not None}
        fields: dict[str, Any]
        if self.unread:
            fields = {"problem": self.unread}
        elif isinstance(self.column, PictureColumn):
            fields = self.column.form | stamped
        else:
            names = {"names": self.names} if self.names else {}
            fields = {"dtype": "text" if self.numbers is None else self.numbers.dtype.str, **names, **stamped}
        return Channel(self.name, self.type, "array", "json", json.dumps(fields).encode())

    def stamp_bytes(self, row: int) -> bytes:
        """Checksums and hashes cover a row's own time before its content."""
        return b"" if self.column.times_ns is None else struct.pack("<q", self.column.times_ns[row])

    def content(self, row: int) -> bytes:
        """The bytes of a picture or a text."""
        if isinstance(self.column, ArrayColumn):
            return str(self.column.values[row]).encode(errors="replace")
        with translated(self.file):
            return self.column.read(row)

    def row(self, row: int) -> Structure:
        """What a mapping's `field` and `function` see of a row."""
        fields: dict[str, Any] = {"names": self.names} if self.names else {}
        if isinstance(self.column, PictureColumn):
            fields = {name: value for name, value in self.column.form.items() if name != "planes"}
            data: Any = interleaved(self.column, self.content(row))
        else:
            data = self.content(row).decode() if self.numbers is None else self.numbers[row].copy()
        if self.column.times_ns is not None:
            fields["header"] = Structure("std_msgs/msg/Header", {"stamp": time_of(0, int(self.stamp_ns[row]))})
        return Structure(self.type, fields | {"data": data})


def interleaved(column: PictureColumn, content: bytes) -> memoryview:
    """A picture's bytes with the colours of each pixel side by side. PyTorch keeps a plane for each colour."""
    if planes := column.form.get("planes"):
        content = np.frombuffer(content, np.uint8).reshape(planes, -1).T.tobytes()
    return memoryview(content)
