"""The Dagster instance that the command line and the UI share."""

import json
import os
import uuid
from pathlib import Path

import dagster as dg

from bagmill.assets.names import Names
from bagmill.assets.raw_captures import STORE_ID
from bagmill.store.files import move_into_place
from bagmill.store.store import Store

STORE_TAG = "bagmill/store"  # on runs from the command line

# Capturing a step's output would take the terminal from the progress bars.
_ALWAYS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "compute_logs": {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"},
}
# A sensor that ticks each minute would otherwise fill the disk with skipped ticks.
_SETTINGS = _ALWAYS | {"retention": {"sensor": {"purge_after_days": {"skipped": 2, "failure": 30, "success": 30}}}}


def home_of(store: Store) -> Path:
    return Path(os.environ.get("DAGSTER_HOME") or store.dagster).expanduser().resolve()


def open_instance(store: Store, home: Path | None = None) -> dg.DagsterInstance:
    """The caller holds the store's lock, unless the instance exists already."""
    home = home or home_of(store)
    if home == store.dagster.resolve() and not home.exists():
        # Made aside, since a half-made database would fail every later run.
        draft = store.scratch / uuid.uuid4().hex
        draft.mkdir()
        (draft / "dagster.yaml").write_text(json.dumps(_SETTINGS, indent=2))
        with _instance(draft) as instance:
            _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
        move_into_place(draft, home)
    home.mkdir(parents=True, exist_ok=True)
    return _instance(home)


def names_in(instance: dg.DagsterInstance, store: Store, home: Path) -> list[Names]:
    """The prefixes under which an instance knows this project. A team's instance may hold other projects too."""
    if home == store.dagster.resolve():
        return [Names()]
    prefixes = []
    for key in (key for key in instance.get_asset_keys() if key.path[-1] == "raw_captures"):
        event = instance.get_latest_materialization_event(key)
        metadata = event.asset_materialization.metadata if event and event.asset_materialization else {}
        if "path" not in metadata:
            continue
        root, identity = Path(str(metadata["path"].value)).parent, store.identity()
        # A copy of the store has its ID too, so the ID counts only where the store is gone from its old place.
        has_moved = identity and STORE_ID in metadata and metadata[STORE_ID].value == identity and not root.exists()
        if root == store.root or has_moved:
            prefixes.append((root != store.root, tuple(key.path[:-1])))
    return [Names(prefix) for _, prefix in sorted(prefixes)]


def _instance(home: Path) -> dg.DagsterInstance:
    return dg.DagsterInstance.local_temp(str(home), overrides=_ALWAYS)
