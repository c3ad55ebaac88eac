"""The headers of AV1 temporal units, and of VP9 frames."""

from collections.abc import Iterator

from bagmill.media.picture import BadPictureError, checked_size
from bagmill.media.streams.packets import MAX_PARAMETER_BYTES, Bits, Packet

_SEQUENCE, _FRAME_HEADER, _FRAME = 1, 3, 6
_KEY, _SWITCH = 0, 3
_PER_FRAME = 2  # a sequence's way to say that each frame chooses
_HEADER_BYTES = 32


def _units(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each OBU's type, its header, and the beginning of its payload."""
    start = 0
    while start < len(data):
        first = data[start]
        at = start + 1 + (first >> 2 & 1)
        size = len(data) - at
        if first & 2:
            size = 0
            for place, byte in enumerate(data[at : at + 8]):
                size, at = size | (byte & 127) << 7 * place, at + 1
                if byte < 128:
                    break
        if first & 128 or size < 0 or at + size > len(data):
            raise BadPictureError("a packet of its video is cut short, or is not AV1")
        yield first >> 3 & 15, data[start:at], data[at : at + min(size, MAX_PARAMETER_BYTES)]
        start = at + size


class Av1Scanner:
    """The decoder takes whatever frame lies in a slot, so a loss shows only in the shown frames' order hints."""

    def __init__(self) -> None:
        self.parameters = b""
        self._is_still = False
        self._hint_bits = self._id_bits = self._screen_tools = self._integer_vectors = 0
        self._slots, self._last_shown = [0] * 8, 0

    def scan(self, data: bytes) -> Packet | None:
        frames = []
        for kind, header, payload in _units(data):
            if kind == _SEQUENCE:
                self._read_sequence(Bits(payload))
                self.parameters = header + payload
            elif kind in (_FRAME_HEADER, _FRAME):
                frames.append(self._read_frame(Bits(payload[:_HEADER_BYTES])) if self.parameters else (False, None))
        if not frames:
            return None
        shown = [hint for _, hint in frames if hint is not None]
        if not shown:
            return Packet(frames[0][0])
        follows, self._last_shown = shown[-1] == (self._last_shown + 1) % (1 << self._hint_bits), shown[-1]
        return Packet(frames[0][0], follows=follows)

    def _read_frame(self, bits: Bits) -> tuple[bool, int | None]:
        """Whether the frame is a key frame, and its order hint if it has one and is shown. Section 5.9.2 of AV1."""
        if self._is_still:
            return True, None
        if bits.take():
            return False, self._slots[bits.take(3)] if self._hint_bits else None
        kind, is_shown = bits.take(2), bits.take()
        is_key = kind == _KEY and bool(is_shown)
        if not self._hint_bits:
            return is_key, None
        bits.take(not is_shown)
        fills_all = is_key or kind == _SWITCH
        is_resilient = fills_all or bits.take()
        bits.take()
        if bits.take() if self._screen_tools == _PER_FRAME else self._screen_tools:
            bits.take(self._integer_vectors == _PER_FRAME)
        bits.take(self._id_bits + (kind != _SWITCH))
        hint = bits.take(self._hint_bits)
        bits.take(0 if is_resilient or kind % 2 == 0 else 3)
        filled = 255 if fills_all else bits.take(8)
        self._slots = [hint if filled >> slot & 1 else old for slot, old in enumerate(self._slots)]
        return is_key, hint if is_shown else None

    def _read_sequence(self, bits: Bits) -> None:
        """Section 5.5 of AV1, as far as the order hints. The hints go unused in a stream with a decoder model."""
        self._is_still, self._hint_bits = bool(bits.take(5) & 1), 0
        if self._is_still:
            return
        if bits.take():
            bits.take(64)
            if bits.take():
                bits.golomb()
            if bits.take():
                return
        has_delays = bits.take()
        for _ in range(bits.take(5) + 1):
            bits.take(12)
            bits.take(bits.take(5) > 7)
            bits.take(4 * bits.take(has_delays))
        width_bits, height_bits = bits.take(4) + 1, bits.take(4) + 1
        checked_size(bits.take(width_bits) + 1, bits.take(height_bits) + 1)
        self._id_bits = bits.take(4) + bits.take(3) + 3 if bits.take() else 0
        has_hints = bits.take(8) & 1
        bits.take(2 * has_hints)
        self._screen_tools = _PER_FRAME if bits.take() else bits.take()
        self._integer_vectors = _PER_FRAME if not self._screen_tools or bits.take() else bits.take()
        self._hint_bits = bits.take(3) + 1 if has_hints else 0


def vp9_is_open_ended(data: bytes) -> bool:
    """Whether a packet lacks the index that ends a packet of several frames, and gives their lengths."""
    return bool(data) and data[-1] >> 5 != 6


class Vp9Scanner:
    parameters = b""

    def scan(self, data: bytes) -> Packet | None:
        bits = Bits(data[:2])
        if bits.take(2) != 2:
            raise BadPictureError("a packet of its video is not VP9")
        bits.take(bits.take(2) == 3)
        return Packet(is_key=bits.take(2) == 0)
