"""Reads everything that a profile asks of a capture, in one pass."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bagmill.captures.decoding import Decoder, MalformedMessageError, decoder
from bagmill.captures.messages import same_topic
from bagmill.captures.recording import Recording
from bagmill.episode import View
from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.project.profile import Camera, Command, Profile, Source
from bagmill.signals.fields import stamp_of
from bagmill.signals.frames import FrameCollector, Stream
from bagmill.signals.numbers import NumberCollector
from bagmill.signals.signal import Signal

Collector = NumberCollector | FrameCollector


@dataclass(frozen=True)
class Reading:
    signals: dict[str, Signal]  # by source
    streams: dict[str, Stream]  # by source
    views: tuple[View, ...]
    joints: frozenset[str]  # every joint that the profile's topics name, used or not
    metadata: dict[str, str]
    damage: tuple[str, ...]


def read_capture(files: Sequence[Path], profile: Profile, *, decode: bool = False) -> Reading:
    """Pictures are judged by their headers, unless `decode` asks to try each one, which is slow."""
    sources = dict(profile.sources())
    collectors: dict[str, Collector] = {
        name: FrameCollector(name, source, decode=decode)
        if isinstance(source, Camera)
        else NumberCollector(name, source)
        for name, source in sources.items()
    }
    with Recording(files) as recording:
        _collect(recording, sources, collectors)
    topics = sorted({same_topic(channel.topic) for channel in recording.channels})
    signals, problems = {}, []
    for name, collector in collectors.items():
        try:
            signals[name] = collector.signal()
            _check_present(sources[name], signals[name], topics)
        except CaptureError as error:
            problems.append(_about(name, sources[name], error))
    if problems:
        raise CaptureError(_summary(problems, recording))
    cameras = {name: each for name, each in collectors.items() if isinstance(each, FrameCollector)}
    return Reading(
        signals,
        {name: each.stream() for name, each in cameras.items()},
        tuple(each.view() for each in cameras.values()),
        frozenset(name for each in collectors.values() if isinstance(each, NumberCollector) for name in each.joints),
        recording.metadata,
        tuple(recording.damage),
    )


def _collect(recording: Recording, sources: dict[str, Source | Camera], collectors: dict[str, Collector]) -> None:
    by_topic: dict[str, list[str]] = defaultdict(list)
    for name, source in sources.items():
        for topic in dict.fromkeys(map(same_topic, source.topic)):
            by_topic[topic].append(name)
    # Keyed by identity, since hashing a channel for each message is slow; the recording keeps them alive.
    routes: dict[int, tuple[Decoder, list[str]]] = {}
    for order, message in enumerate(recording.messages(lambda channel: same_topic(channel.topic) in by_topic)):
        if id(message.channel) not in routes:
            routes[id(message.channel)] = decoder(message.channel), by_topic[same_topic(message.channel.topic)]
        decode, names = routes[id(message.channel)]
        try:
            decoded = decode(message.data)
        except MalformedMessageError:
            for name in names:
                collectors[name].dropped["malformed message"] += 1
            continue
        times = order, message.log_ns, stamp_of(decoded)
        for name in names:
            try:
                collectors[name].add(message, decoded, times)
            except CaptureError as error:
                raise CaptureError(_about(name, sources[name], error)) from error


def _check_present(source: Source | Camera, signal: Signal, topics: list[str]) -> None:
    command = isinstance(source, Command)
    if command and (lost := signal.dropped.total() - signal.dropped["not reported"]):
        # Unlike a lost measurement, a lost command leaves no gap to see: the one before it would be held.
        raise CaptureError(f"{lost} of its commands cannot be decoded, so the action is unknown. Copy the file again.")
    if signal.tracks:
        return
    if signal.dropped:
        reasons = listed(f"{count} {reason}" for reason, count in signal.dropped.items())
        raise CaptureError(f"none of its messages can be used ({reasons}). Check it with `bagmill inspect`.")
    if isinstance(source, Command) and source.initial is not None:
        return
    if not set(map(same_topic, source.topic)) & set(topics):
        never = ", or give `initial` if it may go uncommanded" if command else ""
        raise CaptureError(
            f"the capture has no such topic, only {listed(topics, 20)}."
            f"{did_you_mean(same_topic(source.topic[0]), topics)} Correct `topic` in the profile{never}."
        )
    if not command:
        raise CaptureError("it has no messages. Check that its driver was running, or take it out of the profile.")


def _about(name: str, source: Source | Camera, error: CaptureError) -> str:
    return f"{name} reads {' or '.join(source.topic)}, but {error}"


def _summary(problems: list[str], recording: Recording) -> str:
    if recording.damage and not recording.channels:
        return f"nothing in it can be read: {recording.damage[0]}. Copy it from the robot again."
    damage = f"The file is incomplete ({recording.damage[0]}). " if recording.damage else ""
    others = f" ({len(problems) - 1} more sources have a problem.)" if len(problems) > 1 else ""
    return damage + problems[0] + others
