"""The catalog step: gives each episode a row with its labels, lineage and flags, and writes the Parquet files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import polars as pl

from bagmill.catalog.captures_table import capture_row, ignored_rows, unarchived_rows
from bagmill.catalog.comparison import Comparison
from bagmill.catalog.row_cache import save_row_cache, schemas_of
from bagmill.catalog.row_keys import capture_states
from bagmill.catalog.rows import updated_rows
from bagmill.catalog.schema import CAPTURE_COLUMNS, dtypes
from bagmill.catalog.spans_table import spans_table
from bagmill.catalog.tables import CAPTURES_FILE, EPISODES_FILE, SPANS_FILE, Row, episode_table, save_tables, table_of
from bagmill.convert.states import CaptureState, StoredResults
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.model.credentials import left_out_note
from bagmill.model.episode import EpisodeSchema


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """The catalog in memory. A row has the same number in `rows`, `schemas`, `comparison` and `episodes`."""

    results: StoredResults
    states: Mapping[str, CaptureState]
    rows: pl.DataFrame  # what each episode is by itself, in the columns of the row cache
    schemas: list[EpisodeSchema]
    comparison: Comparison  # what only the other episodes tell of it
    has_new_rows: bool

    @cached_property
    def episodes(self) -> pl.DataFrame:
        """The table of episodes.parquet."""
        return episode_table(self.comparison.applied())

    @property
    def index(self) -> CaptureIndex:
        return self.results.index

    @cached_property
    def credential_notes(self) -> dict[str, str]:
        """By capture ID, which of its labels were left out for being credentials."""
        names = self.rows["capture_id", "_credentials"].drop_nulls()
        return {capture_id: left_out_note(credentials) for capture_id, credentials in names.rows()}


def build_catalog(results: StoredResults, states: Mapping[str, CaptureState]) -> Catalog:
    rows, has_new_rows = updated_rows(results, states)
    schemas = schemas_of(rows)
    comparison = Comparison(rows, schemas, results.index.project.checks)
    return Catalog(results, states, rows, schemas, comparison, has_new_rows)


def current_catalog(index: CaptureIndex) -> Catalog:
    """The catalog of what is converted already, for commands that convert nothing."""
    results = StoredResults(index)
    return build_catalog(results, capture_states(results))


def write_catalog(catalog: Catalog, failures: Mapping[str, str]) -> dict[str, str]:
    """`failures` explains the captures that could not be archived. Returns what is ignored and why, by name."""
    store, ignored = catalog.index.store, ignored_rows(catalog.results)
    archived = (_archived_row(catalog, state) for state in catalog.states.values())
    rows = chain(archived, unarchived_rows(catalog.index, failures), ignored.values())
    captures, spans = table_of(rows, dtypes(CAPTURE_COLUMNS)), spans_table(catalog.rows)
    save_tables(store, {EPISODES_FILE: catalog.episodes, CAPTURES_FILE: captures, SPANS_FILE: spans})
    if catalog.has_new_rows:
        save_row_cache(store.derived, catalog.rows)
    return {name: row["reason"] for name, row in ignored.items()}


def _archived_row(catalog: Catalog, state: CaptureState) -> Row:
    row = capture_row(catalog.results, state)
    if row["status"] == "ok" and state.capture.id in catalog.credential_notes:
        row["reason"] = catalog.credential_notes[state.capture.id]
    return row
