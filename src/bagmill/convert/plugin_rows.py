"""The `row` that a check plug-in sees: an episode's ID, facts and labels, before it is measured."""

import json
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from typing import Any

from bagmill.convert.episode_ids import episode_ids
from bagmill.convert.episode_labels import labels_of_pieces
from bagmill.convert.recipes import Conversion, Recipe
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.model.labels import STANDARD_LABELS
from bagmill.store.keys import key_of
from bagmill.store.records import Capture

Row = dict[str, Any]


def rows_for_checks(index: CaptureIndex, capture: Capture, recipe: Recipe, conversion: Conversion) -> list[Row]:
    """Each piece's `row` as a check plug-in gets it: the catalog's row, less what checks and dates add."""
    shared = {"capture_id": capture.id, "capture_name": capture.name, "capture_sha256": capture.sha256}
    rows, pieces_labels = [], labels_of_pieces(index, capture, conversion)
    for piece, episode_id, (labels, *_) in zip(
        conversion.pieces, episode_ids(capture, conversion), pieces_labels, strict=True
    ):
        others = {name: labels[name] for name in sorted(labels) if name not in STANDARD_LABELS}
        others = {name: value for name, value in others.items() if value is not None}
        facts = piece.facts.to_json()
        row = others | {name: facts[name] for name in ("start_ns", "steps", "duration_s", "partial", "reason")}
        row |= {name: json.loads(facts[name]) for name in ("sources", "calibration")}
        row |= {"fps": float(conversion.schema.rate), "episode_key": piece.key}
        row |= shared | recipe.lineage() | {name: labels.get(name) for name in STANDARD_LABELS}
        rows.append(row | {"episode_id": episode_id, "robot": capture.robot, "labels": others})
    return rows


def values_key(rows: list[Row], names: Collection[str]) -> str:
    """The key of what the rows hold under these names."""
    return key_of([[row.get(name) for name in sorted(names)] for row in rows])


class WatchedRow(Mapping[str, Any]):
    """Notes which fields a check reads, so that the check runs again when one of those changes, and only then."""

    def __init__(self, row: Row, read: set[str]) -> None:
        self._row, self._read = deepcopy(row), read

    def __getitem__(self, name: str) -> Any:
        self._read.add(str(name))
        return self._row[name]

    def __repr__(self) -> str:
        return repr(dict(self))

    def __iter__(self) -> Iterator[str]:
        self._read.add("labels")  # which fields there are depends on the labels
        return iter(self._row)

    def __len__(self) -> int:
        return len(list(iter(self)))
