"""Two projects in a team's own Dagster."""

import re
import subprocess
import sys

import dagster as dg
import pytest

import rig
from checkout import CHECKOUT
from dagster_ui import colours
from lab import Lab

TEAM = """
import dagster as dg
from bagmill.pipelines.definitions import definitions_for
from bagmill.store.store import Store
from pathlib import Path

HERE, DATASET = Path(__file__).parent, dg.AssetKey(["left", "datasets", "all"])

@dg.asset(required_resource_keys={"run", "project"})
def episodes():
    pass

@dg.asset(deps=[DATASET])
def model(context):
    assert not Store(HERE / "left/store").is_locked()
    path = context.instance.get_latest_materialization_event(DATASET).asset_materialization.metadata["path"].value
    (HERE / "trained-on").write_text(path)

defs = dg.Definitions.merge(
    definitions_for(HERE / "left", key_prefix="left"),
    definitions_for(str(HERE / "right"), key_prefix=["lab", "right"]),
    dg.Definitions(
        assets=[episodes, model],
        jobs=[dg.define_asset_job("update", [episodes]),
              dg.define_asset_job("train", dg.AssetSelection.assets(model).upstream())],
        resources={"run": 1, "project": 2},
        executor=dg.multiprocess_executor,
    ),
)
"""


@pytest.fixture
def team(tmp_path, monkeypatch):
    labs = [Lab(tmp_path / name, rig.profile(cameras=()), formats=["hdf5"]) for name in ("left", "right")]
    for lab in labs:
        lab.record("secret.mcap"), lab.record("b.mcap")
    (tmp_path / "team.py").write_text(TEAM)
    (tmp_path / "home").mkdir()
    (tmp_path / "home/dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    module = {"__file__": str(tmp_path / "team.py")}
    exec(TEAM, module)
    return module["defs"], *labs


def test_two_projects_merge_with_a_teams_assets_resources_and_executor(team):
    defs, _, _ = team
    dg.Definitions.validate_loadable(defs)
    executors = {job.name: job.executor_def.name for job in defs.resolve_all_job_defs()}
    assert executors == {
        **dict.fromkeys(("update", "train", "__ASSET_JOB"), "multiprocess"),
        **dict.fromkeys(("left__update", "lab__right__update"), "in_process"),
    }


@pytest.mark.slow
def test_a_teams_job_trains_on_a_dataset_and_forget_touches_only_that_project(team, tmp_path):
    defs, left, right = team
    subprocess.run(
        [sys.executable, "-m", "dagster", "job", "execute", "-f", "team.py", "-j", "train"], cwd=tmp_path, check=True
    )
    assert (tmp_path / "trained-on").read_text() == str(left.latest())
    with dg.DagsterInstance.get() as instance:
        assert defs.resolve_job_def("train").execute_in_process(instance=instance).success
        (right.source / "secret.mcap").rename(right.source / "other.mcap")
        theirs = defs.resolve_job_def("lab__right__update").execute_in_process(instance=instance).run_id

        right.root.rename(tmp_path / "unmounted")  # as on a machine that lacks the other project's disk
        left.root.rename(tmp_path / "moved")
        left = Lab(tmp_path / "moved", left.profile, left.dataset["formats"])
        (left.source / "secret.json").write_text("{")
        assert left.run().failures, "the command line reports under the prefix that the instance has"
        assert colours(instance, ["left"]) == {"arm/secret.mcap": "red", "arm/b.mcap": "green"}
        assert not instance.has_asset_key(dg.AssetKey("episodes"))

        left.mill.forget("secret.mcap", lambda _: True)
        assert colours(instance, ["left"]) == {"arm/b.mcap": "green"}
        assert set(colours(instance, ["lab", "right"]).values()) == {"green"}
        assert instance.get_run_by_id(theirs)
    assert [
        path for path in (tmp_path / "home").rglob("*") if path.is_file() and b"secret.mcap" in path.read_bytes()
    ] == []


def test_nothing_private_is_imported_from_dagster():
    sources = [
        path.read_text() for folder in ("assets", "pipelines", "resources") for path in (CHECKOUT / folder).glob("*.py")
    ]
    assert sources
    assert not [source for source in sources if re.search(r"dagster\._|sqlalchemy as", source)]
