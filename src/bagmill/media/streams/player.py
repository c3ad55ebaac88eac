"""Decodes chosen frames of a stream, each packet once as long as they are asked for in order."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence

import av

from bagmill.media.picture import BadPictureError
from bagmill.media.streams.codecs import PacketDecoder
from bagmill.model.episode import Times

_FAR = 300  # packets from a key frame
_MOST_PAUSED = 6

Fetch = Callable[[int], bytes]

# A stream with a single key frame would otherwise be decoded from its start for each of its episodes.
_paused: dict[Hashable, "Player"] = {}
_pausing = threading.Lock()  # a Dask worker runs tasks in threads


class Player:
    def __init__(self, codec: str, parameter_sets: Sequence[bytes], links: Times):
        """`links` has a row a packet: the start, end, rank and parameters of its Index."""
        self._codec, self._parameter_sets = codec, parameter_sets
        self._start, self._end, self._rank, self._parameters = links.T
        self._decoder: PacketDecoder | None = None
        self._ready: deque[tuple[av.VideoFrame, bool]] = deque()  # each with whether it is damaged
        self._first = self._next = 0
        self._waiting: set[int] = set()  # packets that went in, and whose frames have not come out
        self._last_out: int | None = None

    @staticmethod
    def resume(stream: Hashable) -> "Player | None":
        with _pausing:
            return _paused.pop(stream, None)

    def pause(self, stream: Hashable) -> None:
        """Keep the decoder for the next episode if no frame is pending and the key frame is far back; else finish."""
        if self._waiting or not self._decoder or self._next - self._start[self._next - 1] < _FAR:
            self.finish()
            return
        with _pausing:
            _paused[stream] = self
            if len(_paused) > _MOST_PAUSED:
                del _paused[next(iter(_paused))]

    def frame(self, row: int, fetch: Fetch) -> av.VideoFrame:
        start = int(self._start[row])
        is_ahead = self._decoder is not None and self._first <= start < self._next <= row < self._end[self._first]
        if not (is_ahead or row in self._waiting):
            self.finish()
            self._decoder, self._first, self._next, self._last_out = PacketDecoder(self._codec), start, start, None
        while True:
            while not self._ready:
                self._feed(fetch)
            frame, is_damaged = self._ready.popleft()
            if self._checked(frame.pts, is_damaged=is_damaged) == row:
                return frame

    def finish(self) -> None:
        """Drain the decoder. A frame that is not yet due may be damaged, and frames that were shown may refer to it."""
        if self._decoder:
            self._keep(self._decoder, self._decoder.finish())
        frames, self._decoder, self._ready, self._waiting = self._ready, None, deque(), set()
        if any(is_damaged for _, is_damaged in frames):
            raise BadPictureError("a frame of its video is damaged")

    def _feed(self, fetch: Fetch) -> None:
        row = self._next
        if self._decoder is None:
            raise BadPictureError("a packet of its video gives no picture")
        if row == self._end[self._first]:
            self._keep(self._decoder, self._decoder.finish())
            self._decoder = None
            return
        self._next += 1
        if self._start[row] >= self._first:
            self._waiting.add(row)
            parameters = self._parameter_sets[self._parameters[row]]
            self._keep(self._decoder, self._decoder.decode(row, parameters, fetch(row)))

    def _keep(self, decoder: PacketDecoder, frames: list[av.VideoFrame]) -> None:
        self._ready.extend((frame, decoder.is_damaged(frame)) for frame in frames)

    def _checked(self, row: int | None, *, is_damaged: bool) -> int:
        last = self._last_out
        if row is None or is_damaged:
            raise BadPictureError("a frame of its video is damaged")
        self._waiting.discard(row)
        # A frame that comes out before its turn has the wrong stamp: only a full decoding can tell the true order.
        ranks = [self._rank[other] for other in self._waiting if self._start[other] == self._start[row]]
        is_late = last is not None and self._start[last] == self._start[row] and self._rank[last] > self._rank[row]
        if is_late or min(ranks, default=self._rank[row]) < self._rank[row]:
            raise BadPictureError("the frames of its video are not in the order that their packets give")
        self._last_out = row
        return row
