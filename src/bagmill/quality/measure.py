"""Runs checks on one episode. No threshold has a part in this, so a new threshold measures nothing again."""

import base64
import json
import math
from collections import defaultdict
from typing import Any

import numpy as np

from bagmill.heartbeat import beat
from bagmill.model.episode import Array
from bagmill.quality.camera_places import views_of
from bagmill.quality.contract import Check, Measurement
from bagmill.quality.copies import fingerprint_of
from bagmill.quality.duplicates import trace_of
from bagmill.quality.grippers import strokes_of
from bagmill.quality.measurements import value_names
from bagmill.quality.registry import CheckBatch
from bagmill.quality.subject import Subject

_MOST_KEPT = 8  # of the measurements of one check and signal, the worst


def measure(subject: Subject, batch: CheckBatch) -> dict[str, Any]:
    """The fields of `Measurements`, as JSON values."""
    numbers, kept = {}, []
    places = {signal: place for place, signal in enumerate(subject.schema.signals)}
    with np.errstate(all="ignore"):
        for check in batch.checks:
            measurements = _worst(check, subject)
            kept += [(check.flag, *measurement) for measurement in measurements if measurement.end > measurement.start]
            if check.column and measurements:
                numbers[check.column] = max((measurement.value for measurement in measurements), key=check.severity)
        kept.sort(key=lambda fields: places.get(fields[1] or "", -1))
        result = {"numbers": numbers, "spans": json.dumps(kept, separators=(",", ":"))}
        if batch.has_summary:
            is_stepped, time_ns = subject.schema.is_stepped, subject.episode.time_ns
            trace = _fingerprint(subject) if is_stepped else trace_of(time_ns, subject.state)
            result.update(summary=_packed(_summary(subject)), trace=_packed(trace))
            views = views_of([footage.thumbnails for footage in subject.colour_cameras.values()])
            parts = (subject.state, subject.action) if subject.can_be_judged else ([], [])
            strokes = strokes_of(*parts, value_names(subject.schema))
            result.update(views=base64.b64encode(views).decode(), strokes=_packed(strokes))
    return result


def _worst(check: Check, subject: Subject) -> list[Measurement]:
    beat()
    by_signal = defaultdict(list)
    if check.measure and (check.judges_any_episode or subject.can_be_judged):
        for measurement in check.measure(subject):
            if math.isfinite(measurement.value):
                rounded = float(f"{measurement.value:.{check.digits}g}")
                by_signal[measurement.signal].append(measurement._replace(value=rounded))
    ranked = (sorted(group, key=lambda member: check.severity(member.value))[::-1] for group in by_signal.values())
    return [measurement for group in ranked for measurement in group[:_MOST_KEPT]]


def _fingerprint(subject: Subject) -> Array:
    """The fingerprint of the state alone, since a copy may have its action in another form."""
    rows = np.hstack([subject.episode.values[part.signal].astype(float) for part in subject.schema.group("state")])
    return fingerprint_of(rows, [footage.thumbnails for footage in subject.colour_cameras.values()])


def _summary(subject: Subject) -> Array:
    """One episode's row of `Summaries`."""
    episode, features = subject.episode, [*subject.schema.group("state"), *subject.schema.group("action")]
    values = np.hstack([episode.values[feature.signal].astype(float) for feature in features])
    values = np.where(abs(values) < 1e30, values, 0).copy(order="F")
    # Five samples a second, so that noise adds little to the distance.
    samples = [part.positions[:: part.steps_in(0.2), ~part.rates | part.is_rate] for part in subject.state]
    travel = sum(abs(np.diff(positions, axis=0)).sum() for positions in samples)
    # Where frames are missing evenly, only other episodes can show that the camera is not just slow.
    pace = sum(math.log(np.ptp(episode.frames[signal]) + 1) - math.log(len(values)) for signal in subject.cameras)
    return np.hstack([travel, pace, values.mean(axis=0), values.std(axis=0), values.min(axis=0), values.max(axis=0)])


def _packed(numbers: Array) -> str:
    return base64.b64encode(numbers.astype("<f4").tobytes()).decode()
