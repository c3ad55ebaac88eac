"""Collects the moving transforms between two frames from tf messages."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.model.episode import Array
from bagmill.model.poses import POSE_NAMES, ancestry, path_between
from bagmill.project.mappings import STATIC_TRANSFORMS, TfFrames
from bagmill.readers.message import Message
from bagmill.readers.messages.collectors.bulk import Copied
from bagmill.readers.names import same_topic
from bagmill.readers.signal import Signal, TrackBuilder
from bagmill.readers.transforms import MAX_FRAMES, Chain, StaticTransforms, is_pose, transforms_in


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
        self.add_transforms(message.channel.topic, decoded, times)

    def add_transforms(self, topic: str, decoded: Any, times: tuple[int, int, int]) -> None:
        known = len(self._parents) + len(self._static.parents)
        if same_topic(topic).endswith(STATIC_TRANSFORMS):
            self._static.add_transforms(decoded)
        else:
            for parent, child, numbers, stamp in transforms_in(decoded):
                if self._parents.setdefault(child, parent) != parent:
                    self._moved.add(child)
                if self._needed is None or child in self._needed:
                    self._sent_once.pop(child, None)
                    if child not in self._rows:
                        if "FrameTransform" in decoded.__msgtype__ and is_pose(numbers):
                            self._sent_once[child] = numbers
                        self._rows[child] = TrackBuilder(topic, np.dtype(np.float64))
                    self._rows[child].add((times[0], times[1], stamp), numbers)
        if len(self._parents) > MAX_FRAMES:
            raise CaptureError(f"it has over {MAX_FRAMES:,} frames, which is the limit.")
        if self._needed is None and len(self._parents) + len(self._static.parents) > known and (path := self._path()):
            self._needed = {frame for frame, _ in path}

    def copied(self, topic: str, decoded: Any, traced: Any) -> list[Copied] | None:
        if self._needed is None or same_topic(topic).endswith(STATIC_TRANSFORMS):
            return None
        samples = []
        for sent, traces in zip(transforms_in(decoded), transforms_in(traced), strict=True):
            if (child := sent[1]) in self._needed:
                if child in self._sent_once or child not in self._rows:
                    return None
                samples.append(Copied(self._rows[child], *sent[2:], *traces[2:]))
        return samples

    def _path(self) -> list[tuple[str, bool]] | None:
        return path_between(self._static.parents | self._parents, self._start, self._end)

    @property
    def heard_nothing(self) -> bool:
        """Whether the capture never has one of the two frames."""
        parents = self._static.parents | self._parents
        return not {self._start, self._end} <= {*parents, *parents.values()}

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
