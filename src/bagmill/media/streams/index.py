"""Works out, from a stream's packets, which frames can be shown and where decoding must begin for each.

A lost packet shows in H.264's `frame_num`, in AV1's order hints, and in H.265 as a frame that the decoder lacks. In
VP9, and in streams without such numbers, it shows as a gap of over 1.5 periods in both stamps and log times. Numbers
repeat, so a gap longer than the key-frame interval, or than 16 frames, also counts as a loss, unless the stream has
only one key frame. B-frames are put in order by `pts`, or else by decoding every packet.
"""

from array import array
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import av
import numpy as np

from bagmill.media.geometry import Size
from bagmill.media.picture import BadPictureError, checked_size
from bagmill.media.streams.codecs import CODECS, PacketDecoder
from bagmill.media.streams.packets import Packet
from bagmill.model.episode import Array, Times

BEFORE_KEY, BROKEN, AFTER_LOSS = "before the first key frame", "broken picture", "after a lost or broken packet"

_NOTE = ("key", "open", "follows", "broken", "parameters", "rank")
_UNKNOWN = -1
_LEAST_CYCLE = 16  # frame numbers start again after this many, or at a key frame


@dataclass(frozen=True)
class Index:
    """How to decode a stream. The first four arrays have a row for each packet, in the order of sending."""

    start: Times  # the key frame from which it is decoded, or -1 if it cannot be shown
    end: Times  # the first packet after it that must not be decoded with it
    rank: Times  # rises with the order of showing, from one key frame to the next
    parameters: Times  # which parameter sets are in force
    shown: Times  # the packets that can be shown, in the order of showing
    slots: Times  # for each of `shown`, the packet that was sent in its turn
    stamp_ns: Times  # for each of `shown`
    dropped: Counter[str]


