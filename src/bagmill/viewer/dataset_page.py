"""What the page of a dataset is drawn from."""

from itertools import islice
from typing import Any

import numpy as np

from bagmill.catalog.query import collect, scan
from bagmill.commands.diff import diff_versions
from bagmill.errors import StoreError
from bagmill.store.store import Store
from bagmill.store.versions import HELD_OUT, Version, versions_of
from bagmill.viewer.listing import counts, flags_of

_COUNTED = ("task", "success", "robot", "operator", "scene", "calibration_id", "split")
_MOST_BARS, _MOST_REASONS, _MOST_EXAMPLES = 12, 30, 8


def summary(version: Version) -> dict[str, Any]:
    try:
        about = {name: version.settings[name] for name in ("episodes", "published_at", "settings")}
    except (FileNotFoundError, StoreError):
        about = {"damaged": True}
    return {"dataset": version.dataset, "number": version.number, **about}


def describe(store: Store, version: Version) -> dict[str, Any]:
    rows = collect(scan(version.manifest).select(*_COUNTED, "flags", "steps", "duration_s"), None)
    durations = rows["duration_s"].to_numpy()
    heights, edges = np.histogram(durations, int(np.clip(np.sqrt(len(rows)) * 2, 1, _MOST_BARS)))
    return summary(version) | {
        "path": str(version.path),
        "folders": version.folders(sorted(path.name for path in version.path.glob("*/") if path.name != HELD_OUT)),
        "steps": rows["steps"].sum(),
        "duration_s": float(durations.sum()),
        "versions": [summary(earlier) for earlier in reversed(versions_of(store, version.dataset))],
        "counts": {name: counts(rows[name]) for name in _COUNTED} | {"flags": counts(flags_of(rows))},
        "durations": list(zip(edges[:-1].tolist(), edges[1:].tolist(), heights.tolist(), strict=True)),
        "checks": version.checks(),
    }


def difference(store: Store, old: Version, new: Version) -> dict[str, Any]:
    compared = diff_versions(store, old, new)
    kinds = {kind: getattr(compared, kind) for kind in ("added", "removed", "changed")}
    return {
        "counts": {kind: len(changes) for kind, changes in kinds.items()} | {"unchanged": compared.unchanged},
        "settings": compared.settings,
        "reasons": [
            {
                "kind": kind,
                "why": why,
                "count": len(changes),
                "examples": [(change.episode_id, change.capture) for change in changes[:_MOST_EXAMPLES]],
            }
            for kind in kinds
            for why, changes in islice(compared.by_reason(kind).items(), _MOST_REASONS)
        ],
    }
