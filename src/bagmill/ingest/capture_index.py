"""Where each capture stands, worked out from the project and the store. Changes nothing."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import polars as pl

from bagmill.catalog.row_cache import clips_of, read_row_cache, schemas_of
from bagmill.convert import measuring, stored_episodes
from bagmill.convert.recipes import Conversion, PieceEntry, Recipe, failure_key
from bagmill.convert.wanted_videos import WantedVideos
from bagmill.errors import BagmillError, did_you_mean, listed
from bagmill.formats.selection import Clip
from bagmill.ingest.dating import Dating
from bagmill.ingest.labels.given import GivenLabels
from bagmill.ingest.location import NOWHERE, CaptureLocation
from bagmill.ingest.patterns import is_choosy, why_left_out
from bagmill.ingest.scan_cache import ScanCache
from bagmill.media.encoders import Encoder
from bagmill.model.episode import CameraSpec
from bagmill.model.units import to_datetime
from bagmill.project.load import Project
from bagmill.quality.measurements import Measurements
from bagmill.readers.discovery.folders import SourceEntry
from bagmill.readers.names import folded, stem
from bagmill.store.keys import key_of
from bagmill.store.records import Capture, Records
from bagmill.store.store import Store


@dataclass(frozen=True, slots=True)
class CaptureState:
    capture: Capture
    status: Literal["ok", "failed", "pending", "superseded", "ignored"]
    reason: str | None = None
    recipe: Recipe | None = None
    key: str | None = None
    episodes: int = 0  # its pieces, once it is aligned
    is_cached: bool = False  # its rows there still hold
    # Only `look_at` gives these.
    conversion: Conversion | None = None
    measurements: tuple[Measurements | None, ...] = ()  # by piece, once it is `ok`

    @property
    def title(self) -> str:
        return f"{self.capture.robot}/{self.capture.name}"

    @property
    def brief(self) -> "CaptureState":
        """Without its results, which are too large to keep for a whole fleet."""
        return replace(self, conversion=None, measurements=())

    @property
    def pieces(self) -> list[PieceEntry]:
        return self.conversion.pieces if self.conversion else []


class CaptureIndex:
    def __init__(self, project: Project, store: Store, records: Records | None = None) -> None:
        """With `records`, it knows only their captures."""
        self.project, self.store = project, store
        self.records = records or Records.read(store)
        self.in_sources: dict[str, SourceEntry] = {}  # by capture ID, once the sources have been listed
        self.videos = WantedVideos(project.settings.datasets.values())
        self._recipes: dict[tuple[str, str, str | None], Recipe] = {}
        self._settings_keys: dict[tuple[str, int], str] = {}

    @cached_property
    def scan_cache(self) -> ScanCache:
        return ScanCache.read(self.store)

    def refresh(self) -> None:
        """After records were added."""
        for name in ("successors", "families", "states", "partitions", "left_out", "given", "dating"):
            self.__dict__.pop(name, None)

    @cached_property
    def successors(self) -> dict[str, str]:
        return self.records.successors()

    @cached_property
    def families(self) -> dict[str, list[str]]:
        """For each current capture, those that it superseded, oldest first, and then itself."""
        found = defaultdict(list)
        for capture in sorted(
            self.records.captures.values(), key=lambda each: (each.id not in self.successors, each.size)
        ):
            found[self.current(capture.id)].append(capture.id)
        return dict(found)

    def current(self, capture_id: str) -> str:
        return self.successors.get(capture_id, capture_id)

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The current captures that their robot's `include` or `exclude` no longer takes, and why."""
        choosy = {name: robot for name, robot in self.project.settings.robots.items() if is_choosy(robot)}
        return {
            capture.id: why_left_out(robot, capture.name)
            for capture in (self.records.captures.values() if choosy else ())
            if (robot := choosy.get(capture.robot))
            and capture.id not in self.successors
            and not robot.takes(capture.name)
        }

    @cached_property
    def states(self) -> dict[str, CaptureState]:
        """Without those that are left out, which count as no loss."""
        taken = (each for each in self.records.captures.values() if each.id not in self.left_out)
        captures = sorted(taken, key=lambda c: (c.arrival, c.start_ns or 0, c.robot, c.name, c.id))
        stamps = self._stamps_in_ledger()
        return {
            capture.id: (capture.id in stamps and self._as_in_ledger(capture, *stamps[capture.id]))
            or self.look_at(capture).brief
            for capture in captures
        }

    @cached_property
    def row_cache(self) -> pl.DataFrame:
        return read_row_cache(self.store.derived)

    def _stamps_in_ledger(self) -> dict[str, tuple[str, int]]:
        """The stamp and the number of rows of each capture that lacks no clip. Finds on the way which clocks jumped."""
        found, lacking = dict[str, tuple[str, int]](), set()
        rows = self.row_cache.select(
            "capture_id", "_stamp", "_clips", pl.col("recorded_at").dt.epoch("ns"), "log_end_ns"
        )
        for (capture_id, stamp, clips, *times_ns), schema in zip(
            rows.iter_rows(), schemas_of(self.row_cache), strict=True
        ):
            if (capture := self.records.captures.get(capture_id)) and capture_id not in self.left_out:
                self.dating.finds_jump(capture, times_ns)
            found[capture_id] = stamp, found[capture_id][1] + 1 if capture_id in found else 1
            if any(map(self._lacks, clips_of(clips), schema.cameras)):
                lacking.add(capture_id)
        for capture_id in lacking:
            del found[capture_id]
        return found

    def _as_in_ledger(self, capture: Capture, stamp: str, episodes: int) -> CaptureState | None:
        if capture.id in self.successors or isinstance(recipe := self.recipe(capture), str):
            return None
        state = CaptureState(capture, "ok", None, recipe, key := recipe.key(capture), episodes, is_cached=True)
        return (
            state if stamp == self.stamp(state) and not self.store.derived.has("failures", failure_key(key)) else None
        )

    def stamp(self, state: CaptureState) -> str:
        """Of all that a converted capture's rows are made from."""
        capture, key, written_ns = state.capture, state.key or "", self.store.derived.written_ns
        if (identity := (capture.robot, id(state.recipe))) not in self._settings_keys:
            robot, checks = self.project.settings.robots[capture.robot], self.project.settings.checks
            lineage = state.recipe and state.recipe.lineage()
            self._settings_keys[identity] = key_of(robot.labels, robot.camera_ids, checks.model_dump_json(), lineage)
        sidecar = self.given.sidecar(capture.id)
        return key_of(
            key,
            self._settings_keys[identity],
            [capture.robot, capture.name, capture.arrival, capture.start_ns, capture.origin, bool(capture.arrays)],
            sidecar and [sidecar.labels, sidecar.problem, self.given.shares_label_file(capture)],
            [[each.labels, each.span_ns] for each in self.given.entries(capture.id)],
            self.given.filed_at(capture.id),
            self.dating.jump(capture),
            [written_ns(stored_episodes.KIND, key), written_ns(measuring.KIND, measuring.measurements_key(key))],
        )

    @cached_property
    def given(self) -> GivenLabels:
        return GivenLabels(self.records, self.successors)

    @cached_property
    def dating(self) -> Dating:
        return Dating(self.project, self.store, self.given, self.files)

    def look_at(self, capture: Capture) -> CaptureState:
        if capture.id in self.successors:
            current = self.records.captures.get(self.successors[capture.id])
            relation = "another form" if capture.arrays else "the beginning"
            return CaptureState(capture, "superseded", f"it is {relation} of {current.name if current else 'another'}")
        recipe = self.recipe(capture)
        if isinstance(recipe, str):
            return CaptureState(capture, "failed", recipe)
        state = CaptureState(capture, "pending", "it has not been converted yet", recipe, key := recipe.key(capture))
        if failure := self.store.derived.get("failures", failure_key(key)):
            return replace(state, status="failed", reason=failure.data["reason"])
        if result := self.store.derived.get(stored_episodes.KIND, key):
            state = replace(state, episodes=len(result.data["pieces"]), conversion=Conversion.of(result.data))
            if any(self.dating.finds_jump(capture, (piece.logged_ns, piece.log_span_ns[1])) for piece in state.pieces):
                return self.look_at(capture)
            measured = self.store.derived.get(measuring.KIND, measuring.measurements_key(key))
            if measured and not self.missing_clips(state):
                measurements = tuple(each and Measurements.of(each) for each in measured.data["pieces"])
                return replace(state, status="ok", reason=None, measurements=measurements)
        return state

    def recipe(self, capture: Capture) -> Recipe | str:
        """Its recipe, or the reason why it has none."""
        robot = capture.robot
        if robot not in self.project.settings.robots:
            return f"the project file no longer has its robot, {robot}. Add it again, or `bagmill forget` the capture."
        if isinstance(time_ns := self.dating.choosing_ns(capture), str):
            return self.given.problem(capture.id) or time_ns  # a broken label file may be what should date it
        name, calibration = self.project.profile_name(robot, time_ns), self.project.calibration(robot, time_ns)
        if name is None:
            when = f"{to_datetime(time_ns):%Y-%m-%d %H:%M} UTC"
            return (
                f"it was recorded on {when}, before any profile of {robot} starts. Give the first an earlier `from`, "
                "or if its clock was set only during the recording, give it the label recorded_at."
            )
        identity = robot, name, calibration.id if calibration else None
        if identity not in self._recipes:
            self._recipes[identity] = Recipe.of(
                name, self.project.settings.profiles[name], self.project.named_files[name], calibration
            )
        return self._recipes[identity]

    def missing_clips(self, state: CaptureState) -> list[tuple[PieceEntry, CameraSpec]]:
        return [
            (piece, camera)
            for piece in state.pieces
            for camera in (state.conversion.schema.cameras if state.conversion and piece.usable else ())
            if self._lacks(piece.clips[camera.signal], camera)
        ]

    def _lacks(self, clip: Clip, camera: CameraSpec) -> bool:
        has = self.store.derived.has
        is_measured = has("statistics", clip.statistics) and has(measuring.THUMBNAILS, clip.thumbnails)
        return not is_measured or bool(self.missing_videos(clip, camera))

    def missing_videos(self, clip: Clip, camera: CameraSpec) -> tuple[Encoder, ...]:
        has = self.store.derived.has
        return tuple(each for each in self.videos.of(camera) if not has("video", clip.encoded(each).video))

    def files(self, capture: Capture) -> CaptureLocation:
        """Where its bytes can be read: the archive, or else its source. Empty if they are in neither."""
        folder = f"{self.store.raw}/{self.archive_folder(capture)}"
        if os.path.isdir(folder):  # noqa: PTH112
            return CaptureLocation(tuple(f"{folder}/{file.name}" for file in capture.files))
        found = self.in_sources.get(capture.id)
        return CaptureLocation.in_source(capture, found, self.store.scratch) if found else NOWHERE

    def archive_folder(self, capture: Capture) -> str:
        return capture.archive or f"{capture.robot}/{capture.id}"

    def content(self, state: CaptureState, piece: PieceEntry) -> stored_episodes.StoredPiece:
        return self.stored_piece(state, piece.number, has_pictures=bool(piece.clips))

    def stored_piece(self, state: CaptureState, number: int, *, has_pictures: bool) -> stored_episodes.StoredPiece:
        folder = self.store.derived.folder(stored_episodes.KIND, state.key or "")
        return stored_episodes.StoredPiece(folder, number, self.files(state.capture) if has_pictures else NOWHERE)

    @cached_property
    def partitions(self) -> dict[str, str]:
        """Each capture's name in Dagster. A capture that reuses another's name has its ID added."""
        names, taken = {}, set()
        for capture in sorted(self.records.captures.values(), key=lambda c: (c.archived_at, c.arrival, c.size, c.id)):
            name = re.sub(r"[\x00-\x1f]|\.{3,}", "_", f"{capture.robot}/{capture.name}")
            names[capture.id] = f"{name} ({capture.id[:8]})" if name in taken else name
            taken.add(name)
        return names

    @cached_property
    def _by_name(self) -> dict[str, list[Capture]]:
        return self._grouped(lambda each: {each.name, f"{each.robot}/{each.name}"})

    @cached_property
    def _by_short_name(self) -> dict[str, list[Capture]]:
        return self._grouped(_short_names)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[Capture]]:
        return self._grouped(lambda each: {folded(each.name), folded(f"{each.robot}/{each.name}")})

    @cached_property
    def _by_folded_short_name(self) -> dict[str, list[Capture]]:
        return self._grouped(lambda each: set(map(folded, _short_names(each))))

    def _grouped(self, names: Callable[[Capture], set[str]]) -> dict[str, list[Capture]]:
        index = defaultdict(list)
        for capture in self.records.captures.values():
            for name in names(capture):
                index[name].append(capture)
        return index

    def find(self, text: str) -> list[Capture]:
        """The captures that a user may mean by an ID, the start of one, a name, or a robot and name."""
        captures = self.records.captures
        if text in captures:
            return [captures[text]]
        name = text.rstrip("/")
        found = self._by_name.get(name) or self._by_short_name.get(name)
        found = found or self._by_folded_name.get(folded(name)) or self._by_folded_short_name.get(folded(name))
        found = found or [each for each in captures.values() if len(text) >= 6 and each.sha256.startswith(text.lower())]
        return [each for each in found if self.current(each.id) == each.id] or found

    def find_one(self, text: str) -> Capture:
        found = self.find(text)
        if len(found) > 1:
            choices = listed(f"{each.id} ({each.robot}/{each.name})" for each in found)
            raise BagmillError(f"{text!r} could be any of {choices}. Give its ID.")
        if not found:
            hint = did_you_mean(text, [each.name for each in self.records.captures.values()][:1000])
            raise BagmillError(f"No capture has the ID or name {text!r}.{hint} `bagmill captures` lists them.")
        return found[0]


def _short_names(capture: Capture) -> set[str]:
    last = capture.name.rpartition("/")[2]
    return {stem(capture.name), f"{capture.robot}/{stem(capture.name)}", last, stem(last)}
