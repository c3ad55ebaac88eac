"""Dagster's real web server and daemon, on loopback."""

import subprocess
import sys

import pytest

from checkout import CHECKOUT
from dagster_ui import serving, stale_causes
from lab import Lab
from waiting import wait_until

pytestmark = pytest.mark.slow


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
        lab.profile["version"] = 2
        lab.save()
        wait_until(lambda: stale_causes(ask)["episodes"] == {"settings/profiles"})
        lab.settings["schedule"] = "* * * * *"
        lab.save()
        ask("mutation {reloadWorkspace {__typename}}")
        wait_until(lambda: lab.versions() == ["v1", "v2"])
        wait_until(lambda: not any(stale_causes(ask).values()))


def test_dagster_dev_works_from_the_checkout(tmp_path):
    lab = Lab(tmp_path)
    lab.record("a.mcap")
    with serving("dagster", "dev", "-w", "workspace.yaml", cwd=CHECKOUT, BAGMILL_PROJECT=str(tmp_path)) as ask:
        assert len(ask("{assetNodes {id}}")["assetNodes"]) == 14
        assert wait_until(lambda: len(lab.manifest())) == 1
