"""Takes the labels that a dataset does not export out of everything that goes into its versions."""

import json
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import polars as pl

from bagmill.catalog.build import Catalog
from bagmill.convert.piece_spans import PieceSpan
from bagmill.errors import did_you_mean, listed
from bagmill.model.episode import EpisodeSchema
from bagmill.model.labels import RECORDED_AT, STANDARD_LABELS, label_name

_CAPTURE_NAME = "capture_name"  # folders and files are often named after people
# These say how a format is to be read, and nothing about who recorded it.
_OF_THE_FORMATS = ("robot_type", "sim", "horizon", "tools")


def exported_rows(rows: pl.DataFrame, labels: Collection[str]) -> pl.DataFrame:
    """The catalog's cached rows with only these labels and annotations."""

    def by_name(values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in labels or name in _OF_THE_FORMATS}

    def of_spans(spans: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [span for span in spans if span["name"] in labels or PieceSpan(**span).in_steps.shapes]

    is_named = pl.element().str.split("=").list.first().is_in([*labels, "cut", "split"])
    return rows.with_columns(
        *(pl.lit(None, rows[name].dtype).alias(name) for name in STANDARD_LABELS if name not in labels),
        pl.col(_CAPTURE_NAME if _CAPTURE_NAME in labels else "capture_id").alias(_CAPTURE_NAME),
        pl.col("spans").list.eval(pl.element().filter(is_named)),
        _rewritten(rows["labels"], by_name),
        _rewritten(rows["_shares"], lambda shares: {name: shares[name] for name in shares if name in labels}),
        _rewritten(rows["span_labels"], of_spans),
    )


def _rewritten(column: pl.Series, change: Callable[[Any], Any]) -> pl.Series:
    texts = column.drop_nulls().unique().to_list()
    changed = [json.dumps(change(json.loads(text)), ensure_ascii=False) for text in texts]
    return column.replace(texts, changed) if texts else column


def exported_schema(schema: EpisodeSchema, labels: Collection[str] | None) -> EpisodeSchema:
    if labels is None:
        return schema
    return replace(schema, annotations=tuple(part for part in schema.annotations if part.name in labels))


def exported_settings(settings: dict[str, Any], labels: Collection[str]) -> dict[str, Any]:
    """A version's settings without those that can quote a label: conditions, groups and the profiles' topics."""
    own = dict(settings["settings"])
    own |= {name: "withheld" for name in ("where", "valid", "limit") if isinstance(own[name], str | dict)}
    profiles = {
        name: profile
        | {
            group: {label: mapping for label, mapping in profile[group].items() if label in labels}
            for group in ("labels", "annotations")
        }
        for name, profile in settings["profiles"].items()
    }
    others = {name: value for name, value in settings.items() if name != "moved_groups"}
    return others | {"settings": own, "profiles": profiles}


def note_on_unknown(catalog: Catalog, labels: Collection[str]) -> str | None:
    """Names in `labels` that no episode has, since a typo would leave a wanted label out."""
    known = {*STANDARD_LABELS, _CAPTURE_NAME, RECORDED_AT}
    if set(labels) <= known:
        return None
    known.update(name for text in catalog.rows["labels"].drop_nulls().unique() for name in json.loads(text))
    schemas = {id(schema): schema for schema in catalog.schemas}.values()
    known.update(part.name for schema in schemas for part in schema.annotations)
    if not (unknown := [name for name in labels if known.isdisjoint([name, label_name(name)])]):
        return None
    return f"No episode has the label {listed(unknown)}, which `labels` names.{did_you_mean(unknown[0], known)}"
