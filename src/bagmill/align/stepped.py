"""Data that is already in steps stays as it is. It has no clocks to reconcile."""

from itertools import pairwise
from typing import Any

import numpy as np

from bagmill.align.alignment import Alignment, Piece, calibration_of
from bagmill.align.kinematics import Kinematics
from bagmill.align.rows import EVENTS, Stall, SteppedSignals
from bagmill.errors import CaptureError
from bagmill.model.episode import Array, Episode, EpisodeSchema, Feature, Times
from bagmill.model.poses import POSE_NAMES, compose
from bagmill.project.calibration import Corrections
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.reading import Reading

_OF_AN_ACTION = ("action.", "signals.reward", "signals.discount", *EVENTS)


def keeps_steps(reading: Reading, profile: Profile) -> bool:
    """A profile that cuts or trims episodes asks for the rules of a bag."""
    return reading.stepping is not None and profile.episodes.by == "capture" and not profile.episodes.trim


def align_steps(reading: Reading, profile: Profile, corrections: Corrections, named: NamedFiles) -> Alignment:
    assert reading.stepping
    rows = SteppedSignals(reading, reading.stepping, profile, corrections)
    values, stamps = dict[str, Array](), dict[str, Times]()
    for name in rows.sources:
        values[name], stamps[name] = rows.sampled(name)
    names = {name: source.names for name, source in rows.sources.items()}
    for name, settings in profile.computed():
        kinematics = Kinematics.of(name, settings, named.contents[settings.urdf or ""], rows.sources)
        count = min((len(values[each]) for each, *_ in kinematics.inputs.values()), default=len(rows.grid))
        joints, times = ({key: each[:count] for key, each in part.items()} for part in (values, stamps))
        values[name], stamps[name] = kinematics.at(joints, times, np.zeros(count, np.int64))
        names[name] = POSE_NAMES
    for name in values:
        if tool := corrections.tool.get(name.partition(".")[2]):
            if values[name].shape[1] != len(POSE_NAMES):
                raise CaptureError(f"its calibration gives a `tool` for {name}, which is not a pose. Correct the name.")
            values[name] = compose(values[name].astype(float), tool)
    for part, command in profile.action.items():
        if command.next_state:
            name, state = f"action.{part}", f"state.{command.next_state}"
            values[name], stamps[name], names[name] = values[state][1:], stamps[state][1:], names[state]
    steps = min(len(rows.grid), *map(len, values.values()))
    if not steps:
        raise CaptureError("it has one row, and so no next state to take an action from. Map a recorded action.")

    groups = ("state", "action", "observations", "signals")
    order = [f"{group}.{part}" for group in groups for part in getattr(profile, group)]
    by_place = {name for name, source in rows.sources.items() if source.is_by_place}
    features = tuple(Feature(name, values[name].dtype.name, names[name], name in by_place) for name in order)
    cameras = [camera.signal for camera in reading.cameras]
    final = {name: each[steps] for name, each in values.items() if len(each) > steps and steps in rows.whole_steps}
    episode = Episode(
        rows.grid[:steps] + rows.first_stamp_ns,
        {name: values[name][:steps] for name in order},
        {name: each[:steps] for name, each in stamps.items()},
        {name: values[name][:steps, 0] for name in cameras},
        {name: each for name, each in final.items() if not name.startswith(_OF_AN_ACTION)},
    )
    calibration, stalls = calibration_of(reading, rows.sources, corrections), rows.stalls()
    pieces: list[Piece] = []
    # Where rows are missing, the steps on both sides would pass for neighbours.
    whole, spare = rows.whole_steps, any(each.next_state for each in profile.action.values())
    for before, after in pairwise([Stall(0, 0, ""), *stalls, Stall(whole.stop, whole.stop, "")]):
        is_last = not after.reason
        start, end = max(before.end_step, whole.start), min(steps, min(after.first_step, whole.stop) - spare)
        if end <= start:
            continue
        kept = episode.part(start, end)
        reasons = [f"{each.reason} {side} it" for each, side in ((before, "before"), (after, "after")) if each.reason]
        span = int(kept.time_ns[0]), int(kept.time_ns[-1])
        facts = rows.facts(kept, reasons) | {"calibration": calibration}
        opens = span[0] if pieces else None
        pieces.append(Piece(kept, opens, span, is_last, facts, _labels(reading), continues=bool(pieces)))
    if not pieces:
        raise CaptureError("no two of its rows follow each other with every value known. Record it again.")
    return Alignment(EpisodeSchema(profile.rate, features, reading.cameras, is_stepped=True), pieces)


def _labels(reading: Reading) -> dict[str, Any]:
    return {
        name.removeprefix("labels."): reports.values[reports.track.values[-1, 0]]
        for name, reports in reading.reports.items()
        if reports.track
    }
