"""Hands each message of a recording to those who listen on its topic."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from bagmill.errors import CaptureError
from bagmill.heartbeat import beat
from bagmill.model.episode import Times
from bagmill.project.mappings import NumberMapping
from bagmill.readers.batch import COLUMNS, Batch
from bagmill.readers.fields import NoFieldError, stamp_of
from bagmill.readers.message import Channel, Loss, Message
from bagmill.readers.messages.collectors.bulk import LEAST_BATCH, BulkReader, Copying
from bagmill.readers.messages.collectors.camera_info import CameraInfoCollector
from bagmill.readers.messages.collectors.numbers import STAMP, NumberCollector
from bagmill.readers.messages.collectors.numeric_stamps import stamp_field
from bagmill.readers.messages.decoders.choice import Decoder, MalformedMessageError, decoder
from bagmill.readers.messages.decoders.events import is_event
from bagmill.readers.messages.decoders.forms import HasForms
from bagmill.readers.messages.read_ahead import read_ahead
from bagmill.readers.messages.recording import Recording
from bagmill.readers.names import same_topic
from bagmill.readers.signal import Signal


class _Collector(Protocol):
    dropped: Counter[str]

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None: ...


@dataclass
class Listener:
    name: str
    topics: tuple[str, ...]
    collector: _Collector
    optional: bool = False  # the profile does not ask for it, so it may be undecodable
    is_held: bool = False  # a lost message leaves no gap to see, since the one before it stays in force
    is_stamped: bool = False  # its samples are placed by their stamps
    may_lack: bool = False  # the capture need not have it
    _has_heard: bool = field(default=False, init=False)
    _lack: CaptureError | None = field(default=None, init=False)

    def hear(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        try:
            self.collector.add(message, decoded, times)
            self._has_heard = True
        except CaptureError as error:
            if self.optional:
                return
            self._lack = CaptureError(f"{self.name} reads {message.channel.topic}, but {error}")
            # The messages of a JSON topic or of a service need not all have the same fields.
            if not (
                isinstance(error, NoFieldError) and (message.channel.encoding == "json" or is_event(message.channel))
            ):
                raise self._lack from error
            self.collector.dropped["not reported"] += 1

    def finish(self) -> None:
        if self._lack and not (self._has_heard or self.may_lack):
            raise self._lack

    @property
    def is_done(self) -> bool:
        return isinstance(self.collector, CameraInfoCollector) and self.collector.intrinsics is not None


class _Route(NamedTuple):
    channel: Channel  # kept alive, since routes are found by its identity: hashing it for each message is slow
    decode: Decoder | None
    listeners: list[Listener]
    bulk: BulkReader | None


class Delivered(NamedTuple):
    losses: list[Loss]  # the held messages that could not be decoded
    stamp_numbers: dict[str, Signal]  # by topic, a number in its messages that may be their stamp


def deliver(recording: Recording, listeners: list[Listener]) -> Delivered:
    by_topic: dict[str, list[Listener]] = defaultdict(list)
    for listener in listeners:
        for topic in dict.fromkeys(map(same_topic, listener.topics)):
            by_topic[topic].append(listener)
    routes: dict[int, _Route] = {}
    losses, first, stamps = list[Loss](), 0, dict[str, NumberCollector]()
    with read_ahead(recording.batches(lambda channel: same_topic(channel.topic) in by_topic)) as batches:
        for batch in batches:
            is_large = len(batch) >= LEAST_BATCH
            left = deque(_left_by_bulk(batch, None, routes, first) if is_large else range(len(batch)))
            while left:
                beat()
                message = batch[row := left.popleft()]
                if id(message.channel) not in routes:
                    routes[id(message.channel)] = _route(message, by_topic[same_topic(message.channel.topic)], stamps)
                route = routes[id(message.channel)]
                decoded = _hand_over(message, first + row, route, losses)
                if is_large and route.bulk and decoded is not None and route.bulk.learn(message, decoded):
                    left = deque(_left_by_bulk(batch, np.array(left, np.int64), routes, first))
            first += len(batch)
    for listener in listeners:
        listener.finish()
    return Delivered(losses, {topic: collector.signal() for topic, collector in stamps.items()})


def _route(first: Message, listeners: list[Listener], stamps: dict[str, NumberCollector]) -> _Route:
    channel = first.channel
    decode = _decoder(channel, listeners)
    if decode and any(listener.is_stamped for listener in listeners) and (path := _stamp_field(decode, first)):
        collector = NumberCollector(STAMP, NumberMapping(topic=(channel.topic,), field=path))
        listeners = [*listeners, Listener(STAMP, (), stamps.setdefault(channel.topic, collector), optional=True)]
    copying = [listener.collector for listener in listeners if isinstance(listener.collector, Copying)]
    bulk = BulkReader(decode, copying) if isinstance(decode, HasForms) and len(copying) == len(listeners) else None
    return _Route(channel, decode, listeners, bulk)


def _stamp_field(decode: Decoder, message: Message) -> str | None:
    try:
        decoded = decode(message.data)
    except MalformedMessageError:
        return None
    return None if stamp_of(decoded) else stamp_field(decoded)


def _decoder(channel: Channel, listeners: list[Listener]) -> Decoder | None:
    try:
        return decoder(channel)
    except CaptureError:
        if all(listener.optional for listener in listeners):
            return None
        raise


def _left_by_bulk(batch: Batch, among: Times | None, routes: dict[int, _Route], first: int) -> list[int]:
    """Read in bulk what can be read so of these rows, or of all, and return the others."""
    table, left = np.asarray(batch.table, np.int64).reshape(-1, COLUMNS), []
    among = np.arange(len(table)) if among is None else among
    channels = table[among, 0]
    for index in np.flatnonzero(np.bincount(channels)).tolist():
        rows, route = among[channels == index], routes.get(id(batch.channels[index]))
        left += (route.bulk.take(batch.content, table, rows, first) if route and route.bulk else rows).tolist()
    return sorted(left)


def _hand_over(message: Message, order: int, route: _Route, losses: list[Loss]) -> Any:
    """Decode a message and give it to its listeners. Returns the decoded message, or None if it was not decoded."""
    _, decode, listeners, _ = route
    if decode is None or (len(listeners) == 1 and listeners[0].is_done):
        return None
    try:
        decoded = decode(message.data)
    except MalformedMessageError as error:
        for listener in listeners:
            listener.collector.dropped[error.reason] += 1
        if any(listener.is_held for listener in listeners):
            losses.append(Loss(message.log_ns, message.log_ns, frozenset([same_topic(message.channel.topic)])))
        return None
    times = order, message.log_ns, stamp_of(decoded)
    for listener in listeners:
        listener.hear(message, decoded, times)
    return decoded
