"""What protobuf and JSON messages are decoded to, so that they look like those of ROS."""

from collections.abc import Mapping
from typing import Any

_TIME_FIELDS = (("sec", "nsec"), ("sec", "nanosec"), ("secs", "nsecs"), ("seconds", "nanos"))


class Structure:
    __msgtype__: str

    def __init__(self, msgtype: str, fields: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in fields.items() if not name.startswith("__")})
        self.__msgtype__ = msgtype

    def __repr__(self) -> str:
        return f"Structure({vars(self)})"


def time_of(sec: int, nanosec: int, kind: str = "Time") -> Structure:
    carried, nanosec = divmod(nanosec, 1_000_000_000)
    if abs(sec + carried) >= 1 << 33:
        raise OverflowError("a time does not fit 64 bits of nanoseconds")
    return Structure(f"builtin_interfaces/msg/{kind}", {"sec": sec + carried, "nanosec": nanosec})


def time_of_fields(fields: Mapping[str, Any]) -> Structure | None:
    """The time that two fields give, under any of their usual names."""
    for pair in _TIME_FIELDS if len(fields) == 2 else ():
        if all(isinstance(fields.get(key), int | float) for key in pair):
            return time_of(int(fields[pair[0]]), int(fields[pair[1]]))
    return None
