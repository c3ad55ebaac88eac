"""Lists the records of a TFRecord file in a source, and reads one after checking its checksum."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from bagmill.formats.rlds import tfrecord
from bagmill.formats.rlds.tfrecord import CHECKSUM_SIZE, HEADER_SIZE, LENGTH_SIZE
from bagmill.readers.datasets.contents import MAX_EPISODES, Array, check_count
from bagmill.readers.files import AnyFile, file_state


def record_offsets(path: AnyFile) -> tuple[list[int], bool]:
    """Where each whole record begins, and whether the last one ends the file."""
    offsets, position, size = list[int](), 0, file_state(path).size
    with path.open("rb") as file, suppress(ValueError):

        def read(start: int, end: int) -> bytes:
            file.seek(start)
            return file.read(end - start)

        for payload in tfrecord.payloads(read, size):
            if not tfrecord.matches_checksum(read, position, position + LENGTH_SIZE):
                break
            offsets.append(position)
            check_count(len(offsets), MAX_EPISODES, "records")
            position = payload.end + CHECKSUM_SIZE
    return offsets, position == size > 0


def read_example(path: AnyFile, offset: int) -> dict[str, list[memoryview] | Array]:
    """Each feature's numbers or byte strings, by key."""
    data = _record(path, offset)

    def read(start: int, end: int) -> memoryview:
        return data[start:end]

    payload = next(tfrecord.payloads(read, len(data)), None)
    if payload is None or not tfrecord.matches_checksum(read, payload.start, payload.end):
        raise ValueError("a record does not match its checksum")
    return {
        key: [read(start, end) for _, start, end in tfrecord.fields(read, values)]
        if values.number == tfrecord.BYTES
        else tfrecord.numbers(read, values)
        for key, values in tfrecord.features(read, payload).items()
    }


def _record(path: AnyFile, offset: int) -> memoryview:
    """The bytes of the record at an offset.

    A local file is mapped, so that pictures stay on disk until they are read.
    """
    if isinstance(path, Path):
        return np.memmap(path, np.uint8, "r").data[offset:]
    with path.open("rb") as file:
        file.seek(offset)
        head = file.read(HEADER_SIZE)
        return memoryview(head + file.read(int.from_bytes(head[:LENGTH_SIZE], "little") + CHECKSUM_SIZE))
