from collections import Counter

import dagster as dg

from bagmill.assets.metadata import Materialized, check, table
from bagmill.assets.names import Names
from bagmill.assets.partitions import convert_and_report
from bagmill.assets.settings import CONVERSION
from bagmill.convert.recipes import Recipe
from bagmill.converters import code_version
from bagmill.resources.run import holder_of
from bagmill.run import Run
from bagmill.store.keys import key_of


def episodes_asset(names: Names) -> dg.AssetsDefinition:
    key = names.key("episodes")

    @dg.asset(
        key=key,
        group_name=names.group,
        deps=[names.key("raw_captures"), *(names.key(*path) for path in CONVERSION.values())],
        code_version=code_version("read", "align", "quality", "thumbnails", "video"),
        required_resource_keys={names.resource},
        check_specs=[dg.AssetCheckSpec("all_converted", asset=key, description="No capture has failed.")],
    )
    def episodes(context: dg.AssetExecutionContext) -> Materialized:
        """Every signal on one grid of steps. Only captures whose key changed are converted."""
        run = holder_of(context, names.resource).run()
        converted = convert_and_report(context, names, run)
        states = [state for state in converted.states.values() if state.status == "ok"]
        recipes = Counter((state.capture.robot, *_lineage(state.recipe)) for state in states)
        columns = "robot", "calibration_id", "converter_version", "captures"
        return dg.MaterializeResult(
            data_version=dg.DataVersion(key_of([state.key for state in states], list(recipes))),
            metadata={
                "episodes": sum(state.episodes for state in states),
                "captures converted now": converted.converted,
                "frames encoded now": converted.frames_encoded,
                "lineage": table([dict(zip(columns, (*made, n), strict=True)) for made, n in recipes.items()]),
            },
            check_results=[all_converted(names, run)],
        )

    return episodes


def _lineage(recipe: Recipe | None) -> tuple[str, str]:
    assert recipe is not None
    return recipe.calibration.id if recipe.calibration else "none", recipe.converter_version


def all_converted(names: Names, run: Run) -> dg.AssetCheckResult:
    reasons = {partition: state.reason or "" for partition, state in run.converted.unconverted().items()}
    return check(names.key("episodes"), "all_converted", reasons | dict(run.ingested.failures), warns=True)
