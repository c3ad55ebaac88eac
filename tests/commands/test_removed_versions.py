"""`lineage` and `diff` describe the versions that `gc` has removed."""

import json
import shutil

import polars as pl
import pytest

import rig
from bagmill.errors import BagmillError
from lab import Lab


def test_a_removed_version_is_still_traced_and_forget_reaches_it(tmp_path):
    lab = Lab(tmp_path / "project", rig.profile() | {"cameras": {}}, formats=["hdf5"])
    for name in "abc":
        lab.record(f"{name}.mcap")
        (lab.source / f"{name}.json").write_text(json.dumps({"task": f"task-{name}", f"only_{name}": 1}))
    lab.stages()
    shutil.copytree(lab.latest(), tmp_path / "copy")
    lab.dataset.update(keep=1, where="task = 'task-b'")
    lab.stages()
    traced, difference = lab.mill.lineage("all/v1"), lab.mill.diff("all")
    first, _, last = (episode["episode_id"] for episode in traced["episodes"])
    lab.mill.gc()
    assert lab.versions() == ["v2"]
    now = lab.mill.lineage("all/v1")
    assert now.pop("removed_at")
    assert now == traced | {"path": None}
    assert lab.mill.diff("all") == lab.mill.diff("all/v1", "all/v2") == difference
    assert lab.mill.lineage(tmp_path / "copy")["published_as"] == "all/v1"
    with pytest.raises(BagmillError, match="has removed all/v1"):
        lab.mill.dataset("all/v1")
    lab.stages()

    assert lab.mill.forget("a.mcap", lambda _: True).removed == ["all/v1"]
    [manifest] = (lab.store / "records/versions/all/v1").glob("*.parquet")
    kept = str(pl.read_parquet(manifest).to_dicts()) + (manifest.parent / "about.json").read_text()
    assert not any(text in kept for text in (first.partition("-")[0], "task-a", "only_a", "a.mcap"))
    assert lab.mill.lineage("all/v1")["forgotten_episodes"] == 1
    assert [version["indices"] for version in lab.mill.lineage(last)["datasets"]] == [[2]]
    assert lab.mill.diff("all").removed == difference.removed[1:]
    assert lab.mill.verify().faults == []

    manifest.chmod(0o644)
    manifest.write_bytes(manifest.read_bytes() + b"0")
    assert [fault.path for fault in lab.mill.verify().faults] == [str(manifest)]
