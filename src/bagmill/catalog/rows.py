"""Makes the catalog's row for each stored piece, with its labels, lineage and flags."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

import polars as pl

from bagmill.catalog.row_cache import cached_columns, clips_text, read_row_cache, schema_text
from bagmill.catalog.row_keys import RowKeys
from bagmill.catalog.spans_table import span_columns
from bagmill.catalog.tables import Row, rearranged, table_of
from bagmill.convert.episode_ids import episode_ids
from bagmill.convert.episode_labels import labels_of_pieces
from bagmill.convert.piece_spans import spans_of_piece
from bagmill.convert.recipes import PieceEntry
from bagmill.convert.states import CaptureState, StoredResults
from bagmill.errors import LabelError
from bagmill.formats.selection import Member
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.model.credentials import masked
from bagmill.model.dates import DAY_NS, is_date, period_of
from bagmill.model.labels import RECORDED_AT, STANDARD_LABELS
from bagmill.model.spans import annotated_schema
from bagmill.model.units import to_datetime
from bagmill.project.mappings import CameraMapping
from bagmill.quality.flags import EXCLUDE, NOTES, Finding
from bagmill.readers.names import natural_order
from bagmill.store.keys import key_of

# The order of every dataset: by the run that first saw the capture, then by time, or for a set's episodes by name.
_ORDER = ["arrival", "_set_order", "recorded_at", "capture_name", "episode_id"]

_shown = lru_cache(maxsize=256)(masked)  # a camera's ID may be its URL, with a password


def updated_rows(results: StoredResults, states: Mapping[str, CaptureState]) -> tuple[pl.DataFrame, bool]:
    """A row for each piece, and whether they differ from the row cache. Only captures that changed are read."""
    cached, row_keys = read_row_cache(results.index.store.derived), RowKeys(results.index)
    if cached.schema != (columns := cached_columns(results.index.project.checks)):
        cached = pl.DataFrame(schema=columns)  # the check plug-ins changed, so the cache is of no use
    converted = [state for state in states.values() if state.status == "ok"]
    changed = [state.capture for state in converted if not state.is_cached]
    if not changed and sum(state.episodes for state in converted) == len(cached):
        return cached, False
    same = pl.Series([state.capture.id for state in converted if state.is_cached], dtype=pl.String)
    # `status` holds no lock, so a result may have gone since.
    whole = (state for state in map(results.state_of, changed) if state.status == "ok")
    rows = (row for state in whole for row in _labelled_and_flagged_rows(results, state, row_keys.of(state)))
    stays = pl.col("capture_id").is_in(same.implode()) | (pl.col("_row") >= len(cached))
    both = pl.concat([cached, table_of(rows, columns, parsed=["sources"])])
    order = both["capture_id", *_ORDER].with_row_index("_row").filter(stays).sort(_ORDER)["_row"]
    del cached  # so that each column is freed once it is copied
    return rearranged(both, order), True


def _labelled_and_flagged_rows(results: StoredResults, state: CaptureState, row_key: str) -> Iterator[Row]:
    """One capture's rows. Whatever this reads of the settings and records must be in `RowKeys`."""
    assert state.recipe is not None
    assert state.conversion is not None
    index, capture, recipe, schema = results.index, state.capture, state.recipe, state.conversion.schema
    robot = index.project.settings.robots[capture.robot]
    plugins = [*recipe.all_plugins, *index.project.plugins.of_kind("check").values()]
    cameras = {
        source.removeprefix("cameras."): recipe.corrections.camera(source).id
        or robot.camera_ids.get(source.removeprefix("cameras."), camera.topic[0])
        for source, camera in recipe.profile.mappings()
        if isinstance(camera, CameraMapping) and source in schema.signals
    }
    shared = {
        "capture_id": capture.id,
        "capture_name": capture.name,
        "capture_sha256": capture.sha256,
        "robot": capture.robot,
        "arrival": capture.arrival,
        "fps": float(schema.rate),
        "camera_ids": json.dumps({name: _shown(camera_id) for name, camera_id in cameras.items()}, ensure_ascii=False),
        "plugins": ", ".join(dict.fromkeys(plugin.lineage for plugin in plugins)) or None,
        **recipe.lineage(),
        "_stamp": row_key,
        "_set_order": _sortable(capture.name) if capture.arrays else "",
    }
    problem, ids, demonstration = index.given.problem(capture.id), episode_ids(capture, state.conversion), ""
    pieces_labels = labels_of_pieces(index, capture, state.conversion)
    given_spans = [*recipe.cuts, *index.given.annotations(capture.id)]
    for piece, (labels, is_unclear, credentials) in zip(state.pieces, pieces_labels, strict=True):
        others = {
            name: labels[name] for name in sorted(labels) if name not in STANDARD_LABELS and labels[name] is not None
        }
        row: Row = shared | piece.facts.to_json() | {name: labels.get(name) for name in STANDARD_LABELS}
        notes = piece.facts.flags + ["unclear_success"] * is_unclear
        findings = [Finding(flag, None, 0.0, round(row["duration_s"], 4), None, NOTES[flag]) for flag in notes]
        findings += (Finding(*defect) for defect in piece.facts.defects)
        if measured := state.measurements[piece.number]:
            findings += measured.findings(index.project.checks, row["fps"])
            row.update(measured.numbers, _summary=measured.summary, _trace=measured.trace)
            row.update(_views=measured.views, _strokes=measured.strokes)
        row.update(
            episode_id=ids[piece.number],
            episode_key=piece.key,
            labels=json.dumps(others, ensure_ascii=False),
            recorded_at=to_datetime(_recorded_ns(index, state, piece, labels.get(RECORDED_AT))),
            holds_end=piece.holds_end,
            log_start_ns=piece.log_span_ns[0],
            log_end_ns=piece.log_span_ns[1],
            flags=list(dict.fromkeys(finding.flag for finding in findings)),
            findings=json.dumps([finding._asdict() for finding in findings]) if findings else "[]",
        )
        if problem:
            # Falling back on weaker labels could publish a failure as a success.
            row.update(status="rejected", success=None, reason=problem)
        demonstration = demonstration if piece.continues else row["episode_id"]
        spans = []
        if given_spans and piece.facts.steps:
            spans = spans_of_piece(given_spans, piece, results.stored_piece(state, piece.number).positions(schema))
        annotations, digest = [span.in_steps for span in spans if not span.in_steps.shapes], Member.digest_of(row)
        yield row | {
            **span_columns(spans, piece.runs, piece.facts.steps, row["fps"]),
            "_digest": key_of(digest, annotations) if annotations else digest,
            "_layout": schema_text(annotated_schema(schema, annotations) if annotations else schema),
            "_piece": piece.number,
            "_demonstration": demonstration,
            "_is_excluded": labels.get(EXCLUDE) is True,
            "_credentials": ", ".join(credentials) or None,
            "_clips": clips_text(piece.clips, schema) if piece.usable else "",
        }


def _recorded_ns(index: CaptureIndex, state: CaptureState, piece: PieceEntry, label: object) -> int:
    """The label dates the first piece of a capture whose files give no date, and the others follow."""
    assert state.conversion is not None
    if index.dating.jump(state.capture) and (given_ns := index.dating.recorded_ns(state.capture)):
        # Only the pieces on the label's side of the jump have a time of their own.
        return piece.logged_ns if 0 <= piece.logged_ns - given_ns < DAY_NS else given_ns
    if is_date(piece.logged_ns):
        return piece.logged_ns
    if label is not None:
        with suppress(LabelError):
            return period_of(label).first_ns + piece.log_span_ns[0] - state.conversion.log_start_ns
    return state.capture.start_ns or 0 if piece.facts.recorded_ns is None else piece.logged_ns


def _sortable(name: str) -> str:
    """Text that sorts in the name's natural order."""
    return "\0".join(part if isinstance(part, str) else f"{len(str(part)):04d}{part}" for part in natural_order(name))
