"""Finds numbers, their names and the stamp in a decoded message or in a row of an array."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.model.episode import Array
from bagmill.model.units import SECOND
from bagmill.project.mappings import FIELD_STEP

Subscript = int | slice | None

_NAME_FIELDS = ("name", "names", "joint_names", "dof_names")
_NOT_DATA = ("header", "layout", "stamp", "timestamp", "covariance")
_POSES = (("position", "orientation"), ("translation", "rotation"))
_PLANNED = ("positions", "velocities", "accelerations", "effort")


class NoFieldError(CaptureError):
    pass


class Numbers(NamedTuple):
    values: Array  # flat
    joints: tuple[str, ...] | None = None  # the names that the message carries for them
    paths: tuple[str, ...] | None = None  # for a structure, where each number stands in it
    quaternions: tuple[int, ...] = ()
    subscript: Subscript = None  # not yet applied, since the joints' order may change
    derivatives: tuple[Array, ...] = ()  # of a plan's positions: its velocities and accelerations, which may be empty


def members(message: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(message).items() if not name.startswith("__")}


def is_structure(value: Any) -> bool:
    return hasattr(value, "__msgtype__")


def is_time(value: Any) -> bool:
    return getattr(value, "__msgtype__", "") == "builtin_interfaces/msg/Time"


def stamp_of(message: Any) -> int:
    """The message's own time, or 0 if it has none."""
    holder = getattr(message, "header", message)
    stamp = getattr(holder, "stamp", None) or getattr(holder, "timestamp", None)
    return _to_ns(stamp) if hasattr(stamp, "nanosec") else 0


def _to_ns(time: Any) -> int:
    """A time in nanoseconds. One that no clock shows is 0, which means unset."""
    time_ns: float = time.sec * SECOND + time.nanosec
    return int(time_ns) if abs(time_ns) < 2**62 else 0


@lru_cache(maxsize=1024)
def _steps(path: str) -> list[tuple[str, Subscript]]:
    steps: list[tuple[str, Subscript]] = []
    for name, text in FIELD_STEP.findall(path):
        bounds = [int(bound) if bound else None for bound in text.split(":")]
        steps.append((name, slice(*bounds) if ":" in text else bounds[0]))
    return steps


def numbers_at(message: Any, path: str) -> Numbers:
    """The numbers at a field path. They are empty where the message does not report them."""
    value, holders = message, []
    steps = _steps(path)
    for position, (name, subscript) in enumerate(steps, 1):
        holders.append(value)
        if isinstance(value, list):
            value = [_member(item, name) for item in value]
            if isinstance(subscript, int) and value and all(isinstance(item, np.ndarray) for item in value):
                return _of_each(value, subscript, _joints(holders, list))
        else:
            value = _member(value, name)
        if position == len(steps) and isinstance(value, np.ndarray) and (joints := _joints(holders, list)):
            return Numbers(value, joints, subscript=subscript)
        if position == len(steps) and subscript is None and (joints := _item_names(holders[-1], value)):
            return Numbers(np.array(value), joints)
        if subscript is not None:
            if not isinstance(value, list | np.ndarray):
                raise CaptureError(f"its field {name!r} is not a list, so it takes no index. Remove the brackets.")
            if isinstance(subscript, int) and not -len(value) <= subscript < len(value):
                return Numbers(np.empty(0))
            value = value[subscript]
    if isinstance(value, np.ndarray):
        return Numbers(value.ravel())
    if isinstance(value, int | float | np.number | np.bool_):
        return Numbers(np.array([value]), _joints(holders[-1:], str) if steps[-1][1] is None else None)
    return _flatten(value, path)


def _of_each(arrays: list[Array], index: int, joints: tuple[str, ...] | None) -> Numbers:
    """One number from each item of a list, as in `interface_values.values[0]`."""
    return Numbers(
        np.array([array[index] if -len(array) <= index < len(array) else np.nan for array in arrays]), joints
    )


