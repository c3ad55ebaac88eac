"""Tells how far each capture's conversion has come, from the settings and the results in the store."""

import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Any, Literal

from bagmill.convert import measuring, stored_episodes
from bagmill.convert.plugin_pictures import picture_changes
from bagmill.convert.plugin_rows import Row, rows_for_checks, values_key
from bagmill.convert.recipes import Conversion, PieceEntry, Recipe, failure_key
from bagmill.convert.stored_episodes import StoredPiece
from bagmill.convert.wanted_videos import WantedVideos
from bagmill.errors import listed
from bagmill.formats.selection import Clip
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.copying import needs_reader_plugin
from bagmill.media.encoders import Encoder
from bagmill.model.episode import CameraSpec, EpisodeSchema
from bagmill.model.units import to_datetime
from bagmill.project.calibration import Calibration
from bagmill.quality.measurements import Measurements
from bagmill.quality.registry import CheckBatch
from bagmill.store.keys import key_of
from bagmill.store.records import Capture

# The remedy of every failure that is the file's and not the settings'. Once it is followed, that failure is over.
_COPY_AGAIN = re.compile(r"copy it (from the robot )?again", re.IGNORECASE)
_UNJOINED = (
    "it lacks the state, and cannot be joined to the bag that has it, since {} and {} have the same topics at the "
    "same time. If they are copies, `exclude` one. If they are of two robots, give each its own source."
)


@dataclass(frozen=True, slots=True)
class CaptureState:
    capture: Capture
    status: Literal["ok", "failed", "pending", "superseded", "ignored"]
    reason: str | None = None
    recipe: Recipe | None = None
    key: str | None = None
    episodes: int = 0  # the number of its pieces, once it is aligned
    is_cached: bool = False  # its rows in the row cache still hold
    unmeasured: tuple[CheckBatch, ...] = ()  # the checks that are still to run, once it is aligned
    conversion: Conversion | None = None  # once it is aligned
    measurements: tuple[Measurements | None, ...] = ()  # by piece, once it is `ok`

    @property
    def title(self) -> str:
        return f"{self.capture.robot}/{self.capture.name}"

    @property
    def brief(self) -> "CaptureState":
        """The state without its conversion and measurements, which are too large to keep for a whole fleet."""
        return replace(self, conversion=None, measurements=())

    @property
    def pieces(self) -> list[PieceEntry]:
        return self.conversion.pieces if self.conversion else []


