"""All of a capture's signals on the robot's clock, ready to give their values at any times."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from bagmill.align.actions import ActionPart, before_commands, measured_joints
from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.annotations import HeldAnnotation, damaged_at, held_annotation, on_robot_clock
from bagmill.align.bad_readings import Quantity, quantity_of
from bagmill.align.branches import check_present, switched_parts, whole_part
from bagmill.align.bursts import spread_again, spread_bursts
from bagmill.align.defects import Defect
from bagmill.align.demonstrations import LabelMessage
from bagmill.align.grid import Samples, step_ns
from bagmill.align.offsets import joint_offsets, latencies_s
from bagmill.align.pairing import paired
from bagmill.align.rivals import rival_publishers
from bagmill.align.row_annotations import RowAnnotations
from bagmill.align.series import Series, split_into_series
from bagmill.align.takeovers import RACE_NS, Branch, SwitchedSignal, commands_in
from bagmill.align.timeline import TimedTrack, build_timeline
from bagmill.align.trajectories import follow_plans
from bagmill.errors import CaptureError, listed
from bagmill.model.episode import Times
from bagmill.model.facts import SignalTiming
from bagmill.model.units import SECOND, to_ns
from bagmill.project.annotations import AnnotationMapping
from bagmill.project.calibration import Corrections
from bagmill.project.mappings import CameraMapping, CommandMapping, NumberMapping, SignalMapping, is_branch, part_of
from bagmill.project.profile import Profile
from bagmill.readers.reading import Reading
from bagmill.readers.signal import Signal

_SLOWED = (
    "The joints reach a plan's end long after it is due, so the controller ran it more slowly, as under speed scaling. "
    "Take the action from the setpoint that the controller reports."
)
_UNKNOWN_CONTROLLER = (
    "A plan is empty, cancelled, or stamped before or after its arrival. Controllers treat those differently, and no "
    "measured joint shows what this one did. Put the plan's joints into the state, under the same names."
)
_BRIEF_TURN_NS = SECOND // 4
# A flag or a verdict is an operator's, from any computer, and what matters is when it reached the robot.
_BY_ARRIVAL = SignalMapping(topic=("",), clock="log")

_STEPS_FOR_THREADS = 20_000  # with so many, numpy does most of the work, and lets other threads run


class ClockedSignals:
    def __init__(self, reading: Reading, profile: Profile, corrections: Corrections) -> None:
        self._reading, mappings = reading, dict(profile.mappings())
        self._said = {name: said for name, said in reading.reports.items() if not name.startswith("annotations.")}
        reports = {name: Signal(("value",), (said.track,)) for name, said in self._said.items() if said.track}
        recorded = {name: mapping for name, mapping in mappings.items() if not reading.signals[name].is_default}
        self.timeline = build_timeline(reading.signals | reports, {**recorded, **dict.fromkeys(reports, _BY_ARRIVAL)})
        self._step_ns = step_ns(profile.rate)
        self._offsets, self._latencies = (
            joint_offsets(reading.signals, reading.joints, profile, corrections),
            latencies_s(profile, corrections),
        )
        self._dropped: dict[str, int] = {}
        self.flags = set(self.timeline.guesses)
        self.defects: list[Defect] = []
        # The state comes first, since a plan of commands is followed from where the joints are.
        state = {name: self._aligned(name, mapping) for name, mapping in mappings.items() if name.startswith("state.")}
        self.state = [signal for signal in state.values() if signal.series]
        self.annotations: dict[str, HeldAnnotation] = {}
        self._timings: dict[str, SignalTiming] = {}  # of the branches and the annotations
        for name, annotation in profile.annotation_topics().items():
            self._annotate(name, annotation, profile)
        self._of_rows = RowAnnotations.by_log_time(reading, profile)
        switched = {name: self._switched(name, part) for name, part in switched_parts(profile)}
        self.signals = {
            name: switched.get(name) or state.get(name) or self._aligned(name, mapping)
            for name, mapping in profile.every_mapping()
            if name in switched or (name in mappings and name not in self._timings)
        }
        for camera in paired([self.signals[camera.signal] for camera in reading.cameras], self._latencies):
            self.signals[camera.name] = camera
        # The commands leap at each take-over, so each turn is judged by itself.
        judged = [signal for name, signal in self.signals.items() if name not in switched]
        judged += (turn.signal for signal in switched.values() for turn in signal.turns)
        self.defects += (defect for signal in judged for defect in rival_publishers(signal))
        self.measured = [signal for signal in self.signals.values() if not isinstance(signal.mapping, CommandMapping)]
        commands = [signal for signal in self.signals.values() if isinstance(signal.mapping, CommandMapping)]
        self.actions = [ActionPart.of(signal, self.state) for signal in commands]
        if not all(part.is_ever_commanded for part in self.actions):
            self.flags.add("never_commanded")
        if any(name.startswith("labels.") and name not in reports for name in reading.reports):
            self.flags.add("label_topic_silent")

    def _annotate(self, signal: str, mapping: AnnotationMapping, profile: Profile) -> None:
        said, time_ns, codes, clock = self._reading.reports[signal], np.empty(0, np.int64), np.empty(0, np.int64), None
        if said.track:
            time_ns, codes, clock = on_robot_clock(signal, mapping, said.track, self.timeline)
        damaged_ns = damaged_at(mapping, self._reading.losses, self.timeline)
        if held := held_annotation(part_of(signal), profile, said.values, time_ns, codes, damaged_ns):
            self.annotations[part_of(signal)] = held
        self._timings[signal] = SignalTiming(signal, None, clock, latency_s=mapping.latency_s or 0.0)

    def _switched(self, name: str, part: CommandMapping) -> SwitchedSignal:
        branches = {key: self._branch(f"{name}.{key}", mapping) for key, mapping in part.branches.items()}
        measured = [series for signal in self.state for series in signal.series]
        first_ns, last_ns = max(int(part.time_ns[0]) for part in measured), max(part.last_ns for part in measured)
        bare = whole_part(name, part, self._reading)
        switched = SwitchedSignal.of(bare, self.annotations[part.when or ""], branches, first_ns)
        for turn in switched.turns:
            # A latched flag may reach the recorder a moment after the first joints.
            if min(turn.end_ns, last_ns) - max(turn.start_ns, first_ns) > _BRIEF_TURN_NS:
                check_present(name, part, turn.key, self._reading)
        return switched

    def _branch(self, name: str, mapping: CommandMapping) -> Branch:
        tracks = self.timeline.tracks.get(name, [])

        def plans_in(since_ns: int, start_ns: int, end_ns: int) -> list[Series]:
            """A turn's first plan sets out from where the joints are."""
            rows = [
                slice(*np.searchsorted(timed.time_ns, [max(start_ns - RACE_NS, since_ns), end_ns])) for timed in tracks
            ]
            sent = [timed.take(own) for timed, own in zip(tracks, rows, strict=True) if own.stop > own.start]
            return self._aligned(name, mapping, sent).series

        if any(timed.track.due_ns is not None for timed in tracks):
            branch = Branch(self._aligned(name, mapping, []), plans_in)
        else:
            branch = Branch(signal := self._aligned(name, mapping), partial(commands_in, signal))
        self._timings[name] = self._timing(branch.signal)
        return branch

    def _aligned(
        self, name: str, mapping: NumberMapping | CameraMapping, tracks: list[TimedTrack] | None = None
    ) -> AlignedSignal:
        signal, offsets = self._reading.signals[name], self._offsets.get(name)
        tracks = self.timeline.tracks.get(name, []) if tracks is None else tracks
        latency_ns = to_ns(self._latencies[name] or 0)
        if self._latencies[name] is None and name in self.timeline.by_arrival:
            self.flags.add("arrival_time")
        if isinstance(mapping, CommandMapping) and any(timed.track.due_ns is not None for timed in tracks):
            bare, missing = AlignedSignal(name, mapping, signal.names, [], (), offsets), 0
            series, unknown, slowed = follow_plans(
                tracks,
                len(signal.names),
                self.timeline.robot,
                latency_ns,
                partial(before_commands, bare, self.state),
                partial(measured_joints, bare, self.state),
                hold=mapping.resample == "hold",
            )
            self.defects += (Defect("doubtful_plan", name, *interval, _UNKNOWN_CONTROLLER) for interval in unknown)
            self.defects += (Defect("doubtful_plan", name, *interval, _SLOWED) for interval in slowed)
        else:
            # A command takes effect when it arrives, and a signal that is sent on change has no pace to restore.
            if has_pace := not (isinstance(mapping, CommandMapping) or mapping.on_change):
                tracks = list(map(spread_bursts, tracks))
            quantity: Quantity = "other" if is_branch(name) else quantity_of(name, mapping)
            series, missing = split_into_series(signal, tracks, latency_ns, quantity)
            series = list(map(spread_again, series)) if has_pace and missing else series
        self._dropped[name] = missing + signal.dropped.total()
        present = {column for part in series for column in part.columns}
        if not (isinstance(mapping, CommandMapping) or signal.is_default) and len(present) < len(signal.names):
            never = [joint for column, joint in enumerate(signal.names) if column not in present]
            raise CaptureError(
                f"{name} reads {listed(mapping.topics)}, but every value of {listed(never)} is NaN, unset or out "
                "of range. Take it out of `names`, or choose another `field`."
            )
        traits = bool(self._dropped[name]), self._step_ns, signal.is_default
        return AlignedSignal(name, mapping, signal.names, series, signal.quaternions, offsets, *traits)

    def timings(self) -> dict[str, SignalTiming]:
        plain = {name: self._timing(signal) for name, signal in self.signals.items() if name in self._dropped}
        return plain | self._timings

    def _timing(self, signal: AlignedSignal) -> SignalTiming:
        name = signal.name
        return replace(
            self.timeline.timings.get(name) or SignalTiming(name, None),
            rate_hz=min((series.rate_hz for series in signal.series if series.rate_hz), default=None),
            latency_s=self._latencies[name] or 0.0,
            dropped=self._dropped[name],
        )

    def reports(self) -> dict[str, list[LabelMessage]]:
        return {
            name: [
                LabelMessage(time, log, reports.values[index])
                for timed in self.timeline.tracks.get(name, ())
                for time, log, index in np.c_[timed.time_ns, timed.track.log_ns, timed.track.values].tolist()
            ]
            for name, reports in self._said.items()
        }

    def at(self, grid: Times) -> Samples:
        """The grid is on the robot's clock without its jumps. The samples' times are as the robot stamped them."""
        values, stamps = {}, {}
        with ThreadPoolExecutor(2) as pool:
            each = pool.map if len(grid) >= _STEPS_FOR_THREADS else map
            for signal, sampled in zip(self.measured, each(lambda signal: signal.at(grid), self.measured), strict=True):
                values[signal.name], stamps[signal.name], _ = sampled
        for part in self.actions:
            values[part.signal.name], stamps[part.signal.name] = part.at(grid, values)
        annotations = {name: held.at(grid) for name, held in self.annotations.items()}
        annotations |= self._of_rows.at(self.timeline.robot.to_log(grid)) if self._of_rows else {}
        return Samples(grid + (self.timeline.robot.to_stamp(int(grid[0])) - int(grid[0])), values, stamps, annotations)