def value_at(message: Any, path: str) -> Any:
    """Whatever lies at a field path, or None past the end of a list."""
    for name, subscript in _steps(path):
        message = _member(message, name)
        if subscript is not None:
            try:
                message = message[subscript]
            except (IndexError, TypeError):
                return None
    return message


def plan_at(message: Any, path: str) -> tuple[int, list[tuple[int, Numbers]]] | None:
    """If the path is a trajectory's `positions` or the like: the plan's stamp, and each point with when it is due."""
    holder, _, leaf = path.rpartition(".")
    name, subscript = _steps(leaf)[0] if leaf else ("", None)
    if name not in _PLANNED or "[" in holder:
        return None
    plan = value_at(message, holder.removesuffix("points").rstrip("."))
    if not hasattr(plan, "points") or not hasattr(plan, "joint_names"):
        return None
    joints = tuple(plan.joint_names) or None

    def numbers(point: Any) -> Numbers:
        derivatives = tuple(getattr(point, rate, np.empty(0)) for rate in _PLANNED[1:3] if name == "positions")
        return Numbers(_member(point, name), joints, subscript=subscript, derivatives=derivatives)

    return stamp_of(plan), [(_to_ns(point.time_from_start), numbers(point)) for point in plan.points]


def _member(holder: Any, name: str) -> Any:
    if is_structure(holder) and (value := getattr(holder, name, None)) is not None:
        return value
    known = list(members(holder)) if is_structure(holder) else []
    raise NoFieldError(
        f"it has no field {name!r} there, only {listed(known)}.{did_you_mean(name, known)} Correct `field`."
    )


def _joints(holders: list[Any], kind: type[Any]) -> tuple[str, ...] | None:
    for holder in reversed(holders):
        for field in _NAME_FIELDS:
            if isinstance(names := getattr(holder, field, None), kind) and names and isinstance(names[0], str):
                return (names,) if isinstance(names, str) else tuple(names)
    return None


def _item_names(items: Any, values: Any) -> tuple[str, ...] | None:
    """The joints' names, for a list of joints that each have a name and a number, as in `joints.position`."""
    if not isinstance(items, list) or not all(isinstance(value, int | float) for value in values):
        return None
    names = tuple(getattr(item, "name", "") for item in items)
    return names if all(name and isinstance(name, str) for name in names) and len(set(names)) == len(names) else None


def _flatten(value: Any, path: str) -> Numbers:
    leaves = list(_leaves(value, ""))
    if not leaves and value != []:
        raise CaptureError(f"its field {path!r} holds no numbers. Choose another `field`.")
    paths = tuple(name for name, _ in leaves)
    quaternions = tuple(index - 3 for index, name in enumerate(paths) if name.rpartition(".")[2] == "qw")
    return Numbers(np.array([number for _, number in leaves]), paths=paths, quaternions=quaternions)


def _leaves(value: Any, prefix: str, joints: tuple[str, ...] | None = None) -> Iterator[tuple[str, Any]]:
    """Each number in a structure, with its path. A joint's numbers stand under its name, since its place may change."""
    if isinstance(value, int | float | np.number | np.bool_):
        yield prefix.rstrip("."), value
    elif isinstance(value, list | np.ndarray):
        keys = (
            joints
            if joints and len(set(joints)) == len(joints) == len(value)
            else _item_names(value, ()) or range(len(value))
        )
        for key, item in zip(keys, value, strict=True):
            yield from _leaves(item, f"{prefix}{key}.")
    elif is_structure(value):
        fields = members(value)
        if fields.keys() == set("xyzw"):
            yield from ((f"{prefix}q{axis}", float(fields[axis])) for axis in "xyzw")
            return
        pose = next((parts for parts in _POSES if fields.keys() == set(parts)), None)
        for name in pose or fields:
            if not name.endswith(_NOT_DATA) and not is_time(fields[name]):
                yield from _leaves(fields[name], prefix if pose else f"{prefix}{name}.", _joints([value], list))
