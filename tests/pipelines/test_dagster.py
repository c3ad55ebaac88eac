import time

import dagster as dg
import pytest

import rig
from bagmill import watch
from bagmill.assets.capture import capture
from bagmill.pipelines.definitions import definitions_for
from bagmill.pipelines.ingestion import new_work
from bagmill.pipelines.instance import open_instance
from bagmill.quality.datasets import CHECKS
from bagmill.store.store import Store
from lab import Lab, age


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), formats=["hdf5"])
    lab.calibrate("cal-01", 1)
    lab.record("day 1/a.mcap")
    return lab


def instance_of(lab):
    return open_instance(Store(lab.store))


def events(instance, asset):
    return [each.asset_materialization for each in instance.fetch_materializations(dg.AssetKey(asset), 100).records]


def checks(instance):
    [run, *_] = instance.get_runs(dg.RunsFilter(job_name="update"))
    records = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION).records
    found = (each.event_log_entry.dagster_event.event_specific_data for each in records)
    return {each.check_name: each.passed for each in found}


def test_the_graph_is_the_designs(tmp_path):
    defs = definitions_for(tmp_path)
    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()
    parents = {
        node.key.to_user_string(): sorted(key.to_user_string() for key in node.parent_keys)
        for node in graph.asset_nodes
    }
    assert parents == {
        "raw_captures": [],
        "episodes": ["raw_captures"],
        "episode_catalog": ["episodes"],
        **{name: ["episode_catalog"] for name in ("hdf5", "lerobot", "rlds")},
        "datasets": ["hdf5", "lerobot", "rlds"],
        "capture": [],
    }
    assert graph.get(dg.AssetKey("episodes")).code_version.startswith("read")
    assert [(each.name, each.default_status.value, each.minimum_interval_seconds) for each in defs.sensors] == [
        ("new_work", "RUNNING", 60)
    ]
    scheduled = definitions_for(tmp_path, "0 * * * *")
    assert (scheduled.sensors, [each.default_status.value for each in scheduled.schedules]) == ([], ["RUNNING"])


def test_a_run_leaves_each_changed_captures_lineage_in_dagster(lab):
    lab.run(), lab.run()
    row = lab.episodes().row(0, named=True)
    with instance_of(lab) as instance:
        [event] = events(instance, "capture")
        assert event.partition == "arm/day 1/a.mcap"
        for name in ("capture_sha256", "calibration_id", "converter_version"):
            assert event.metadata[name].value == row[name]
        assert len(events(instance, "datasets")) == 2
        assert [name for name, passed in checks(instance).items() if not passed] == ["labels_present"]
        assert not instance.telemetry_enabled


def test_failures_fail_checks_and_turn_their_partition_red_but_not_the_run(lab):
    lab.settings["robots"]["away"] = {"source": "nowhere", "profile": "table"}
    (lab.source / "junk....mcap").touch()
    age(lab.source / "junk....mcap")
    lab.run()
    with instance_of(lab) as instance:
        assert checks(instance) == dict.fromkeys(CHECKS, True) | {
            "labels_present": False,
            "robots_reachable": False,
            "all_converted": False,
            "well_formed": True,
            "all_published": True,
        }
        statuses = instance.get_status_by_partition(
            dg.AssetKey("capture"), instance.get_dynamic_partitions("captures"), capture.partitions_def
        )
        assert {name: each.value for name, each in statuses.items()} == {
            "arm/day 1/a.mcap": "MATERIALIZED",
            "arm/junk_mcap": "FAILED",
        }
        assert instance.get_runs(dg.RunsFilter(job_name="update"))[0].is_success


def test_materializing_a_partition_retries_its_capture(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bagmill.convert.aligning.align", lambda *_: 1 / 0)
        assert "ZeroDivisionError" in lab.run().failures["arm/day 1/a.mcap"]
    assert lab.run().episodes == 0
    with instance_of(lab) as instance:
        resources = definitions_for(lab.root).resources
        assert dg.materialize(
            [capture], partition_key="arm/day 1/a.mcap", instance=instance, resources=resources
        ).success
        assert len(events(instance, "capture")) == 1
    assert watch.find_work(lab.mill.settings())[0]
    report = lab.run()
    assert (report.aligned, report.episodes) == (0, 1)


class Daemon:
    """Does what Dagster's daemon does at each tick."""

    def __init__(self, lab, instance):
        self.lab, self.instance, self.cursor = lab, instance, None

    def tick(self):
        self.lab.save()
        defs = definitions_for(self.lab.root)
        with dg.build_sensor_context(
            self.instance, self.cursor, resources={"project": defs.resources["project"]}
        ) as context:
            answer, self.cursor = new_work(context), context.cursor
        if isinstance(answer, dg.SkipReason):
            return None
        assert defs.resolve_job_def("update").execute_in_process(answer.run_config, self.instance).success
        return answer.tags["bagmill/why"]


@pytest.fixture
def daemon(lab):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Daemon(lab, instance)


def test_the_sensor_launches_a_run_for_each_kind_of_work_and_for_nothing_else(lab, daemon, monkeypatch):
    assert daemon.tick()
    assert daemon.tick() is None
    half = lab.record("half.mcap", seconds=4)
    half.write_bytes(half.read_bytes()[:-4000])
    assert daemon.tick() is None, "it is still arriving"
    for change, why in (
        (lambda: age(half), "the captures changed"),
        (lambda: (lab.source / "half.json").write_text("{}"), "a label file changed"),
        (lambda: lab.mill.label("a.mcap", task="x"), "episodes were labelled"),
        (lambda: lab.calibrate("cal-01", 1, joint_offsets={"j1": 1}), "the project file or a calibration changed"),
        (lambda: monkeypatch.setitem(watch.VERSIONS, "align", 99), "a converter changed"),
    ):
        change()
        assert (daemon.tick(), daemon.tick()) == (why, None)
    assert "align99" in lab.episodes()["converter_version"][0]


def test_the_sensor_waits_while_the_store_is_locked(lab, daemon):
    with Store(lab.store).locked():
        assert daemon.tick() is None
    assert daemon.tick()


def test_unattended_runs_keep_the_catalog_current_but_publish_only_so_often(lab, daemon, monkeypatch):
    daemon.tick()
    lab.record("b.mcap")
    daemon.tick()
    assert (len(lab.episodes()), lab.versions(), daemon.tick()) == (2, ["v1"], None)

    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert (daemon.tick(), lab.versions()) == ("work that was put off is due", ["v1", "v2"])
    monkeypatch.undo()
    lab.record("c.mcap")
    assert lab.run().datasets["all"].status == "published", "`bagmill run` always publishes"
