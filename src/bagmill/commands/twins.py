"""Finds the other captures that hold the same takes as one that is to be forgotten."""

from collections import Counter
from typing import NamedTuple

from bagmill.catalog.build import Catalog
from bagmill.quality.flags import EXCLUDE
from bagmill.store.records import LabelEntry

_SLACK = 1.1  # two recorders never start and stop at quite the same time


class Twins(NamedTuple):
    copies: list[str]  # the IDs of the captures that hold nothing else
    exclusions: list[LabelEntry]  # for such episodes of the bags that hold more


def find_twins(catalog: Catalog, capture_id: str) -> Twins:
    index = catalog.index
    ids, steps = (catalog.rows[name].to_list() for name in ("capture_id", "steps"))
    staying = catalog.comparison.twins | catalog.comparison.repeats
    asked = [row for row, holder in enumerate(ids) if holder == capture_id]
    takes = {staying.get(row, row) for row in asked}
    rows = [row for row, holder in enumerate(ids) if staying.get(row, row) in takes and holder != capture_id]
    sizes, twinned = Counter(ids), Counter(ids[row] for row in rows)
    longest = _SLACK * max((steps[row] for row in asked), default=0)
    larger = {
        ids[row]
        for row in rows
        if twinned[ids[row]] < sizes[ids[row]] or (steps[row] > longest and not catalog.schemas[row].is_stepped)
    }
    copies = [holder for holder in twinned if holder not in larger]
    # One that is left out or has failed was compared with none, but its record has a hash of its numbers.
    if numbers := (index.records.captures[capture_id].arrays or {}).get("numbers"):
        same = (
            capture.id
            for capture in index.records.captures.values()
            if capture.arrays and capture.arrays["numbers"] == numbers
        )
        copies += sorted(set(map(index.current, same)) - {capture_id, *sizes})
    spans = catalog.rows["capture_id", "log_start_ns", "log_end_ns", "episode_id"][
        [row for row in rows if ids[row] in larger]
    ]
    return Twins(
        copies, [LabelEntry(holder, {EXCLUDE: True}, (start, end), name) for holder, start, end, name in spans.rows()]
    )
