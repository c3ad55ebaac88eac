"""Lists the messages of an MCAP chunk all at once, where it holds many and nothing else."""

import struct
from array import array
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from mcap.opcode import Opcode

from bagmill.model.episode import Times
from bagmill.readers.message import LogRange
from bagmill.readers.messages.containers.mcap_records import MALFORMED, RECORD, records

_HEAD = np.dtype(
    [("opcode", "u1"), ("length", "<i8"), ("channel", "<u2"), ("sequence", "<u4"), ("log", "<i8"), ("publish", "<i8")]
)
_LENGTH = struct.Struct("<xQ")
_INDEX_HEAD = 6  # the channel, and the size of its pairs of a log time and an offset
_LEAST = 200  # fewer messages are quicker one by one


def plain_run(
    content: memoryview, base: int, channels: Mapping[int, int | None], indexes: Callable[[], bytes]
) -> tuple[Sequence[int], LogRange] | None:
    """A batch's table, and the log times of all its messages. `indexes` reads the message indexes after the chunk.

    None if there is any other record or any doubt, so that the chunk is read record by record.
    """
    if len(content) < _LEAST * _HEAD.itemsize:
        return None
    end, last = len(content), len(content) - _HEAD.itemsize
    starts = _indexed_starts(indexes())
    starts = _walked_starts(content) if starts is None else starts
    if len(starts) < _LEAST or starts[0] < 0 or starts[-1] > last:
        return None
    heads = np.ndarray(last + 1, f"V{_HEAD.itemsize}", content, 0, (1,))[starts].view(_HEAD)
    sizes = np.diff(starts, append=end) - _HEAD.itemsize
    # An index has no checksum, so each record must end where it puts the next.
    if starts[0] or sizes.min() < 0 or np.any(heads["length"] != sizes + _HEAD.itemsize - RECORD.size):
        return None
    numbers, log_ns = heads["channel"].astype(np.intp), heads["log"].copy()
    present = np.flatnonzero(np.bincount(numbers)).tolist()
    if (
        np.any(heads["opcode"] != Opcode.MESSAGE)
        or log_ns.min() < 0
        or any(number not in channels for number in present)
    ):
        return None
    wanted = np.empty(present[-1] + 1, np.int64)
    wanted[present] = [-1 if (index := channels[number]) is None else index for number in present]
    data = starts + _HEAD.itemsize
    table = np.column_stack([wanted[numbers], log_ns, data, sizes, base + data])
    table = table if wanted[present].min() >= 0 else table.compress(table[:, 0] >= 0, axis=0)
    return array("q", table.tobytes()), LogRange(int(log_ns.min()), int(log_ns.max()), len(starts))


def _indexed_starts(indexes: bytes) -> Times | None:
    """None if there are no indexes, or they are malformed."""
    try:
        entries = [indexes[start + _INDEX_HEAD : end] for _, start, end in records(memoryview(indexes))]
    except MALFORMED:
        return None
    if not entries or any(len(pairs) % 16 for pairs in entries):
        return None
    return np.sort(np.frombuffer(b"".join(entries), "<i8")[1::2], kind="stable")


def _walked_starts(content: memoryview) -> Times:
    positions, end, last = array("q"), 0, len(content) - _HEAD.itemsize
    note, length_at, overhead = positions.append, _LENGTH.unpack_from, RECORD.size
    while end <= last:
        note(end)
        (length,) = length_at(content, end)
        if length < _HEAD.itemsize - overhead:
            break
        end += overhead + length
    return np.frombuffer(positions, np.int64)
