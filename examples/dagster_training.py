"""Trains a policy downstream of a dataset, in your own Dagster.

pip install 'bagmill[torch]'
bagmill demo demo
BAGMILL_PROJECT=demo dagster dev -f examples/dagster_training.py
"""

import os
import subprocess
import sys
from pathlib import Path

import dagster as dg

from bagmill.pipelines.definitions import definitions_for

DATASET = dg.AssetKey(["robots", "datasets", "demo"])
ON_NEW_VERSION = dg.AutomationCondition.any_deps_match(dg.AutomationCondition.data_version_changed())


@dg.asset(deps=[DATASET], automation_condition=ON_NEW_VERSION)
def policy(context: dg.AssetExecutionContext):
    """Stale when the dataset has a new version, and trained again if Dagster's automation sensor is on."""
    version = context.instance.get_latest_materialization_event(DATASET).asset_materialization.metadata
    command = [sys.executable, Path(__file__).with_name("train_policy.py"), version["path"].value, "--epochs", "5"]
    scores = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return dg.MaterializeResult(metadata={"dataset version": version["version"], "scores": scores})


defs = dg.Definitions.merge(
    definitions_for(os.environ.get("BAGMILL_PROJECT", "."), key_prefix="robots"),
    dg.Definitions(assets=[policy]),
)
