"""All of a capture's signals on the robot's clock, ready to give their values at any times."""

from dataclasses import replace
from functools import partial

import numpy as np

from bagmill.align.actions import ActionPart, before_commands, measured_joints
from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.bad_readings import quantity_of
from bagmill.align.bursts import spread_again, spread_bursts
from bagmill.align.defects import Defect
from bagmill.align.demonstrations import LabelMessage
from bagmill.align.grid import Samples
from bagmill.align.offsets import joint_offsets, latencies_s
from bagmill.align.pairing import paired
from bagmill.align.rivals import rival_publishers
from bagmill.align.series import split_into_series
from bagmill.align.timeline import build_timeline
from bagmill.align.trajectories import follow_plans
from bagmill.errors import CaptureError, listed
from bagmill.model.episode import Times
from bagmill.model.facts import SignalTiming
from bagmill.model.units import to_ns
from bagmill.project.calibration import Corrections
from bagmill.project.mappings import CameraMapping, CommandMapping, NumberMapping, SignalMapping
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
# A flag or a verdict is an operator's, from any computer, and what matters is when it reached the robot.
_BY_ARRIVAL = SignalMapping(topic=("",), clock="log")


class ClockedSignals:
    def __init__(self, reading: Reading, profile: Profile, corrections: Corrections) -> None:
        self._reading, mappings = reading, dict(profile.mappings())
        reports = {name: Signal(("value",), (said.track,)) for name, said in reading.reports.items() if said.track}
        self.timeline = build_timeline(reading.signals | reports, {**mappings, **dict.fromkeys(reports, _BY_ARRIVAL)})
        self._offsets, self._latencies = joint_offsets(reading, profile, corrections), latencies_s(profile, corrections)
        self._dropped: dict[str, int] = {}
        self.flags = set(self.timeline.guesses)
        self.defects: list[Defect] = []
        # The state comes first, since a plan of commands is followed from where the joints are.
        state = {name: self._aligned(name, mapping) for name, mapping in mappings.items() if name.startswith("state.")}
        self.state = [signal for signal in state.values() if signal.series]
        self.signals = {name: state.get(name) or self._aligned(name, mapping) for name, mapping in mappings.items()}
        for camera in paired([self.signals[camera.signal] for camera in reading.cameras], self._latencies):
            self.signals[camera.name] = camera
        self.defects += (defect for signal in self.signals.values() for defect in rival_publishers(signal))
        self.measured = [signal for signal in self.signals.values() if not isinstance(signal.mapping, CommandMapping)]
        commands = [signal for signal in self.signals.values() if isinstance(signal.mapping, CommandMapping)]
        self.actions = [ActionPart.of(signal, self.state) for signal in commands]
        if not all(part.is_ever_commanded for part in self.actions):
            self.flags.add("never_commanded")
        if any(name.startswith("labels.") and name not in reports for name in reading.reports):
            self.flags.add("label_topic_silent")

    def _aligned(self, name: str, mapping: NumberMapping | CameraMapping) -> AlignedSignal:
        signal, tracks, offsets = self._reading.signals[name], self.timeline.tracks[name], self._offsets.get(name)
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
            series, missing = split_into_series(signal, tracks, latency_ns, quantity_of(name, mapping))
            series = list(map(spread_again, series)) if has_pace and missing else series
        self._dropped[name] = missing + signal.dropped.total()
        present = {column for part in series for column in part.columns}
        if not isinstance(mapping, CommandMapping) and len(present) < len(signal.names):
            never = [joint for column, joint in enumerate(signal.names) if column not in present]
            raise CaptureError(
                f"{name} reads {listed(mapping.topics)}, but every value of {listed(never)} is NaN, unset or out "
                "of range. Take it out of `names`, or choose another `field`."
            )
        return AlignedSignal(
            name, mapping, signal.names, series, signal.quaternions, offsets, bool(self._dropped[name])
        )

    def timing(self, name: str) -> SignalTiming:
        return replace(
            self.timeline.timings.get(name) or SignalTiming(name, None),
            rate_hz=min((series.rate_hz for series in self.signals[name].series if series.rate_hz), default=None),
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
            for name, reports in self._reading.reports.items()
        }

    def at(self, grid: Times) -> Samples:
        """The grid is on the robot's clock without its jumps. The samples' times are as the robot stamped them."""
        values, stamps = {}, {}
        for signal in self.measured:
            values[signal.name], stamps[signal.name], _ = signal.at(grid)
        for part in self.actions:
            values[part.signal.name], stamps[part.signal.name] = part.at(grid, values)
        return Samples(grid + (self.timeline.robot.to_stamp(int(grid[0])) - int(grid[0])), values, stamps)