class Indexer:
    """Builds an `Index` from headers, decoding only key frames with new parameters, or with `decode` every packet."""

    def __init__(self, codec: str, *, decode: bool) -> None:
        self.codec, self._decode, self._scanner = codec, decode, CODECS[codec].scanner()
        self.parameter_sets: dict[bytes, int] = {}
        self.size: Size | None = None
        self._sizes: dict[bytes, Size] = {}
        self._notes = {name: array("q") for name in _NOTE}
        self._decoder: PacketDecoder | None = None
        self._frames_out = 0

    def add(self, data: bytes, pts: int | None) -> bool:
        """False if the packet holds no frame, and so gets no row."""
        row, is_broken = len(self._notes["key"]), False
        try:
            if (packet := self._scanner.scan(data)) is None:
                return False
            if packet.is_key:
                self._measure(data)
        except BadPictureError:
            packet, is_broken = Packet(), True
        sets = self.parameter_sets.setdefault(self._scanner.parameters, len(self.parameter_sets))
        follows = _UNKNOWN if packet.follows is None else packet.follows
        rank = _UNKNOWN if self._decode else row if pts is None else pts % 2**63
        for name, value in zip(_NOTE, (packet.is_key, packet.is_open, follows, is_broken, sets, rank), strict=True):
            self._notes[name].append(value)
        if self._decode:
            self._try(row, packet, data)
        return True

    def afresh(self) -> "Indexer":
        """An indexer that decodes every packet. It is given the parameter sets, which may have been sent apart."""
        indexer = Indexer(self.codec, decode=True)
        with suppress(BadPictureError):
            indexer._scanner.scan(next(filter(None, self.parameter_sets), b""))
        return indexer

    def _measure(self, data: bytes) -> None:
        parameters = self._scanner.parameters
        if parameters not in self._sizes:
            decoder = PacketDecoder(self.codec)
            frames = decoder.decode(0, parameters, data) or decoder.finish()
            if not frames:
                raise BadPictureError("a key frame of its video gives no picture")
            self._sizes[parameters] = checked_size(frames[0].width, frames[0].height)
        self.size = self._sizes[parameters]

    def _try(self, row: int, packet: Packet, data: bytes) -> None:
        if self._notes["broken"][row] or packet.follows is False or (packet.is_key and not packet.is_open):
            self._stop()
        if packet.is_key:
            self._decoder = self._decoder or PacketDecoder(self.codec)
        if self._decoder:
            try:
                self._note_frames(self._decoder, self._decoder.decode(row, self._scanner.parameters, data))
                is_broken = self._decoder.is_known_damaged(row)
            except BadPictureError:
                is_broken = True
            if is_broken:
                self._notes["broken"][row] = True
                self._stop()

    def _stop(self) -> None:
        if self._decoder:
            with suppress(BadPictureError):
                self._note_frames(self._decoder, self._decoder.finish())
        self._decoder = None

    def _note_frames(self, decoder: PacketDecoder, frames: list[av.VideoFrame]) -> None:
        for frame in frames:
            if frame.pts is not None:
                self._notes["rank"][frame.pts], self._frames_out = self._frames_out, self._frames_out + 1
                self._notes["broken"][frame.pts] |= decoder.is_damaged(frame)

    def finish(self, log_ns: Times, stamp_ns: Times) -> Index:
        self._stop()
        notes = {name: np.array(values, np.int64) for name, values in self._notes.items()}
        rank, count = notes["rank"], len(log_ns)
        is_lost = (notes["follows"] == 0) | _after_silence(notes["key"], notes["follows"], log_ns, stamp_ns)
        start, end, dropped = np.full(count, -1), np.full(count, count), Counter[str]()
        key = earlier = first = -1  # the key frame in force, the one before it, and the first of this unbroken run
        reason = BEFORE_KEY
        for row in range(count):
            is_key, is_broken = notes["key"][row], notes["broken"][row]
            # A frame that leans on a broken one seems broken too.
            is_broken = is_broken and (is_key or key >= 0 or reason == BEFORE_KEY)
            if key >= 0 and (is_broken or (is_lost[row] and (not is_key or notes["open"][row]))):
                end[first:row], key, reason = row, -1, AFTER_LOSS
            if is_key and not is_broken:
                first, earlier, key = row if key < 0 else first, key, row
            if key >= 0 and rank[row] != _UNKNOWN:
                start[row] = earlier if notes["open"][key] and rank[row] < rank[key] else key
            if start[row] < 0:
                dropped[BROKEN if is_broken else reason] += 1
        slots = np.flatnonzero(start >= 0)
        groups = np.cumsum(notes["key"])[slots]
        shown = slots[np.lexsort((rank[slots], groups))]
        # Stamps that rise as the packets were sent cannot be those of reordered frames, so they are taken in turn.
        falls = (np.diff(stamp_ns[slots]) < 0) & (np.diff(groups) == 0)
        stamps = np.where(np.isin(groups, groups[1:][falls]), stamp_ns[shown], stamp_ns[slots])
        return Index(start, end, rank, notes["parameters"], shown, slots, stamps, dropped)


def logged_order(log_ns: Times) -> Times | None:
    """The packets by log time, if that only joins stretches end to end. A clock that stepped back mingles them."""
    steps = np.diff(log_ns)
    if not np.any(steps < 0):
        return None
    rows = np.argsort(log_ns, kind="stable")
    breaks = np.count_nonzero((steps < 0) | (steps > 1.5 * np.median(np.diff(log_ns[rows]))))
    return rows if np.count_nonzero(np.diff(rows) != 1) <= 2 * breaks else None


def _after_silence(is_key: Times, follows: Times, log_ns: Times, stamp_ns: Times) -> Array:
    """Packets that follow a gap in time in which a loss could hide from the frame numbers."""
    has_stamps = len(np.unique(stamp_ns)) > len(stamp_ns) / 2
    times, keys = stamp_ns if has_stamps else log_ns, np.flatnonzero(is_key)
    if len(times) < 3 or len(keys) == 0:
        return np.zeros(len(times), bool)
    gaps = np.minimum(abs(np.diff(times)), abs(np.diff(log_ns))) / max(1, np.median(np.diff(np.sort(times))))
    cycle = np.clip(np.median(np.diff(keys)), 2, _LEAST_CYCLE) if len(keys) > 1 else np.inf
    # Log times jitter too much to show one lost packet.
    least = np.where((follows[1:] == _UNKNOWN) & has_stamps, 1.5, (cycle if has_stamps else max(cycle, 8)) + 0.5)
    return np.append(False, gaps > least)
