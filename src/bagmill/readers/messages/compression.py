"""Unpacks chunks, messages and whole files, a block at a time, so that a false size allocates nothing."""

import bz2
from collections.abc import Iterator
from typing import BinaryIO

import lz4.frame
import zstandard

from bagmill.readers import limits
from bagmill.readers.message import Damage, MalformedMessageError
from bagmill.readers.messages.byte_file import ByteFile

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
COMPRESSIONS = ("zstd", "lz4", "bz2")

_BLOCK = 4 << 20
# Cameras that are read side by side want the same chunks.
_RECENT: list[tuple[object, memoryview]] = []
_LARGEST_RECENT = 16 << 20
_ERRORS = (zstandard.ZstdError, RuntimeError, OSError, EOFError)


def _zstd_blocks(packed: memoryview | BinaryIO, most: int = _BLOCK) -> Iterator[bytes]:
    reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True, closefd=False)
    while block := reader.read(most):
        yield block


def _blocks(data: memoryview, compression: str, size: int) -> Iterator[bytes]:
    if compression == "zstd":
        # Asking for far more than is there fragments the heap.
        yield from _zstd_blocks(data, min(_BLOCK, size + 1))
        return
    unpacker = lz4.frame.LZ4FrameDecompressor() if compression == "lz4" else bz2.BZ2Decompressor()
    block = unpacker.decompress(data, max_length=_BLOCK)
    while block:
        yield block
        block = b"" if unpacker.eof else unpacker.decompress(b"", max_length=_BLOCK)


def _at_most(blocks: Iterator[bytes], most: int) -> memoryview:
    """The blocks joined, stopping once they are longer than `most`."""
    first = next(blocks, b"")
    if len(first) > most or not (second := next(blocks, b"")):
        return memoryview(first)
    content = bytearray(first + second)
    while len(content) <= most and (block := next(blocks, b"")):
        content += block
    return memoryview(content).toreadonly()


def unpack(data: memoryview, compression: str, size: int, *, cut: bool = False) -> memoryview:
    """A chunk's content, or as much as the beginning of a cut one holds."""
    if compression not in COMPRESSIONS:
        raise Damage(f"is compressed with {compression!r:.40}, not with zstd, lz4 or bz2")
    if size > limits.MAX_CHUNK:
        raise Damage(f"claims {size:,} bytes, over the limit of {limits.MAX_CHUNK >> 20} MiB")
    if cut or size > _LARGEST_RECENT:
        return _unpack(data, compression, size, cut)
    key = bytes(data), compression, size
    for known, content in _RECENT:
        if known == key:
            return content
    content = _unpack(data, compression, size, cut)
    _RECENT[:] = (key, content), *_RECENT[:2]
    return content


def _unpack(data: memoryview, compression: str, size: int, cut: bool) -> memoryview:
    try:
        content = _at_most(_blocks(data, compression, size), size)
    except _ERRORS as error:
        raise Damage(f"cannot be unpacked as {compression}") from error
    if len(content) > size or (len(content) < size and not cut):
        raise Damage(f"does not hold the {size:,} bytes that it declares")
    return content


def unpack_message(data: memoryview, topic: str) -> memoryview:
    try:
        limits.check_message(zstandard.frame_content_size(data), topic)
        content = _at_most(_zstd_blocks(data), limits.MAX_MESSAGE)
    except zstandard.ZstdError as error:
        raise MalformedMessageError(str(error)) from error
    limits.check_message(len(content), topic)
    return content


def unpack_file(packed: BinaryIO, target: BinaryIO) -> None:
    """Unpack a zstd file.

    A cut file gives its beginning, and a damaged one gives nothing, since its checksum covers all of it.
    """
    file = ByteFile(packed)
    try:
        limits.check_unpacked(zstandard.frame_content_size(file.read(0, 18)), file.size)
        packed.seek(0)
        for block in _zstd_blocks(packed):
            limits.check_unpacked(target.tell() + len(block), file.size)
            target.write(block)
    except zstandard.ZstdError as error:
        raise Damage(f"it cannot be unpacked ({error})") from error


def is_whole_zstd(packed: BinaryIO) -> bool:
    """Whether a zstd file is complete.

    This steps over the blocks of each frame (RFC 8878), which is far quicker than unpacking them.
    """
    file, position = ByteFile(packed), 0
    while position < file.size:
        head = file.read(position, 18)
        if head[1:4] == b"\x2a\x4d\x18":  # a frame to be skipped
            position += 8 + int.from_bytes(head[4:8], "little")
            continue
        if len(head) < 9 or not head.startswith(ZSTD_MAGIC):
            return False
        position, last = position + zstandard.frame_header_size(head), 0
        while not last:
            if not (block := int.from_bytes(file.read(position, 3), "little")):
                return False
            last, is_run = block & 1, block >> 1 & 3 == 1
            position += 3 + (1 if is_run else block >> 3)
        position += head[4] & 4  # the checksum, if it has one
    return position == file.size
