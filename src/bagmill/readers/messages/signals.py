"""Reads everything that a profile asks of a bag, in one pass."""

from bagmill.project.mappings import STATIC_TRANSFORMS, CameraMapping, CommandMapping, NumberMapping
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.absent import checked_signal, may_be_absent
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.functions import UserFunction
from bagmill.readers.messages.collectors.camera_info import CameraInfoCollector, info_topics
from bagmill.readers.messages.collectors.delivery import Listener, deliver
from bagmill.readers.messages.collectors.frames import FrameCollector
from bagmill.readers.messages.collectors.numbers import NumberCollector
from bagmill.readers.messages.collectors.numeric_stamps import with_stamps
from bagmill.readers.messages.collectors.transforms import TransformCollector
from bagmill.readers.messages.joined import JoinedBags, reports_within, signal_within
from bagmill.readers.messages.recording import Recording
from bagmill.readers.names import same_topic
from bagmill.readers.problems import Problems
from bagmill.readers.reading import Optics, Reading, reported_topics
from bagmill.readers.reports import ReportCollector
from bagmill.readers.signal import sharing_times
from bagmill.readers.transforms import StaticTransforms


def read_signals(files: ReaderInput, profile: Profile, named: NamedFiles, *, decode: bool) -> Reading:
    mappings, reported = dict(profile.mappings()), reported_topics(profile)
    collectors = {name: _collector(name, mapping, named, decode=decode) for name, mapping in mappings.items()}
    cameras = {name: collector for name, collector in collectors.items() if isinstance(collector, FrameCollector)}
    reports = {name: ReportCollector(mapping) for name, mapping in reported.items()}
    infos, static = {name: CameraInfoCollector() for name in cameras}, StaticTransforms()
    listeners = [
        *(
            Listener(
                name,
                mapping.topics,
                collectors[name],
                is_held=_is_held(mapping),
                is_stamped=True,
                may_lack=may_be_absent(name, mapping),
            )
            for name, mapping in mappings.items()
        ),
        *(
            Listener(name, mapping.topic, reports[name], is_held=True, may_lack=may_be_absent(name, mapping))
            for name, mapping in reported.items()
        ),
        *([Listener("", (STATIC_TRANSFORMS,), static, optional=True)] if cameras else []),
        *(
            Listener(name, tuple(info_topics(mapping)), infos[name], optional=not mapping.camera_info)
            for name, mapping in mappings.items()
            if isinstance(mapping, CameraMapping)
        ),
    ]
    with Recording(files, named.definitions) as recording:
        losses, stamp_numbers = deliver(recording, listeners)
        absent = {name for name, mapping in mappings.items() if mapping.default and collectors[name].heard_nothing}
        cameras = {name: frames for name, frames in cameras.items() if name not in absent}
        for frames in cameras.values():
            frames.restore_order(recording.fetch)
    span = recording.log_range if isinstance(files, JoinedBags) else None
    said = {name: collector.reports() for name, collector in reports.items()}
    signals, problems = {}, Problems(same_topic(channel.topic) for channel in recording.channels)
    for listener in listeners:
        with problems.about(listener.name, listener.topics):
            if listener.name in reported:
                problems.check_reported(listener.name, reported[listener.name])
            elif listener.collector is collectors.get(listener.name):
                signal = checked_signal(listener.name, mappings[listener.name], collectors[listener.name], problems)
                signals[listener.name] = with_stamps(signal, stamp_numbers)
                if span and signal.tracks and not getattr(mappings[listener.name], "tf", None):
                    is_held = listener.is_held and not getattr(mappings[listener.name], "timeout_s", None)
                    signals[listener.name] = signal_within(signals[listener.name], span, is_held=is_held)
                    problems.check_signal(mappings[listener.name], signals[listener.name])
            elif not (listener.optional or listener.name in absent):
                problems.check_topic(listener.topics)
    problems.raise_if_any(recording.damage)
    numeric = [collector for collector in collectors.values() if isinstance(collector, NumberCollector)]
    return Reading(
        signals=sharing_times(signals),
        streams={name: frames.stream() for name, frames in cameras.items()},
        optics={name: _optics(frames, infos[name]) for name, frames in cameras.items()},
        reports={name: reports_within(name, said[name], span) for name in said} if span else said,
        cameras=tuple(frames.camera.spec() for frames in cameras.values()),
        joints=frozenset(joint for collector in numeric for joint in collector.joints),
        metadata=recording.metadata,
        chains={
            name: tf.chain()
            for name, tf in collectors.items()
            if isinstance(tf, TransformCollector) and name not in absent
        },
        static=static,
        damage=tuple(recording.damage),
        losses=(*recording.losses, *losses),
        is_cut=recording.is_cut,
    )


def _collector(
    name: str, mapping: NumberMapping | CameraMapping, named: NamedFiles, *, decode: bool
) -> FrameCollector | TransformCollector | NumberCollector:
    if isinstance(mapping, CameraMapping):
        return FrameCollector(name, mapping, decode=decode)
    if mapping.tf:
        return TransformCollector(mapping.tf)
    return NumberCollector(
        name, mapping, UserFunction.loaded(mapping.function, named.contents) if mapping.function else None
    )


def _is_held(mapping: NumberMapping | CameraMapping) -> bool:
    return isinstance(mapping, CommandMapping) or mapping.on_change


def _optics(frames: FrameCollector, info: CameraInfoCollector) -> Optics:
    assert frames.camera.recorded_size is not None
    frame_id = (frames.frame_id or info.frame_id).lstrip("/")
    return Optics(frames.camera.recorded_size, frames.camera.geometry, frame_id, info.intrinsics)
