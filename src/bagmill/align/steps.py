"""All of a capture's sources on the robot's clock, ready to give an episode for any grid."""

from functools import partial

import numpy as np

from bagmill.align.actions import ActionPart, before_commands, measured_joints
from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.bad_readings import quantity_of
from bagmill.align.bursts import spread_again, spread_bursts
from bagmill.align.defects import Defect
from bagmill.align.demonstrations import LabelMessage
from bagmill.align.kinematics import Kinematics
from bagmill.align.offsets import joint_offsets
from bagmill.align.pairing import paired
from bagmill.align.resample import with_continuous_signs
from bagmill.align.rivals import rival_publishers
from bagmill.align.series import split_into_series
from bagmill.align.timeline import build_timeline
from bagmill.align.trajectories import follow_plans
from bagmill.errors import CaptureError, listed
from bagmill.model.episode import Array, Episode, EpisodeSchema, Feature, Times
from bagmill.model.poses import POSE_NAMES, compose
from bagmill.model.units import to_ns
from bagmill.project.calibration import Corrections
from bagmill.project.mappings import CameraMapping, CommandMapping, NumberMapping, SignalMapping
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.reading import Reading
from bagmill.readers.signal import Signal


class Stepper:
    def __init__(self, reading: Reading, profile: Profile, corrections: Corrections, named: NamedFiles) -> None:
        self._reading, self._profile, self._corrections = reading, profile, corrections
        settings = dict(profile.mappings())
        tracks = {name: Signal(("value",), (each.track,)) for name, each in reading.reports.items() if each.track}
        self.timeline = build_timeline(reading.signals | tracks, {**settings, **dict.fromkeys(tracks, _BY_ARRIVAL)})
        numeric = {name: each for name, each in settings.items() if isinstance(each, NumberMapping) and not each.tf}
        names = {name: reading.signals[name].names for name in numeric}
        offsets = joint_offsets(corrections.joint_offsets, numeric, names, reading.joints)
        self.dropped: dict[str, int] = {}
        self.flags = {*reading.guesses, *self.timeline.guesses}
        self.defects: list[Defect] = []
        self._latencies: dict[str, float | None] = {}
        state = {
            name: self._source(name, each, offsets.get(name))
            for name, each in settings.items()
            if name.startswith("state.")
        }
        self.state = [each for each in state.values() if each.series]
        self.sources = {
            name: state.get(name) or self._source(name, each, offsets.get(name)) for name, each in settings.items()
        }
        cameras = [self.sources[view.signal] for view in reading.cameras]
        for camera in paired(cameras, self._latencies):
            self.sources[camera.name] = camera
        self.defects += (each for source in self.sources.values() for each in rival_publishers(source))
        self.measured = [each for each in self.sources.values() if not isinstance(each.settings, CommandMapping)]
        commands = [each for each in self.sources.values() if isinstance(each.settings, CommandMapping)]
        self.actions = [ActionPart.of(each, self.state) for each in commands]
        if not all(part.is_ever_commanded for part in self.actions):
            self.flags.add("never_commanded")
        if any(name.startswith("labels.") and name not in tracks for name in reading.reports):
            self.flags.add("label_topic_silent")
        self._kinematics = {
            name: Kinematics.of(name, each, named.contents[each.urdf or ""], self.sources)
            for name, each in profile.computed()
        }
        self._followers = {
            f"action.{name}": f"state.{part.next_state}" for name, part in profile.action.items() if part.next_state
        }
        self.schema = EpisodeSchema(profile.rate, tuple(self._features()), reading.cameras)
        # The last step has no next state to take its action from, so it serves only as the one before's.
        self.spare_steps = int(bool(self._followers))

    def _source(self, name: str, settings: NumberMapping | CameraMapping, offsets: Array | None) -> AlignedSignal:
        signal, tracks, latency = (
            self._reading.signals[name],
            self.timeline.tracks[name],
            self._corrections.latency_of(name),
        )
        latency = self._latencies[name] = settings.latency_s if latency is None else latency
        if latency is None and name in self.timeline.by_arrival:
            self.flags.add("arrival_time")
        self.timeline.mappings.setdefault(name, {})["latency_s"] = latency or 0.0
        if isinstance(settings, CommandMapping) and any(each.track.due_ns is not None for each in tracks):
            bare, missing = AlignedSignal(name, settings, signal.names, [], (), offsets), 0
            series, unknown, slowed = follow_plans(
                tracks,
                len(signal.names),
                self.timeline.robot,
                to_ns(latency or 0),
                partial(before_commands, bare, self.state),
                partial(measured_joints, bare, self.state),
                hold=settings.resample == "hold",
            )
            self.defects += (Defect("doubtful_plan", name, *each, _UNKNOWN_CONTROLLER) for each in unknown)
            self.defects += (Defect("doubtful_plan", name, *each, _SLOWED) for each in slowed)
        else:
            # A command takes effect when it arrives, and one that is sent on change has no pace to restore.
            if has_pace := not (isinstance(settings, CommandMapping) or settings.on_change):
                tracks = [spread_bursts(each) for each in tracks]
            series, missing = split_into_series(signal, tracks, to_ns(latency or 0), quantity_of(name, settings))
            series = [spread_again(each) for each in series] if has_pace and missing else series
        self.dropped[name] = missing + signal.dropped.total()
        present = {column for each in series for column in each.columns}
        if not isinstance(settings, CommandMapping) and len(present) < len(signal.names):
            never = [each for column, each in enumerate(signal.names) if column not in present]
            raise CaptureError(
                f"{name} reads {listed(settings.topics)}, but every value of {listed(never)} is NaN, unset or out "
                "of range. Take it out of `names`, or choose another `field`."
            )
        return AlignedSignal(
            name, settings, signal.names, series, signal.quaternions, offsets, bool(self.dropped[name])
        )

    def _features(self) -> list[Feature]:
        features = []
        for group in ("state", "action", "observations", "signals"):
            for name in (f"{group}.{part}" for part in getattr(self._profile, group)):
                origin = self._followers.get(name, name)
                if origin in self._kinematics or origin in self._reading.chains:
                    features.append(Feature(name, "float64", POSE_NAMES))
                else:
                    source = self.sources[origin]
                    features.append(Feature(name, source.dtype.name, source.names, source.is_by_place))
        return features

    def reports(self) -> dict[str, list[LabelMessage]]:
        return {
            name: [
                LabelMessage(time, log, reports.values[index])
                for timed in self.timeline.tracks.get(name, ())
                for time, log, index in np.c_[timed.time_ns, timed.track.log_ns, timed.track.values].tolist()
            ]
            for name, reports in self._reading.reports.items()
        }

    def episode(self, grid: Times) -> Episode:
        values, stamps = {}, {}
        for source in self.measured:
            values[source.name], stamps[source.name], _ = source.at(grid)
        for part in self.actions:
            values[part.source.name], stamps[part.source.name] = part.at(grid, values)
        for name, kinematics in self._kinematics.items():
            values[name], stamps[name] = kinematics.at(values, stamps, grid)
        for name in (each.signal for each in self.schema.features if each.signal not in self._followers):
            values[name] = self._as_pose(name, values[name])
        for name, followed in self._followers.items():
            values[name], stamps[name] = values[followed][1:], stamps[followed][1:]
        steps = len(grid) - self.spare_steps
        values, stamps = ({name: each[:steps] for name, each in part.items()} for part in (values, stamps))
        frames = {camera.signal: values.pop(camera.signal)[:, 0] for camera in self.schema.cameras}
        return Episode(
            grid[:steps] + (self.timeline.robot.to_stamp(int(grid[0])) - int(grid[0])), values, stamps, frames
        )

    def _as_pose(self, name: str, values: Array) -> Array:
        """Multiply a chain out, add the calibrated tool, and keep the signs continuous. Other sources pass through."""
        chain = self._reading.chains.get(name)
        values = chain.at(values) if chain else values
        quaternions = (3,) if chain or name in self._kinematics else self.sources[name].quaternions
        if tool := self._corrections.tool.get(name.partition(".")[2]):
            if values.shape[1] != len(POSE_NAMES) or quaternions != (3,):
                raise CaptureError(f"its calibration gives a `tool` for {name}, which is not a pose. Correct the name.")
            values = compose(values, tool)
        for first in quaternions:
            values[:, first : first + 4] = with_continuous_signs(values[:, first : first + 4])
        return values


_SLOWED = (
    "The joints reach a plan's end long after it is due, so the controller ran it more slowly, as under speed scaling. "
    "Take the action from the setpoint that the controller reports."
)
_UNKNOWN_CONTROLLER = (
    "A plan is empty, or stamped before or after its arrival. Controllers treat those differently, and no "
    "measured joint shows what this one did. Put the plan's joints into the state, under the same names."
)
# A flag or a verdict is an operator's, from any computer, and what matters is when it reached the robot.
_BY_ARRIVAL = SignalMapping(topic=("",), clock="log")
