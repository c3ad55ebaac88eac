"""Reads everything that a profile asks of a capture, in one pass."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.media.geometry import Geometry, Size
from bagmill.model.episode import CameraSpec
from bagmill.project.camera_calibration import Intrinsics
from bagmill.project.mappings import STATIC_TRANSFORMS, CameraMapping, CommandMapping, NumberMapping
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.messages.collectors.camera_info import CameraInfoCollector, info_topics
from bagmill.readers.messages.collectors.delivery import Listener, deliver
from bagmill.readers.messages.collectors.frames import FrameCollector
from bagmill.readers.messages.collectors.functions import UserFunction
from bagmill.readers.messages.collectors.numbers import NumberCollector
from bagmill.readers.messages.collectors.numeric_stamps import with_stamps
from bagmill.readers.messages.collectors.reports import ReportCollector, Reports
from bagmill.readers.messages.collectors.transforms import Chain, StaticTransforms, TransformCollector
from bagmill.readers.messages.message import Loss, Stepping, same_topic
from bagmill.readers.messages.recording import Recording
from bagmill.readers.signal import Signal, sharing_times
from bagmill.readers.stream import Stream


@dataclass(frozen=True)
class Optics:
    """What the capture itself says of a camera."""

    recorded_size: Size
    geometry: Geometry
    frame_id: str
    intrinsics: Intrinsics | None


@dataclass(frozen=True)
class Reading:
    signals: dict[str, Signal]  # these five by source
    streams: dict[str, Stream]
    optics: dict[str, Optics]
    chains: dict[str, Chain]
    reports: dict[str, Reports]  # such as "labels.task" and "episodes.flag"
    cameras: tuple[CameraSpec, ...]
    static: StaticTransforms
    joints: frozenset[str]  # every joint that the profile's topics name, used or not
    metadata: dict[str, str]
    damage: tuple[str, ...]
    losses: tuple[Loss, ...]
    is_cut: bool
    labels: dict[str, Any] = field(default_factory=dict)  # the capture's own, where they have types
    stepping: Stepping | None = None
    guesses: frozenset[str] = frozenset()  # as flags


def read_capture(
    files: ReaderInput, profile: Profile, named: NamedFiles | None = None, *, decode: bool = False
) -> Reading:
    """Pictures are judged by their headers, unless `decode` asks to try each one, which is slow."""
    named, sources = named or NamedFiles(), dict(profile.mappings())
    collectors = {name: _collector(name, source, named, decode=decode) for name, source in sources.items()}
    cameras = {name: each for name, each in collectors.items() if isinstance(each, FrameCollector)}
    reported = {f"labels.{name}": each for name, each in profile.labels.items()}
    reported |= {f"episodes.{name}": each for name, each in profile.episodes.markers().items()}
    reports, infos, static = {name: ReportCollector(each) for name, each in reported.items()}, {}, StaticTransforms()
    listeners = [
        *(
            Listener(name, each.topics, collectors[name], is_held=_is_held(each), is_stamped=True)
            for name, each in sources.items()
        ),
        *(Listener(name, each.topic, reports[name], is_held=True) for name, each in reported.items()),
        *([Listener("", (STATIC_TRANSFORMS,), static, optional=True)] if cameras else []),
    ]
    for name, camera in ((name, each) for name, each in sources.items() if isinstance(each, CameraMapping)):
        infos[name] = CameraInfoCollector()
        listeners.append(Listener(name, tuple(info_topics(camera)), infos[name], optional=not camera.camera_info))

    with Recording(files, named.definitions, profile.fps) as recording:
        losses, stamp_numbers = deliver(recording, listeners)
        for frames in cameras.values():
            frames.restore_order(recording.fetch)
    topics = sorted({same_topic(channel.topic) for channel in recording.channels})
    signals, problems = {}, []
    for listener in listeners:
        try:
            with _about(listener):
                if listener.collector is collectors.get(listener.name):
                    signals[listener.name] = with_stamps(collectors[listener.name].signal(), stamp_numbers)
                    _check_signal(sources[listener.name], signals[listener.name], topics)
                elif not listener.optional and not listener.name.startswith("labels."):
                    _check_topic(listener.topics, topics)
        except CaptureError as error:
            problems.append(str(error))
    if problems:
        raise CaptureError(_summary(problems, recording))
    return Reading(
        signals=sharing_times(signals),
        streams={name: each.stream() for name, each in cameras.items()},
        optics={name: _optics(each, infos[name]) for name, each in cameras.items()},
        chains={name: each.chain() for name, each in collectors.items() if isinstance(each, TransformCollector)},
        reports={name: each.reports() for name, each in reports.items()},
        cameras=tuple(each.view() for each in cameras.values()),
        static=static,
        joints=frozenset(
            name for each in collectors.values() if isinstance(each, NumberCollector) for name in each.joints
        ),
        metadata=recording.metadata,
        damage=tuple(recording.damage),
        losses=(*recording.losses, *losses),
        is_cut=recording.is_cut,
        labels=recording.labels,
        stepping=recording.stepping,
        guesses=frozenset(_guesses(profile, recording.stepping)),
    )


def _collector(
    name: str, source: NumberMapping | CameraMapping, named: NamedFiles, *, decode: bool
) -> FrameCollector | TransformCollector | NumberCollector:
    if isinstance(source, CameraMapping):
        return FrameCollector(name, source, decode=decode)
    if source.tf:
        return TransformCollector(source.tf)
    return NumberCollector(name, source, UserFunction(source.function, named.contents) if source.function else None)


def _guesses(profile: Profile, stepping: Stepping | None) -> Iterator[str]:
    topics = [same_topic(topic) for each in profile.cameras.values() if not each.channels for topic in each.topic]
    assumed = stepping.assumed_channels if stepping else {}
    return (f"assumed_{assumed[topic]}" for topic in topics if topic in assumed)


def _is_held(source: NumberMapping | CameraMapping) -> bool:
    return isinstance(source, CommandMapping) or source.on_change


def _optics(frames: FrameCollector, info: CameraInfoCollector) -> Optics:
    assert frames.recorded_size is not None
    return Optics(
        frames.recorded_size, frames.geometry, (frames.frame_id or info.frame_id).lstrip("/"), info.intrinsics
    )


def _check_signal(source: NumberMapping | CameraMapping, signal: Signal, topics: list[str]) -> None:
    if signal.tracks or signal.is_constant:
        return
    if signal.dropped:
        reasons = listed(f"{count} {reason}" for reason, count in signal.dropped.items())
        raise CaptureError(f"none of its messages can be used ({reasons}). Check it with `bagmill inspect`.")
    if not isinstance(source, CommandMapping):
        _check_topic(source.topic, topics)
        raise CaptureError("it has no messages. Check that its driver was running, or take it out of the profile.")
    if source.initial is None:
        _check_topic(source.topic, topics, ", or give `initial` if it may go uncommanded")


def _check_topic(wanted: Iterable[str], topics: list[str], otherwise: str = "") -> None:
    names = [same_topic(topic) for topic in wanted]
    if not set(names) & set(topics):
        raise CaptureError(
            f"the capture has no such topic, only {listed(topics, 20)}."
            f"{did_you_mean(names[0], topics)} Correct `topic` in the profile{otherwise}."
        )


@contextmanager
def _about(listener: Listener) -> Iterator[None]:
    try:
        yield
    except CaptureError as error:
        raise CaptureError(f"{listener.name} reads {' or '.join(listener.topics)}, but {error}") from error


def _summary(problems: list[str], recording: Recording) -> str:
    if not (recording.channels or recording.damage):
        return "it has no messages: the recorder heard no topic. Check the topics that it is told to record."
    if not recording.channels:
        return f"it is damaged, and nothing in it can be read: {recording.damage[0]}. Copy it from the robot again."
    damage = f"The file is incomplete or damaged ({listed(recording.damage, 1)}). Copy it again. Of what is left, "
    others = f" ({len(problems) - 1} more sources have a problem.)" if len(problems) > 1 else ""
    return damage * bool(recording.damage) + problems[0] + others
