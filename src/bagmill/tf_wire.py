"""What all who read or write TFRecord files share: a record's frame, and the packing of an Example's integers."""

import numpy as np
from numpy.typing import NDArray

HEADER_SIZE, FOOTER_SIZE = 12, 4
BYTES, FLOATS, INTEGERS = 1, 2, 3  # the numbers of a feature's lists


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def packed_varints(values: NDArray[np.int64]) -> bytes:
    groups = values.view(np.uint64)[:, None] >> np.arange(0, 70, 7, dtype=np.uint64)
    used = groups > 0
    used[:, 0] = True
    digits = (groups & np.uint64(0x7F)).astype(np.uint8)
    digits[:, :-1] |= used[:, 1:].astype(np.uint8) << 7
    return bytes(digits[used].tobytes())


def unpacked_varints(packed: bytes) -> NDArray[np.int64]:
    digits = np.frombuffer(packed, np.uint8)
    if not len(digits):
        return np.empty(0, np.int64)
    starts = np.flatnonzero(np.append(True, digits[:-1] < 0x80))
    shifts = 7 * (np.arange(len(digits)) - np.repeat(starts, np.diff(starts, append=len(digits))))
    return np.add.reduceat((digits & 0x7F).astype(np.uint64) << shifts.astype(np.uint64), starts).view(np.int64)
