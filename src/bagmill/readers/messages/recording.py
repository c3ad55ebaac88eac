"""A bag's files, open as one stream of messages."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from typing import Self

from bagmill.errors import CaptureError, listed
from bagmill.heartbeat import beat
from bagmill.readers.batch import Batch
from bagmill.readers.datasets.episode_ref import ReaderInput, files_in
from bagmill.readers.message import Channel, ChannelFilter, Damage, LogRange, Loss, Message, MessageLocation
from bagmill.readers.messages.containers import rosbag2
from bagmill.readers.messages.containers.parts import NotARecordingError, RecordingPart
from bagmill.readers.messages.containers.scan import Container, Scan
from bagmill.readers.messages.decoders.events import holds_goals
from bagmill.readers.messages.goals import ActionHistory, goal_topic, with_followed_goals
from bagmill.readers.messages.joined import JoinedBags
from bagmill.readers.names import LOG_SUFFIX, same_topic, split_of, stem, storage

# A long recording can have more parts than a process has handles, or than its scratch space holds unpacked.
_MOST_OPEN = 2


class Recording:
    """Use as a context manager. `channels`, `metadata` and `damage` are complete once `messages` has been read."""

    def __init__(self, capture: ReaderInput, definitions: Mapping[str, str] | None = None) -> None:
        """`definitions` are the user's .msg texts by type, such as `pkg/msg/Type`, for channels that carry none."""
        paths, *others = capture.bags if isinstance(capture, JoinedBags) else [files_in(capture)]
        self._definitions, self._first_number = definitions, 0  # of its parts, among those of bags that are joined
        self._paths = paths
        self._folder = next((rosbag2.read_metadata(path) for path in paths if path.name == rosbag2.METADATA_FILE), None)
        logs = {path.name.removesuffix(LOG_SUFFIX): path for path in paths if path.name.endswith(LOG_SUFFIX)}
        files = (path for path in paths if path.name != rosbag2.METADATA_FILE and not path.name.endswith(LOG_SUFFIX))
        self._parts = [RecordingPart(path, logs.get(path.name)) for path in files]
        self._listed = {stem(name): order for order, name in enumerate(self._folder.parts if self._folder else ())}
        if all(stem(part.path.name) in self._listed for part in self._parts):
            self._parts.sort(key=lambda part: self._listed[stem(part.path.name)])
        self._open: dict[int, tuple[ExitStack, Container]] = {}
        self._reading: int | None = None
        self._companions = [Recording(bag, definitions) for bag in others]
        for before, companion in pairwise([self, *self._companions]):
            companion._first_number = before._first_number + len(before._parts)
        self.log_range: LogRange | None = None  # of the first bag, where several are joined
        self.channels: list[Channel] = []
        self.metadata: dict[str, str] = {}
        self.damage: list[str] = []
        self.losses: list[Loss] = []  # stretches within the recording that damage took
        self.is_cut = False  # whether its end is lost

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            self._open.popitem()[1][0].close()
        for companion in self._companions:
            companion.__exit__()

    def outline(self) -> tuple[LogRange | None, set[str]]:
        """The bag's log times and topics. It is read through only if a part has no index."""
        ranges, topics = list[LogRange](), list[str]()
        for container in map(self._container, range(len(self._parts))):
            if not (log_range := container.log_range()) or not container.topics():
                for _ in self._recorded_batches(lambda _: False):
                    pass
                return self.log_range, {same_topic(channel.topic) for channel in self.channels}
            ranges.append(log_range)
            topics += container.topics()
        firsts, lasts, counts = zip(*ranges, strict=True) if ranges else ((), (), ())
        return LogRange(min(firsts), max(lasts), sum(counts)) if ranges else None, set(map(same_topic, topics))

    def was_closed(self) -> bool:
        is_rosbag2 = any(storage(part.path.name) != "bag" for part in self._parts)
        if self._missing() or (len(self._parts) > 1 and is_rosbag2 and not self._folder):
            return False
        try:
            return all(part.was_closed(vouched_for=bool(self._folder)) for part in self._parts)
        except (CaptureError, Damage):
            return False

    def messages(self, wanted: ChannelFilter = lambda _: True, *, as_recorded: bool = False) -> Iterator[Message]:
        """The wanted messages in file order, which need not be time order. All that is whole is kept."""
        for batch in self._recorded_batches(wanted) if as_recorded else self.batches(wanted):
            yield from batch

    def log_times(self) -> Iterator[int]:
        return (message.log_ns for message in self.messages(as_recorded=True))

    def batches(self, wanted: ChannelFilter) -> Iterator[Batch]:
        """The wanted messages. Of an action's goals, only those that its server followed are among them."""

        def tells_of_goals(channel: Channel) -> bool:
            return bool(topic := goal_topic(channel)) and wanted(replace(channel, topic=topic or ""))

        by_topic: dict[str, ActionHistory] | None = None
        histories, kept, seen = dict[int, ActionHistory](), set[int](), 0
        for batch in self._recorded_batches(lambda channel: wanted(channel) or tells_of_goals(channel)):
            for index, channel in enumerate(self.channels[seen:], seen):
                if tells_of_goals(channel):
                    by_topic = self._read_actions(tells_of_goals) if by_topic is None else by_topic
                    history = histories[index] = by_topic.get(goal_topic(channel) or "") or ActionHistory("", ())
                    kept |= {index} if wanted(channel) and not (holds_goals(channel) and history.has_goals) else set()
            seen = len(self.channels)
            yield from with_followed_goals(batch, histories, kept) if histories else [batch]
        for companion in self._companions:
            yield from companion.batches(wanted)
            self._include(companion)

    def _include(self, companion: "Recording") -> None:
        """Take over what was found in a bag that was recorded beside this one."""
        topics = frozenset(same_topic(channel.topic) for channel in companion.channels)
        losses = [loss._replace(topics=topics if loss.topics is None else loss.topics) for loss in companion.losses]
        own, its = self.log_range, companion.log_range
        if own and its and companion.is_cut and its.last_ns < own.last_ns:
            self.is_cut, losses = True, [*losses, Loss(its.last_ns, own.last_ns, topics)]
        self.losses += losses
        self.channels += companion.channels
        self.damage += (f"{companion._paths[0].name}: {damage}" for damage in companion.damage)
        self.metadata = companion.metadata | self.metadata

    def _read_actions(self, wanted: ChannelFilter) -> dict[str, ActionHistory]:
        """Read the actions' topics in a pass of their own, since a goal's fate is told after it."""
        told: dict[str, list[Message]] = defaultdict(list)
        with Recording(self._paths, self._definitions) as again:
            again._first_number = self._first_number
            for message in again.messages(wanted, as_recorded=True):
                told[goal_topic(message.channel) or ""].append(message._replace(data=memoryview(bytes(message.data))))
        by_topic = {topic: ActionHistory(topic, messages) for topic, messages in told.items()}
        self.losses += (loss for history in by_topic.values() if history.has_goals for loss in history.losses)
        return by_topic

    def _recorded_batches(self, wanted: ChannelFilter) -> Iterator[Batch]:
        scan, missing = Scan(wanted, self._definitions), self._missing()
        self.channels, self.damage, self.losses = scan.channels, scan.damage, scan.losses
        for number in range(len(self._parts) + 1):
            scan.part = ""
            if names := missing.get(number):
                scan.lose(f"its part {names[0]} is missing" if len(names) == 1 else f"it lacks {listed(names, 3)}")
            if number < len(self._parts):
                yield from self._read(number, scan)
        self.is_cut, self.log_range = scan.is_cut, scan.log_range
        for name, values in scan.metadata:
            self.metadata.update(rosbag2.from_record(values).custom_data if name == rosbag2.METADATA_RECORD else values)
        if self._folder:
            self.metadata.update(self._folder.custom_data)

    def fetch(self, place: MessageLocation) -> memoryview:
        holder = next((bag for bag in reversed(self._companions) if bag._first_number <= place.file), self)
        try:
            return holder._container(place.file - holder._first_number).fetch(place)
        except Damage as damage:
            raise CaptureError(
                f"a message that was read before is damaged ({damage}). Run `bagmill verify`."
            ) from damage

    def _read(self, number: int, scan: Scan) -> Iterator[Batch]:
        part, self._reading = self._parts[number], number
        scan.part = part.path.name if len(self._parts) > 1 else ""
        try:
            for batch in self._container(number).batches(scan):
                beat()
                yield batch
        except Damage as damage:
            scan.lose(str(damage))
        except NotARecordingError as error:
            if len(self._parts) == 1:
                raise
            scan.lose(error.problem)
        else:
            if part.log and not self._folder and number == len(self._parts) - 1:
                scan.lose("its recorder was stopped before it closed the write-ahead log")

    def _missing(self) -> dict[int, list[str]]:
        """The names of the parts that are not here, by the number of the part that follows them."""
        here = {stem(part.path.name): number for number, part in enumerate(self._parts)}
        missing: dict[int, list[str]] = {}
        if self._folder and here.keys() & self._listed.keys():
            following = 0
            for name in self._folder.parts:
                if stem(name) in here:
                    following = here[stem(name)] + 1
                else:
                    missing.setdefault(following, []).append(name)
            return missing
        # There is no list, or the files were renamed since it was written, so their numbers must tell.
        for number, (before, after) in enumerate(pairwise(split_of(part.path.name) for part in self._parts), 1):
            if before and after and before.prefix == after.prefix and after.number > before.number + 1:
                missing[number] = [before.next_name]
        if self._folder and not missing and len(self._folder.parts) > len(here):
            missing[len(here)] = self._folder.parts[len(here) :]
        return missing

    def _container(self, number: int) -> Container:
        if number not in self._open:
            if len(self._open) == _MOST_OPEN:
                self._open.pop(next(part for part in self._open if part != self._reading))[0].close()
            stack = ExitStack()
            self._open[number] = stack, stack.enter_context(self._parts[number].open(self._first_number + number))
        return self._open[number][1]
