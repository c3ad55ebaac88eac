"""What Dagster shows of a project: through its web server's GraphQL, or read from its instance."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress

import dagster as dg

from bagmill.pipelines.definitions import definitions_for
from bagmill.pipelines.instance import open_instance
from bagmill.store.store import Store
from ports import free_ports
from waiting import wait_until

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def graphql(port):
    def ask(query):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/graphql",
            json.dumps({"query": query}).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)["data"]

    return ask


@contextmanager
def serving(*words, cwd, **environment):
    [port] = free_ports(1)
    server = subprocess.Popen(
        [sys.executable, "-m", *words, "--port", str(port)],
        cwd=cwd,
        env=os.environ | environment,
        start_new_session=True,
    )

    ask = graphql(port)
    try:
        wait_until(lambda: ask("{assetNodes {id}}")["assetNodes"])
        yield ask
        server.terminate()
        server.wait(300)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


def instance_of(lab):
    return open_instance(Store(lab.store))


def stale_causes(ask):
    """By asset, the parents that make it stale. One that was never materialized is left out."""
    nodes = ask("{assetNodes {assetKey {path} staleStatus staleCauses {key {path}}}}")["assetNodes"]
    return {
        "/".join(node["assetKey"]["path"]): {"/".join(cause["key"]["path"]) for cause in node["staleCauses"]}
        for node in nodes
        if node["staleStatus"] != "MISSING"
    }


def partitions(instance, prefix=()):
    """By name, "red", "grey", or the metadata of a green one."""
    key, name = dg.AssetKey([*prefix, "capture"]), "__".join([*prefix, "captures"])
    names = instance.get_dynamic_partitions(name)
    statuses = instance.get_status_by_partition(key, names, dg.DynamicPartitionsDefinition(name=name)) or {}
    shown = {name: "red" if statuses.get(name) else "grey" for name in names}
    for name in (name for name, status in statuses.items() if status and status.value == "MATERIALIZED"):
        [record] = instance.fetch_materializations(dg.AssetRecordsFilter(key, asset_partitions=[name]), 1).records
        shown[name] = {label: entry.value for label, entry in record.asset_materialization.metadata.items()}
    return shown


def colours(instance, prefix=()):
    return {name: shown if isinstance(shown, str) else "green" for name, shown in partitions(instance, prefix).items()}


def checks(instance, asset):
    """Of the last run that checked the asset: each check's problems, by subject."""
    for run in instance.get_runs():
        entries = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        results = [entry.dagster_event.event_specific_data for entry in entries]
        if results := [result for result in results if result.asset_key.to_user_string() == asset]:
            rows = {result.check_name: getattr(result.metadata["problems"], "records", []) for result in results}
            return {name: {row.data["name"]: row.data["problem"] for row in table} for name, table in rows.items()}
    return None


def materialize(lab, instance, *assets, partition=None):
    """As the UI's button does."""
    lab.save()
    defs = definitions_for(lab.root)
    return dg.materialize(
        defs.assets,
        QUIET,
        instance,
        defs.resources,
        partition,
        raise_on_error=False,
        selection=[*map(dg.AssetKey.from_user_string, assets)],
    )


class Daemon:
    """Does what Dagster's daemon does at a sensor's tick."""

    def __init__(self, lab, instance):
        self.lab, self.instance, self.cursors = lab, instance, {}

    def tick(self, name="new_work"):
        """Returns the reason of the run that it launched, if any."""
        self.lab.save()
        defs = definitions_for(self.lab.root)
        with dg.build_sensor_context(self.instance, self.cursors.get(name), definitions=defs) as context:
            answer = defs.resolve_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = answer.cursor
        for event in answer.asset_events:
            self.instance.report_runless_asset_event(event)
        for request in answer.run_requests:
            assert defs.resolve_job_def("update").execute_in_process(request.run_config | QUIET, self.instance).success
            return request.tags["bagmill/why"]
        return None
