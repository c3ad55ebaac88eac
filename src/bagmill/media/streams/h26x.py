"""The headers of H.264 and H.265 packets in Annex B form."""

from collections.abc import Iterator

from bagmill.media.picture import BadPictureError, checked_size
from bagmill.media.streams.packets import MAX_PARAMETER_BYTES, Bits, Packet

_START = b"\0\0\1"
_HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
_SLICE_HEADER_BYTES = 32


def _units(data: bytes) -> Iterator[bytes]:
    """The beginning of each NAL unit, which is all of a parameter set."""
    start = data.find(_START)
    if start < 0 or data[:start].strip(b"\0"):
        raise BadPictureError("its video is not in Annex B form")
    while start >= 0:
        end = data.find(_START, start + 3)
        if unit := data[start + 3 : min(end if end >= 0 else len(data), start + MAX_PARAMETER_BYTES)].rstrip(b"\0"):
            yield unit
        start = end


def _bits(payload: bytes) -> Bits:
    return Bits(payload.replace(b"\0\0\3", b"\0\0"))


def h265_is_open_ended(data: bytes) -> bool:
    """Whether a packet's last unit is a slice, which has no length."""
    header = data[data.rfind(_START) + 3 :][:1]
    return bool(header) and header[0] >> 1 & 63 < 32


class _ParameterSets:
    def __init__(self) -> None:
        self._sets: dict[tuple[int, int], bytes] = {}
        self.parameters = b""

    def _keep(self, kind: int, number: int, unit: bytes) -> None:
        if self._sets.get((kind, number % 256)) != unit:
            self._sets[kind, number % 256] = unit
            self.parameters = b"".join(b"\0" + _START + kept for _, kept in sorted(self._sets.items()))


class H264Scanner(_ParameterSets):
    """libav hides a lost H.264 frame behind a copy of the one before, so `frame_num` is checked here."""

    def __init__(self) -> None:
        super().__init__()
        self._number_bits, self._plane_bits, self._is_counted = 0, 0, False
        self._last_reference = 0

    def scan(self, data: bytes) -> Packet | None:
        for unit in _units(data):
            kind = unit[0] & 31
            if kind == 7:
                self._read_sequence(_bits(unit[1:]))
                self._keep(kind, 0, unit)
            elif kind == 8:
                self._keep(kind, _bits(unit[1:]).golomb(), unit)
            elif kind in (1, 5):
                return self._read_slice(unit) if self._number_bits else Packet()
        return None

    def _read_slice(self, unit: bytes) -> Packet:
        bits, is_idr = _bits(unit[1:_SLICE_HEADER_BYTES]), unit[0] & 31 == 5
        if bits.golomb():
            raise BadPictureError("a packet of its video begins within a frame")
        is_intra = bits.golomb() % 5 == 2
        bits.golomb()
        bits.take(self._plane_bits)
        number = bits.take(self._number_bits)
        follows = number == (self._last_reference + 1) % (1 << self._number_bits)
        if is_reference := bool(unit[0] >> 5):
            self._last_reference = number
        is_open = is_intra and is_reference and not is_idr
        return Packet(is_idr or is_open, is_open, follows if self._is_counted else None)

    def _read_sequence(self, bits: Bits) -> None:
        """Section 7.3.2.1.1 of H.264, as far as `frame_mbs_only_flag`."""
        profile, plane_bits = bits.take(24) >> 16, 0
        bits.golomb()
        if profile in _HIGH_PROFILES:
            is_444 = bits.golomb() == 3
            plane_bits = 2 * bits.take(is_444)
            bits.golomb(), bits.golomb(), bits.take()
            for number in range((12 if is_444 else 8) * bits.take()):
                _skip_scaling_list(bits, (16 if number < 6 else 64) * bits.take())
        number_bits, order_type = bits.golomb() + 4, bits.golomb()
        if order_type == 0:
            bits.golomb()
        elif order_type == 1:
            bits.take(), bits.golomb(), bits.golomb()
            for _ in range(bits.golomb()):
                bits.golomb()
        bits.golomb()
        may_skip_numbers = bits.take()
        if number_bits > 16:
            raise BadPictureError("a parameter set of its video is broken")
        checked_size(16 * (bits.golomb() + 1), 16 * (bits.golomb() + 1))
        self._number_bits, self._plane_bits = number_bits, plane_bits
        self._is_counted = bool(bits.take()) and not may_skip_numbers


def _skip_scaling_list(bits: Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        scale = (scale + bits.signed_golomb()) % 256
        if scale == 0:
            return


class H265Scanner(_ParameterSets):
    """An H.265 frame lists the frames that it needs, so the decoder itself refuses one that follows a loss."""

    def scan(self, data: bytes) -> Packet | None:
        for unit in _units(data):
            kind = unit[0] >> 1 & 63
            if kind in (32, 33, 34):
                self._keep(kind, _bits(unit[2:]).golomb() if kind == 34 else 0, unit)
            elif kind < 32:
                return Packet(is_key=16 <= kind <= 21 and bool(self.parameters), is_open=kind == 21, follows=True)
        return None
