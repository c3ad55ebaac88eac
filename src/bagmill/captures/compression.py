"""Unpacks chunks, never past the size that they declare."""

import bz2

import lz4.frame
import zstandard

from bagmill.captures.messages import Damage
from bagmill.errors import CaptureError

MAX_RECORD = 1 << 30


def check_size(size: int) -> int:
    if size > MAX_RECORD:
        raise Damage(f"a record claims {size:,} bytes, over the limit of {MAX_RECORD >> 30} GiB")
    return size


def unpack(data: bytes | memoryview, compression: str, size: int) -> bytes:
    check_size(size)
    content: bytes
    try:
        if compression == "zstd":
            content = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size)
        elif compression == "lz4":
            content = lz4.frame.LZ4FrameDecompressor().decompress(data, max_length=size)
        elif compression == "bz2":
            content = bz2.BZ2Decompressor().decompress(data, max_length=size)
        else:
            raise CaptureError(
                f"its chunks are compressed with {compression!r:.40}, but bagmill reads zstd, lz4 and bz2. "
                "Rewrite it with one of those."
            )
    except (zstandard.ZstdError, RuntimeError, OSError, EOFError) as error:
        raise Damage(f"a {compression} chunk cannot be unpacked") from error
    if len(content) != size:
        raise Damage(f"a {compression} chunk holds {len(content):,} bytes, not the {size:,} that it declares")
    return content
