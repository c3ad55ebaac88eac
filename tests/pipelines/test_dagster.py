import time
from hashlib import sha256

import dagster as dg
import pytest

import rig
from bagmill import watch
from bagmill.pipelines.definitions import definitions_for
from bagmill.quality.datasets import CHECKS
from bagmill.store.store import Store
from dagster_ui import Daemon, checks, colours, instance_of, materialize, partitions
from lab import Lab, age


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), formats=["hdf5"])
    lab.calibrate("cal-01", 1)
    lab.record("day 1/a.mcap")
    return lab


def events(instance, asset):
    return [each.asset_materialization for each in instance.fetch_materializations(dg.AssetKey(asset), 100).records]


def test_the_graph_is_the_designs(lab):
    lab.save()
    defs = definitions_for(lab.root)
    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()
    parents = {
        node.key.to_user_string(): sorted(key.to_user_string() for key in node.parent_keys)
        for node in graph.asset_nodes
    }
    assert parents == {
        "raw_captures": [],
        "episodes": ["raw_captures", "settings/calibrations", "settings/cuts", "settings/profiles"],
        "episode_catalog": ["episodes", "settings/labels"],
        **{name: ["episode_catalog"] for name in ("hdf5", "lerobot", "rlds")},
        "datasets": ["hdf5", "lerobot", "rlds"],
        "datasets/all": ["hdf5", "settings/datasets/all"],
        "capture": [],
        **{f"settings/{name}": [] for name in ("profiles", "calibrations", "cuts", "labels", "datasets/all")},
    }
    assert graph.get(dg.AssetKey("episodes")).code_version.startswith("read")
    assert [(sensor.name, sensor.default_status.value, sensor.minimum_interval_seconds) for sensor in defs.sensors] == [
        ("staleness", "RUNNING", 30),
        ("new_work", "RUNNING", 60),
    ]
    lab.settings["schedule"] = "0 * * * *"
    scheduled = definitions_for(lab.mill.root)
    assert [sensor.name for sensor in scheduled.sensors] == ["staleness"]
    assert [schedule.default_status.value for schedule in scheduled.schedules] == ["RUNNING"]


def test_a_run_leaves_each_changed_captures_lineage_in_dagster(lab):
    lab.run(), lab.run()
    row = lab.episodes().row(0, named=True)
    with instance_of(lab) as instance:
        [event] = events(instance, "capture")
        assert event.partition == "arm/day 1/a.mcap"
        for name in ("capture_sha256", "calibration_id", "converter_version"):
            assert event.metadata[name].value == row[name]
        assert len(events(instance, "datasets")) == 2
        assert [name for name, problems in checks(instance, "datasets").items() if problems] == ["labels_present"]
        [version] = events(instance, ["datasets", "all"])  # the second run had no news of it
        shown = {name: entry.value for name, entry in version.metadata.items()}
        assert (shown["version"], shown["path"], shown["episodes"]) == (1, str(lab.latest()), 1)
        files = (path for path in lab.latest().rglob("*") if path.is_file())
        assert shown["bytes"] == pytest.approx(sum(path.stat().st_size for path in files), abs=20_000)
        assert list(checks(instance, "datasets/all")["sound"]) == ["labels_present"]
        assert not instance.telemetry_enabled


def test_failures_fail_checks_and_turn_their_partition_red_but_not_the_run(lab):
    lab.settings["robots"]["away"] = {"source": "nowhere", "profile": "table"}
    (lab.source / "junk....mcap").touch()
    age(lab.source / "junk....mcap")
    lab.run()
    with instance_of(lab) as instance:
        assert list(checks(instance, "raw_captures")["robots_reachable"]) == ["away"]
        assert list(checks(instance, "episodes")["all_converted"]) == ["arm/junk_mcap"]
        assert checks(instance, "episode_catalog") == {"well_formed": {}}
        assert checks(instance, "datasets").keys() == {"all_published", *CHECKS}
        assert colours(instance) == {"arm/day 1/a.mcap": "green", "arm/junk_mcap": "red"}
        assert instance.get_runs(dg.RunsFilter(job_name="update"))[0].is_success


