"""Some messages from all over a topic, whose values tell which numbers go with which joint."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.episode import Array
from bagmill.readers.fields import numbers_at
from bagmill.readers.message import Channel, Message
from bagmill.readers.messages.decoders.choice import MalformedMessageError, decoder

Column = str | int  # a joint's name, or a place in a bare array
Trace = dict[int, float]  # by slot

_MOST = 256
_LONGEST = 4096
_NARROWEST, _WIDEST = 24, 44  # a slot of log time lasts 2**bits nanoseconds


class TopicSamples:
    """The first message in each slot of time. All topics' slots nest, so their samples are of the same moments."""

    def __init__(self) -> None:
        self.bits = _NARROWEST
        self._kept: dict[tuple[int, int], tuple[Channel, bytes]] = {}

    def add(self, message: Message) -> None:
        # Publishers that share a topic differ in their messages' length.
        key = message.log_ns >> self.bits, len(message.data)
        if key in self._kept or key[1] > _LONGEST or self.bits == _WIDEST:
            return
        self._kept[key] = message.channel, bytes(message.data)
        if len(self._kept) > _MOST:
            self.bits += 1
            self._kept = {(slot >> 1, size): kept for (slot, size), kept in sorted(self._kept.items(), reverse=True)}

    def traces(self, path: str, bits: int) -> dict[Column, Trace]:
        traces: dict[Column, Trace] = defaultdict(dict)
        for (slot, _), (channel, data) in sorted(self._kept.items()):
            with suppress(CaptureError, MalformedMessageError):
                numbers = numbers_at(decoder(channel)(memoryview(data)), path)
                is_named = numbers.joints and len(numbers.joints) == len(numbers.values)
                for place, value in enumerate(numbers.values.tolist()):
                    if isinstance(value, int | float) and np.isfinite(value):
                        column = numbers.joints[place] if numbers.joints and is_named else place
                        traces[column].setdefault(slot >> (bits - self.bits), value)
        return traces


def distances(
    captures: Sequence[dict[str, TopicSamples]],
    commands: tuple[str, str, Sequence[Column]],
    joints: tuple[str, str, Sequence[Column]],
) -> Array:
    """How far each column of `commands`, when held, is from each column of `joints`, as a share of their range.

    Each side is a topic, a field and its columns. The distance is 1 where nothing is known.
    """
    pairs: dict[tuple[int, int], list[Array]] = defaultdict(list)
    for samples in (topics for topics in captures if commands[0] in topics and joints[0] in topics):
        bits = max(samples[commands[0]].bits, samples[joints[0]].bits)
        held, measured = (samples[topic].traces(path, bits) for topic, path, _ in (commands, joints))
        for row, first in enumerate(_arrays(held, commands[2])):
            for column, second in enumerate(_arrays(measured, joints[2])):
                last = np.searchsorted(first[0], second[0], side="right") - 1
                if np.any(last >= 0):
                    pairs[row, column].append(np.stack([first[1][last[last >= 0]], second[1][last >= 0]]))
    shares = np.ones((len(commands[2]), len(joints[2])))
    for place, parts in pairs.items():
        both = np.hstack(parts)
        # A joint that stands still has a range of noise, which must not count.
        shares[place] = np.mean(abs(both[0] - both[1])) / max(np.ptp(both), 0.02)
    return shares


def _arrays(traces: dict[Column, Trace], columns: Sequence[Column]) -> list[tuple[Array, Array]]:
    return [
        (np.array(list(traces[column]), np.int64), np.array(list(traces[column].values()), float)) for column in columns
    ]
