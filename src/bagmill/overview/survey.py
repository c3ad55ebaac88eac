"""Surveys a bag's messages. The times of all are taken, but only a few are decoded."""

from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.episode import Times
from bagmill.model.poses import POSE_NAMES
from bagmill.model.units import SECOND
from bagmill.overview.samples import TopicSamples
from bagmill.overview.topic_info import FieldInfo, TopicInfo, describe_times
from bagmill.readers.batch import COLUMNS, Batch
from bagmill.readers.fields import (
    is_structure,
    is_time,
    members,
    numbers_at,
    plan_at,
    stamp_of,
    value_at,
)
from bagmill.readers.message import Message, UnreadFormError
from bagmill.readers.messages.collectors.picture_messages import is_picture
from bagmill.readers.messages.collectors.picture_probe import PictureProbe
from bagmill.readers.messages.decoders.choice import MalformedMessageError, decoder
from bagmill.readers.names import same_topic
from bagmill.readers.transforms import MAX_FRAMES, transforms_in

_FIRST, _FIRST_AT_A_GLANCE = 200, 30  # messages of a topic, which are all decoded
_EVERY = 49  # of the later ones, one in so many is decoded, and each that has a new length
_LONG, _EVERY_LATER = 10_000, 10 * _EVERY  # after so many messages, fewer still
_MOST_SHAPES = 1000
_MAX_DEPTH = 6
_GEOMETRY = ({"position", "orientation"}, {"translation", "rotation"}, {"linear", "angular"}, set("xyz"), set("xyzw"))
_TRANSFORMS = ("TFMessage", "tfMessage", "FrameTransform", "FrameTransforms")
_STAMP = np.arange(4, 12)  # the bytes of a leading header's stamp, after CDR's preamble or ROS 1's `seq`


class Survey:
    def __init__(self, *, is_glance: bool) -> None:
        self.size = self.elapsed_ns = 0
        self._is_glance, self._origin_ns = is_glance, 0
        self._watchers: dict[str, _Watcher] = {}

    def add(self, batch: Batch) -> None:
        if not len(batch):
            return
        table = np.asarray(batch.table, np.int64).reshape(-1, COLUMNS)
        self._origin_ns = self._origin_ns if self._watchers else int(table[0, 1])
        self.size, self.elapsed_ns = self.size + int(table[:, 3].sum()), int(table[-1, 1]) - self._origin_ns
        content = np.frombuffer(batch.content, np.uint8)
        words = (
            (content if len(content) else np.zeros(1, np.uint8)).take(table[:, 2:3] + _STAMP, mode="clip").view("<i4")
        )
        leading_ns = np.where(table[:, 3] > _STAMP[-1], words[:, 0] * np.int64(SECOND) + words[:, 1], 0)
        # Channels that share a topic are taken together, so that its messages stay in order.
        present = {index: batch.channels[index] for index in set(table[:, 0].tolist())}
        for topic in dict.fromkeys(channel.topic for channel in present.values()):
            own = [index for index, channel in present.items() if channel.topic == topic]
            [rows] = np.nonzero(np.isin(table[:, 0], own) if own[1:] else table[:, 0] == own[0])
            if topic not in self._watchers:
                info = TopicInfo(same_topic(topic), batch[rows[0]].channel.type)
                self._watchers[topic] = _Watcher(info, self._origin_ns, is_glance=self._is_glance)
            self._watchers[topic].add(batch, rows, table[rows], leading_ns[rows])

    @property
    def samples(self) -> dict[str, TopicSamples]:
        return {same_topic(topic): watcher.samples for topic, watcher in self._watchers.items()}

    def finish(self) -> tuple[dict[str, TopicInfo], list[int]]:
        """What was found, by topic as recorded, and the first and last log time of each."""
        ends = [int(end(watcher.log_ns)) for watcher in self._watchers.values() for end in (np.min, np.max)]
        return {topic: watcher.finish() for topic, watcher in self._watchers.items()}, ends


