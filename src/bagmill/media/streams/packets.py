"""What a packet's first bytes tell without decoding it."""

from typing import NamedTuple, Protocol

from bagmill.media.picture import BadPictureError

MAX_PARAMETER_BYTES = 4096


class Packet(NamedTuple):
    is_key: bool = False  # decoding can begin here
    is_open: bool = False  # a key frame, after which come frames that are shown before it and need the earlier one
    follows: bool | None = None  # whether the frame's number shows that no reference was lost; None without one


class Scanner(Protocol):
    """Reads one stream's packets in turn."""

    @property
    def parameters(self) -> bytes:
        """The parameter sets in force, which a decoder must be given before it begins."""

    def scan(self, data: bytes) -> Packet | None:
        """None if the packet holds no frame. Raises BadPictureError if it is not of this codec."""


class Bits:
    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int = 1) -> int:
        self._left -= count
        if self._left < 0:
            raise BadPictureError("a header of its video is cut short")
        return self._value >> self._left & (1 << count) - 1

    def golomb(self) -> int:
        zeros = 0
        while not self.take():
            zeros += 1
            if zeros > 32:
                raise BadPictureError("a header of its video holds no number where one is due")
        return (1 << zeros) - 1 + self.take(zeros)

    def signed_golomb(self) -> int:
        code = self.golomb()
        return (code + 1) // 2 if code % 2 else -code // 2
