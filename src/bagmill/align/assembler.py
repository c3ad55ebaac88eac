"""Turns a capture's signals into episodes. A grid says when the steps are, and all else is the same for both grids."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from bagmill.align.branches import with_matched_branches
from bagmill.align.clock_grid import ClockGrid
from bagmill.align.command_kinds import given_kinds
from bagmill.align.cutting import cut_apart, with_own_task
from bagmill.align.defects import first_of_each_signal
from bagmill.align.grid import Grid, GridPiece, Samples
from bagmill.align.idle import idle_steps
from bagmill.align.kinematics import Kinematics
from bagmill.align.optics import describe_calibration
from bagmill.align.outcome import outcome_of
from bagmill.align.resample import with_continuous_signs
from bagmill.align.row_grid import EVENTS, RowGrid
from bagmill.errors import CaptureError
from bagmill.heartbeat import beat
from bagmill.model.annotations import annotations_of
from bagmill.model.episode import Array, Episode, EpisodeSchema, Feature, Times
from bagmill.model.facts import Cutting, PieceFacts, SignalTiming, timings_text
from bagmill.model.meanings import DELTAS, PADDING, Meaning, meanings_of
from bagmill.model.poses import POSE_NAMES, compose
from bagmill.model.precision import precise_signals
from bagmill.model.spans import Span
from bagmill.project.calibration import Corrections
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.reading import Reading

LEAST_DURATION_S = 1
MAX_PIECES = 20_000

_ONE_A_STEP = 0.1  # the share by which the rate of a topic of deltas may miss the profile's
_GROUPS = ("state", "action", "observations", "signals")
_OF_AN_ACTION = ("action.", "signals.reward", "signals.discount", *EVENTS)  # no part of a final observation


@dataclass(frozen=True)
class Piece:
    """One unbroken stretch of a demonstration. It becomes one row of the catalog, which users call an episode."""

    episode: Episode
    opens_log_ns: int | None  # None for a capture's first piece
    log_span_ns: tuple[int, int]
    holds_end: bool  # whether the demonstration's end, and so its success, lies in this piece
    facts: PieceFacts
    labels: dict[str, Any]  # from the capture's topics
    continues: bool  # whether it belongs to the demonstration of the piece before
    positions: Times  # see `StepPositions`
    cutting: Cutting | None


@dataclass(frozen=True)
class Alignment:
    schema: EpisodeSchema
    pieces: list[Piece]


def align(
    reading: Reading,
    profile: Profile,
    corrections: Corrections,
    named: NamedFiles | None = None,
    cuts: Sequence[Span] = (),
) -> Alignment:
    """`cuts` are a person's cuts and splits."""
    grid: Grid
    reading, profile = with_matched_branches(reading, profile), _as_recorded(profile, reading)
    # A set or table keeps one step for each row. A bag, and anything that the profile splits or trims, is resampled.
    if reading.stepping and profile.episodes.by == "capture" and not profile.episodes.trim:
        grid = RowGrid(reading, reading.stepping, profile, corrections)
    else:
        grid = ClockGrid(reading, profile, corrections)
    assembler, pieces = _Assembler(grid, reading, profile, corrections, named or NamedFiles()), list[Piece]()
    least = least_steps(profile.rate, is_stepped=grid.is_stepped)
    for number, whole in enumerate(_kept_apart(grid.cuts(assembler.episode))):
        beat()
        parts = cut_apart(whole, number, cuts, float(profile.rate), least) if cuts else [whole]
        pieces += (assembler.piece(with_own_task(part, whole, reading.metadata | reading.labels)) for part in parts)
        if len(pieces) > MAX_PIECES:
            raise CaptureError(f"it falls into over {MAX_PIECES:,} pieces, which is the limit. Raise `max_gap_s`.")
    if not (episode := next((piece.episode for piece in pieces if len(piece.episode)), None)):
        raise CaptureError("its signals run at the same time for less than one step, so it holds no episode.")
    precise = precise_signals(piece.episode for piece in pieces if piece.facts.status == "ok")
    return Alignment(replace(assembler.schema(episode), precise=precise), pieces)