class StoredResults:
    """Looks up a capture's recipe, and the results that the store has for it. It writes nothing."""

    def __init__(self, index: CaptureIndex) -> None:
        self.index, self._derived = index, index.store.derived
        self.videos = WantedVideos(index.project.settings.datasets.values())
        self._recipes: dict[tuple[str, str, str | None, str | None], Recipe] = {}
        self._starts_ns = cache(index.project.starts_ns)
        self._in_force: dict[tuple[str, int], tuple[str | None, Calibration | None]] = {}  # by robot and period
        self._cut_recipes: dict[object, Recipe] = {}

    def state_of(self, capture: Capture) -> CaptureState:
        index = self.index
        if capture.id in index.successors:
            current = index.records.captures.get(index.successors[capture.id])
            relation = "another form" if capture.arrays else "the beginning"
            return CaptureState(capture, "superseded", f"it is {relation} of {current.name if current else 'another'}")
        if leaders := index.joins.leaders.get(capture.id):
            names = listed((leader.name for leader in leaders), 3)
            return CaptureState(capture, "superseded", f"it was recorded beside {names}, and is read as a part of that")
        if rivals := index.joins.rivals.get(capture.id):
            return CaptureState(capture, "failed", _UNJOINED.format(*(rival.name for rival in rivals)))
        capture = index.joins.joined.get(capture.id, capture)
        recipe = self.recipe_of(capture)
        if isinstance(recipe, str):
            return CaptureState(capture, "failed", recipe)
        state = CaptureState(capture, "pending", "it has not been converted yet", recipe, key := recipe.key(capture))
        failure = self._derived.get("failures", failure_key(key))
        if failure and "checks" not in failure.data:
            return self._failed(state, failure.data["reason"])
        if not (result := self._derived.get(stored_episodes.KIND, key)):
            return state
        converted = replace(state, episodes=len(result.data["pieces"]), conversion=Conversion.of(result.data, key))
        if any(index.dating.finds_jump(capture, (piece.logged_ns, piece.log_span_ns[1])) for piece in converted.pieces):
            return self.state_of(capture)  # its date, and so its recipe, may be another
        measured = [(batch, self._measured(converted, batch)) for batch in index.project.checks.batches]
        unmeasured = tuple(batch for batch, pieces in measured if pieces is None)
        if unmeasured and failure and failure.data["checks"] == self.checks_key(converted):
            return self._failed(state, failure.data["reason"])
        if unmeasured or self.missing_clips(converted):
            return replace(converted, unmeasured=unmeasured)
        by_piece = zip(*(pieces or () for _, pieces in measured), strict=True)
        measurements = tuple(results[0] and Measurements.of(*results) for results in by_piece)
        return replace(converted, status="ok", reason=None, measurements=measurements)

    def _failed(self, state: CaptureState, reason: str) -> CaptureState:
        capture = state.capture
        if capture.id in self.index.overwritten and (capture.start_ns is None or _COPY_AGAIN.search(reason)):
            return replace(state, status="superseded", reason="it was damaged, and a later file has its name")
        return replace(state, status="failed", reason=reason)

    def _measured(self, state: CaptureState, batch: CheckBatch) -> list[Any] | None:
        """A batch's results by piece. None if it has not run, or a label that one of its checks read has changed."""
        result = self._derived.get(measuring.KIND, measuring.measurements_key(batch, state.key or ""))
        if result is None:
            return None
        holds = (
            "read" not in result.data or values_key(self.rows(state), result.data["read"]) == result.data["read_key"]
        )
        return list(result.data["pieces"]) if holds else None

    def rows(self, state: CaptureState) -> list[Row]:
        """Each piece's `row` for the check plug-ins, or nothing if the project has none."""
        if not (state.recipe and state.conversion and self.index.project.plugins.of_kind("check")):
            return []
        return rows_for_checks(self.index, state.capture, state.recipe, state.conversion)

    def checks_key(self, state: CaptureState) -> str:
        """A capture whose checks failed is tried again when this changes, as when a plug-in is mended."""
        return key_of(self.index.project.checks.version, self.rows(state))

    def as_reported(self, state: CaptureState) -> CaptureState:
        """Users see a converted capture as failed while its label file is broken."""
        problem = self.index.given.problem(state.capture.id) if state.status == "ok" else None
        return replace(state, status="failed", reason=problem) if problem else state

    def recipe_of(self, capture: Capture) -> Recipe | str:
        """The profile and calibration that hold for a capture, or the reason why none does."""
        project, robot = self.index.project, capture.robot
        if robot not in project.settings.robots:
            return f"the project file no longer has its robot, {robot}. Add it again, or `bagmill forget` the capture."
        if isinstance(time_ns := self.index.dating.choosing_ns(capture), str):
            return self.index.given.problem(capture.id) or time_ns  # a broken label file may be what should date it
        if (period := (robot, bisect_right(self._starts_ns(robot), time_ns))) not in self._in_force:
            self._in_force[period] = project.profile_name(robot, time_ns), project.calibration(robot, time_ns)
        name, calibration = self._in_force[period]
        if name is None:
            when = f"{to_datetime(time_ns):%Y-%m-%d %H:%M} UTC"
            return (
                f"it was recorded on {when}, before any profile of {robot} starts. Give the first an earlier `from`, "
                "or if its clock was set only during the recording, give it the label recorded_at."
            )
        if not (reader := self.index.reader_plugin(capture)) and needs_reader_plugin(capture):
            return (
                f"no reader plug-in of the project takes {capture.files[0].name}. List its plug-in under `plugins` "
                "again, or `bagmill forget` the capture."
            )
        identity = robot, name, calibration.id if calibration else None, reader.name if reader else None
        if identity not in self._recipes:
            self._recipes[identity] = Recipe.of(project, name, calibration, reader)
        if cuts := self.index.given.cuts(capture.id):
            return self._cut_recipes.setdefault((identity, cuts), self._recipes[identity].with_cuts(cuts))
        return self._recipes[identity]

    def missing_clips(self, state: CaptureState) -> list[tuple[PieceEntry, CameraSpec]]:
        """The cameras whose pictures must be decoded, for a video, statistics or thumbnails."""
        if not state.conversion:
            return []
        return [
            (piece, camera)
            for piece in state.pieces
            for camera in (state.conversion.schema.cameras if piece.usable else ())
            if self.is_incomplete(piece.clips[camera.signal], camera, state.conversion.schema.rate)
        ]

    def is_incomplete(self, clip: Clip, camera: CameraSpec, rate: Fraction) -> bool:
        has = self._derived.has
        is_measured = has("statistics", clip.statistics) and has(measuring.THUMBNAILS, clip.thumbnails)
        return not is_measured or bool(self.missing_videos(clip, camera, rate))

    def missing_videos(self, clip: Clip, camera: CameraSpec, rate: Fraction) -> tuple[Encoder, ...]:
        has = self._derived.has
        return tuple(
            encoder for encoder in self.videos.of(camera, rate) if not has("video", clip.encoded(encoder).video)
        )

    def stored_piece(self, state: CaptureState, number: int, schema: EpisodeSchema | None = None) -> StoredPiece:
        """Its pictures can be read if the `schema` is given. Only for those are the capture's files looked for."""
        folder = self._derived.folder(stored_episodes.KIND, state.key or "")
        if not (schema and schema.cameras):
            return StoredPiece(folder, number)
        changes = picture_changes(schema, state.recipe.plugins if state.recipe else {})
        return StoredPiece(folder, number, self.index.files(state.capture), changes)
