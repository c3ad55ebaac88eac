"""tf: the chain of transforms between two frames."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.episode import Array
from bagmill.model.poses import IDENTITY, ancestry, compose, invert, path_between
from bagmill.readers.fields import stamp_of
from bagmill.readers.message import Message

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


def is_pose(numbers: Array) -> bool:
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
        self.add_transforms(decoded)

    def add_transforms(self, decoded: Any) -> None:
        for parent, child, numbers, _ in transforms_in(decoded):
            if is_pose(numbers) and len(self.parents) < MAX_FRAMES:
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
