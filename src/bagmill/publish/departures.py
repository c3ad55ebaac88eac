"""Records in a new version why it lacks episodes of the version before, for `diff` to tell later.

`forget` must leave no trace of a capture in a version that stays. So an episode is given only by its row in the earlier
version, which `forget` removes with the capture, and its reason by one of a few fixed words.
"""

from collections import defaultdict
from typing import Any

import polars as pl

from bagmill.align.cutting import CUT_AWAY
from bagmill.catalog.build import Catalog
from bagmill.catalog.query import collect, scan
from bagmill.errors import StoreError
from bagmill.model.spans import CUT
from bagmill.publish.plans import DatasetPlan
from bagmill.publish.reasons import FLAGS
from bagmill.quality.flags import EXCLUDE
from bagmill.store.versions import MANIFEST


def departures(catalog: Catalog, plan: DatasetPlan, manifest: pl.DataFrame) -> dict[str, Any] | None:
    """The earlier version's number under `from`, and the numbers of its `rows` that left, by reason."""
    if plan.latest is None:
        return None
    try:
        before = collect(scan(plan.latest.path / MANIFEST).select("episode_id", "capture_id"), None)
    except StoreError:
        return None
    now = catalog.rows.select("episode_id", "status", "reason", "_is_excluded").with_row_index("row")
    gone = before.with_row_index("old_row").join(manifest.select("episode_id"), "episode_id", "anti")
    gone = gone.join(now, "episode_id", "left").sort("old_row")
    rows = defaultdict(list)
    for old_row, _, capture_id, row, status, why, is_excluded in gone.iter_rows():
        if row is None:
            reason = _fate_of_capture(catalog, capture_id)
        elif is_excluded or status != "ok":
            reason = EXCLUDE if is_excluded else CUT if why.startswith(CUT_AWAY) else "rejected"
        elif row in plan.flagged:
            reason = FLAGS + ",".join(plan.flagged[row])
        else:
            reason = plan.omitted[row].kind if row in plan.omitted else "where"
        rows[reason].append(old_row)
    return {"from": plan.latest.number, "rows": rows}


def _fate_of_capture(catalog: Catalog, capture_id: str) -> str:
    """Why the catalog has no such episode."""
    current = catalog.index.current(capture_id)
    if current in catalog.index.left_out:
        return "ignored"
    state = catalog.states.get(current)
    return "split" if state and state.status == "ok" else "unconverted"
