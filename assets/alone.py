"""Guards the assets after `episodes` when they are materialized without it."""

import dagster as dg

from bagmill.assets.names import Names
from bagmill.catalog.captures_table import catalogued_captures
from bagmill.resources.run import holder_of
from bagmill.run import Run


def converted_run(context: dg.AssetExecutionContext, names: Names) -> Run:
    """The run, for an asset after `episodes`. Alone, such an asset would drop the captures that are out of date."""
    run = holder_of(context, names.resource).run()
    if not run.has_converted:
        before, states = catalogued_captures(run.store), run.converted.states
        pending = (capture_id for capture_id, state in states.items() if state.status == "pending")
        if stale := sum(capture_id in before and before[capture_id]["status"] == "ok" for capture_id in pending):
            raise dg.Failure(
                f"{stale:,} of the captures must be converted again first, so nothing was changed. "
                f"Materialize `{names.key('episodes').to_user_string()}` too, or launch the job `{names.job}`."
            )
    return run
