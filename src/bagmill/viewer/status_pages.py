"""What the pages Datasets and Captures are drawn from. They only cut the status to size, and judge nothing."""

from collections import Counter
from typing import Any

from bagmill.catalog.query import plain_rows
from bagmill.project.load import Project
from bagmill.store.store import Store
from bagmill.store.versions import dataset_names, latest_version
from bagmill.viewer import dataset_page
from bagmill.viewer.live_status import KnownStatus

CAPTURE_ROWS = 200


def summary(known: KnownStatus) -> dict[str, Any]:
    """Until the first status is worked out, `is_known` is false and only the keys of its own state are there."""
    answer = {name: getattr(known, name) for name in ("revision", "error", "is_running", "is_updating")}
    if not (findings := known.findings):
        return answer | {"is_known": False}
    counts = Counter(dict(findings.captures["state"].value_counts().rows()))
    ordered = {state: counts[state] for state in findings.captures["state"].unique(maintain_order=True)}
    return answer | findings.summary | {"is_known": True, "counts": ordered}


def datasets(known: KnownStatus, project: Project, store: Store) -> dict[str, Any]:
    """Each dataset of the project file in its order, and then those that only the store still has."""
    answer = summary(known)
    states, rows = answer.get("dataset_states", {}), []
    for name in dict.fromkeys([*project.settings.datasets, *dataset_names(store)]):
        latest, settings = latest_version(store, name), project.settings.datasets.get(name)
        if latest or settings:
            rows.append(
                (dataset_page.summary(latest) if latest else {"dataset": name})
                | ({"settings": settings.model_dump(mode="json")} if settings else {})
                | {"is_in_project": settings is not None, "status": states.get(name)}
                | {"uploads": [upload for upload in answer.get("uploads", ()) if upload["dataset"] == name]}
            )
    return answer | {"rows": rows}


def captures(known: KnownStatus, state: str | None, page: int) -> dict[str, Any]:
    if not known.findings:
        return summary(known) | {"rows": [], "page": 1, "pages": 1}
    rows = known.findings.captures.filter(state=state) if state else known.findings.captures
    pages = max(1, -(-len(rows) // CAPTURE_ROWS))
    page = min(page, pages)
    shown = plain_rows(rows.slice((page - 1) * CAPTURE_ROWS, CAPTURE_ROWS))
    return summary(known) | {"rows": shown, "page": page, "pages": pages}