class _Watcher:
    def __init__(self, info: TopicInfo, origin_ns: int, *, is_glance: bool) -> None:
        self._info, self.log_ns, self._stamp_ns = info, array("q"), array("q")
        self._origin_ns, self._is_glance = origin_ns, is_glance
        self._orders: dict[frozenset[str], tuple[str, ...]] = {}
        self._seen, self._sizes = set[object](), set[int]()
        self._misfit = "do not fit their type, or its pictures are broken"
        self._probe, self.samples = PictureProbe(info.topic), TopicSamples()
        self._stamps = set[str]()  # where the decoded messages had theirs: leading, nowhere or elsewhere

    def add(self, batch: Batch, rows: Times, table: Times, leading_ns: Times) -> None:
        """`table` and `leading_ns` are for these rows of the batch."""
        info, numbers, sizes = self._info, self._info.count + np.arange(len(rows)), table[:, 3].tolist()
        every = _EVERY_LATER if info.count > _LONG else _EVERY
        is_due = (numbers < (_FIRST_AT_A_GLANCE if self._is_glance else _FIRST)) | (numbers % every == 0)
        if not info.picture and len(self._sizes) < _MOST_SHAPES:
            is_due[[sizes.index(size) for size in {*sizes} - self._sizes]] = True
            self._sizes.update(sizes)
        stamps = {place: self._decode(batch, rows, leading_ns, place) for place in np.flatnonzero(is_due).tolist()}
        # Video may begin between key frames, and a stamp that lies elsewhere takes the decoder to find.
        is_elsewhere = self._stamps not in ({"leading"}, {"nowhere"}) and not self._is_glance
        if is_elsewhere or not (info.fields or info.picture or self._seen):
            stamps |= {
                place: self._decode(batch, rows, leading_ns, place) for place in np.flatnonzero(~is_due).tolist()
            }
        stamp_ns = leading_ns * (self._stamps == {"leading"})
        stamp_ns[list(stamps)] = list(stamps.values())
        self.log_ns.frombytes(table[:, 1].tobytes())
        self._stamp_ns.frombytes(stamp_ns.tobytes())
        info.count += len(rows)
        if info.fields:
            self.samples.add(batch, rows, table[:, 1] - self._origin_ns, table[:, 3])

    def _decode(self, batch: Batch, rows: Times, leading_ns: Times, place: int) -> int:
        """Learn what one message shows, and return its stamp."""
        info, message, stamp = self._info, batch[rows[place]], 0
        if (info.problem and not info.fields) or (info.picture and self._stamps == {"leading"}):
            return int(leading_ns[place]) * (self._stamps == {"leading"})
        try:
            decoded = decoder(message.channel)(message.data)
            stamp, names = stamp_of(decoded), str(getattr(decoded, "name", ""))
            self._stamps.add(_place_of_stamp(message, decoded, is_leading=stamp == leading_ns[place]))
            if is_picture(decoded):
                self._probe.add(decoded)
                info.picture = self._probe.info
            elif info.kind in _TRANSFORMS:
                self._seen.add(info.kind)
                parents = {child: parent for parent, child, _, _ in transforms_in(decoded)}
                info.frames |= parents if len(info.frames) < MAX_FRAMES else {}
            elif (info.count + place) % _EVERY == 0 or (names not in self._seen and len(self._seen) < _MOST_SHAPES):
                self._seen.add(names)
                self._examine(decoded)
        except CaptureError as error:
            info.problem = str(error).removeprefix(f"{message.channel.topic} ").removesuffix(" Choose another topic.")
        except MalformedMessageError as error:
            self._seen.clear()
            self._misfit = f"are {error.reason}" if isinstance(error, UnreadFormError) else self._misfit
        return stamp

    def _examine(self, decoded: Any) -> None:
        info = self._info
        for path in _numeric_paths(decoded, ""):
            plan = plan_at(decoded, path)
            numbers = plan[1][0][1] if plan else numbers_at(decoded, path)
            if len(numbers.values) == 0:
                continue
            known = info.fields.setdefault(path, FieldInfo(len(numbers.values), is_pose=numbers.paths == POSE_NAMES))
            is_map = numbers.paths and numbers.paths[0] != "0" and _is_joint_map(value_at(decoded, path))
            joints = numbers.joints or (numbers.paths if is_map else None)
            if joints and len(joints) == len(numbers.values):
                info.order_varies |= self._orders.setdefault(frozenset(joints), joints) != joints
                valid = [name for name, value in zip(joints, numbers.values, strict=True) if np.isfinite(value)]
                known.names = list(dict.fromkeys([*known.names, *valid]))
                known.size = len(known.names)

    def finish(self) -> TopicInfo:
        info = self._info
        describe_times(info, np.array(self.log_ns), np.array(self._stamp_ns))
        if not (info.fields or info.picture or info.problem or self._seen):
            info.problem = f"its messages {self._misfit}."
        return info


def _place_of_stamp(message: Message, decoded: Any, *, is_leading: bool) -> str:
    """Only a ROS type fixes where all its messages have their stamp."""
    if message.channel.encoding not in ("cdr", "ros1"):
        return "elsewhere"
    fields = members(decoded)
    if not fields.keys() & {"header", "stamp", "timestamp"}:
        return "nowhere"
    return "leading" if is_leading and next(iter(fields)) in ("header", "stamp", "timestamp") else "elsewhere"


def _numeric_paths(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, int | float | np.ndarray):
        yield path
    elif hasattr(value, "joint_names") and getattr(value, "points", None) and hasattr(value.points[0], "positions"):
        yield from (f"{path}.{name}".lstrip(".") for name in ("positions", "velocities"))
    elif isinstance(value, list) and value and is_structure(value[0]):
        yield from (f"{path}.{name}" for name, member in members(value[0]).items() if isinstance(member, float))
    elif is_structure(value) and path.count(".") < _MAX_DEPTH:
        fields = {name: member for name, member in members(value).items() if name not in ("header", "layout")}
        if fields.keys() in _GEOMETRY or (path and _is_joint_map(value)):
            yield path
            return
        for name, member in fields.items():
            if not name.endswith(("covariance", "stamp", "structure_needs_at_least_one_member")) and not is_time(
                member
            ):
                yield from _numeric_paths(member, f"{path}.{name}".lstrip("."))


def _is_joint_map(value: Any) -> bool:
    """Whether a value is a JSON object of numbers by name."""
    fields = members(value) if getattr(value, "__msgtype__", "") == "object" else {}
    return (
        len(fields) > 1
        and fields.keys() not in _GEOMETRY
        and all(isinstance(member, float) for member in fields.values())
    )
