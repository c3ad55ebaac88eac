"""The message types that ROS 2 derives from a service or an action. rosbag2 stores only their source text."""

import re

EVENT_SUFFIX = "_Event"

_DERIVED = re.compile(r"(\w+/(?:srv|action)/\w+?)(?:(?:_SendGoal|_GetResult)?_Event|_FeedbackMessage)?")
_DIVIDER = re.compile(r"^---[ \t]*(?:#.*)?$", re.MULTILINE)
_GOAL_ID = "unique_identifier_msgs/UUID goal_id"


def interface_of(name: str) -> str | None:
    """The service or action, such as `pkg/action/Move`, that a type like `pkg/action/Move_SendGoal_Event` is of."""
    return match[1] if (match := _DERIVED.fullmatch(name)) else None


def with_derived(definitions: dict[str, str]) -> dict[str, str]:
    """The definitions by type, with each service and action replaced by its message types."""
    messages: dict[str, str] = {}
    for name, text in definitions.items():
        interface = interface_of(name)
        parts = _DIVIDER.split(text) if interface else []
        if interface and len(parts) == 2:
            messages |= _of_service(interface, *parts)
        elif interface and len(parts) == 3:
            messages |= _of_action(interface, *parts)
        else:
            messages[name] = text
    return messages


def _as_message(name: str) -> str:
    """A part's name among its package's messages, where its fields' types are looked up."""
    return re.sub("/(srv|action)/", "/msg/", name)


def _of_service(name: str, request: str, response: str) -> dict[str, str]:
    part = _as_message(name)
    event = f"service_msgs/ServiceEventInfo info\n{part}_Request[] request\n{part}_Response[] response"
    return {f"{part}_Request": request, f"{part}_Response": response, name + EVENT_SUFFIX: event}


def _of_action(name: str, goal: str, result: str, feedback: str) -> dict[str, str]:
    part = _as_message(name)
    return {
        f"{part}_Goal": goal,
        f"{part}_Result": result,
        f"{part}_Feedback": feedback,
        f"{name}_FeedbackMessage": f"{_GOAL_ID}\n{part}_Feedback feedback",
        **_of_service(
            f"{name}_SendGoal", f"{_GOAL_ID}\n{part}_Goal goal", "bool accepted\nbuiltin_interfaces/Time stamp"
        ),
        **_of_service(f"{name}_GetResult", _GOAL_ID, f"int8 status\n{part}_Result result"),
    }
