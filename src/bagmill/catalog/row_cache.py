"""Keeps each episode's row between runs, so that a run reads the results of only the captures that changed.

A capture's rows carry a row key of all that went into them, and are used only while that is still the same.
"""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple
from functools import lru_cache

import polars as pl

from bagmill.catalog.schema import dtypes, episode_columns
from bagmill.catalog.tables import rearranged
from bagmill.convert.recipes import schema_of
from bagmill.converters import RELEASE, VERSIONS
from bagmill.formats.selection import FACTS, Clip
from bagmill.model.episode import EpisodeSchema
from bagmill.quality.registry import Checks
from bagmill.store.derived import Derived
from bagmill.store.keys import key_of

KIND, _FILE = "ledger", "ledger.parquet"

# Beside the catalog's columns, which lack what comparing episodes adds.
_OWN_COLUMNS: dict[str, pl.DataType] = {
    "findings": pl.String(),  # as JSON text
    "_stamp": pl.String(),
    "_digest": pl.String(),  # of what an export says of it
    "_piece": pl.Int32(),  # its number in its capture
    "_set_order": pl.String(),  # empty for a bag's
    "_demonstration": pl.String(),  # the ID of its first piece
    "_is_excluded": pl.Boolean(),
    "_credentials": pl.String(),  # the names of those that were left out of its labels; null if none was
    "_spans": pl.String(),  # its rows of spans.parquet, as JSON; null if it has none, as is the next
    "_shares": pl.String(),
    "_layout": pl.String(),
    "_clips": pl.String(),  # empty if alignment rejected it, as the next four are null
    "_summary": pl.String(),
    "_trace": pl.String(),
    "_views": pl.String(),
    "_strokes": pl.String(),
}


def cached_columns(checks: Checks) -> dict[str, pl.DataType]:
    return dtypes(episode_columns(checks)) | _OWN_COLUMNS


def row_cache_key() -> str:
    return key_of(RELEASE, VERSIONS, list(cached_columns(Checks())), FACTS)


def read_row_cache(derived: Derived, columns: list[str] | None = None) -> pl.DataFrame:
    """The table is empty if there is no cache, or it is damaged."""
    with suppress(OSError):
        if result := derived.get(KIND, row_cache_key()):
            content = result.path(_FILE).read_bytes()
            if hashlib.sha256(content).hexdigest() == result.files[_FILE].sha256:
                return rearranged(pl.read_parquet(content, columns=columns))
    return pl.DataFrame(schema=cached_columns(Checks()))


def save_row_cache(derived: Derived, table: pl.DataFrame) -> None:
    # Written by Python, whose error for a full disk is an OSError.
    table.write_parquet(content := io.BytesIO(), row_group_size=5000, statistics=False)
    with derived.making(KIND, row_cache_key()) as draft:
        (draft.folder / _FILE).write_bytes(content.getbuffer())


@lru_cache(maxsize=256)
def schema_text(schema: EpisodeSchema) -> str:
    return json.dumps(schema.to_json())


def schemas_of(row_cache: pl.DataFrame) -> list[EpisodeSchema]:
    """Each row's schema. Equal ones are the same object."""
    texts = row_cache["_layout"].unique()
    distinct = [schema_of(text) for text in texts]
    numbers = row_cache["_layout"].replace_strict(texts, range(len(texts)), return_dtype=pl.Int32)
    return [distinct[number] for number in numbers]


def clips_text(clips: dict[str, Clip], schema: EpisodeSchema) -> str:
    return ",".join(" ".join(astuple(clips[camera.signal])[:3]) for camera in schema.cameras)


def clips_of(text: str) -> Iterator[Clip]:
    """A row's clips, in the order of its schema's cameras."""
    return map(_clip, text.split(",") if text else ())


def clip_at(text: str, place: int) -> Clip:
    return _clip(text.split(",")[place])


def _clip(text: str) -> Clip:
    frames, statistics, video = text.split()
    return Clip(frames, statistics, video)
