"""The sensor that tells Dagster what `bagmill status` knows to be stale."""

from pathlib import Path

import dagster as dg

from bagmill.assets.names import Names
from bagmill.assets.settings import dependents, is_shown, observations, versions_seen
from bagmill.converters import VERSIONS
from bagmill.errors import BagmillError
from bagmill.project.load import Project, load_project
from bagmill.store.keys import key_of
from bagmill.store.records import record_names
from bagmill.store.store import Store
from bagmill.store.versions import latest_version


def staleness_sensor(names: Names, root: Path) -> dg.SensorDefinition:
    @dg.sensor(name=names.of("staleness"), minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING)
    def staleness(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Marks assets as stale when a setting or a label changes. It launches nothing, and lists no source."""
        try:
            project = load_project(root)
            store = Store(project.store_path)
            watched = [names.key("raw_captures"), *dependents(names, project.settings.datasets).values()]
            if not store.format_file.exists() or store.is_locked():
                return dg.SensorResult(skip_reason="A run is under way, or there has been none.")
            # Taken first, so that a change while the status is worked out is seen at the next tick.
            digest = key_of(_inputs(project, store), [versions_seen(context.instance, key) for key in watched])
            if digest == context.cursor:
                return dg.SensorResult(skip_reason="Nothing has changed.")
            events = observations(context.instance, names, project)
        except BagmillError as error:
            raise dg.Failure(str(error)) from None
        return dg.SensorResult(
            asset_events=[event for event in events if not is_shown(context.instance, event)], cursor=digest
        )

    return staleness


def _inputs(project: Project, store: Store) -> list[object]:
    """What the status follows from, and is quick to read."""
    written = [path.stat().st_mtime_ns for path in sorted(store.catalog.glob("[!.]*.parquet"))]
    latest = [str(latest_version(store, name)) for name in project.settings.datasets]
    return [project.digest, VERSIONS, record_names(store.records / "labels"), written, latest]
