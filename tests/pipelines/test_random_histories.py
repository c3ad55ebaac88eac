"""After any history, Dagster's GraphQL, the viewer's API and `bagmill status` say what the store holds."""

import os
import random
from contextlib import suppress
from hashlib import sha256

import pytest

import rig
import viewing
from bagmill.errors import BagmillError
from dagster_ui import Daemon, instance_of, materialize, serving, stale_causes
from lab import Lab, age

pytestmark = pytest.mark.slow

PARTITIONS = """{assetNodeOrError(assetKey: {path: ["capture"]}) {... on AssetNode {
    partitionKeys
    assetPartitionStatuses {... on DefaultPartitionStatuses {materializedPartitions failedPartitions}}
    latestMaterializationByPartition {partition metadataEntries {label ... on TextMetadataEntry {text}}}
}}}"""


class History:
    """Does what operators do, and keeps its own account of what each file holds."""

    def __init__(self, lab, instance, seed):
        self.lab, self.instance, self.random = lab, instance, random.Random(seed)
        self.daemon = Daemon(lab, instance)
        self.good, self.broken, self.forgotten = {}, set(), set()
        self.is_settled = False  # the last thing done was a whole run

    def step(self):
        changes = [self.upload, self.upload_broken, self.copy_again, self.bump, self.calibrate, self.rename]
        changes += [self.label, self.span, self.span]
        work = [self.run, self.run, self.sensor, self.retry, self.single_asset, self.forget]
        action = self.random.choice(self.random.choice([changes, work]))
        self.is_settled = action == self.run
        action()
        self.daemon.tick("staleness")
        return action.__name__

    def upload(self):
        name = f"take-{self.lab.recorded}.mcap"
        self.good[name] = self.lab.record(name, seconds=2).read_bytes()
        return name

    def upload_broken(self):
        content = self.good[name := self.upload()]
        forms = b"", content[:300], b"junk" * 99, content[:200] + bytes(len(content) - 700) + content[-500:]
        (self.lab.source / name).write_bytes(self.random.choice(forms))
        age(self.lab.source / name)
        self.broken.add(name)

    def copy_again(self):
        for name in sorted(self.broken)[:1]:
            (self.lab.source / name).write_bytes(self.good[name])
            self.broken.remove(name)

    def bump(self):
        self.lab.profile["version"] = self.random.randint(1, 3)

    def calibrate(self):
        self.lab.calibrate("cal-01", 1, joint_offsets={"j1": self.random.choice([0.1, 0.2])})

    def rename(self):
        self.lab.robot["profile"] = name = self.random.choice(["table", "bench"])
        self.lab.settings["profiles"] = {name: self.lab.profile}

    def label(self):
        if names := self._converted():
            self.lab.mill.label(self.random.choice(names), task=self.random.choice(["pick", "pour"]))

    def span(self):
        labels = self.random.choice([{"cut": True}, {"subtask": "reach"}, None])
        with suppress(BagmillError):  # there may be nothing to undo, or too little left to cut
            if labels:
                self.lab.mill.label(self.random.choice(self.lab.episodes()["episode_id"]), labels, to_s=0.2)
            else:
                self.lab.mill.undo_label()

    def run(self):
        self.lab.run()

    def sensor(self):
        self.daemon.tick()

    def retry(self):
        partition = self.random.choice(sorted(self.instance.get_dynamic_partitions("captures")))
        materialize(self.lab, self.instance, "capture", partition=partition)

    def single_asset(self):
        assets = "raw_captures", "episodes", "episode_catalog", "hdf5", "datasets", "datasets/all"
        materialize(self.lab, self.instance, self.random.choice(assets))

    def forget(self):
        if len(names := self._converted()) > 1:
            self.lab.mill.forget(name := self.random.choice(names), lambda _: True)
            (self.lab.source / name).unlink()
            del self.good[name]
            self.forgotten.add(name)

    def _converted(self):
        return sorted(self.lab.captures().filter(status="ok")["capture_name"])


def shown_partitions(ask):
    node = ask(PARTITIONS)["assetNodeOrError"]
    statuses, shown = node["assetPartitionStatuses"], dict.fromkeys(node["partitionKeys"], "grey")
    for event in filter(None, node["latestMaterializationByPartition"]):
        if event["partition"] in statuses["materializedPartitions"]:
            shown[event["partition"]] = {entry["label"]: entry.get("text") for entry in event["metadataEntries"]}
    return shown | dict.fromkeys(statuses["failedPartitions"], "red")


def assert_dagster_agrees(history, ask, status):
    stale, shown = stale_causes(ask), shown_partitions(ask)
    if "episodes" in stale:
        must_convert = any(not group.converted for group in status.stale)
        assert bool(stale["episodes"] - {"raw_captures"}) == must_convert
    if "episode_catalog" in stale and (status.relabelled or any(group.converted for group in status.stale)):
        assert stale["episode_catalog"]
    if "datasets/all" in stale and not status.new:
        assert ("settings/datasets/all" in stale["datasets/all"]) == ("all" in status.datasets)
    # A failure under settings that have changed since stays red until it is tried again.
    is_stale = {name for group in status.stale for name in group.captures}
    red = {name.partition(" (")[0] for name, colour in shown.items() if colour == "red"}
    assert red - is_stale <= status.failed.keys()
    if history.is_settled:
        assert not any(stale.values())
        assert status.up_to_date
        assert red == status.failed.keys()
        rows = {row["capture_name"]: row for row in history.lab.captures().filter(status="ok").to_dicts()}
        assert rows.keys() == history.good.keys() - history.broken
        assert {name for name, colour in shown.items() if colour != "red"} == {f"arm/{name}" for name in rows}
        for name, row in rows.items():
            assert shown[f"arm/{name}"]["capture_sha256"] == sha256(history.good[name]).hexdigest()
            assert shown[f"arm/{name}"]["converter_version"] == row["converter_version"]
            assert shown[f"arm/{name}"]["calibration_sha256"] == row["calibration_sha256"]
        assert history.broken or not red


@pytest.mark.parametrize("seed", os.environ.get("HISTORY_SEEDS", "2").split())
def test_every_surface_agrees_with_the_store(tmp_path, seed):
    lab = Lab(tmp_path / "project", rig.profile(cameras=()), formats=["hdf5"])
    lab.calibrate("cal-01", 1)
    lab.record("first.mcap"), lab.run()
    environment = {"DAGSTER_HOME": str(lab.store / "dagster"), "BAGMILL_PROJECT": str(lab.root)}
    words = "dagster_webserver", "--host", "127.0.0.1", "--module-name", "bagmill.pipelines.definitions"
    with (
        instance_of(lab) as instance,
        serving(*words, cwd=tmp_path, **environment) as ask,
        viewing.serving(lab.root) as viewer,
    ):
        history = History(lab, instance, int(seed))
        history.good["first.mcap"] = (lab.source / "first.mcap").read_bytes()
        for _ in range(40):
            print(history.step())
            seen = viewing.Seen(lab, viewer)  # which compares the viewer with `status`
            assert_dagster_agrees(history, ask, seen.status)
            if history.is_settled:
                failed = lab.captures().filter(status="failed")["capture_name"]
                assert {row["capture_name"] for row in seen.rows if row["state"] == "failed"} == set(failed)
                assert seen.dataset() == ("current", None)
            for path in (path for path in (lab.store / "dagster").rglob("*") if path.is_file()):
                assert not [name for name in history.forgotten if name.encode() in path.read_bytes()], path
