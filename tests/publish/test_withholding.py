"""A dataset's `labels` keeps the other labels out of its versions."""

import json

import h5py
import polars as pl

import rig
from bagmill.publish.upload import unsent
from bagmill.store.store import Store
from lab import Lab


def contents(version):
    """Each file's bytes, and for a table, which is compressed, its values."""
    for path in (path for path in version.rglob("*") if path.is_file()):
        is_table = path.suffix == ".parquet"
        yield path.name, str(pl.read_parquet(path).to_dicts()).encode() if is_table else path.read_bytes()


def test_no_file_of_a_version_holds_a_label_that_is_not_named(tmp_path):
    lab = Lab(tmp_path, rig.profile() | {"cameras": {}})
    lab.robot["labels"] = {"owner": "ZED-owner"}
    for name in "ab":
        lab.record(f"ZED-file-{name}.mcap")
        labels = {"task": "pick", "success": True, "operator": f"ZED-{name}", "grade": 3, "masks": ["ZED_mask"]}
        (lab.source / f"ZED-file-{name}.json").write_text(json.dumps(labels | {"ZED_name": 1, "objects": ["ZED-cup"]}))
    lab.stages()
    lab.mill.label(lab.episodes()["episode_id"][0], {"subtask": "reach", "ZED_helper": "ZED-span"}, from_s=0, to_s=0.3)
    lab.dataset.update(
        labels=["Task", "success", "grade", "subtask", "scen"],
        where="operator != 'ZED-c'",
        valid={"by": "operator", "share": 0.01},
    )
    lab.settings["datasets"]["single"] = lab.dataset | {"formats": {"hdf5": {"layout": "robomimic"}}}
    report = lab.stages()
    assert report.ok
    assert "scen, which `labels` names" in str(report.datasets["all"].notes)
    assert [name for name, content in contents(lab.store / "datasets/all/v1") if b"ZED" in content]
    for dataset in "all", "single":
        assert [name for name, content in contents(lab.latest(dataset)) if b"ZED" in content] == []
    assert lab.manifest().select("task", "success", "grade").rows() == [("pick", True, 3)] * 2
    with h5py.File(lab.latest("single") / "hdf5/dataset.hdf5") as file:
        assert list(file["data/demo_0/annotations"]) == ["subtask"]

    # The store itself still knows all.
    assert lab.mill.lineage("all")["episodes"][0]["capture_name"] == "ZED-file-a.mcap"
    assert any(change.startswith('labels: "all"') for change in lab.mill.diff("all").settings)
    assert lab.stages().datasets["all"].status == "unchanged"
    assert lab.mill.verify().faults == []

    lab.dataset["publish"] = "s3://fleet/sets"
    waiting = unsent(Store(lab.store), "all", lab.mill.settings().settings.datasets["all"])
    assert [version.number for version in waiting] == [2]

    lab.mill.forget("ZED-file-b.mcap", lambda _: True)
    assert not list((lab.store / "records/versions").glob("*/*"))
