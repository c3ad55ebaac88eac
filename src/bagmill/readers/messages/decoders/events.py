"""The events of a ROS 2 service, decoded so that a field's path needs no index."""

from typing import Any

from bagmill.errors import CaptureError
from bagmill.readers.fields import is_structure, members
from bagmill.readers.message import Channel
from bagmill.readers.messages.decoders.interfaces import EVENT_SUFFIX, interface_of
from bagmill.readers.messages.decoders.ros_decoding import RosDecoder
from bagmill.readers.structure import Structure

# Put before a goal's bytes, this stands for the goal's cancellation. No CDR message begins like it.
STOP_MARK = b"stop"


class Stop(Structure):
    """A goal that was cancelled or aborted at this message's time. Its plans have no points."""


def is_event(channel: Channel) -> bool:
    return channel.encoding == "cdr" and channel.type.endswith(EVENT_SUFFIX) and bool(interface_of(channel.type))


def holds_goals(channel: Channel) -> bool:
    return channel.type.endswith(f"_SendGoal{EVENT_SUFFIX}") and is_event(channel)


class EventDecoder:
    """A decoded event has a `request` or a `response`. One that sends a goal has the `goal`, as in ROS 1."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._holds_goals = channel, holds_goals(channel)
        self.as_recorded = RosDecoder(channel)

    def __call__(self, data: memoryview) -> Any:
        is_stop = data[: len(STOP_MARK)] == STOP_MARK
        event = self.as_recorded(data[len(STOP_MARK) :] if is_stop else data)
        if not self._holds_goals:
            sides = {side: held[0] for side in ("request", "response") if (held := getattr(event, side))}
            return Structure(event.__msgtype__, sides)
        if not event.request:
            raise CaptureError(
                f"{self._channel.topic} was recorded without its goals. Set the action's introspection to `contents`, "
                "or take the action from the setpoint that the controller reports."
            )
        goal = event.request[0].goal
        if is_stop:
            return Stop(event.__msgtype__, {"goal": _without_points(goal)})
        return Structure(event.__msgtype__, {"goal": goal})


def has_plan(value: Any) -> bool:
    return _is_plan(value) or (is_structure(value) and any(map(has_plan, members(value).values())))


def _is_plan(value: Any) -> bool:
    return hasattr(value, "joint_names") and hasattr(value, "points")


def _without_points(value: Any) -> Any:
    if _is_plan(value):
        return Structure(value.__msgtype__, {"joint_names": value.joint_names, "points": []})
    if not is_structure(value):
        return value
    return Structure(value.__msgtype__, {name: _without_points(member) for name, member in members(value).items()})
