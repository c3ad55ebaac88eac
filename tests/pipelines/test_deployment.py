"""What docs/deployment.md tells an operator to do."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import dagster as dg
import pytest

from checkout import CHECKOUT, needed
from dagster_ui import graphql, stale_causes
from lab import Lab
from ports import free_ports
from waiting import wait_until


def test_a_moved_project_rebuilds_nothing_and_a_backup_gives_the_same_back(tmp_path):
    lab = Lab(tmp_path / "old")
    lab.record("a.mcap")
    lab.stages()
    episodes = lab.episodes()
    subprocess.run(["flock", "old/store/lock", "cp", "-a", "old", "new"], cwd=tmp_path, check=True)
    shutil.rmtree(lab.root)
    moved = Lab(tmp_path / "new")
    report = moved.stages()
    assert (report.archived, report.aligned, report.results_written, moved.versions()) == (0, 0, 0, ["v1"])
    assert moved.latest().is_relative_to(moved.root)
    for name in ("derived", "catalog", "scratch"):
        shutil.rmtree(moved.store / name)
    assert moved.mill.verify().faults == []
    assert moved.stages().ok
    assert (moved.episodes().equals(episodes), moved.versions()) == (True, ["v1"])


def documented(name):
    [text] = re.findall(rf"\n# {name}\n(.*?)```", (CHECKOUT / "docs/deployment.md").read_text(), re.DOTALL)
    return text


@pytest.mark.slow
def test_the_three_services_ingest_and_publish(tmp_path):
    lab = Lab(tmp_path / "project", formats=["hdf5"])
    lab.record("a.mcap")
    code, web = map(str, free_ports(2))
    (home := tmp_path / "home").mkdir()
    for name in "dagster.yaml", "workspace.yaml", "start.sh":
        (home / name).write_text(documented(name).replace("4000", code).replace("3000", web))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"DAGSTER_HOME": str(home), "BAGMILL_PROJECT": str(lab.root), "PATH": path}
    with ExitStack() as stack:
        services = [
            subprocess.Popen(["sh", "start.sh", service], cwd=home, env=environment, start_new_session=True)
            for service in ("code", "web", "daemon")
        ]
        for service in services:
            stack.callback(os.killpg, service.pid, signal.SIGKILL)

        def published():
            assert [service.poll() for service in services] == [None] * 3
            return lab.manifest()["capture_name"].to_list()

        assert wait_until(published) == ["a.mcap"]
        wait_until(lambda: stale_causes(graphql(web)).get("datasets/all") == set())


@pytest.fixture
def postgres():
    programs = needed(max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/lib/postgresql/bin")))
    user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to be root
    [port] = free_ports(1)
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.geteuid())

        def run(program, *words):
            subprocess.run([programs / program, "-D", "data", *words], cwd=folder, user=user, check=True)

        run("initdb", "--auth=trust", "--username=dagster", "--no-sync", "--encoding=UTF8")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        yield f"postgresql://dagster@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.servers
def test_dagster_keeps_its_history_in_postgres(tmp_path, postgres, monkeypatch):
    [settings] = re.findall(r"```yaml\n(storage:.*?)```", (CHECKOUT / "docs/deployment.md").read_text(), re.DOTALL)
    (home := tmp_path / "home").mkdir()
    (home / "dagster.yaml").write_text(documented("dagster.yaml") + settings)
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", postgres)
    lab = Lab(tmp_path / "project")
    lab.record("a.mcap"), lab.record("b.mcap")
    assert "v1 published" in lab.command("run").stdout
    lab.command("forget", "b.mcap", "--yes")
    with dg.DagsterInstance.get() as instance:
        assert [run.job_name for run in instance.get_runs()] == ["forget"]
        assert instance.get_dynamic_partitions("captures") == ["arm/a.mcap"]
        assert instance.get_materialized_partitions(dg.AssetKey("capture")) == {"arm/a.mcap"}
        events = instance.fetch_materializations(dg.AssetKey("capture"), 9).records
        plots = {each.partition_key: each.asset_materialization.metadata["plot"].value for each in events}
        assert {name: "data:image" in plot for name, plot in plots.items()} == {"arm/a.mcap": True}
    assert not [*home.rglob("*.db"), *lab.store.rglob("*.db")]
