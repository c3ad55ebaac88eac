"""The most that a capture may ask of a reader. Each is far above what robots record."""

from bagmill.errors import CaptureError
from bagmill.readers.batch import Batch

MAX_MESSAGE = 256 << 20
MAX_CHUNK = 512 << 20  # also of any other record, unpacked
MAX_SCHEMA = 1 << 20
MAX_CHANNELS = 100_000
MAX_DEPTH = 32  # of types, and of JSON
MAX_TYPES = 1_000  # in one channel's definitions
MAX_FIXED_PARTS = 20_000  # fields and elements of fixed arrays in one type, apart from numbers
MAX_OBJECTS = 4_000_000  # in one decoded message; an array of numbers is one, except in JSON
FREE_UNPACKED = 1 << 30  # the bytes that any file may unpack to
MAX_RATIO = 1_000  # how many more it may unpack to for each of its own bytes


def check_messages(batch: Batch) -> None:
    for message in batch if len(batch.content) > MAX_MESSAGE else ():
        check_message(len(message.data), message.channel.topic)


def check_message(size: int, topic: str) -> None:
    if size > MAX_MESSAGE:
        raise CaptureError(
            f"a message on {topic:.200} is over the limit of {MAX_MESSAGE >> 20} MiB. Filter that topic out."
        )


def check_unpacked(unpacked: int, stored: int) -> None:
    if unpacked > FREE_UNPACKED + MAX_RATIO * stored:
        raise CaptureError(
            f"its {stored:,} bytes unpack to more than the limit of {FREE_UNPACKED >> 30} GiB plus {MAX_RATIO:,} times "
            "their size. If it is a real recording, store it uncompressed."
        )


def too_deep(topic: str) -> CaptureError:
    return CaptureError(f"{topic:.200} is nested deeper than the limit of {MAX_DEPTH} levels. Choose another topic.")


def too_many(topic: str) -> CaptureError:
    return CaptureError(
        f"a message on {topic:.200} can hold more than the limit of {MAX_OBJECTS:,} objects. Choose another topic."
    )
