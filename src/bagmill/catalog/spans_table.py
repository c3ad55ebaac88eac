"""The catalog's spans: a person's span labels, and the runs of the recordings' own annotations."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from bagmill.catalog.schema import SPAN_COLUMNS, dtypes
from bagmill.convert.piece_spans import PieceSpan, spans_text
from bagmill.model.labels import as_text
from bagmill.model.spans import Span, painted

_OF_THE_EPISODE = ["episode_id", "capture_id", "capture_name", "robot"]
_LISTED = {name: dtype for name, dtype in dtypes(SPAN_COLUMNS).items() if name not in _OF_THE_EPISODE}


def span_columns(labelled: Sequence[PieceSpan], recorded: Sequence[Span], steps: int, fps: float) -> dict[str, Any]:
    """What an episode's cached row holds of its spans."""
    if not labelled and not recorded:
        return {"spans": [], "span_labels": "[]"}
    by_person = [span.in_steps for span in labelled if not span.in_steps.shapes]
    annotations, given = painted([*recorded, *by_person]), set(by_person)
    listed = [
        _listed(span, span.start / fps, span.end / fps, "label" if span in given else "recording")
        for span in annotations
    ]
    listed += (
        _listed(span.in_steps, span.from_s, span.to_s, "label") | {"cut": f"{span.name}{span.positions}"}
        for span in labelled
        if span.in_steps.shapes
    )
    held = [span for span in (*annotations, *(span.in_steps for span in labelled)) if span.value is not False]
    names = (
        (span.name for span in held),
        (f"{span.name}={as_text(span.value)}" for span in held if span.value is not True),
    )
    covered = Counter[str]()
    for span in annotations:
        covered[span.name] += (span.end - span.start) * (span.value is not False)
    return {
        "spans": sorted({*names[0], *names[1]}),
        "span_labels": spans_text(labelled),
        "_spans": json.dumps(sorted(listed, key=lambda span: span["from_s"])),
        "_shares": json.dumps({name: round(count / steps, 4) for name, count in covered.items()}),
    }


def _listed(span: Span, from_s: float, to_s: float, origin: str) -> dict[str, Any]:
    steps = {"first_step": span.start, "end_step": span.end}
    return {"name": span.name, "value": as_text(span.value), "from_s": from_s, "to_s": to_s, "origin": origin} | steps


def spans_table(row_cache: pl.DataFrame) -> pl.DataFrame:
    """The table of spans.parquet. A cut or split between two episodes is listed once, with the first."""
    listed = pl.col("_spans").str.json_decode(pl.List(pl.Struct(_LISTED | {"cut": pl.String()})))
    spans = row_cache.select(*_OF_THE_EPISODE, "_spans").drop_nulls("_spans").with_columns(listed)
    spans = spans.filter(pl.col("_spans").list.len() > 0).explode("_spans").unnest("_spans")
    return spans.filter(pl.col("cut").is_null() | pl.struct("capture_id", "cut").is_first_distinct())[
        list(SPAN_COLUMNS)
    ]
