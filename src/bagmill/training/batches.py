"""Items that were read as one batch, which torch's DataLoader makes into a batch again without stacking them."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from bagmill.model.episode import Array

_LEAST_BYTES = 1 << 16  # a smaller part of an item is quickly copied


class _Row(np.ndarray[Any, Any]):
    """An item's part of a batch's array. A copy or a view of it has no `batch`."""

    batch: Array | None = None
    place = 0


def as_items(values: Any, count: int) -> list[Any]:
    """Nested arrays or tensors, divided along their first axis."""
    if isinstance(values, dict):
        parts = {name: as_items(inner, count) for name, inner in values.items()}
        return [{name: rows[place] for name, rows in parts.items()} for place in range(count)]
    # This is torch's way to teach its default `collate_fn` a type. Without a DataLoader, the module is not loaded.
    collating = sys.modules.get("torch.utils.data._utils.collate")
    if not collating or not isinstance(values, np.ndarray) or values[:1].nbytes < _LEAST_BYTES:
        return list(values)
    collating.default_collate_fn_map[_Row] = _collated
    rows: list[Any] = list(values.view(_Row))
    for place, row in enumerate(rows):
        row.batch, row.place = values, place
    return rows


def _collated(rows: Sequence[Any], *, collate_fn_map: dict[Any, Any]) -> Any:
    import torch

    batch = rows[0].batch
    places = [row.place if isinstance(row, _Row) and row.batch is batch else None for row in rows]
    if batch is None or places != list(range(len(batch))):
        return collate_fn_map[np.ndarray](list(map(np.asarray, rows)), collate_fn_map=collate_fn_map)
    # A worker's queue would share it too, but if shared memory then ran out, the loader would wait for ever.
    return torch.from_numpy(batch).share_memory_() if torch.utils.data.get_worker_info() else torch.from_numpy(batch)
