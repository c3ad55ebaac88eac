"""What every reader hands back: all that a profile asks of a capture."""

from dataclasses import dataclass, field
from typing import Any

from bagmill.media.geometry import Geometry, Size
from bagmill.model.episode import CameraSpec
from bagmill.model.meanings import Meaning
from bagmill.project.annotations import AnnotationMapping
from bagmill.project.camera_calibration import Intrinsics
from bagmill.project.episodes import Reported
from bagmill.project.profile import Profile
from bagmill.readers.message import Loss
from bagmill.readers.reports import Reports
from bagmill.readers.signal import Signal
from bagmill.readers.stepping import Stepping
from bagmill.readers.stream import Stream
from bagmill.readers.transforms import Chain, StaticTransforms


@dataclass(frozen=True)
class Optics:
    """What the capture itself says of a camera."""

    recorded_size: Size
    geometry: Geometry
    frame_id: str = ""
    intrinsics: Intrinsics | None = None


@dataclass(frozen=True)
class Reading:
    # The first three fields, and `chains`, are by signal.
    signals: dict[str, Signal]
    streams: dict[str, Stream]
    optics: dict[str, Optics]
    reports: dict[str, Reports]  # by names such as "labels.task", "episodes.flag" and "annotations.subtask"
    cameras: tuple[CameraSpec, ...]
    joints: frozenset[str]  # every joint that the profile's topics name, used or not
    metadata: dict[str, str]
    # Only bags have the next five.
    chains: dict[str, Chain] = field(default_factory=dict)
    static: StaticTransforms = field(default_factory=StaticTransforms)
    damage: tuple[str, ...] = ()
    losses: tuple[Loss, ...] = ()
    is_cut: bool = False
    # Only sets have the last four.
    labels: dict[str, Any] = field(default_factory=dict)  # the metadata with its types
    stepping: Stepping | None = None
    guesses: frozenset[str] = frozenset()  # as flags
    meanings: tuple[Meaning, ...] = ()  # as the set states them


def reported_topics(profile: Profile) -> dict[str, Reported | AnnotationMapping]:
    """The profile's labels, episode markers and annotations, under their names in `Reading.reports`."""
    labels = {f"labels.{name}": mapping for name, mapping in profile.labels.items()}
    markers = {f"episodes.{name}": mapping for name, mapping in profile.episodes.markers().items()}
    return {**labels, **markers, **profile.annotation_topics()}
