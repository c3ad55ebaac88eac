"""What a capture holds, topic by topic."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from bagmill.align.clock import Clock
from bagmill.align.envelope import SHARED_NS
from bagmill.align.stamps import has_stamps, mend_strays, period_of, rate_of
from bagmill.draft.evidence import Timed
from bagmill.draft.samples import TopicSamples
from bagmill.errors import CaptureError
from bagmill.media.picture import BadPictureError
from bagmill.media.statistics import PictureInfo
from bagmill.model.credentials import WITHHELD, without_credentials
from bagmill.model.episode import Times
from bagmill.model.poses import POSE_NAMES
from bagmill.model.units import SECOND
from bagmill.project.layout import Layout, built_in_layouts
from bagmill.readers.datasets.contents import PictureColumn
from bagmill.readers.datasets.episode_arrays import EpisodeArrays
from bagmill.readers.datasets.episode_ref import ReaderInput, described, holds_arrays
from bagmill.readers.datasets.pictures import picture_of
from bagmill.readers.datasets.simulator import simulator_of
from bagmill.readers.datasets.topics import TYPE_PREFIX, ArrayTopic
from bagmill.readers.datasets.tree_listing import layout_of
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
from bagmill.readers.messages.collectors.picture_probe import PictureProbe, picture_info
from bagmill.readers.messages.decoders.choice import MalformedMessageError, decoder
from bagmill.readers.messages.recording import Recording
from bagmill.readers.names import same_topic
from bagmill.readers.stepping import Stepping
from bagmill.readers.transforms import MAX_FRAMES, transforms_in

# Fields are examined in a topic's first messages, and then in one of this many.
_EXAMINE_EVERY = 50
_MAX_DEPTH = 6
_ROWS, _WIDEST_ROBOT = 5000, 64
_GEOMETRY = ({"position", "orientation"}, {"translation", "rotation"}, {"linear", "angular"}, set("xyz"), set("xyzw"))
_TRANSFORMS = ("TFMessage", "tfMessage", "FrameTransform", "FrameTransforms")


@dataclass
class FieldInfo:
    size: int
    names: list[str] = field(default_factory=list)  # of the joints that have a value
    is_pose: bool = False


@dataclass
class TopicInfo:
    topic: str
    type: str
    count: int = 0
    duration_s: float = 0
    rate_hz: float | None = None
    longest_gap_s: float | None = None
    is_regular: bool = False
    clock: str = "no stamps"
    lag_s: float | None = None
    fields: dict[str, FieldInfo] = field(default_factory=dict)
    order_varies: bool = False
    frames: dict[str, str] = field(default_factory=dict)  # for tf: each frame's parent
    picture: PictureInfo | None = None
    problem: str | None = None

    @property
    def kind(self) -> str:
        return self.type.replace(".", "/").rpartition("/")[2]


@dataclass
class Overview:
    start_ns: int | None
    duration_s: float
    topics: list[TopicInfo]
    metadata: dict[str, str]
    damage: list[str] = field(default_factory=list)
    stepping: Stepping | None = None
    samples: dict[str, TopicSamples] = field(default_factory=dict, repr=False)  # by topic
    arrays: dict[str, Timed] = field(default_factory=dict, repr=False)  # the first rows of the narrow ones, by topic
    layout: Layout | None = field(default=None, repr=False)

    @property
    def holds_arrays(self) -> bool:
        return any(info.type.startswith(TYPE_PREFIX) for info in self.topics)


def take_overview(
    files: ReaderInput, definitions: Mapping[str, str] | None = None, *, glance: int | None = None
) -> Overview:
    """Describe a capture's topics.

    With `glance`, a bag is read only for so many bytes, but at least ten seconds, and only some messages are decoded.
    """
    if holds_arrays(files):
        return _of_arrays(files)
    watchers: dict[str, _Watcher] = {}
    read, first_ns = 0, None
    with Recording(files, definitions) as recording:
        for message in recording.messages():
            read, first_ns = read + len(message.data), message.log_ns if first_ns is None else first_ns
            if glance and read > glance and message.log_ns - first_ns > 10 * SECOND:
                break
            if message.channel.topic not in watchers:
                watchers[message.channel.topic] = _Watcher(
                    TopicInfo(same_topic(message.channel.topic), message.channel.type), first_ns
                )
            watchers[message.channel.topic].add(message, glance=bool(glance))
    topics = {channel.topic: TopicInfo(same_topic(channel.topic), channel.type) for channel in recording.channels}
    topics |= {topic: watcher.finish() for topic, watcher in watchers.items()}
    ends = [end(watcher.log_ns) for watcher in watchers.values() for end in (min, max)]
    samples = {same_topic(topic): watcher.samples for topic, watcher in watchers.items()}
    return replace(_overview(topics.values(), ends, recording.metadata), damage=recording.damage, samples=samples)


def _of_arrays(files: ReaderInput) -> Overview:
    with EpisodeArrays(files) as episode:
        topics = {topic.name: _array_info(topic) for topic in episode.topics}
    ends = [int(end(topic.log_ns)) for topic in episode.topics if len(topic.log_ns) for end in (np.min, np.max)]
    arrays = {
        topic.name: Timed((topic.log_ns[:_ROWS] - min(ends)) / SECOND, topic.numbers[:_ROWS].astype(float))
        for topic in episode.topics
        if topic.numbers is not None and topic.numbers.size and topic.numbers.shape[1] <= _WIDEST_ROBOT
    }
    overview, layout = _overview(topics.values(), ends, episode.metadata), layout_of(described(files))
    # A known layout flips what its simulator rendered. Real rigs use the same names, and their pictures are upright.
    if layout in built_in_layouts() and layout.flip == "vertical" and not ("/states" in topics or simulator_of(files)):
        note = "The files show no simulator, so the pictures are not flipped. If they are upside down, set `flip`."
        layout = layout.model_copy(update={"flip": "none", "note": note})
    return replace(overview, stepping=episode.stepping, arrays=arrays, layout=layout)


def _overview(topics: Iterable[TopicInfo], ends_ns: list[int], metadata: dict[str, str]) -> Overview:
    """`ends_ns` are the first and the last log time of each topic."""
    shown, credentials = without_credentials(metadata)
    return Overview(
        min(ends_ns, default=None),
        (max(ends_ns) - min(ends_ns)) / SECOND if ends_ns else 0,
        sorted(topics, key=lambda info: info.topic),
        shown | dict.fromkeys(credentials, WITHHELD),
    )


def _array_info(topic: ArrayTopic) -> TopicInfo:
    info = TopicInfo(topic.name, topic.type, len(topic.log_ns))
    if not info.count:
        return info
    info.problem = topic.problem
    if isinstance(topic.column, PictureColumn):
        try:
            info.picture = _first_picture(topic, topic.column)
        except CaptureError as error:
            info.problem = info.problem or str(error)
    elif topic.numbers is not None and topic.numbers.size:
        is_known = np.isfinite(topic.numbers[::_EXAMINE_EVERY]).any(axis=0).ravel()
        names = list(compress(topic.names or (), is_known))
        info.fields["data"] = FieldInfo(len(names) if topic.names else len(is_known), names)
    _describe_times(info, topic.log_ns, topic.stamp_ns)
    return info


def _first_picture(topic: ArrayTopic, column: PictureColumn) -> PictureInfo:
    for row in range(column.count):
        with suppress(BadPictureError):
            return picture_info(picture_of(column, row, topic.content(row)), column.encoding, topic.name)
    raise CaptureError("its pictures are broken.")


class _Watcher:
    def __init__(self, info: TopicInfo, origin_ns: int) -> None:
        self._info, self.log_ns, self._stamp_ns = info, array("q"), array("q")
        self._orders: dict[frozenset[str], tuple[str, ...]] = {}
        self._seen: set[object] = set()
        self._misfit = "do not fit their type, or its pictures are broken"
        self._probe, self.samples = PictureProbe(info.topic), TopicSamples(origin_ns)

    def add(self, message: Message, *, glance: bool) -> None:
        info, stamp = self._info, 0
        is_known = glance and info.count > 4 * _EXAMINE_EVERY and info.count % (_EXAMINE_EVERY - 1) > 0
        try:
            decoded = None if is_known or (info.problem and not info.fields) else decoder(message.channel)(message.data)
            if decoded is not None:
                stamp, names = stamp_of(decoded), str(getattr(decoded, "name", ""))
                if is_picture(decoded):
                    self._probe.add(decoded)
                    info.picture = self._probe.info
                elif info.kind in _TRANSFORMS:
                    self._seen.add(info.kind)
                    parents = {child: parent for parent, child, _, _ in transforms_in(decoded)}
                    info.frames |= parents if len(info.frames) < MAX_FRAMES else {}
                elif info.count % _EXAMINE_EVERY == 0 or (names not in self._seen and len(self._seen) < 1000):
                    self._seen.add(names)
                    self._examine(decoded)
        except CaptureError as error:
            info.problem = str(error).removeprefix(f"{message.channel.topic} ").removesuffix(" Choose another topic.")
        except MalformedMessageError as error:
            self._seen.clear()
            self._misfit = f"are {error.reason}" if isinstance(error, UnreadFormError) else self._misfit
        info.count += 1
        if info.fields:
            self.samples.add(message)
        self.log_ns.append(message.log_ns)
        self._stamp_ns.append(stamp)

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
        _describe_times(info, np.array(self.log_ns), np.array(self._stamp_ns))
        if not (info.fields or info.picture or info.problem or self._seen):
            info.problem = f"its messages {self._misfit}."
        return info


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


def _describe_times(info: TopicInfo, log_ns: Times, stamp_ns: Times) -> None:
    # Where log time was reset, sorting would lay the stretches over each other, so the longest one is measured.
    stretch = max(np.split(np.arange(len(log_ns)), np.flatnonzero(np.diff(log_ns) < -SECOND) + 1), key=len)
    order = stretch[np.argsort(log_ns[stretch], kind="stable")]
    log_ns = times = log_ns[order]
    if has_stamps(stamp_ns):
        clock, times = Clock.of(log_ns, mend_strays(log_ns, stamp_ns[order])[0], camera=info.picture is not None)
        info.clock, info.lag_s = _describe(clock), clock.stretches[0].lag.lag_ns / SECOND
    times = np.sort(times)
    intervals, period = np.diff(times), period_of(times)
    info.duration_s = int(times[-1] - times[0]) / SECOND
    if period:
        info.rate_hz, info.longest_gap_s = rate_of(times), int(intervals.max()) / SECOND
        info.is_regular = bool(len(intervals) > 8 and np.mean(intervals < 1.5 * period) > 0.6)


def _describe(clock: Clock) -> str:
    lag = clock.stretches[0].lag
    seconds = lag.lag_ns / SECOND
    if clock.is_simulated:
        text = f"stamps run at {1 - lag.drift:.2f} times log time" if abs(lag.drift) > 0.02 else "stamps lag unevenly"
    elif 0 <= lag.lag_ns < SHARED_NS:
        text = f"logged {seconds * 1000:.1f} ms after its stamps"
    else:
        amount = f"{abs(seconds) / 86400:,.0f} days" if abs(seconds) > 2 * 86400 else f"{abs(seconds):,.3f} s"
        text = f"stamps {amount} {'behind' if seconds > 0 else 'ahead of'} log time"
    if lag.kind == "drifting" and not clock.is_simulated:
        text += f", drifting by {lag.drift * 1e6:+.0f} ppm"
    return text + "".join(f", jumps by {jump.size_ns / SECOND:+.2f} s" for jump in clock.jumps[:3])
