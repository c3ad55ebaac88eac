"""Turns rows into tables, and writes the catalog's Parquet files."""

import hashlib
import io
import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import islice
from typing import Any

import polars as pl

from bagmill.catalog.query import scan
from bagmill.catalog.schema import EPISODE_COLUMNS, declared_among, dtypes, label_column
from bagmill.model.labels import STANDARD_LABELS, Labels
from bagmill.store.files import DamagedRecordError, checksum, read_sealed, sealed, write_whole
from bagmill.store.store import Store

Row = dict[str, Any]

TABLES = EPISODES_FILE, CAPTURES_FILE, SPANS_FILE = "episodes.parquet", "captures.parquet", "spans.parquet"
CHECKSUMS_FILE = "checksums.json"
NOT_WRITTEN = ""  # among a file's hashes, until the file is first written
MAX_LABEL_COLUMNS = 200

_MOST_SHARES = 50
_ROW_GROUP = 5_000
_BATCH = 500  # parsing JSON takes ten times the memory of its result


def table_of(rows: Iterable[Row], schema: Mapping[str, pl.DataType], parsed: Collection[str] = ()) -> pl.DataFrame:
    """Build a table a batch at a time. The rows have the `parsed` columns as JSON text."""
    rows, parts, given = iter(rows), [pl.DataFrame(schema=schema)], {**schema, **dict.fromkeys(parsed, pl.String())}
    while batch := list(islice(rows, _BATCH)):
        part = pl.DataFrame([_series(name, [row.get(name) for row in batch], given[name]) for name in schema])
        parts.append(part.with_columns(pl.col(name).str.json_decode(schema[name]) for name in parsed))
    return pl.concat(parts)


def _series(name: str, values: list[Any], dtype: pl.DataType) -> pl.Series:
    if dtype != pl.String:
        return pl.Series(name, values, dtype)
    # Gathered texts share their bytes, and most rows have the same long ones.
    numbers = {text: number for number, text in enumerate(dict.fromkeys(values))}
    return pl.Series(name, list(numbers), dtype).gather([numbers[text] for text in values])


def rearranged(table: pl.DataFrame, rows: pl.Series | None = None) -> pl.DataFrame:
    """These rows, or all, in one piece. It empties `table` a column at a time, so that no two copies are held."""
    # Joined first: to gather from several pieces, polars makes an array of each row's list and a copy of each text.
    columns = (table.drop_in_place(name).rechunk() for name in table.columns)
    return pl.DataFrame([column if rows is None else column.gather(rows) for column in columns])


def episode_table(row_cache: pl.DataFrame) -> pl.DataFrame:
    """The catalog's form of some cached rows, with a column for each label that they have."""
    texts, dtype = row_cache["findings"], EPISODE_COLUMNS["findings"].dtype
    findings = [texts.slice(start, _BATCH).str.json_decode(dtype) for start in range(0, max(len(texts), 1), _BATCH)]
    table = row_cache.with_columns(findings=pl.concat(findings).rechunk())[declared_among(row_cache.columns)]
    labels = list(map(cache(json.loads), table["labels"]))
    counts = Counter(name for episode_labels in labels for name, value in episode_labels.items() if value is not None)
    names = sorted(sorted(counts, key=lambda name: (-counts[name], name))[:MAX_LABEL_COLUMNS])
    table = table.hstack(
        [
            label_series(label_column(name, table.columns), [episode_labels.get(name) for episode_labels in labels])
            for name in names
        ]
    )
    return table.hstack(_share_columns(row_cache, table.columns))


def _share_columns(row_cache: pl.DataFrame, taken: Collection[str]) -> list[pl.Series]:
    """For each annotation, a column `NAME_share`: the share of each episode's steps that have it."""
    if row_cache["_shares"].null_count() == len(row_cache):
        return []
    shares = [json.loads(text or "{}") for text in row_cache["_shares"]]
    counts = Counter(name for episode in shares for name in episode if f"{name}_share" not in taken)
    names = sorted(sorted(counts, key=lambda name: (-counts[name], name))[:_MOST_SHARES])
    return [pl.Series(f"{name}_share", [episode.get(name, 0.0) for episode in shares], pl.Float64) for name in names]


def label_series(name: str, values: list[Any]) -> pl.Series:
    kinds = {type(value) for value in values if value is not None}
    if len(kinds) == 1 and kinds != {list}:
        return pl.Series(name, values)
    if kinds == {list}:
        return pl.Series(name, values, pl.List(pl.String))
    if kinds == {int, float}:
        return pl.Series(name, values, pl.Float64, strict=False)
    return pl.Series(
        name, [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
    )


def labels_of(row: Row) -> Labels:
    """All the labels of a row whose JSON columns have been parsed."""
    return {name: row[name] for name in STANDARD_LABELS} | dict(row["labels"])


def without_unused_labels(episodes: pl.DataFrame) -> pl.DataFrame:
    """Some rows of the catalog, less the columns that only other rows gave it."""
    declared = declared_among(episodes.columns)
    return episodes.drop(column.name for column in episodes if column.name not in declared and column.is_null().all())


def to_parquet(table: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    table.rechunk().write_parquet(file, row_group_size=_ROW_GROUP)
    return file.getvalue()


def save_tables(store: Store, tables: dict[str, pl.DataFrame]) -> list[str]:
    """Replace the files that differ, and return their names."""
    contents = {name: to_parquet(table) for name, table in tables.items()}
    new = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    old = {name: checksum(path).sha256 for name in tables if (path := store.catalog / name).exists()}
    known = known_checksums(store)
    # The hashes go first, and allow the old file or none too, so that a kill in between does not look like damage.
    if any(new[name] not in known.get(name, ()) for name in tables):
        before = {name: {old[name]} & set(known.get(name, ())) if name in old else {NOT_WRITTEN} for name in tables}
        write_whole(
            store.catalog / CHECKSUMS_FILE, sealed(known := {name: [new[name], *before[name]] for name in tables})
        )
    changed = [name for name in tables if old.get(name) != new[name]]
    for name in changed:
        write_whole(store.catalog / name, contents[name])
    if any(NOT_WRITTEN in hashes for hashes in known.values()):
        write_whole(store.catalog / CHECKSUMS_FILE, sealed({name: [new[name]] for name in tables}))
    return changed


def known_checksums(store: Store) -> dict[str, list[str]]:
    try:
        return dict(read_sealed(store.catalog / CHECKSUMS_FILE))
    except (FileNotFoundError, DamagedRecordError):
        return {}


def catalog_faults(store: Store) -> dict[str, str]:
    """By column, how the episodes file as written departs from its declaration."""
    table = scan(store.catalog / EPISODES_FILE)
    found = table.collect_schema()
    faults = {
        name: f"is {found.get(name, 'missing')}, not {dtype}"
        for name, dtype in dtypes(EPISODE_COLUMNS).items()
        if name not in found or found[name] != dtype
    }
    if not faults and table.select(pl.col("episode_id").is_duplicated().any()).collect().item():
        faults["episode_id"] = "holds an ID twice"
    return faults