def _as_recorded(profile: Profile, reading: Reading) -> Profile:
    """The profile without the optional cameras that the capture lacks."""
    absent = [name for name, signal in reading.signals.items() if signal.is_default]
    if all(f"state.{name}" in absent or not part.topics for name, part in profile.state.items()):
        raise CaptureError(
            "it lacks every part of the state, so it has no clock. Correct their `topic` in the profile."
        )
    return profile.without_cameras(absent)


def least_steps(rate: Fraction, *, is_stepped: bool) -> int:
    """The fewest steps that a cut may leave as an episode."""
    return 2 if is_stepped else math.ceil(LEAST_DURATION_S * rate)


def _kept_apart(cuts: Iterator[GridPiece]) -> Iterator[GridPiece]:
    """Each piece ends before the next begins, so that a span up to its end takes no step of the next."""
    if (cut := next(cuts, None)) is None:
        return
    cut = replace(cut, opens_log_ns=None)
    for following in cuts:
        if len(cut.episode) and len(following.episode) and following.positions[0] > cut.positions[-2]:
            cut = replace(cut, positions=np.minimum(cut.positions, following.positions[0]))
        yield cut
        cut = following
    yield cut


class _Assembler:
    def __init__(
        self, grid: Grid, reading: Reading, profile: Profile, corrections: Corrections, named: NamedFiles
    ) -> None:
        self._commands = {f"action.{name}": mapping for name, mapping in profile.action.items()}
        self._grid, self._reading, self._rate, self._tools = grid, reading, profile.rate, corrections.tool
        self._features = [f"{group}.{part}" for group in _GROUPS for part in getattr(profile, group)]
        self._kinematics = {
            name: Kinematics.of(name, named.chain(mapping), grid.signals) for name, mapping in profile.computed()
        }
        # By action part, the state part whose next value it is.
        self._followed = {
            f"action.{name}": f"state.{part.next_state}" for name, part in profile.action.items() if part.next_state
        }
        self._idle = {name: mapping for name, mapping in profile.annotations.items() if mapping.still_s}
        self._flags = {"defaulted" for signal in reading.signals.values() if signal.is_default}
        self._calibration = json.dumps(describe_calibration(reading, profile, corrections))

    def episode(self, samples: Samples) -> Episode:
        values, stamps = dict(samples.values), dict(samples.stamps)
        for name, kinematics in self._kinematics.items():
            values[name], stamps[name] = kinematics.at(values, stamps, len(samples.time_ns))
        for name in (name for name in self._features if name not in self._followed):
            values[name] = self._finished_pose(name, values[name])
        for name, state in self._followed.items():
            values[name], stamps[name] = values[state][1:], stamps[state][1:]
        # A last step with no next state to take its action from serves only as the next state of the step before.
        steps = min(len(samples.time_ns), *map(len, values.values()))
        return Episode(
            samples.time_ns[:steps],
            {name: values[name][:steps] for name in self._features},
            {name: column[:steps] for name, column in stamps.items()},
            {camera.signal: values[camera.signal][:steps, 0] for camera in self._reading.cameras},
            {
                name: column[steps]
                for name, column in values.items()
                if len(column) > steps and steps in samples.final_at and not name.startswith(_OF_AN_ACTION)
            },
            {name: column[:steps] for name, column in samples.annotations.items()} | self._idle_steps(values, steps),
        )

    def _idle_steps(self, values: dict[str, Array], steps: int) -> dict[str, Array]:
        state = [
            (signal, POSE_NAMES if self._is_computed_pose(name) else signal.names, values[name][:steps])
            for name, signal in self._grid.signals.items()
            if name.startswith("state.")
        ]
        return {name: idle_steps(state, float(self._rate), mapping) for name, mapping in self._idle.items()}

    def _finished_pose(self, name: str, values: Array) -> Array:
        """Multiply a tf chain out, add the calibrated tool, and keep signs continuous. Other signals pass through."""
        if chain := self._reading.chains.get(name):
            values = chain.at(values)
        quaternions = (3,) if self._is_computed_pose(name) else self._grid.signals[name].quaternions
        if tool := self._tools.get(name.partition(".")[2]):
            # A set often has a pose as seven numbers with no names.
            if values.shape[1] != len(POSE_NAMES) or not (quaternions == (3,) or self._grid.is_stepped):
                raise CaptureError(f"its calibration gives a `tool` for {name}, which is not a pose. Correct the name.")
            values = compose(values.astype(float), tool)
        for first in () if self._grid.is_stepped else quaternions:
            values[:, first : first + 4] = with_continuous_signs(values[:, first : first + 4])
        return values

    def _is_computed_pose(self, name: str) -> bool:
        return name in self._kinematics or name in self._reading.chains

    def schema(self, episode: Episode) -> EpisodeSchema:
        """All pieces have the dtypes of this episode."""
        features, is_stepped = [], self._grid.is_stepped
        for name in self._features:
            origin, dtype = self._followed.get(name, name), episode.values[name].dtype.name
            if self._is_computed_pose(origin):
                features.append(Feature(name, dtype, POSE_NAMES))
            else:
                # In a set, a `next_state` action does not inherit `is_by_place`. Stored schemas were made that way.
                signal = self._grid.signals[origin]
                is_by_place = signal.is_by_place and not (is_stepped and origin != name)
                default = tuple(signal.per_column("default", 0).tolist()) if signal.is_default else ()
                features.append(Feature(name, dtype, signal.names, is_by_place, default))
        annotations = annotations_of(episode.annotations)
        meanings = [meaning for feature in features for meaning in self._meanings(feature) if any(meaning[2:])]
        meanings += (meaning for meaning in self._reading.meanings if not meaning.name)
        schema = EpisodeSchema(self._rate, tuple(features), self._reading.cameras, is_stepped, annotations)
        return replace(schema, meanings=tuple(meanings))

    def _meanings(self, feature: Feature) -> list[Meaning]:
        """The profile's `kind` outweighs what a set states."""
        signal = feature.signal
        stated = meanings_of(self._reading.meanings, self._followed.get(signal, signal), feature.names)
        try:
            kinds = given_kinds(signal, len(stated), self._commands[signal]) if signal in self._commands else ()
        except ValueError as error:
            raise CaptureError(str(error)) from error
        stated = [
            meaning._replace(signal=signal, kind=kinds[column] if kinds and meaning.kind != PADDING else meaning.kind)
            for column, meaning in enumerate(stated)
        ]
        timing = None if self._grid.is_stepped else self._grid.timings.get(signal)
        rate_hz = timing.rate_hz if timing and any(meaning.kind in DELTAS for meaning in stated) else None
        if rate_hz and abs(rate_hz / self._rate - 1) > _ONE_A_STEP:
            raise CaptureError(
                f"its {signal} holds deltas, which come {rate_hz:.3g} times a second, so steps at "
                f"{float(self._rate):.6g} fps would lose or repeat some. Give the profile their rate as its `fps`, "
                "and the dataset a lower one."
            )
        return stated

    def piece(self, cut: GridPiece) -> Piece:
        duration_s = float(len(cut.episode) / self._rate)
        rejections = [cut.rejection] if cut.rejection else []
        # A whole episode of a set may be as short as its maker chose.
        if duration_s < LEAST_DURATION_S and (cut.reasons or not self._grid.is_stepped):
            rejections.append(f"it lasts {duration_s:.2f} s, under the least of {LEAST_DURATION_S} s")
        facts = PieceFacts(
            start_ns=cut.start_ns,
            recorded_ns=cut.recorded_ns,
            steps=len(cut.episode),
            duration_s=duration_s,
            status="rejected" if rejections else "ok",
            partial=bool(cut.reasons),
            reason="; ".join(rejections + cut.reasons) or None,
            flags=sorted(self._grid.flags | self._reading.guesses | self._flags),
            cut_start=cut.cut_start,
            cut_end=cut.cut_end,
            outcome=outcome_of(cut.episode),
            defects=first_of_each_signal(cut.defects),
            timings_text=timings_text(_with_repeats(timing, cut.episode) for timing in self._grid.timings.values()),
            calibration_text=self._calibration,
        )
        place = cut.opens_log_ns, cut.log_span_ns, cut.holds_end
        return Piece(cut.episode, *place, facts, cut.labels, cut.continues, cut.positions, cut.cutting)


def _with_repeats(timing: SignalTiming, episode: Episode) -> SignalTiming:
    """For a camera, add the share of steps that repeat the frame before."""
    if not len(frames := episode.frames.get(timing.signal, ())):
        return timing
    return replace(timing, repeated=round(int(np.count_nonzero(np.diff(frames) == 0)) / len(frames), 4))
