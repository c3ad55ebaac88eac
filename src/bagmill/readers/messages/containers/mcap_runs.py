"""Lists the messages of an MCAP chunk all at once, where it holds many and nothing else."""

import struct
from array import array
from collections.abc import Mapping, Sequence

import numpy as np
from mcap.opcode import Opcode

from bagmill.readers.message import LogRange
from bagmill.readers.messages.containers.mcap_records import RECORD

_HEAD = np.dtype(
    [("opcode", "u1"), ("length", "<u8"), ("channel", "<u2"), ("sequence", "<u4"), ("log", "<i8"), ("publish", "<i8")]
)
_LENGTH = struct.Struct("<xQ")
_LEAST = 200  # fewer messages are quicker one by one


def plain_run(
    content: memoryview, base: int, channels: Mapping[int, int | None]
) -> tuple[Sequence[int], LogRange] | None:
    """A batch's table, and the log times of all its messages.

    None if there is any other record or any doubt, so that the chunk is read record by record.
    """
    if len(content) < _LEAST * _HEAD.itemsize:
        return None
    positions, end, last = array("q"), 0, len(content) - _HEAD.itemsize
    note, length_at, overhead = positions.append, _LENGTH.unpack_from, RECORD.size
    while end <= last:
        note(end)
        (length,) = length_at(content, end)
        if length < _HEAD.itemsize - overhead:
            return None
        end += overhead + length
    if end != len(content) or len(positions) < _LEAST:
        return None
    starts = np.frombuffer(positions, np.int64)
    heads = np.ndarray(last + 1, f"V{_HEAD.itemsize}", content, 0, (1,))[starts].view(_HEAD)
    numbers, log_ns = heads["channel"].astype(np.intp), heads["log"].copy()
    present = np.flatnonzero(np.bincount(numbers)).tolist()
    if (
        np.any(heads["opcode"] != Opcode.MESSAGE)
        or log_ns.min() < 0
        or any(number not in channels for number in present)
    ):
        return None
    indexes = np.empty(present[-1] + 1, np.int64)
    indexes[present] = [-1 if (index := channels[number]) is None else index for number in present]
    data = starts + _HEAD.itemsize
    table = np.column_stack([indexes[numbers], log_ns, data, np.append(starts[1:], end) - data, base + data])
    wanted = table.compress(table[:, 0] >= 0, axis=0)
    return array("q", wanted.tobytes()), LogRange(int(log_ns.min()), int(log_ns.max()), len(starts))
