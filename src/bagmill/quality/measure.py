"""Everything that is measured of one episode. No threshold has a part in it, so that a new one measures nothing."""

import base64
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bagmill.heartbeat import beat
from bagmill.model.episode import Array, Episode, EpisodeSchema, Times
from bagmill.project.profile import Profile
from bagmill.quality.audit import impossible_commands, impossible_motion, not_finite
from bagmill.quality.cameras import darkness, dropped_frames
from bagmill.quality.copies import fingerprint_of
from bagmill.quality.duplicates import trace_of
from bagmill.quality.flags import RULES
from bagmill.quality.frozen import frozen_pictures, still_picture
from bagmill.quality.joints import Part, is_gripper_part
from bagmill.quality.jumps import state_jumps
from bagmill.quality.latency import episode_latency
from bagmill.quality.measured_span import MeasuredSpan
from bagmill.quality.stuck import stuck_readings
from bagmill.quality.tracking import copied_action, motion, tracking_error
from bagmill.quality.tracking_fit import tracking_fits

MOST_SPANS = 8  # of one flag and source: the worst


class Footage(NamedTuple):
    thumbnails: Array
    noise_samples: Array
    frame_ns: Times  # of each step's frame, on the clock of the steps
    is_blank: bool = False  # depth with no reading


@dataclass(frozen=True)
class Subject:
    episode: Episode
    schema: EpisodeSchema
    profile: Profile
    rates_hz: dict[str, float | None]  # by source
    cameras: dict[str, Footage]


def measure(subject: Subject) -> dict[str, Any]:
    """The fields of `Measurements`, as JSON values."""
    state, action = _parts(subject, "state"), _parts(subject, "action")
    numbers: dict[str, float] = {}
    groups = defaultdict(list)
    with np.errstate(all="ignore"):
        judged = _spans(subject, state, action, numbers) if state and len(subject.episode) > 3 else ()
        for span in (*not_finite(subject.episode, subject.schema), *_blank_depth(subject), *judged):
            if math.isfinite(span.value):
                groups[span.flag, span.signal].append(span._replace(value=float(f"{span.value:.4g}")))
        spans = [span for each in groups.values() for span in sorted(each, key=_severity)[::-1][:MOST_SPANS]]
        numbers |= {column: each.value for each in sorted(spans, key=_severity) if (column := RULES[each.flag].column)}
        return {
            "numbers": numbers,
            "spans": json.dumps(spans, separators=(",", ":")),
            "summary": _packed(_summary(subject, state)),
            "trace": _packed(
                _fingerprint(subject) if subject.schema.is_stepped else trace_of(subject.episode.time_ns, state)
            ),
        }


def _severity(span: MeasuredSpan) -> float:
    return -span.value if RULES[span.flag].is_floor else abs(span.value)


def _parts(subject: Subject, group: str) -> list[Part]:
    beat()
    parts, fps = [], float(subject.schema.rate)
    features = subject.schema.group(group)
    is_apart = any(is_gripper_part(each.signal, each.names) for each in features)
    for feature in features:
        settings = getattr(subject.profile, group)[feature.name]
        # An action that is the next state by design says nothing of a command.
        if feature.names and not getattr(settings, "next_state", None):
            stride = 1 if settings.on_change else math.ceil(0.9 * fps / (subject.rates_hz.get(feature.signal) or fps))
            values = subject.episode.values[feature.signal]
            traits = {"is_rate": settings.is_rate, "stride": stride, "has_gripper_apart": is_apart}
            parts.append(Part.of(feature.signal, feature.names, values, fps, **traits))
    return parts


def _spans(
    subject: Subject, state: list[Part], action: list[Part], numbers: dict[str, float]
) -> Iterator[MeasuredSpan]:
    episode, profile = subject.episode, subject.profile
    sampled = [part for part in state if not profile.state[part.signal.partition(".")[2]].on_change]
    followed = {each.state.signal: each for each in tracking_fits(state, action)}
    resets = np.zeros(len(episode), bool)
    for name in {"signals.terminated", "signals.truncated"} & set(episode.values):
        resets |= episode.values[name].any(axis=1)
    yield from motion(state)
    for part in sampled:
        yield from impossible_motion(part)
        yield from state_jumps(part, state, action, followed.get(part.signal), resets)
    for fit in followed.values():
        numbers["stuck_s"] = 0.0
        if any(fit.state is each for each in sampled):
            yield from stuck_readings(fit)
        yield from impossible_commands(fit)
        yield from tracking_error(fit)
        yield from copied_action(fit)
    by_size = sorted(followed.values(), key=lambda each: -len(each.columns))
    if lags := [each.lag_s for each in by_size if each.lag_s is not None]:
        numbers["tracking_lag_s"] = round(lags[0], 4)
    for source, footage in subject.cameras.items():
        beat()
        numbers["frozen_s"] = 0.0
        for check in (frozen_pictures, still_picture):
            yield from check(source, footage.thumbnails, footage.noise_samples, episode.frames[source], state)
        if source.startswith("depth."):
            continue
        yield from darkness(source, footage.thumbnails, state[0].fps)
        joints = np.hstack([part.positions for part in state])
        if found := episode_latency(footage.thumbnails, footage.frame_ns, joints, episode.time_ns):
            yield MeasuredSpan(
                "camera_latency", source, 0, len(episode), found.latency_s, "", round(found.uncertainty_s, 4)
            )
    # A set that was already in steps has flags of its own for what it lacks.
    for camera in () if subject.schema.is_stepped else subject.schema.cameras:
        if not (profile.depth if camera.is_depth else profile.cameras)[camera.name].on_change:
            yield from dropped_frames(camera.signal, episode.frames[camera.signal], episode.stamps[camera.signal])


def _blank_depth(subject: Subject) -> Iterator[MeasuredSpan]:
    blank = (source for source, footage in subject.cameras.items() if footage.is_blank)
    return (MeasuredSpan("no_depth", source, 0, len(subject.episode), 1.0) for source in blank)


def _fingerprint(subject: Subject) -> Array:
    """Of the state alone, since a copy may have its action in another form."""
    rows = np.hstack([subject.episode.values[each.signal].astype(float) for each in subject.schema.group("state")])
    return fingerprint_of(
        rows, [each.thumbnails for name, each in subject.cameras.items() if name.startswith("cameras.")]
    )


def _summary(subject: Subject, state: list[Part]) -> Array:
    """As `Summaries` reads it."""
    features = [*subject.schema.group("state"), *subject.schema.group("action")]
    values = np.hstack([subject.episode.values[each.signal].astype(float) for each in features])
    values = np.where(abs(values) < 1e30, values, 0).copy(order="F")
    # Five looks a second, so that noise adds little to the way.
    looks = [part.positions[:: part.steps_in(0.2), ~part.rates | part.is_rate] for part in state]
    travel = sum(abs(np.diff(each, axis=0)).sum() for each in looks)
    # Where the lack of frames is even, only other episodes can show that the camera is not just slow.
    pace = sum(math.log(np.ptp(subject.episode.frames[each]) + 1) - math.log(len(values)) for each in subject.cameras)
    return np.hstack([travel, pace, values.mean(axis=0), values.std(axis=0), values.min(axis=0), values.max(axis=0)])


def _packed(numbers: Array) -> str:
    return base64.b64encode(numbers.astype("<f4").tobytes()).decode()
