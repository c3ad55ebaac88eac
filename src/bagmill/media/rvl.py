"""RVL, the lossless depth codec: runs of zeros, and runs of differences, as numbers of 3 bits a nibble."""

import numpy as np

from bagmill.media.geometry import Size
from bagmill.media.picture import BadPictureError
from bagmill.model.episode import Array

_MOST_NIBBLES = 11  # of a 32-bit number
_MOST_BYTES_A_PIXEL = 4


def decode_rvl(data: memoryview, size: Size) -> Array:
    count = size[0] * size[1]
    numbers = _numbers(data[: _MOST_BYTES_A_PIXEL * count + 16])
    runs, is_difference, at, done = [], np.zeros(len(numbers), bool), 0, 0
    while done < count and at + 2 <= len(numbers):
        zeros, readings = numbers[at : at + 2].tolist()
        is_difference[at + 2 : at + 2 + readings] = True
        runs += [zeros, readings]
        at, done = at + 2 + readings, done + zeros + readings
    if done != count or at > len(numbers):
        raise BadPictureError(f"its RVL data does not hold {count:,} pixels")
    zigzag = numbers[is_difference]
    pixels = np.zeros(count, np.uint16)
    pixels[np.repeat(np.arange(len(runs)) % 2 == 1, runs)] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1)) & 0xFFFF
    return pixels.reshape(size[1], size[0])


def _numbers(data: memoryview) -> Array:
    # Nibbles fill each little-endian word from its top. The high bit of one says that the number goes on.
    octets = np.frombuffer(data, "<u4", len(data) // 4).astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    longest = int(lengths.max(initial=0))
    if longest > _MOST_NIBBLES:
        raise BadPictureError("it is not RVL data")
    numbers = nibbles[ends].astype(np.int64)
    for back in range(1, longest):
        longer = lengths > back
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
    return numbers
