"""Gathers a source's numbers, matching joints by name in every message."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.model.episode import Array
from bagmill.project.mappings import CommandMapping, NumberMapping
from bagmill.readers.datasets.decoding import ENCODING
from bagmill.readers.messages.collectors.fields import Numbers, numbers_at, plan_at
from bagmill.readers.messages.message import Message
from bagmill.readers.signal import Rows, Signal

_DTYPES = {"f": np.dtype(np.float64), "i": np.dtype(np.int64), "u": np.dtype(np.int64), "b": np.dtype(np.bool_)}
_MAX_ORDERS = 10_000
MAX_COLUMNS = 10_000
STAMP = "stamp"  # the name of a collector of numbers that may be stamps


@dataclass
class _Publisher:
    rows: Rows
    keys: tuple[str, ...]  # its wanted joints, in the order of its rows


class NumberCollector:
    def __init__(self, name: str, source: NumberMapping, function: Callable[[Any], Numbers] | None = None) -> None:
        self.name, self._source, self._function = name, source, function
        self._may_be_plan = function is None
        self._cancels: dict[str, Rows] = {}
        self._wanted: tuple[str, ...] | None = source.names
        self._selecting = True  # until the first message shows whether a subscript must be resolved
        self._publishers: dict[tuple[object, ...], _Publisher] = {}
        self._routes: dict[tuple[object, ...], tuple[_Publisher, Array] | None] = {}
        self._quaternions: set[str] = set()
        self._labels: dict[str, str] | None = None  # by path, where `names` renames a structure's numbers
        self._uneven: tuple[int, int] | None = None  # of a message whose names and values differ in number
        self.joints: dict[str, None] = {}  # every name that a message carried
        self.dropped: Counter[str] = Counter()

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        plan = plan_at(decoded, self._source.field) if self._may_be_plan else None
        if plan is None:
            self._may_be_plan = self._may_be_plan and len(self._source.topic) > 1
            numbers = self._function(decoded) if self._function else numbers_at(decoded, self._source.field)
            self._add(message, decoded, numbers, times, None)
            return
        if not isinstance(self._source, CommandMapping):
            raise CaptureError("it holds plans, which are commands. Put it under `action`.")
        stamp, points = plan
        for due_ns, numbers in points:
            self._add(message, decoded, numbers, (times[0], times[1], stamp), due_ns)
        if not points:  # which some controllers take for a stop
            topic = message.channel.topic
            rows = self._cancels.setdefault(topic, Rows(topic, np.dtype(np.float64)))
            rows.add((times[0], times[1], stamp), np.empty(0))
            rows.due_ns.append(0)

    def _add(
        self, message: Message, decoded: Any, numbers: Numbers, times: tuple[int, int, int], due_ns: int | None
    ) -> None:
        size = len(numbers.values)
        # JSON's null stands for an array of any length.
        if size == 0 or (size == 1 and message.channel.encoding == "json" and numbers.values[0] != numbers.values[0]):
            self.dropped["not reported"] += 1
            return
        # As an int64 it would be negative. Only a table's column gets its own dtype back.
        if numbers.values.dtype == np.uint64 and numbers.values.max() >> 63 and message.channel.encoding != ENCODING:
            numbers = numbers._replace(values=numbers.values.astype(float))
        shape = _shape(message.channel.topic, numbers)
        if shape not in self._routes:
            if len(self._routes) > _MAX_ORDERS:
                self._routes.clear()
            self._routes[shape] = self._route(message.channel.topic, numbers, decoded)
        if route := self._routes[shape]:
            route[0].rows.add(times, numbers.values[route[1]])
            if due_ns is not None:
                route[0].rows.due_ns.append(due_ns)
                for each in numbers.derivatives or ((), ()):
                    route[0].rows.derivatives.extend((each if len(each) == size else np.full(size, np.nan))[route[1]])
        elif numbers.joints and len(numbers.joints) != size:
            self._uneven = len(numbers.joints), size
            self.dropped["names and values differ in number"] += 1

    def destination(self, topic: str, decoded: Any, positions: Any) -> list[tuple[Rows, list[int], Array]] | None:
        """Where `add` put this message, and the positions and values that it took. None if it did more than that."""
        if self._function or plan_at(decoded, self._source.field):
            return None
        numbers, traced = numbers_at(decoded, self._source.field), numbers_at(positions, self._source.field)
        route = self._routes.get(_shape(topic, numbers))
        if route is None:
            is_for_others = _shape(topic, numbers) in self._routes and len(numbers.joints or ()) == len(numbers.values)
            return [] if is_for_others else None
        return [(route[0].rows, traced.values[route[1]].astype(int).tolist(), numbers.values[route[1]])]

    def _route(self, topic: str, numbers: Numbers, decoded: Any) -> tuple[_Publisher, Array] | None:
        """Where messages of this shape go, and which of their values are taken."""
        if len(numbers.values) > MAX_COLUMNS:
            raise CaptureError(f"it has {len(numbers.values):,} numbers, over the limit of {MAX_COLUMNS:,}. Slice it.")
        joints, positions = numbers.joints, np.arange(len(numbers.values))
        self.joints.update(dict.fromkeys(joints or ()))
        if joints and len(joints) != len(positions):
            if decoded.__msgtype__.endswith("JointState") or set(joints) & set(self._source.names or ()):
                return None
            joints = None  # the names are for some other field
        if joints is None and numbers.subscript is not None:
            positions = _subscripted(positions, numbers.subscript)
        if joints:
            keys = self._joint_keys(joints, numbers)
        else:
            keys = self._path_keys(numbers.paths) if numbers.paths else self._positional_keys(len(positions))
        self._quaternions.update(keys[first] for first in numbers.quaternions or _named_quaternions(keys))
        taken = dict(zip(keys, positions.tolist(), strict=True))
        if numbers.values.dtype.kind not in _DTYPES:
            raise CaptureError(f"its field {self._source.field!r} holds no numbers. Choose another `field`.")
        dtype = _DTYPES[numbers.values.dtype.kind]
        identity = topic, frozenset(keys), dtype
        if identity not in self._publishers:
            wanted = tuple(key for key in taken if self._wanted is None or key in self._wanted)
            if not wanted:
                return None
            self._publishers[identity] = _Publisher(Rows(topic, dtype), wanted)
        publisher = self._publishers[identity]
        return publisher, np.array([taken[key] for key in publisher.keys])

    def _joint_keys(self, joints: tuple[str, ...], numbers: Numbers) -> tuple[str, ...]:
        if self._selecting and numbers.subscript is not None and not set(self._wanted or [""]) <= set(joints):
            # A subscript picks its joints in the first message; from then on they are followed by name.
            self._wanted = tuple(_subscripted(np.array(joints), numbers.subscript).tolist())
            self._check_count(len(self._wanted))
        self._selecting = False
        return joints

    def _path_keys(self, paths: tuple[str, ...]) -> tuple[str, ...]:
        """`names` selects among a structure's numbers, unless it has one for each and moves none: then it renames."""
        names = self._source.names or ()
        if self._labels is None:
            pairs = dict(zip(paths, names, strict=True)) if len(names) == len(paths) else {}
            words = {word for path in paths for word in (path, *path.split("."))}
            moves = any(name in words - {path, *path.split(".")} for path, name in pairs.items())
            self._labels = {} if moves else pairs
        keys = tuple(self._labels.get(path, path) for path in paths)
        self.joints.update(dict.fromkeys(keys))
        return keys

    def _positional_keys(self, count: int) -> tuple[str, ...]:
        self._check_count(count)
        part = self.name.partition(".")[2]
        keys = self._wanted or ((part,) if count == 1 else tuple(f"{part}_{index}" for index in range(count)))
        if any(len(each.keys) != count for each in self._publishers.values()) and not self._source.names:
            raise CaptureError(f"it has no names, and its length changes to {count}. Take a slice, such as data[0:6].")
        return keys

    def _check_count(self, count: int) -> None:
        if self._source.names and len(self._source.names) != count:
            raise CaptureError(
                f"it has {count} unnamed values, but `names` lists {len(self._source.names)}. "
                "List one name for each, or take a slice, such as data[0:6]."
            )

    def signal(self) -> Signal:
        found = list(dict.fromkeys(key for publisher in self._publishers.values() for key in publisher.keys))
        keys = self._wanted or tuple(found)
        optional = isinstance(self._source, CommandMapping) and self._source.initial is not None
        if missing := [key for key in keys if key not in found and not optional and (found or self.joints)]:
            raise CaptureError(self._explain(missing))
        if self._uneven and not found:
            raise CaptureError(self._explain([]))
        tracks = tuple(each.rows.track(tuple(map(keys.index, each.keys))) for each in self._publishers.values())
        tracks += tuple(rows.track(()) for rows in self._cancels.values() if tracks)
        # A rotation counts as one only if all four of its numbers were taken, in order.
        quaternions = [
            index
            for index, key in enumerate(keys)
            if key in self._quaternions and any(set(range(index, index + 4)) <= set(each.columns) for each in tracks)
        ]
        return Signal(self._source.names or keys, tracks, tuple(quaternions), self.dropped)

    def _explain(self, missing: list[str]) -> str:
        if self._uneven and all(name in self.joints for name in missing):
            return (
                f"its messages have {self._uneven[0]} names and {self._uneven[1]} values of {self._source.field!r}, so "
                "no value can be matched to its joint. Mend the driver, or choose the values with a `function`."
            )
        if all(name in self.joints for name in missing):
            return f"it never reports {self._source.field!r} for {listed(missing)}. Choose another `field` or joint."
        hint = did_you_mean(next(name for name in missing if name not in self.joints), self.joints)
        never = ", or give `initial` if it may go uncommanded" if isinstance(self._source, CommandMapping) else ""
        found = f"{'joints' if self._labels is None else 'numbers'} {listed(self.joints, 20)}"
        return f"it has {found}, but not {listed(missing)}.{hint} Correct `names`{never}."


def _shape(topic: str, numbers: Numbers) -> tuple[object, ...]:
    return topic, numbers.joints, numbers.paths, len(numbers.values), numbers.values.dtype.kind


def _named_quaternions(keys: tuple[str, ...]) -> list[int]:
    """In a bare array, only the names can tell that four numbers are a rotation."""
    return [
        first
        for first, key in enumerate(keys)
        if set(keys[first : first + 4]) == {f"{key[:-2]}q{axis}" for axis in "xyzw"}
    ]


def _subscripted(items: Array, subscript: int | slice) -> Array:
    if isinstance(subscript, int) and not -len(items) <= subscript < len(items):
        raise CaptureError(f"it has {len(items)} values, so there is none at index {subscript}. Correct `field`.")
    return np.atleast_1d(items[subscript])
