"""Tells which captures' cached rows still hold, so that a run need not read their results."""

from itertools import repeat

import polars as pl

from bagmill.catalog.row_cache import clips_of, read_row_cache, schemas_of
from bagmill.catalog.schema import episode_columns
from bagmill.convert import measuring, stored_episodes
from bagmill.convert.recipes import failure_key
from bagmill.convert.states import CaptureState, StoredResults
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.store.keys import key_of
from bagmill.store.records import Capture


class RowKeys:
    """A row key is the hash of all that a converted capture's rows are made from."""

    def __init__(self, index: CaptureIndex) -> None:
        self._index, self._batches = index, index.project.checks.batches
        self._settings_keys: dict[tuple[str, int], str] = {}

    def of(self, state: CaptureState) -> str:
        index, capture, key = self._index, state.capture, state.key or ""
        if (identity := (capture.robot, id(state.recipe))) not in self._settings_keys:
            robot, checks = index.project.settings.robots[capture.robot], index.project.checks
            lineage = state.recipe and state.recipe.lineage()
            self._settings_keys[identity] = key_of(robot.labels, robot.camera_ids, checks.key, lineage)
        sidecar, entries, jump = (
            index.given.sidecar(capture.id),
            index.given.entries(capture.id),
            index.dating.jump(capture),
        )
        said = (sidecar or entries or jump) and key_of(
            sidecar and [sidecar.labels, sidecar.problem, index.given.shares_label_file(capture)],
            [[entry.labels, entry.span_ns, entry.positions, entry.undoes] for entry in entries],
            index.given.filed_at(capture.id),
            jump,
        )
        written_ns = index.store.derived.written_ns
        times = [written_ns(measuring.KIND, measuring.measurements_key(batch, key)) for batch in self._batches]
        return key_of(
            f"{key} {self._settings_keys[identity]} {said} {written_ns(stored_episodes.KIND, key)} {times}",
            f"{capture.robot} {capture.arrival} {capture.start_ns} {capture.origin} {bool(capture.arrays)}",
            capture.name,
        )


def capture_states(results: StoredResults) -> dict[str, CaptureState]:
    """The brief state of each capture that its robot takes, by ID and in order of arrival."""
    index = results.index
    episode_columns(index.project.checks)  # refuses a check's name before any capture is measured
    taken = (capture for capture in index.records.captures.values() if capture.id not in index.left_out)
    cached, row_keys = _cached_row_keys(results), RowKeys(index)
    failures = set(index.store.derived.keys("failures"))

    def from_cache(capture: Capture) -> CaptureState | None:
        if capture.id not in cached or capture.id in index.successors:
            return None
        if capture.id in index.joins.leaders or capture.id in index.joins.rivals:
            return None
        capture = index.joins.joined.get(capture.id, capture)
        if isinstance(recipe := results.recipe_of(capture), str):
            return None
        row_key, episodes = cached[capture.id]
        state = CaptureState(capture, "ok", None, recipe, key := recipe.key(capture), episodes, is_cached=True)
        if row_key != row_keys.of(state):
            return None
        # A failure of checks that have since been mended or removed does not count.
        has_failed = failures and failure_key(key) in failures and results.state_of(capture).status != "ok"
        return None if has_failed else state

    return {
        capture.id: from_cache(capture) or results.state_of(capture).brief
        for capture in sorted(taken, key=lambda c: (c.arrival, c.start_ns or 0, c.robot, c.name, c.id))
    }


def _cached_row_keys(results: StoredResults) -> dict[str, tuple[str, int]]:
    """The row key and the number of rows of each cached capture that lacks no clip."""
    index, row_keys, incomplete = results.index, dict[str, tuple[str, int]](), set()
    cache = read_row_cache(
        index.store.derived, ["capture_id", "_stamp", "_clips", "_layout", "recorded_at", "log_end_ns"]
    )
    rows = cache.select("capture_id", "_stamp", "_clips", pl.col("recorded_at").dt.epoch("ns"), "log_end_ns")
    for (capture_id, row_key, clips, *times_ns), schema in zip(rows.iter_rows(), schemas_of(cache), strict=True):
        if (capture := index.records.captures.get(capture_id)) and capture_id not in index.left_out:
            index.dating.finds_jump(capture, times_ns)  # a new `from` date may reveal one, which changes the row key
        row_keys[capture_id] = row_key, row_keys[capture_id][1] + 1 if capture_id in row_keys else 1
        if any(map(results.is_incomplete, clips_of(clips), schema.cameras, repeat(schema.rate))):
            incomplete.add(capture_id)
    for capture_id in incomplete:
        del row_keys[capture_id]
    return row_keys
