"""Builds a signal of numbers. Joints are matched by name, in every message of a bag and in every array of a set."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.model.episode import Array
from bagmill.project.mappings import CommandMapping, NumberMapping, part_of
from bagmill.readers.fields import Numbers
from bagmill.readers.signal import Signal, TrackBuilder

_DTYPES = {"f": np.dtype(np.float64), "i": np.dtype(np.int64), "u": np.dtype(np.int64), "b": np.dtype(np.bool_)}
_MAX_ORDERS = 10_000
MAX_COLUMNS = 10_000


class Route(NamedTuple):
    """The track that samples of one shape go to, and which of their values it takes."""

    rows: TrackBuilder
    positions: Array
    keys: tuple[str, ...]  # which joints those are


@dataclass
class _Publisher:
    rows: TrackBuilder
    keys: tuple[str, ...]  # the wanted joints, in the order of the track's columns


class SignalBuilder:
    def __init__(self, name: str, mapping: NumberMapping) -> None:
        self.name, self.mapping = name, mapping
        self.cancels: dict[str, TrackBuilder] = {}  # by topic, the plans that have no points
        self.joints: dict[str, None] = {}  # every name that a sample carried
        self.dropped: Counter[str] = Counter()
        self._wanted: tuple[str, ...] | None = mapping.names
        self._selecting = True  # until the first sample shows whether a subscript must be resolved
        self._publishers: dict[tuple[object, ...], _Publisher] = {}
        self._routes: dict[tuple[object, ...], Route | None] = {}
        self._quaternions: set[str] = set()
        self._labels: dict[str, str] | None = None  # by path, where `names` renames a structure's numbers
        self._uneven: tuple[int, int] | None = None  # the counts in a sample whose names and values differ in number

    def route(self, topic: str, numbers: Numbers, type_name: str, count: int = 1) -> Route | None:
        """Where `count` samples that are shaped like `numbers` go. None if they hold nothing for this signal."""
        if not (size := len(numbers.values)):
            self.dropped["not reported"] += count
            return None
        shape = _shape(topic, numbers)
        if shape not in self._routes:
            if len(self._routes) > _MAX_ORDERS:
                self._routes.clear()
            self._routes[shape] = self._new_route(topic, numbers, type_name)
        if not (route := self._routes[shape]) and numbers.joints and len(numbers.joints) != size:
            self._uneven = len(numbers.joints), size
            self.dropped["names and values differ in number"] += count
        return route

    def by_name(self, topic: str, numbers: Numbers, type_name: str) -> dict[str, Any]:
        """One sample's values under the mapping's `names`, for a caller that keeps no tracks."""
        if not (route := self.route(topic, numbers, type_name)):
            return {}
        names = dict(zip(self._wanted or (), self.mapping.names or (), strict=True))
        return {names[key]: value for key, value in zip(route.keys, numbers.values[route.positions], strict=True)}

    def name_of(self, key: str) -> str:
        """The name in the signal of one of a route's keys."""
        return self.mapping.names[(self._wanted or ()).index(key)] if self.mapping.names else key

    @property
    def quaternions(self) -> list[int]:
        """The first column of each rotation among the mapping's `names`."""
        return [index for index, key in enumerate((self._wanted or ())[:-3]) if key in self._quaternions]

    def known_routes(self, topic: str, numbers: Numbers) -> list[Route] | None:
        """The route of an earlier sample of this shape; empty if that held only other joints, and None if unknown."""
        shape = _shape(topic, numbers)
        if route := self._routes.get(shape):
            return [route]
        return [] if shape in self._routes and len(numbers.joints or ()) == len(numbers.values) else None

    def _new_route(self, topic: str, numbers: Numbers, type_name: str) -> Route | None:
        if len(numbers.values) > MAX_COLUMNS:
            raise CaptureError(f"it has {len(numbers.values):,} numbers, over the limit of {MAX_COLUMNS:,}. Slice it.")
        joints, positions = numbers.joints, np.arange(len(numbers.values))
        self.joints.update(dict.fromkeys(joints or ()))
        if joints and len(joints) != len(positions):
            if type_name.endswith("JointState") or set(joints) & set(self.mapping.names or ()):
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
            raise CaptureError(f"its field {self.mapping.field!r} holds no numbers. Choose another `field`.")
        dtype = _DTYPES[numbers.values.dtype.kind]
        identity = topic, frozenset(keys), dtype
        if identity not in self._publishers:
            wanted = tuple(key for key in taken if self._wanted is None or key in self._wanted)
            if not wanted:
                return None
            self._publishers[identity] = _Publisher(TrackBuilder(topic, dtype), wanted)
        publisher = self._publishers[identity]
        return Route(publisher.rows, np.array([taken[key] for key in publisher.keys]), publisher.keys)

    def _joint_keys(self, joints: tuple[str, ...], numbers: Numbers) -> tuple[str, ...]:
        if self._selecting and numbers.subscript is not None and not set(self._wanted or [""]) <= set(joints):
            # A subscript picks its joints in the first message; from then on they are followed by name.
            self._wanted = tuple(_subscripted(np.array(joints), numbers.subscript).tolist())
            self._check_count(len(self._wanted))
        self._selecting = False
        return joints

    def _path_keys(self, paths: tuple[str, ...]) -> tuple[str, ...]:
        """The names of a structure's numbers.

        `names` selects among them, or renames them if it has one for each and moves none.
        """
        names = self.mapping.names or ()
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
        keys = self._wanted or numbered(self.name, count)
        if any(len(publisher.keys) != count for publisher in self._publishers.values()) and not self.mapping.names:
            raise CaptureError(f"it has no names, and its length changes to {count}. Take a slice, such as data[0:6].")
        return keys

    def _check_count(self, count: int) -> None:
        if self.mapping.names and len(self.mapping.names) != count:
            raise CaptureError(
                f"it has {count} unnamed values, but `names` lists {len(self.mapping.names)}. "
                "List one name for each, or take a slice, such as data[0:6]."
            )

    @property
    def heard_nothing(self) -> bool:
        """Whether no sample had this signal, sound or not."""
        return not self._publishers and set(self.dropped) <= {"not reported"}

    def signal(self) -> Signal:
        present = list(dict.fromkeys(key for publisher in self._publishers.values() for key in publisher.keys))
        keys = self._wanted or tuple(present)
        optional = isinstance(self.mapping, CommandMapping) and self.mapping.initial is not None
        if missing := [key for key in keys if key not in present and not optional and (present or self.joints)]:
            raise CaptureError(self._explain(missing))
        if self._uneven and not present:
            raise CaptureError(self._explain([]))
        tracks = tuple(
            publisher.rows.track(tuple(map(keys.index, publisher.keys))) for publisher in self._publishers.values()
        )
        tracks += tuple(rows.track(()) for rows in self.cancels.values() if tracks)
        # A rotation counts as one only if all four of its numbers were taken, in order.
        quaternions = [
            index
            for index, key in enumerate(keys)
            if key in self._quaternions and any(set(range(index, index + 4)) <= set(track.columns) for track in tracks)
        ]
        return Signal(self.mapping.names or keys, tracks, tuple(quaternions), self.dropped)

    def _explain(self, missing: list[str]) -> str:
        if self._uneven and all(name in self.joints for name in missing):
            return (
                f"its messages have {self._uneven[0]} names and {self._uneven[1]} values of {self.mapping.field!r}, so "
                "no value can be matched to its joint. Mend the driver, or choose the values with a `function`."
            )
        if all(name in self.joints for name in missing):
            return f"it never reports {self.mapping.field!r} for {listed(missing)}. Choose another `field` or joint."
        hint = did_you_mean(next(name for name in missing if name not in self.joints), self.joints)
        never = ", or give `initial` if it may go uncommanded" if isinstance(self.mapping, CommandMapping) else ""
        offered = f"{'joints' if self._labels is None else 'numbers'} {listed(self.joints, 20)}"
        return f"it has {offered}, but not {listed(missing)}.{hint} Correct `names`{never}."


def numbered(signal: str, count: int) -> tuple[str, ...]:
    """The names of values that have none of their own."""
    part = part_of(signal)
    return (part,) if count == 1 else tuple(f"{part}_{index}" for index in range(count))


def _shape(topic: str, numbers: Numbers) -> tuple[object, ...]:
    return topic, numbers.joints, numbers.paths, len(numbers.values), numbers.values.dtype.kind


def _named_quaternions(keys: tuple[str, ...]) -> list[int]:
    """The first column of each rotation. In a bare array, only the names can tell that four numbers are one."""
    return [
        first
        for first, key in enumerate(keys)
        if set(keys[first : first + 4]) == {f"{key[:-2]}q{axis}" for axis in "xyzw"}
    ]


def _subscripted(items: Array, subscript: int | slice) -> Array:
    if isinstance(subscript, int) and not -len(items) <= subscript < len(items):
        raise CaptureError(f"it has {len(items)} values, so there is none at index {subscript}. Correct `field`.")
    if not len(chosen := np.atleast_1d(items[subscript])):
        raise CaptureError(f"it has {len(items)} values, and its slice takes none of them. Correct `field`.")
    return chosen
