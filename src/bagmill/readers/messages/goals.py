"""Which goals of a ROS 2 action its server followed, and until when.

A goal is recorded up to twice, by its client and its server, and whether it was accepted or cancelled is told by other
messages on up to four topics. A reader of the goals' topic gets each accepted goal once, and a `Stop` where one was
broken off.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.readers.batch import COLUMNS, Batch
from bagmill.readers.message import Channel, Loss, MalformedMessageError, Message, MessageLocation
from bagmill.readers.messages.decoders.choice import decoder
from bagmill.readers.messages.decoders.events import STOP_MARK, EventDecoder, has_plan, holds_goals
from bagmill.readers.names import same_topic

_GOALS, _CANCELS, _RESULTS = (f"{name}/_service_event" for name in ("send_goal", "cancel_goal", "get_result"))
_STATUS, _INFIX = "status", "/_action/"
_RECEIVED = 1  # of ServiceEventInfo: the server has the request
_CANCELING, _CANCELED, _ABORTED = 3, 5, 6  # of GoalStatus


def goal_topic(channel: Channel) -> str | None:
    """The topic of the goals whose fate this channel tells, if it is an action's."""
    action, infix, part = channel.topic.rpartition(_INFIX)
    return action + infix + _GOALS if infix and part in (_GOALS, _CANCELS, _RESULTS, _STATUS) else None


@dataclass
class _Goal:
    sent: Message | None = None  # None if the capture lacks its request
    is_plan: bool = False
    is_accepted: bool | None = None
    listed_ns: int | None = None  # when the action's status first had it
    ends: list[tuple[int, Message]] = field(default_factory=list)  # the statuses that say it was broken off


class ActionHistory:
    """All that a capture says of one action's goals."""

    def __init__(self, topic: str, messages: Iterable[Message]) -> None:
        self._topic, self._goals = topic, dict[bytes, _Goal]()
        self._calls: dict[object, _Goal] = {}
        self._answers: list[tuple[object, Any, Message]] = []
        self._statuses_ns: list[int] = []
        self._unread: list[Message] = []
        for message in messages:
            self._add(message)
        for call, response, message in self._answers:
            self._answer(self._calls.get(call), response, message)
        self._replacements = dict(self._followed())

    @property
    def has_goals(self) -> bool:
        """False if no goal has contents, or can be decoded. Its messages are then left as they are, to say why."""
        return any(goal.sent for goal in self._goals.values())

    @property
    def losses(self) -> list[Loss]:
        """Where the server took a goal that the capture lacks. Its first status also lists goals from before."""
        first_ns = min(self._statuses_ns, default=0)
        missed = [goal.listed_ns or 0 for goal in self._goals.values() if not goal.sent]
        times = [*(time for time in missed if time > first_ns), *(message.log_ns for message in self._unread)]
        topics = frozenset([same_topic(self._topic)])
        return [Loss(time, time, topics, "a goal was not recorded") for time in times]

    def replacement(self, place: MessageLocation) -> Message | None:
        """What a reader of the goals gets for the recorded message at this place."""
        return self._replacements.get(place)

    def _goal(self, goal_id: Any) -> _Goal:
        return self._goals.setdefault(bytes(goal_id.uuid), _Goal())

    def _add(self, message: Message) -> None:
        try:
            with suppress(CaptureError, AttributeError):  # its type is unknown, or not that of an action's topic
                decode = decoder(message.channel)
                if isinstance(decode, EventDecoder):
                    self._add_event(decode.as_recorded(message.data), message)
                else:
                    self._add_statuses(decode(message.data).status_list, message)
        except MalformedMessageError:
            self._unread += [message] if holds_goals(message.channel) else []

    def _add_event(self, event: Any, message: Message) -> None:
        call = message.channel.topic, bytes(event.info.client_gid), event.info.sequence_number
        self._answers += [(call, response, message) for response in event.response]
        for request in (request for request in event.request if hasattr(request, "goal_id")):
            goal = self._calls[call] = self._goal(request.goal_id)
            if hasattr(request, "goal") and (not goal.sent or event.info.event_type == _RECEIVED):
                goal.sent, goal.is_plan = message, has_plan(request.goal)

    def _add_statuses(self, statuses: list[Any], message: Message) -> None:
        self._statuses_ns.append(message.log_ns)
        for status in statuses:
            goal = self._goal(status.goal_info.goal_id)
            goal.listed_ns = min(goal.listed_ns or message.log_ns, message.log_ns)
            # A server lists a goal for long after its end.
            if status.status in (_CANCELING, _CANCELED, _ABORTED) and status.status not in dict(goal.ends):
                goal.ends.append((status.status, message))

    def _answer(self, goal: _Goal | None, response: Any, message: Message) -> None:
        for info in getattr(response, "goals_canceling", ()):
            self._goal(info.goal_id).ends.append((_CANCELING, message))
        if goal and hasattr(response, "accepted"):
            goal.is_accepted = bool(response.accepted)
        elif goal and getattr(response, "status", None) in (_CANCELED, _ABORTED):
            goal.ends.append((response.status, message))

    def _was_taken(self, goal: _Goal) -> bool:
        if goal.listed_ns is not None or goal.is_accepted is not None:
            return goal.listed_ns is not None or bool(goal.is_accepted)
        return not self._statuses_ns

    def _followed(self) -> Iterator[tuple[MessageLocation, Message]]:
        taken = [(goal.sent, goal) for goal in self._goals.values() if goal.sent and self._was_taken(goal)]
        starts_ns = sorted(sent.log_ns for sent, _ in taken)
        for sent, goal in taken:
            yield sent.place, sent
            # A gripper that stalls on its object aborts the goal, and goes on squeezing.
            ends = [message for status, message in goal.ends if goal.is_plan or status != _ABORTED]
            if end := min(ends, key=lambda message: message.log_ns, default=None):
                end_ns = max(end.log_ns, sent.log_ns + 1)
                # A later goal ends this one too, and must itself go on.
                if bisect_right(starts_ns, end_ns) == bisect_right(starts_ns, sent.log_ns):
                    yield end.place, sent._replace(log_ns=end_ns, data=memoryview(STOP_MARK + bytes(sent.data)))


def with_followed_goals(batch: Batch, histories: dict[int, ActionHistory], kept: set[int]) -> Iterator[Batch]:
    """The batch with the goals that were followed in place of the recorded ones.

    `histories` is by channel index, and `kept` says which of those channels are wanted as they are too.
    """
    table, first = np.asarray(batch.table, np.int64).reshape(-1, COLUMNS), 0

    def between(start: int, end: int) -> Batch:
        return Batch(batch.content, batch.channels, table[start:end].ravel().tolist(), batch.file, batch.block)

    for row in np.flatnonzero(np.isin(table[:, 0], list(histories))).tolist():
        index, place = int(table[row, 0]), batch[row].place
        yield between(first, row + (index in kept))
        first = row + 1
        if goal := histories[index].replacement(place):
            yield Batch(goal.data, [goal.channel], [0, goal.log_ns, 0, len(goal.data), place.offset], *place[:2])
    yield between(first, len(table)) if first else batch
