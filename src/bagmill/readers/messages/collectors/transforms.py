"""tf: the chain of transforms between two frames."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.model.episode import Array
from bagmill.model.poses import IDENTITY, POSE_NAMES, ancestry, compose, invert, path_between
from bagmill.project.mappings import STATIC_TRANSFORMS, TfFrames
from bagmill.readers.fields import stamp_of
from bagmill.readers.messages.message import Message
from bagmill.readers.names import same_topic
from bagmill.readers.signal import Signal, TrackBuilder

MAX_FRAMES = 10_000


def transforms_in(decoded: Any) -> Iterator[tuple[str, str, Array, int]]:
    """The parent, child, pose and stamp of each transform, in ROS's form or Foxglove's."""
    try:
        for transform in getattr(decoded, "transforms", [decoded]):
            parent = transform.header.frame_id if hasattr(transform, "header") else transform.parent_frame_id
            moved, turned = (held := getattr(transform, "transform", transform)).translation, held.rotation
            numbers = np.array([moved.x, moved.y, moved.z, turned.x, turned.y, turned.z, turned.w], float)
            yield parent.lstrip("/"), transform.child_frame_id.lstrip("/"), numbers, stamp_of(transform)
    except AttributeError as error:
        raise CaptureError(f"it holds {decoded.__msgtype__}, not transforms. Choose a tf topic.") from error


def _is_pose(numbers: Array) -> bool:
    return bool(np.isfinite(numbers).all() and numbers[3:].any())


class StaticTransforms:
    """The transforms that hold at all times, whatever their stamp.

    Each broadcaster sends only its own, and the last value wins.
    """

    def __init__(self) -> None:
        self.parents: dict[str, str] = {}
        self.poses: dict[str, Array] = {}
        self.dropped: Counter[str] = Counter()

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        for parent, child, numbers, _ in transforms_in(decoded):
            if _is_pose(numbers) and len(self.parents) < MAX_FRAMES:
                self.parents[child], self.poses[child] = parent, numbers

    def top(self, frame: str) -> str:
        """The highest frame that this one is fixed to."""
        return ancestry(self.parents, frame)[-1]

    def between(self, parent: str, child: str) -> Array | None:
        path = path_between(self.parents, parent, child)
        return (
            None
            if path is None
            else Chain(tuple((self.poses[frame], upward) for frame, upward in path)).at(np.empty((1, 0)))[0]
        )


@dataclass(frozen=True)
class Chain:
    """The links between two frames.

    Each is a fixed pose or the first column of a moving one, with whether it is walked upward.
    """

    links: tuple[tuple[Array | int, bool], ...]

    def at(self, values: Array) -> Array:
        poses: Array = np.tile(IDENTITY, (len(values), 1))
        for link, upward in self.links:
            step = values[:, link : link + 7] if isinstance(link, int) else link
            poses = compose(poses, invert(step) if upward else step)
        return poses


class TransformCollector:
    """Each moving transform is a track, since they are interpolated apart and only then multiplied."""

    def __init__(self, frames: TfFrames) -> None:
        self._start, self._end = frames.parent.lstrip("/"), frames.child.lstrip("/")
        self._static = StaticTransforms()
        self._parents: dict[str, str] = {}
        self._moved: set[str] = set()  # the frames that changed their parent
        self._rows: dict[str, TrackBuilder] = {}
        self._sent_once: dict[str, Array] = {}  # Foxglove has no static transforms, but holds the last one sent
        self._needed: set[str] | None = None  # once the chain is known, the other frames are not kept
        self.dropped: Counter[str] = Counter()

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        known = len(self._parents) + len(self._static.parents)
        if same_topic(message.channel.topic).endswith(STATIC_TRANSFORMS):
            self._static.add(message, decoded, times)
        else:
            for parent, child, numbers, stamp in transforms_in(decoded):
                if self._parents.setdefault(child, parent) != parent:
                    self._moved.add(child)
                if self._needed is None or child in self._needed:
                    self._sent_once.pop(child, None)
                    if child not in self._rows:
                        if "FrameTransform" in decoded.__msgtype__ and _is_pose(numbers):
                            self._sent_once[child] = numbers
                        self._rows[child] = TrackBuilder(message.channel.topic, np.dtype(np.float64))
                    self._rows[child].add((times[0], times[1], stamp), numbers)
        if len(self._parents) > MAX_FRAMES:
            raise CaptureError(f"it has over {MAX_FRAMES:,} frames, which is the limit.")
        if self._needed is None and len(self._parents) + len(self._static.parents) > known and (path := self._path()):
            self._needed = {frame for frame, _ in path}

    def _path(self) -> list[tuple[str, bool]] | None:
        return path_between(self._static.parents | self._parents, self._start, self._end)

    def signal(self) -> Signal:
        path = self._checked_path()
        moving = [frame for frame, _ in path if frame in self._rows and frame not in self._sent_once]
        names = tuple(f"{frame}.{name}" for frame in moving for name in POSE_NAMES)
        tracks = tuple(self._rows[frame].track(tuple(range(7 * n, 7 * n + 7))) for n, frame in enumerate(moving))
        signal = Signal(names, tracks, tuple(range(3, len(names), 7)), self.dropped)
        return replace(signal, is_constant=not moving)

    def chain(self) -> Chain:
        path = self._checked_path()
        moving = [frame for frame, _ in path if frame in self._rows and frame not in self._sent_once]
        fixed = self._static.poses | self._sent_once
        return Chain(tuple((7 * moving.index(link) if link in moving else fixed[link], up) for link, up in path))

    def _checked_path(self) -> list[tuple[str, bool]]:
        parents = self._static.parents | self._parents
        frames = sorted({*parents, *parents.values()})
        for frame in (self._start, self._end):
            if frame not in frames:
                raise CaptureError(
                    f"its transforms have no frame {frame!r}, only {listed(frames, 20)}.{did_you_mean(frame, frames)} "
                    "Correct `tf`, or compute the pose with `urdf`."
                )
        if (path := self._path()) is None:
            tops = [ancestry(parents, frame)[-1] for frame in (self._start, self._end)]
            raise CaptureError(
                f"no transforms join {self._start!r} (under {tops[0]!r}) and {self._end!r} (under {tops[1]!r}). "
                "Record /tf_static too, or compute the pose with `urdf`."
            )
        if moved := [frame for frame, _ in path if frame in self._moved]:
            raise CaptureError(f"the frame {moved[0]!r} changes its parent, so its pose is ambiguous. Choose others.")
        return path