@pytest.mark.slow
def test_materializing_a_partition_retries_its_capture(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bagmill.convert.aligning.align", lambda *_: 1 / 0)
        assert "ZeroDivisionError" in lab.run().failures["arm/day 1/a.mcap"]
    assert lab.run().episodes == 0
    with instance_of(lab) as instance:
        (lab.source / "day 1/a.json").write_text('{"task": "pour"}')
        assert materialize(lab, instance, "capture", partition="arm/day 1/a.mcap").success
        assert len(events(instance, "capture")) == 1
        assert checks(instance, "episodes") == {"all_converted": {}}
    assert lab.episodes()["task"].to_list() == ["pour"]
    assert watch.find_work(lab.mill.settings())[0]
    report = lab.run()
    assert (report.aligned, report.episodes) == (0, 1)


@pytest.mark.slow
def test_a_good_copy_over_a_broken_file_turns_its_partition_green(lab):
    good = {name: lab.record(f"{name}.mcap").read_bytes() for name in ("empty", "cut", "junk", "corrupt", "a|b")}
    broken = {"empty": b"", "cut": good["cut"][:300], "junk": b"junk" * 99}
    broken["corrupt"] = good["corrupt"][:200] + bytes(len(good["corrupt"]) - 700) + good["corrupt"][-500:]
    broken["a|b"] = good["a|b"][: len(good["a|b"]) * 3 // 4]  # an upload that will be resumed
    for contents in broken, good:
        for name, content in contents.items():
            (lab.source / f"{name}.mcap").write_bytes(content)
            age(lab.source / f"{name}.mcap")
        report = lab.run()
        assert len(report.failures) >= 4 if contents is broken else not (report.failures or report.earlier_failures)
    with instance_of(lab) as instance:
        shown = {name: metadata["capture_sha256"] for name, metadata in partitions(instance).items()}
    del shown["arm/day 1/a.mcap"]
    assert shown == {f"arm/{name.replace('|', '_')}.mcap": sha256(good[name]).hexdigest() for name in good}
    assert set(lab.captures()["status"]) == {"ok", "superseded"}


def test_a_sound_capture_that_a_wrong_profile_fails_stays_failed_when_its_name_is_reused(lab):
    lab.profile["state"]["arm"]["topic"], topic = "/mistyped", lab.profile["state"]["arm"]["topic"]
    lab.stages()
    lab.record("day 1/a.mcap")
    lab.stages()
    assert lab.captures()["status"].to_list() == ["failed", "failed"]
    lab.profile["state"]["arm"]["topic"] = topic
    assert lab.stages().episodes == 2


@pytest.mark.slow
def test_every_failed_capture_is_red_however_many_and_scattered(lab):
    for number in range(44):
        lab.record(f"{number}.mcap", seconds=1.5)
    lab.run()
    for number in range(0, 44, 2):
        (lab.source / f"{number}.json").write_text("{")
    lab.run()
    with instance_of(lab) as instance:
        assert [colours(instance)[f"arm/{number}.mcap"] for number in range(44)] == ["red", "green"] * 22


@pytest.mark.slow
def test_the_catalogs_data_version_follows_it_back_to_earlier_settings(lab):
    for fps in 30, 15, 30:
        lab.profile["fps"] = fps
        lab.run()
    with instance_of(lab) as instance:
        third, second, first = (event.tags["dagster/data_version"] for event in events(instance, "episode_catalog"))
    assert first == third != second


def test_published_datasets_stay_assets_while_the_project_file_is_wrong(lab):
    lab.stages()
    lab.profile["fps"] = "thirty"
    lab.save()
    with pytest.warns(UserWarning, match="thirty"):
        assert definitions_for(lab.root).resolve_asset_graph().has(dg.AssetKey(["datasets", "all"]))


@pytest.mark.slow
def test_an_asset_after_episodes_refuses_to_drop_stale_captures(lab):
    lab.run()
    lab.calibrate("cal-01", 1, joint_offsets={"j1": 1})
    with instance_of(lab) as instance:
        for asset in "episode_catalog", "datasets":
            [failure] = materialize(lab, instance, asset).get_step_failure_events()
            assert "Materialize `episodes` too" in failure.step_failure_data.error.message
    assert (len(lab.episodes()), lab.versions()) == (1, ["v1"])


@pytest.fixture
def daemon(lab):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Daemon(lab, instance)


@pytest.mark.slow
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


@pytest.mark.slow
def test_unattended_runs_keep_the_catalog_current_but_publish_only_so_often(lab, daemon, monkeypatch):
    daemon.tick()
    lab.record("b.mcap")
    daemon.tick()
    assert (len(lab.episodes()), lab.versions(), daemon.tick()) == (2, ["v1"], None)

    assert "publish_every_s" in checks(daemon.instance, "datasets/all")["published"]["all"]

    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert (daemon.tick(), lab.versions()) == ("work that was put off is due", ["v1", "v2"])
    monkeypatch.undo()
    lab.record("c.mcap")
    assert lab.run().datasets["all"].status == "published", "`bagmill run` always publishes"
