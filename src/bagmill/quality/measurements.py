"""An episode's stored measurements. Most stay text until they are needed, which keeps a run over a fleet small."""

import json
from binascii import a2b_base64
from collections.abc import Sequence
from sys import intern
from typing import Any, NamedTuple

import numpy as np

from bagmill.model.episode import Array, EpisodeSchema
from bagmill.quality.contract import Measurement
from bagmill.quality.flags import Finding
from bagmill.quality.registry import Checks


class Measurements(NamedTuple):
    numbers: dict[str, float]  # by the catalog's column
    details: str  # a JSON list of each `Measurement`, after its flag
    summary: str
    trace: str
    views: str = ""
    strokes: str = ""

    @classmethod
    def of(cls, *results: dict[str, Any]) -> "Measurements":
        """From what `measure` gave for each batch of checks, of which the first has the summary."""
        numbers = {intern(name): value for result in results for name, value in result["numbers"].items()}
        joined = ",".join(filter(None, (result["spans"][1:-1] for result in results)))
        return cls(numbers, f"[{joined}]", *(results[0][name] for name in cls._fields[2:]))

    def findings(self, checks: Checks, fps: float) -> list[Finding]:
        """What the thresholds make of the measurements, in the order of time."""
        # Most episodes have no finding, and their JSON is not parsed.
        if not any(checks.raises_flag(checks.by_column[name], value) for name, value in self.numbers.items()) and (
            not any(f'"{flag}"' in self.details for flag in checks.flags_without_column)
        ):
            return []
        findings = []
        for flag, *fields in sorted(json.loads(self.details), key=lambda stored: stored[2]):
            check, measurement = checks.by_flag[flag], Measurement(*fields)
            if checks.raises_flag(check, measurement.value, measurement.doubt):
                detail = check.detail.format(
                    **measurement._asdict(), threshold=checks.thresholds.get(check.column or "")
                )
                start_s, end_s = round(measurement.start / fps, 4), round(measurement.end / fps, 4)
                findings.append(Finding(flag, measurement.signal, start_s, end_s, measurement.value, detail))
        return findings


class Summaries(NamedTuple):
    """Summaries of episodes with one schema. All but the first two are (episodes, values of state and action)."""

    travel: Array
    pace: Array  # the log of the frames for each step, summed over the cameras
    means: Array
    deviations: Array
    lows: Array
    highs: Array

    @classmethod
    def of(cls, episodes: Sequence[Measurements]) -> "Summaries":
        rows = unpacked([episode.summary for episode in episodes]).reshape(len(episodes), -1)
        return cls(rows[:, 0], rows[:, 1], *np.split(rows[:, 2:], 4, axis=1))


def value_names(schema: EpisodeSchema) -> list[tuple[str, str]]:
    """The signal and the name of each value of the state and action."""
    return [(part.signal, name) for group in ("state", "action") for part in schema.group(group) for name in part.names]


def unpacked(texts: Sequence[str]) -> Array:
    return np.frombuffer(b"".join(map(a2b_base64, texts)), "<f4").astype(float)
