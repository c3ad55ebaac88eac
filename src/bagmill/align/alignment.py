"""A capture's signals become episodes."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.defects import defects_in
from bagmill.align.demonstrations import Demonstration, marked
from bagmill.align.grid import check_steps, step_times
from bagmill.align.motion import Motion
from bagmill.align.optics import describe_camera
from bagmill.align.pieces import TrustedInterval, find_coverage
from bagmill.align.steps import Stepper
from bagmill.align.topic_labels import labels_of
from bagmill.errors import CaptureError
from bagmill.heartbeat import beat
from bagmill.model.episode import Episode, EpisodeSchema, Times
from bagmill.model.units import SECOND
from bagmill.project.calibration import Corrections
from bagmill.project.mappings import CameraMapping
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.reading import Reading

LEAST_DURATION_NS = SECOND
TOLERATED_LOSS_NS = SECOND
MAX_PIECES = 20_000


@dataclass(frozen=True)
class Piece:
    episode: Episode
    opens_log_ns: int | None  # None for a capture's first piece
    log_span_ns: tuple[int, int]
    holds_end: bool  # whether the demonstration's end, and so its success, lies in this piece
    facts: dict[str, Any]  # for the catalog
    labels: dict[str, Any]  # from the capture's topics
    continues: bool = False  # whether it belongs to the demonstration of the piece before


@dataclass(frozen=True)
class Alignment:
    schema: EpisodeSchema
    pieces: list[Piece]


def align(reading: Reading, profile: Profile, corrections: Corrections, named: NamedFiles | None = None) -> Alignment:
    stepper = Stepper(reading, profile, corrections, named or NamedFiles())
    cutter, pieces = _Cutter(reading, profile, stepper), list[Piece]()
    calibration = calibration_of(reading, stepper.sources, corrections)
    for piece in cutter.pieces():
        beat()
        piece.facts["calibration"] = calibration
        pieces.append(piece if pieces else replace(piece, opens_log_ns=None))
        if len(pieces) > MAX_PIECES:
            raise CaptureError(f"it falls into over {MAX_PIECES:,} pieces, which is the limit. Raise `max_gap_s`.")
    if not any(len(piece.episode) for piece in pieces):
        raise CaptureError("its sources run at the same time for less than one step, so it holds no episode.")
    return Alignment(stepper.schema, pieces)


def calibration_of(reading: Reading, sources: dict[str, AlignedSignal], corrections: Corrections) -> dict[str, Any]:
    cameras = {
        name.removeprefix("cameras."): described
        for name, source in sources.items()
        if isinstance(source.settings, CameraMapping)
        and (
            described := describe_camera(
                name, source.settings, reading.optics[name], corrections.camera(name), reading.static
            )
        )
    }
    sections = {"cameras": cameras, "joint_offsets": corrections.joint_offsets, "tool": corrections.tool}
    return {name: section for name, section in sections.items() if section}


class _Cutter:
    """Cuts each demonstration into the pieces in which every source can be trusted."""

    def __init__(self, reading: Reading, profile: Profile, stepper: Stepper) -> None:
        self._reading, self._profile, self._stepper = reading, profile, stepper
        self._coverage = find_coverage(stepper.measured, stepper.actions, stepper.timeline, reading.losses, profile)
        check_steps(sum(span.end_ns - span.start_ns for span in self._coverage.spans), profile.rate)
        self._span_ends = [span.end_ns for span in self._coverage.spans]

    def pieces(self) -> Iterator[Piece]:
        settings, coverage, reports = self._profile.episodes, self._coverage, self._stepper.reports()
        motion = Motion(self._stepper.state, coverage, settings) if settings.trim or settings.by == "idle" else None
        if settings.by == "topic":
            demonstrations = marked(settings, reports, coverage.last_ns)
        elif settings.by == "idle" and motion:
            demonstrations = motion.between_pauses()
        else:
            demonstrations = [Demonstration(coverage.first_ns, coverage.last_ns)]
        for whole, labels in zip(demonstrations, labels_of(reports, demonstrations), strict=True):
            kept = motion.trimmed(whole) if motion and settings.by != "idle" else whole
            gridded = [
                (span, grid) for span in self._spans(kept) if len(grid := self._grid(span)) > self._stepper.spare_steps
            ]
            for number, (span, grid) in enumerate(gridded):
                yield self._piece(whole, kept, span, grid, labels, first=number == 0, last=number == len(gridded) - 1)
            if not gridded:
                yield self._empty_piece(whole, labels)

    def _spans(self, demonstration: Demonstration) -> Iterator[TrustedInterval]:
        for number in range(bisect_left(self._span_ends, demonstration.start_ns), len(self._span_ends)):
            span = self._coverage.spans[number]
            if span.start_ns > demonstration.end_ns:
                return
            yield replace(
                span, start_ns=max(span.start_ns, demonstration.start_ns), end_ns=min(span.end_ns, demonstration.end_ns)
            )

    def _grid(self, span: TrustedInterval) -> Times:
        start = span.start_ns
        if self._reading.cameras:
            lead = self._stepper.sources[self._reading.cameras[0].signal]
            frames = lead.series[0].time_ns
            if not lead.settings.on_change:
                start = max(start, int(frames[min(int(np.searchsorted(frames, start)), len(frames) - 1)]))
        return step_times(start, span.end_ns, self._profile.rate)

    def _piece(
        self,
        whole: Demonstration,
        kept: Demonstration,
        span: TrustedInterval,
        grid: Times,
        labels: dict[str, Any],
        *,
        first: bool,
        last: bool,
    ) -> Piece:
        episode, timeline = self._stepper.episode(grid), self._stepper.timeline
        lost_at_start = span.start_ns - max(kept.start_ns, self._coverage.commanded_ns) if first else 0
        lost_at_end = kept.end_ns - span.end_ns if last else 0
        # Damage with no known place may have taken anything; a cut takes only what was still going on.
        is_cut = self._reading.is_cut and (whole.end_by is None or whole.unfinished is not None)
        is_damaged = is_cut or not (self._reading.is_cut or self._reading.losses)
        reasons = [
            f"{span.before.reason}: {lost_at_start / SECOND:.2f} s lost" * (lost_at_start > TOLERATED_LOSS_NS),
            f"{span.before.reason} before it" * (not first),
            f"{span.after.reason} after it" * (not last),
            f"{span.after.reason or 'its sources stopped'}: {lost_at_end / SECOND:.2f} s lost"
            * (lost_at_end > TOLERATED_LOSS_NS),
            whole.unfinished or "",
            *(f"the file is incomplete: {damage}" for damage in self._reading.damage[:3] if is_damaged),
        ]
        facts = self._facts(episode, [each for each in reasons if each]) | {
            **defects_in(self._stepper.defects, grid),
            "cut_start_s": max(0, int(grid[0]) - whole.start_ns) / SECOND if first else 0.0,
            "cut_start_by": (kept.start_by if span.start_ns == kept.start_ns else None) or span.before.source or None,
            "cut_end_s": max(0, whole.end_ns - int(grid[-1])) / SECOND if last else 0.0,
            "cut_end_by": (kept.end_by if span.end_ns == kept.end_ns else None) or span.after.source or None,
        }
        opens = whole.opens_log_ns if first else span.before.end_log_ns or timeline.logged_at(span.start_ns)
        holds_end = last and lost_at_end <= TOLERATED_LOSS_NS and not is_cut and not whole.unfinished
        log_span = timeline.logged_at(int(grid[0])), timeline.logged_at(int(grid[-1]))
        facts["recorded_ns"] = timeline.log_time.recorded(log_span[0])
        return Piece(episode, opens, log_span, holds_end, facts, labels, continues=not first)

    def _empty_piece(self, demonstration: Demonstration, labels: dict[str, Any]) -> Piece:
        """A demonstration that was lost whole still has its row."""
        timeline, episode = self._stepper.timeline, Episode(np.empty(0, np.int64), {}, {}, {})
        episode.frames.update({camera.signal: episode.time_ns for camera in self._reading.cameras})
        facts = self._facts(episode, ["at no step of it do all sources have a value"])
        facts |= {"start_ns": timeline.robot.to_stamp(demonstration.start_ns), "cut_start_s": 0.0, "cut_start_by": None}
        facts |= {"cut_end_s": (demonstration.end_ns - demonstration.start_ns) / SECOND, "cut_end_by": None}
        log_span = timeline.logged_at(demonstration.start_ns), timeline.logged_at(demonstration.end_ns)
        facts["recorded_ns"] = timeline.log_time.recorded(log_span[0])
        return Piece(episode, demonstration.opens_log_ns, log_span, False, facts, labels)

    def _facts(self, episode: Episode, reasons: list[str]) -> dict[str, Any]:
        duration_s = float(len(episode) / self._profile.rate)
        too_short = [f"it lasts {duration_s:.2f} s, under the least of 1 s"] * (duration_s * SECOND < LEAST_DURATION_NS)
        return {
            "start_ns": int(episode.time_ns[0]) if len(episode) else None,
            "steps": len(episode),
            "duration_s": duration_s,
            "status": "rejected" if too_short else "ok",
            "partial": bool(reasons),
            "reason": "; ".join(too_short + reasons) or None,
            "flags": sorted(self._stepper.flags),
            "sources": [self._describe(source, episode) for source in self._stepper.sources.values()],
        }

    def _describe(self, source: AlignedSignal, episode: Episode) -> dict[str, Any]:
        frames = episode.frames.get(source.name, ())
        rates = [series.rate_hz for series in source.series if series.rate_hz]
        return {
            "source": source.name,
            "rate_hz": min(rates, default=None),
            **self._stepper.timeline.mappings[source.name],
            "dropped": self._stepper.dropped[source.name],
            "repeated": round(int(np.count_nonzero(np.diff(frames) == 0)) / len(frames), 4) if len(frames) else None,
        }
