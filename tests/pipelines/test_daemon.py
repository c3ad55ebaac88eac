"""Dagster's real web server and daemon, on loopback."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress

import pytest

from checkout import CHECKOUT
from lab import Lab
from ports import free_ports
from waiting import wait_until

pytestmark = pytest.mark.slow


@contextmanager
def serving(*words, cwd, **environment):
    [port] = free_ports(1)
    server = subprocess.Popen(
        [sys.executable, "-m", *words, "--port", str(port)],
        cwd=cwd,
        env=os.environ | environment,
        start_new_session=True,
    )

    def ask(query):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/graphql",
            json.dumps({"query": query}).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)["data"]

    try:
        wait_until(lambda: ask("{assetNodes {id}}")["assetNodes"])
        yield ask
        server.terminate()
        server.wait(300)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


def stale_assets(ask):
    nodes = ask("{assetNodes {assetKey {path} staleStatus staleCauses {category}}}")["assetNodes"]
    return {each["assetKey"]["path"][0] for each in nodes if {"category": "CODE"} in each["staleCauses"]}


def test_a_capture_dropped_into_a_robots_folder_is_published_with_no_command(tmp_path):
    lab = Lab(tmp_path, workers=2)
    with serving("bagmill", "ui", cwd=tmp_path) as ask:
        wait_until(lambda: (lab.store / "derived/last-run.json").exists())
        lab.record(".arriving.mcap").rename(lab.source / "a.mcap")
        assert wait_until(lambda: lab.manifest()["capture_name"].to_list()) == ["a.mcap"]
        [node] = ask('{assetNodes(assetKeys: [{path: ["capture"]}]) {partitionKeys}}')["assetNodes"]
        assert node["partitionKeys"] == ["arm/a.mcap"]


def test_a_schedule_runs_and_mends_what_a_converter_bump_shows_as_stale(tmp_path):
    lab = Lab(tmp_path, schedule="0 0 1 1 *", publish_every_s=0)
    lab.record("a.mcap")
    older = "import bagmill.converters as c; c.VERSIONS['hdf5'] -= 1; import bagmill; bagmill.open().run()"
    subprocess.run([sys.executable, "-c", older], cwd=tmp_path, check=True)
    with serving("bagmill", "ui", cwd=tmp_path) as ask:
        assert "hdf5" in stale_assets(ask)
        assert "rlds" not in stale_assets(ask)
        lab.settings["schedule"] = "* * * * *"
        lab.save()
        ask("mutation {reloadWorkspace {__typename}}")
        wait_until(lambda: lab.versions() == ["v1", "v2"])
        wait_until(lambda: not stale_assets(ask))


def test_dagster_dev_works_from_the_checkout(tmp_path):
    lab = Lab(tmp_path)
    lab.record("a.mcap")
    with serving("dagster", "dev", "-w", "workspace.yaml", cwd=CHECKOUT, BAGMILL_PROJECT=str(tmp_path)) as ask:
        assert len(ask("{assetNodes {id}}")["assetNodes"]) == 8
        assert wait_until(lambda: len(lab.manifest())) == 1
