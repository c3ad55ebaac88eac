"""A capture's signals become episodes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bagmill.align.actions import ActionPart
from bagmill.align.grid import step_times
from bagmill.align.offsets import joint_offsets
from bagmill.align.pieces import Coverage, Span, find_coverage
from bagmill.align.series import split_into_series
from bagmill.align.sources import AlignedSource
from bagmill.align.timeline import Timeline, build_timeline
from bagmill.episode import Episode, Feature, Layout, Times
from bagmill.errors import CaptureError, listed
from bagmill.project.calibration import Corrections
from bagmill.project.profile import Command, Profile, Source
from bagmill.signals.reading import Reading
from bagmill.units import SECOND, to_ns

LEAST_DURATION_NS = SECOND
TOLERATED_LOSS_NS = SECOND


@dataclass(frozen=True)
class Piece:
    episode: Episode
    opens_log_ns: int | None  # None for a capture's first piece
    log_span_ns: tuple[int, int]
    holds_end: bool  # whether the demonstration's end, and so its success, lies in this piece
    facts: dict[str, Any]  # for the catalog
    labels: dict[str, Any] = field(default_factory=dict)  # from the capture's topics


@dataclass(frozen=True)
class Alignment:
    layout: Layout
    pieces: list[Piece]


def align(reading: Reading, profile: Profile, corrections: Corrections) -> Alignment:
    aligner = _Aligner(reading, profile, corrections)
    return Alignment(aligner.layout(), aligner.pieces())


class _Aligner:
    def __init__(self, reading: Reading, profile: Profile, corrections: Corrections) -> None:
        self.reading, self.profile = reading, profile
        settings = dict(profile.sources())
        self.timeline: Timeline = build_timeline(reading.signals, dict(settings))
        numeric = {name: source for name, source in settings.items() if isinstance(source, Source)}
        names = {name: reading.signals[name].names for name in numeric}
        offsets = joint_offsets(corrections.joint_offsets, numeric, names, reading.joints)
        self.sources: dict[str, AlignedSource] = {}
        self.dropped: dict[str, int] = {}
        self.flags: set[str] = set()
        for name, source in settings.items():
            signal, latency = reading.signals[name], corrections.latency_of(name)
            latency = source.latency_s if latency is None else latency
            if latency is None and name in self.timeline.by_arrival:
                self.flags.add("arrival_time")
            series, missing = split_into_series(signal, self.timeline.tracks[name], to_ns(latency or 0))
            self.dropped[name] = missing + signal.dropped.total()
            self.timeline.mappings.setdefault(name, {})["latency_s"] = latency or 0.0
            self.sources[name] = AlignedSource(
                name, source, signal.names, series, signal.quaternions, offsets.get(name)
            )
        self.measured = [each for each in self.sources.values() if not isinstance(each.settings, Command)]
        for each in self.measured:
            _check_measured(each)
        state = [each for each in self.measured if each.name.startswith("state.")]
        commands = [each for each in self.sources.values() if isinstance(each.settings, Command)]
        self.actions = [ActionPart.of(each, state) for each in commands]
        if not all(part.is_ever_commanded for part in self.actions):
            self.flags.add("never_commanded")
        self.followers = {
            f"action.{name}": f"state.{part.next_state}" for name, part in profile.action.items() if part.next_state
        }

    def layout(self) -> Layout:
        features = []
        for group in ("state", "action", "observations"):
            for name in (f"{group}.{part}" for part in getattr(self.profile, group)):
                source = self.sources[self.followers.get(name, name)]
                features.append(Feature(name, source.dtype.name, source.names))
        return Layout(self.profile.rate, tuple(features), self.reading.views)

    def pieces(self) -> list[Piece]:
        coverage = find_coverage(self.measured, self.actions, self.timeline, self.profile.rate)
        gridded = [(span, grid) for span in coverage.spans if len(grid := self._grid(span)) > bool(self.followers)]
        if not gridded:
            raise CaptureError("its sources run at the same time for less than one step, so it holds no episode.")
        return [
            self._piece(span, grid, coverage, first=index == 0, last=index == len(gridded) - 1)
            for index, (span, grid) in enumerate(gridded)
        ]

    def _grid(self, span: Span) -> Times:
        start = span.start_ns
        if self.reading.views:
            lead = self.sources[self.reading.views[0].source]
            frames = lead.series[0].time_ns
            if not lead.settings.on_change:
                start = max(start, int(frames[min(int(np.searchsorted(frames, start)), len(frames) - 1)]))
        return step_times(start, span.end_ns, self.profile.rate)

    def _episode(self, grid: Times) -> Episode:
        values, stamps = {}, {}
        for source in self.measured:
            values[source.name], stamps[source.name], _ = source.at(grid)
        for part in self.actions:
            values[part.source.name], stamps[part.source.name] = part.at(grid, values)
        # The last step has no next state to take its action from, so it serves only as the one before's.
        steps = len(grid) - bool(self.followers)
        for name, followed in self.followers.items():
            values[name], stamps[name] = values[followed][1:], stamps[followed][1:]
        frames = {view.source: values.pop(view.source)[:steps, 0] for view in self.reading.views}
        time_ns = grid[:steps] + (self.timeline.robot.to_stamp(int(grid[0])) - int(grid[0]))
        values, stamps = ({name: each[:steps] for name, each in part.items()} for part in (values, stamps))
        return Episode(time_ns, values, stamps, frames)

    def _piece(self, span: Span, grid: Times, coverage: Coverage, *, first: bool, last: bool) -> Piece:
        episode = self._episode(grid)
        lost_at_start = span.start_ns - max(coverage.first_ns, coverage.commanded_ns) if first else 0
        lost_at_end = coverage.last_ns - span.end_ns if last else 0
        reasons = [
            f"{span.before.reason}: {lost_at_start / SECOND:.2f} s lost" * (lost_at_start > TOLERATED_LOSS_NS),
            f"{span.before.reason} before it" * (not first),
            f"{span.after.reason} after it" * (not last),
            f"{span.after.reason}: {lost_at_end / SECOND:.2f} s lost" * (lost_at_end > TOLERATED_LOSS_NS),
            *(f"the file is incomplete: {damage}" for damage in self.reading.damage),
        ]
        partial = any(reasons)
        duration_s = float(len(episode) / self.profile.rate)
        if too_short := duration_s * SECOND < LEAST_DURATION_NS:
            reasons.insert(0, f"it lasts {duration_s:.2f} s, under the least of 1 s")
        log_span = self.timeline.recorded_at(int(grid[0])), self.timeline.recorded_at(int(grid[-1]))
        facts = {
            "start_ns": int(episode.time_ns[0]),
            "steps": len(episode),
            "duration_s": duration_s,
            "status": "rejected" if too_short else "ok",
            "partial": partial,
            "reason": "; ".join(filter(None, reasons)) or None,
            "flags": sorted(self.flags),
            "cut_start_s": max(0, int(grid[0]) - coverage.first_ns) / SECOND if first else 0.0,
            "cut_start_by": span.before.source or None,
            "cut_end_s": max(0, coverage.last_ns - int(grid[-1])) / SECOND if last else 0.0,
            "cut_end_by": span.after.source or None,
            "calibration": {},
            "sources": [self._describe(source, episode) for source in self.sources.values()],
        }
        opens = None if first else span.before.end_log_ns or self.timeline.recorded_at(span.start_ns)
        holds_end = last and lost_at_end <= TOLERATED_LOSS_NS and not self.reading.damage
        return Piece(episode, opens, log_span, holds_end, facts)

    def _describe(self, source: AlignedSource, episode: Episode) -> dict[str, Any]:
        frames = episode.frames.get(source.name)
        period = max((series.period_ns for series in source.series), default=0)
        return {
            "source": source.name,
            "rate_hz": round(SECOND / period, 3) if period else None,
            **self.timeline.mappings[source.name],
            "dropped": self.dropped[source.name],
            "repeated": None if frames is None else round(np.count_nonzero(np.diff(frames) == 0) / len(frames), 4),
        }


def _check_measured(source: AlignedSource) -> None:
    present = {column for series in source.series for column in series.columns}
    if missing := [name for column, name in enumerate(source.names) if column not in present]:
        raise CaptureError(
            f"{source.name} reads {listed(source.settings.topic)}, but every value of {listed(missing)} is NaN or "
            "unset. Take it out of `names`, or choose another `field`."
        )
